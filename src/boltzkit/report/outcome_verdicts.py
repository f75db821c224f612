"""Plain answers for a classifier or a regressor: does it beat guessing, does it overfit."""

import math
from typing import Literal

import numpy as np

from boltzkit.report.likelihood import standard_error
from boltzkit.report.predictions import Predictions
from boltzkit.report.subject import Role, Subject
from boltzkit.report.verdicts import FEWEST_ROWS, Verdict


def _headline(predictions: Predictions) -> str:
    figures = predictions.figures()
    if predictions.are_classes:
        return f"{figures[0]['accuracy']:.1%} right"
    return (
        f"a mean R² of {np.mean([one['r2'] for one in figures]):.3f}"
        if figures[1:]
        else f"an RMS error of {figures[0]['rmse']:.4g}"
    )


def judge_error(subject: Subject) -> Verdict:
    topic = "Predictions"
    if not subject.groups:
        return Verdict(topic, "unknown", "Not measured", "Give boltzkit report a data file with the true values.")
    group = subject.groups[0]
    predictions = group.predictions
    figures, found = predictions.figures()[0], _headline(predictions)
    reason = f"The {group.label} get {found}."
    if predictions.are_classes:
        plain = "the commonest class"
        reason += f" Always answering their commonest class would get {figures['commonest_class']:.1%}."
    else:
        plain = "the mean"
        reason += (
            f" Always answering their mean would get {0 if predictions.names[1:] else figures['rmse_of_mean']:.4g}."
        )
    gains = predictions.per_row(predictions.plain_losses - predictions.losses)
    if len(gains) < FEWEST_ROWS:
        return Verdict(topic, "unknown", "Too few rows to tell", reason)
    if gains.mean() < -2 * standard_error(gains):
        return Verdict(topic, "bad", f"Worse than {plain}", reason)
    if gains.mean() <= 2 * standard_error(gains):
        return Verdict(topic, "fair", f"No clear gain over {plain}", reason)
    level: Literal["good", "fair"] = "good" if group.role is Role.HELD_OUT else "fair"
    return Verdict(topic, level, f"Better than {plain}", reason + group.caveat)


def judge_overfitting(subject: Subject) -> Verdict:
    topic, held_out, training = "Overfitting", subject.group(Role.HELD_OUT), subject.group(Role.TRAINING)
    if not (held_out and training):
        return Verdict(topic, "unknown", "Not checked", "That needs the held-out rows of boltzkit fit --report.")
    seen, unseen = training.predictions, held_out.predictions
    reason = f"Training rows get {_headline(seen)}, and held-out rows {_headline(unseen)}."
    if held_out.n_in_all < FEWEST_ROWS:
        return Verdict(topic, "unknown", "Too few held-out rows to tell", reason)
    own, other, plain = (seen.per_row(losses) for losses in (seen.losses, unseen.losses, seen.plain_losses))
    gap = other.mean() - own.mean()
    if gap <= 2 * math.hypot(standard_error(own), standard_error(other)):
        return Verdict(topic, "good", "No sign of it", reason)
    if gap > (plain.mean() - own.mean()) / 2:
        return Verdict(topic, "bad", "It overfits", f"{reason} Try more rows, fewer units, or more dropout.")
    return Verdict(topic, "fair", "Mild", f"{reason} Most of what it learned carries over.")


JUDGES = (judge_error, judge_overfitting)
