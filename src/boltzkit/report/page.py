"""The report: one HTML page that needs no other file."""

from collections.abc import Callable
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined

import boltzkit
from boltzkit.estimators.anatomy import finds_objects, predicts
from boltzkit.report import (
    comparison,
    detections,
    gaps,
    heat_maps,
    outcome_verdicts,
    outcomes,
    pairs,
    pictures,
    tables,
    training,
)
from boltzkit.report.parts import BLUE, ORANGE, Section
from boltzkit.report.subject import Subject
from boltzkit.report.verdicts import JUDGES, Verdict

# A section is a function of the subject, and returns None where it has nothing to show.
Maker = Callable[[Subject], Section | None]
_CURVES: tuple[Maker, ...] = (training.learning_curve, training.mixing_curve)
_FOR_PICTURES = (training.likelihood_table, *_CURVES, pictures.samples, pictures.completions, pictures.filters)
_FOR_TABLES = (
    *(tables.column_table, training.likelihood_table, gaps.imputation_table),
    *(comparison.columns, pairs.pairs, tables.sample_rows, *_CURVES, heat_maps.weight_map),
)
_LAST: tuple[Maker, ...] = (heat_maps.coupling_map, training.settings_table)
_RESULTS: tuple[Maker, ...] = (outcomes.error_table, outcomes.confusion, outcomes.against_truth, training.loss_curve)
Judge = Callable[[Subject], Verdict]


@dataclass(frozen=True)
class Page:
    html: str
    verdicts: list[Verdict]


def _contents(subject: Subject) -> tuple[tuple[Maker, ...], tuple[Judge, ...]]:
    if finds_objects(subject.model):
        return (detections.drawings, training.loss_curve), (detections.judge_precision,)
    if not predicts(subject.model):
        return (*(_FOR_PICTURES if subject.image_shape else _FOR_TABLES), *_LAST), JUDGES
    insides: tuple[Maker, ...] = (tables.column_table, heat_maps.weight_map, tables.sample_rows)
    if not subject.has_columns:
        insides = outcomes.mistakes, pictures.convolution_filters
    elif subject.image_shape:
        insides = outcomes.mistakes, pictures.filters, pictures.samples
    return (*_RESULTS, *insides, training.settings_table), outcome_verdicts.JUDGES


def build_page(subject: Subject, show_progress: Callable[[str, float], None] = lambda *_: None) -> Page:
    makers, judges = _contents(subject)
    sections = []
    for done, make in enumerate(makers):
        show_progress("Making the report", done / len(makers))
        sections.append(make(subject))
    verdicts = [judge(subject) for judge in judges]
    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    html = templates.get_template("page.html.jinja").render(
        kind=type(subject.model).__name__,
        subject=subject,
        verdicts=verdicts,
        sections=list(filter(None, sections)),
        colours=(BLUE, ORANGE),
        version=boltzkit.__version__,
    )
    show_progress("Making the report", 1)
    return Page(html, verdicts)
