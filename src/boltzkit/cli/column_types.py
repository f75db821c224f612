"""Column types on the command line: those that the user asks for, and those that a fit chose."""

from collections import defaultdict
from typing import Any

from boltzkit.cli.inputs import find_column, listed
from boltzkit.cli.messages import tell
from boltzkit.io.model_columns import IGNORED, column_names, column_types, has_column_types


def parse_column_types(pairs: list[str], rows: Any) -> dict[Any, str]:
    """By name if the rows have names, and otherwise by position."""
    from boltzkit.estimators.columns.mixed_encoding import COLUMN_TYPES

    keys, types = list(getattr(rows, "columns", range(rows.shape[1]))), {}
    for pair in pairs:
        name, equals, kind = (part.strip() for part in pair.rpartition("="))
        if not equals or kind not in COLUMN_TYPES:
            raise ValueError(f"--column-type takes NAME=TYPE, not {pair!r}. The types are {', '.join(COLUMN_TYPES)}.")
        key = keys[find_column(name, list(map(str, keys)), "--column-type")]
        if key in types:
            raise ValueError(f"--column-type names the column {name!r} twice.")
        types[key] = kind
    return types


def tell_column_types(model: Any) -> None:
    if not has_column_types(model):
        return
    groups = defaultdict(list)
    for name, kind in zip(column_names(model), column_types(model), strict=True):
        groups[kind].append(name)
    ignored = groups.pop(IGNORED, [])
    tell("Column types (--column-type NAME=TYPE changes one):")
    for kind, names in groups.items():
        is_all = len(names) == model.n_features_in_ > 1
        are_pixels = len(names) > 20 and hasattr(model, "image_shape_")
        shown = f"all {len(names):,}" if is_all else f"{len(names):,} pixels" if are_pixels else listed(names, 20)
        tell(f"  {kind + ':':<13}{shown}")
    if ignored:
        is_chosen = IGNORED in (model.column_types or {}).values()
        why = "identifiers, free text, empty or by your choice" if is_chosen else "identifiers, free text or empty"
        tell(f"  {'ignored:':<13}{listed(ignored, 20)} ({why})")
