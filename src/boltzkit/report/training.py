"""Sections for any kind of data: the likelihood, the learning curve, mixing and the settings."""

from matplotlib.axes import Axes

from boltzkit.report.charts import chart
from boltzkit.report.layers import layer_weights
from boltzkit.report.likelihood import BOUND_NOTE, DENSITY_NOTE, describe_log_partition
from boltzkit.report.parts import BLUE, GREY, ORANGE, Section, Table
from boltzkit.report.subject import Role, Subject

_SETTINGS = {
    "n_hidden": "Hidden units",
    "hidden_units": "Their type",
    "algorithm": "Algorithm",
    "optimizer": "Optimizer",
    "gibbs_steps": "Gibbs steps",
    "batch_size": "Batch size",
    "learning_rate": "Learning rate",
    "weight_decay": "Weight decay",
    "sparsity": "Penalty on |w|",
}


def likelihood_table(subject: Subject) -> Section:
    estimate = subject.model.log_partition()
    text = f"log Z is {describe_log_partition(estimate).replace('+/-', '±')}."
    if not subject.groups:
        return Section("Likelihood", text)
    rows = []
    for group in subject.groups:
        likelihood = group.likelihood
        figures = [f"{likelihood.pessimistic:.2f}", f"{likelihood.independent:.2f}", f"{likelihood.gain:+.2f}"]
        rows.append([group.title, group.counted, f"{likelihood.mean:.2f} ± {likelihood.error:.2f}", *figures])
    text = f"Mean log-likelihood of a row in nats, ± its standard error. Higher is better. {text}"
    if estimate.method != "exact":
        text += " The pessimistic figure uses the less favourable of the two."
    if is_bound := subject.groups[0].likelihood.is_bound:
        text += f" {BOUND_NOTE}"
    if subject.groups[0].likelihood.may_be_density:
        text += f" {DENSITY_NOTE}"
    if subject.group(Role.UNKNOWN):
        text += " The model file does not record whether it was trained on these rows."
    header = ["", "Rows", "Lower bound" if is_bound else "This model", "Pessimistic", "Independent columns", "Gain"]
    return Section("Likelihood", text, table=Table(header, rows))


def learning_curve(subject: Subject) -> Section | None:
    history, whose = [point for point in subject.history if "train" in point], ""
    if not history and hasattr(subject.model, "rbms_"):
        history, whose = [point for point in subject.model.rbms_[0].history_ if "train" in point], "The first RBM's "
    if not history:
        return None
    measure = "lower bound" if not whose and getattr(subject.model, "score_is_bound", False) else "log-likelihood"

    def draw(axes: Axes) -> None:
        updates = [point["updates"] for point in history]
        for key, label, colour in (("train", "training rows", BLUE), ("held_out", "held-out rows", ORANGE)):
            if key in history[0]:
                axes.plot(updates, [point[key] for point in history], "o-", color=colour, markersize=4, label=label)
        if subject.groups:
            axes.axhline(
                subject.groups[0].likelihood.independent, color=GREY, ls="--", lw=1, label="independent columns"
            )
        axes.set(xlabel="Updates", ylabel=f"{measure.capitalize()} (nats)")
        axes.legend()

    text = "Rough estimates made during training. A held-out curve that turns down means overfitting."
    caption = f"{whose}{measure if whose else measure.capitalize()} against updates"
    return Section("Learning curve", text, [chart(caption, draw)], is_half_width=True)


def loss_curve(subject: Subject) -> Section | None:
    if not (history := [point for point in subject.history if "loss" in point]):
        return None

    def draw(axes: Axes) -> None:
        updates, losses = ([point[key] for point in history] for key in ("updates", "loss"))
        axes.plot(updates, losses, "o-", color=BLUE, markersize=3)
        axes.set(xlabel="Updates", ylabel="Loss", yscale="log" if 0 < 20 * min(losses) < max(losses) else "linear")

    text = "The loss on the training batches, with their dropout and distortions. It does not show overfitting."
    return Section("Learning curve", text, [chart("Loss against updates", draw)], is_half_width=True)


def mixing_curve(subject: Subject) -> Section | None:
    if (mixing := subject.mixing) is None:
        return None

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=GREY, linewidth=0.6)
        axes.plot(mixing.correlations, "o-", color=BLUE, markersize=4)  # the sweeps double from point to point
        axes.set_xticks(range(len(mixing.sweeps)), map(str, mixing.sweeps), fontsize=8)
        axes.set(xlabel="Gibbs sweeps", ylabel="Correlation with the start")

    text = "How long a Gibbs chain remembers where it began. The sooner this reaches zero, the better."
    return Section("Mixing", text, [chart("Correlation against sweeps", draw)], is_half_width=True)


def settings_table(subject: Subject) -> Section | None:
    recipe = getattr(subject.model, "recipe_", {})
    settings = {label: recipe[key] for key, label in _SETTINGS.items() if key in recipe}
    if len(layers := layer_weights(subject.model)) > 1:
        settings = {"Layers": "-".join(map(str, [layers[0].shape[1], *map(len, layers)]))} | settings
    if not settings:
        return None
    if hasattr(subject.model, "n_components_"):
        settings["Hidden units"] = subject.model.n_components_
    if recipe:
        settings["Passes" if "batch_size" in recipe else "Updates"] = subject.model.n_iter_
    if settings.get("Algorithm") == "jump":
        settings["Algorithm"] = "persistent CD with jumps"
    values = [f"{value:.3g}" if isinstance(value, float) else str(value) for value in settings.values()]
    return Section("Settings", "What training used, given or chosen.", table=Table(list(settings), [values]))
