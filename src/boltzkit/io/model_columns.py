"""What any kind of model knows about its columns."""

from typing import Any

from boltzkit.estimators.anatomy import encoding_of, inputs_of, schema_of, targets_of

IGNORED = "ignore"


def column_names(model: Any) -> list[str]:
    return list(map(str, getattr(model, "feature_names_in_", range(model.n_features_in_))))


def column_types(model: Any) -> list[str]:
    """A model that does not tell takes each value as the intensity of one binary unit."""
    if (encoding := encoding_of(model)) is not None:
        return list(encoding.types)
    if (standardiser := getattr(inputs_of(model), "module", None)) is None:
        return ["intensity"] * model.n_features_in_
    kinds = dict.fromkeys(standardiser.numeric.tolist(), "numeric")
    kinds |= dict.fromkeys(standardiser.label_columns.tolist(), "categorical")
    return [kinds.get(position, IGNORED) for position in range(model.n_features_in_)]


def has_column_types(model: Any) -> bool:
    """Whether it chooses a type for each column of a table."""
    return hasattr(model, "column_types")


def modelled_columns(model: Any) -> list[int]:
    return [position for position, kind in enumerate(column_types(model)) if kind != IGNORED]


def is_binary(model: Any) -> bool:
    """Whether each modelled column is one binary unit. If not, a score may be a density."""
    return set(column_types(model)) <= {"binary", "intensity", IGNORED}


def column_contents(model: Any) -> list[str]:
    """What each column held in training: "numbers", "booleans", "dates", "durations", "text" or other "labels"."""
    schema = schema_of(model)
    return list(map(_contents, schema.forms)) if schema and schema.names else ["numbers"] * model.n_features_in_


def _contents(form: Any) -> str:
    if form.kind == "label":
        return "text" if all(isinstance(label, str) for label in form.labels) else "labels"
    if form.kind == "other" and form.dtype in ("str", "string", "object"):
        return "text"
    if "bool" in form.dtype + form.detail:
        return "booleans"
    return {"time": "dates", "duration": "durations"}.get(form.kind, "numbers")


def text_columns(model: Any) -> dict[int, str]:
    """The positions and names of the columns that were text in training, whether labels or ignored."""
    if "text" not in (contents := column_contents(model)):
        return {}
    return {position: name for position, name in enumerate(column_names(model)) if contents[position] == "text"}


def target_names(model: Any) -> list[str]:
    """For each column that a model predicts: its name in the training file, if it had one."""
    source, count = getattr(model, "source_", {}), 1 if hasattr(model, "classes_") else targets_of(model).n_outputs
    if (names := source.get("targets")) and names != list(map(str, source["positions"])):
        return names
    return ["prediction"] if count == 1 else [f"prediction{position}" for position in range(count)]
