"""Opening a command's data, and matching its columns to a model's."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boltzkit.cli.messages import tell, working
from boltzkit.io.dataset import Dataset
from boltzkit.io.model_columns import column_contents, column_names, modelled_columns, text_columns
from boltzkit.io.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd

_COMMANDS = ("predict", "score", "sample", "impute", "transform")


def open_data(path: Path, options: ReadOptions, model: Any = None) -> Dataset:
    """What was text when ``model`` was fitted is text again, though it may look like numbers in this file."""
    from boltzkit.io.data import read_data
    from boltzkit.io.frames import has_names

    with working("Reading"):
        dataset = read_data(path, options if model is None else replace(options, known_text=text_columns(model)))
    n_rows, n_columns = dataset.rows.shape
    unnamed = "" if has_names(dataset.rows) else ", without column names"
    tell(f"Read {n_rows:,} x {n_columns:,} cells from {path}{unnamed}.")
    for note in dataset.notes:
        tell(note)
    return dataset


def open_model(path: Path, ability: str = "save") -> Any:
    path.open("rb").close()  # a wrong name should not wait for torch
    from boltzkit.estimators.common.model_file import load

    model = load(path)
    if not hasattr(model, ability):
        commands = ", ".join(name for name in _COMMANDS if hasattr(model, name))
        raise ValueError(f"{path} holds a {type(model).__name__}, which has no {ability}. It can: {commands}.")
    return model


def listed(names: list[Any], most: int = 8) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def find_column(text: str, names: list[str], option: str) -> int:
    """The position of the column that an option names, or numbers from 0."""
    if text in names:
        return names.index(text)
    if text.isdecimal() and int(text) < len(names):
        return int(text)
    if len(alike := [place for place, name in enumerate(names) if name.casefold() == text.casefold()]) == 1:
        return alike[0]
    raise ValueError(f"{option} names the column {text!r}, but the columns are {listed(names)}.")


def for_model(model: Any, rows: Any, path: Path) -> tuple[Any, dict[int, int]]:
    """The rows as the model takes them, and for each of its columns that ``rows`` has, the position there.

    Columns are matched by name if both sides have names, and otherwise by position.
    """
    from boltzkit.io.frames import as_frame, has_names, stand_in_names

    names = getattr(model, "feature_names_in_", None)
    if names is not None and has_names(rows) and list(names) != stand_in_names(len(names)):
        places = _places(model, rows, path)
        chosen = rows.iloc[:, list(places.values())].set_axis(list(places), axis=1)
        return _as_in_training(model, chosen.reindex(columns=range(len(names)))).set_axis(names, axis=1), places
    if rows.shape[1] != model.n_features_in_:
        raise ValueError(f"{path} has {rows.shape[1]:,} columns, but the model has {model.n_features_in_:,}.")
    places = {position: position for position in range(rows.shape[1])}
    if names is not None:
        frame = as_frame(rows.toarray() if hasattr(rows, "toarray") else rows)
        return _as_in_training(model, frame.set_axis(names, axis=1)), places
    return rows.set_axis(list(places), axis=1) if hasattr(rows, "columns") else rows, places


def _places(model: Any, rows: "pd.DataFrame", path: Path) -> dict[int, int]:
    """A file need not have the columns that the model ignores."""
    names, columns = column_names(model), list(rows.columns)
    exact, claimed = {name: place for place, name in enumerate(columns)}, set(names)
    folded = {name.casefold(): place for name, place in exact.items() if name not in claimed}
    found = (exact[name] if name in exact else folded.pop(name.casefold(), None) for name in names)
    places = {at: place for at, place in enumerate(found) if place is not None}
    if absent := [names[at] for at in modelled_columns(model) if at not in places]:
        raise ValueError(f"{path} lacks columns that the model has: {listed(absent)}. Its own are {listed(columns)}.")
    if unused := sorted(set(exact.values()) - set(places.values())):
        tell(f"Columns that the model does not know: {listed([columns[place] for place in unused])}.")
    return places


def _as_in_training(model: Any, frame: "pd.DataFrame") -> "pd.DataFrame":
    """A file may store labels or dates as numbers, and a column of those has no room for the model's values."""
    from boltzkit.io.frames import as_labels

    names, contents = column_names(model), column_contents(model)
    for position in modelled_columns(model):
        if contents[position] == "text" and (column := frame.iloc[:, position]).dtype.kind != "O":
            frame.isetitem(position, as_labels(column))
        elif (
            contents[position] == "dates" and (column := frame.iloc[:, position]).dtype.kind in "iuf" and column.count()
        ):
            raise ValueError(
                f"Column {names[position]!r} has the number {column.dropna().iloc[0]}, but the model has dates there. "
                "Write them as 2024-01-31."
            )
    return frame
