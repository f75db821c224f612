"""A command's data as cases: rows or pictures, and what is to be predicted for each, where the data says."""

import math
import os
import re
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boltzkit.cli.inputs import find_column, open_data
from boltzkit.cli.messages import tell
from boltzkit.io.files import format_of
from boltzkit.io.options import ReadOptions

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Wanted:
    """Where the targets are: in these columns of the data or, if there is one, of a file of labels."""

    columns: list[str] = field(default_factory=list)
    file: Path | None = None
    marker: str | None = None  # of a row that has none

    def refuse(self, reason: str) -> None:
        """If any option asked for targets, which would otherwise be ignored without a word."""
        if self != Wanted():
            raise ValueError(f"{reason} Leave out --target, --labels and --unlabeled.")


@dataclass
class Cases:
    """``rows`` is a table, or an array of paths. ``targets`` is as the file has it, with gaps for markers."""

    rows: Any
    targets: "pd.DataFrame | None" = None
    image_shape: tuple[int, ...] | None = None
    positions: list[int] = field(default_factory=list)  # that the targets had among the rows' columns
    row_numbers: Any = None  # of the targets, in their file

    @property
    def are_files(self) -> bool:
        return self.rows.ndim == 1


def read_table(path: Path, options: ReadOptions, wanted: Wanted) -> Cases:
    from boltzkit.io.labels import keeping_text, split_off

    are_inside = bool(wanted.columns) and wanted.file is None and not _names_arrays(path, wanted)
    dataset = open_data(path, keeping_text(options, wanted.columns) if are_inside else options)
    cases = Cases(dataset.rows, image_shape=dataset.image_shape)
    if are_inside:
        if dataset.image_shape:
            raise ValueError(f"{path} holds pictures, so it has no column to predict. Give their labels with --labels.")
        cases.positions, cases.row_numbers = _positions(dataset.rows, wanted.columns), dataset.row_numbers
        if len(cases.positions) == dataset.rows.shape[1]:
            raise ValueError(f"{path} has no column to predict from: all are targets.")
        cases.rows, cases.targets = split_off(dataset.rows, cases.positions)
    elif wanted.columns or wanted.file:
        cases.targets = _read_labels(wanted.file or path, wanted, options, dataset.rows.shape[0])
    return unmarked(cases, wanted.marker)


def unmarked(cases: Cases, marker: str | None) -> Cases:
    from boltzkit.io.labels import without_marker

    for name in () if cases.targets is None else cases.targets:
        cases.targets[name] = without_marker(cases.targets[name], marker)  # type: ignore[index]
    return cases


def _names_arrays(path: Path, wanted: Wanted) -> bool:
    return format_of(path) == "npz" and len(wanted.columns) == 1 and not wanted.columns[0].isdecimal()


def _positions(rows: Any, columns: list[str]) -> list[int]:
    names = list(map(str, getattr(rows, "columns", range(rows.shape[1]))))
    positions = [find_column(column, names, "--target") for column in columns]
    if len(set(positions)) < len(positions):
        raise ValueError("--target names a column twice.")
    return positions


def _read_labels(path: Path, wanted: Wanted, options: ReadOptions, n_rows: int) -> "pd.DataFrame":
    from boltzkit.io.data import read_data
    from boltzkit.io.labels import keeping_text, split_off

    options = ReadOptions(decimal=options.decimal, encoding=options.encoding, missing=options.missing)
    if wanted.columns and not _names_arrays(path, wanted):
        rows = read_data(path, keeping_text(options, wanted.columns)).rows
        labels = split_off(rows, _positions(rows, wanted.columns))[1]
    else:
        array = next(iter(wanted.columns), None)
        dataset = read_data(path, replace(keeping_text(options, ["0"]), header=False, array=array))
        if (width := dataset.rows.shape[1]) > 1:
            raise ValueError(f"The labels in {path} have {width:,} columns. Choose with --labels FILE --target COLUMN.")
        labels = split_off(dataset.rows, [0])[1].set_axis([array or "label"], axis=1)
        if dataset.row_numbers is not None:
            labels = _below_header(labels, dataset.row_numbers, n_rows, path)
    if len(labels) != n_rows:
        raise ValueError(f"{path} has {len(labels):,} labels, but the data has {n_rows:,} rows.")
    return labels


def _below_header(labels: "pd.DataFrame", row_numbers: Any, n_rows: int, path: Path) -> "pd.DataFrame":
    """A list of words does not show whether the first is a header, so their number decides."""
    column = labels.iloc[:, 0]
    if row_numbers[-1] != len(row_numbers):
        raise ValueError(f"{path} has blank lines, which may or may not stand for rows. Write NA for a missing label.")
    is_lone_word = isinstance(first := column.iloc[0], str) and (column == first).sum() == 1 and first[0].isalpha()
    if is_lone_word and len(labels) == n_rows + 1:
        return labels[1:].reset_index(drop=True).set_axis([first], axis=1)
    if is_lone_word and len(labels) == n_rows:
        raise ValueError(
            f"{path} starts with {first!r}: a header with a label too few, or else it needs a header line."
        )
    return labels


def labels_beside(path: Path) -> Path | None:
    """MNIST and its kin name a file of labels after its pictures."""
    other = path.with_name(re.sub(r"images([-.])idx3", r"labels\1idx1", path.name)) if path.name else path
    return other if other != path and other.exists() else None


def is_voc(path: Path) -> bool:
    from boltzkit.estimators.vision.voc import annotations_in

    return path.is_dir() and bool(annotations_in(path))


def read_folder(path: Path, marker: str | None = None) -> Cases:
    """A subfolder for each class."""
    from boltzkit.estimators.vision.picture_folders import with_labels

    return unmarked(of_files(path, *with_labels(path, None)), marker)


def read_scenes(path: Path, for_test: bool) -> Cases:
    """A Pascal VOC folder or list. The target of a picture is its XML file."""
    from boltzkit.estimators.vision.scenes import EmptyBoxWarning, list_scenes

    with warnings.catch_warnings(action="ignore", category=EmptyBoxWarning):  # the model warns when it reads them
        scenes = list_scenes(path, None, for_test)
    return of_files(path, [picture for picture, _ in scenes], [objects.origin for _, objects in scenes])


def of_files(source: Path, paths: list[Any], labels: list[Any] | None = None) -> Cases:
    import numpy as np
    import pandas as pd

    tell(f"Found {len(paths):,} picture{'s' * (len(paths) != 1)} in {source}.")
    targets = None if labels is None else pd.DataFrame({"label": labels}, dtype=object)
    return Cases(np.array(list(map(os.fspath, paths)), object), targets)


def as_pictures(rows: Any, shape: tuple[int, ...] | None, path: Path) -> Any:
    from boltzkit.io.arrays import as_numbers

    if not shape:
        raise ValueError(
            f"The rows of {path} are flat, but the network takes pictures. Pass --image-shape, as in 28x28."
        )
    if math.prod(shape) != rows.shape[1]:
        raise ValueError(
            f"{path} has {rows.shape[1]:,} columns, but the model's pictures have {math.prod(shape):,} values."
        )
    return as_numbers(rows).reshape(-1, *shape)
