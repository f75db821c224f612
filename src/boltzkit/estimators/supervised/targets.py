"""From a user's y to a network's targets, and from its outputs back."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
import torch
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d
from torch import Tensor

from boltzkit.estimators.columns.forms import Form

_MOST_CLASSES = 100_000


def as_array(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if scipy.sparse.issparse(y):
        raise ValueError("y must be dense, but it is a sparse matrix. Pass y.toarray().")
    y = y.tolist() if np.ma.is_masked(y) else y  # None where it is masked
    # NumPy would turn a NaN among strings into the text "nan".
    values = np.asarray(y, object if isinstance(y, list | tuple) and np.asarray(y).dtype.kind == "U" else None)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported.")
    if values.ndim == 0 or len(values) != n_rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {n_rows} and {len(np.atleast_1d(values))}.")
    return values.astype(object) if values.dtype.kind == "T" else values


def is_unknown(y: np.ndarray, marker: Any) -> np.ndarray:
    """Empty cells and the marker, also as y's type has stored them: as text, or as 255 for -1 among bytes."""
    unknown, number = np.asarray(pd.isna(y)), _as_number(marker)
    if y.dtype.kind in "OU":
        spellings = [""] + ["nan"] * (y.dtype.kind == "U") + [str(marker).strip()] * (marker is not None)
        spellings += [] if number is None else [str(number), str(float(number))]
        unknown = unknown | np.isin(np.char.strip(y.astype(str)), spellings)
    if number is not None and y.dtype.kind in "biufO":
        wraps = y.dtype.kind == "u" and number < 0
        unknown[~unknown] = y[~unknown] == number + wraps * 256**y.itemsize
    return unknown


def _as_number(marker: Any) -> int | float | None:
    """Python's own, which NumPy compares in an array's precision."""
    with suppress(TypeError, ValueError):
        number = float(marker)
        return int(marker) if isinstance(marker, Integral) else int(number) if number.is_integer() else number
    return None


def _labelled_rows(unknown: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(~unknown.reshape(len(unknown), -1).all(1))
    if not len(rows):
        raise ValueError("No row has a target: all of y is NaN, empty or marked as unlabelled.")
    return rows


def known_labels(y: np.ndarray, marker: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a label, and their labels, in the type that they have without the others."""
    y = column_or_1d(y, warn=True) if y.ndim != 1 else y
    rows = _labelled_rows(is_unknown(y, marker))
    labels = y[rows]
    if labels.dtype == object and (kind := pd.api.types.infer_dtype(labels)) != "string":
        if kind not in ("integer", "floating", "mixed-integer-float", "boolean"):
            raise ValueError(f"Unknown label type: y must be all numbers or all text, but it holds {kind} values.")
        labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"y has infinity in row {rows[np.isinf(labels).argmax()]}.")
    return rows, labels


def known_numbers(y: np.ndarray, marker: Any) -> tuple[np.ndarray, np.ndarray]:
    """The rows that have a target, and a (rows, outputs) matrix of all, with NaN where unknown."""
    if y.dtype.kind in "mM":
        raise ValueError(f"A regressor's y must hold numbers, not {y.dtype}. Convert it, to days for example.")
    unknown, numbers = is_unknown(y, marker), np.full(y.shape, np.nan)
    try:
        numbers[~unknown] = y[~unknown]
    except (ValueError, TypeError) as error:
        raise ValueError(f"A regressor's y must hold numbers: {error}.") from error
    if y.ndim > 2:
        raise ValueError(f"y must have one or two dimensions, not the shape {y.shape}.")
    if np.isinf(numbers).any():
        raise ValueError(f"y has infinity in row {np.argwhere(np.isinf(numbers))[0, 0]}.")
    return _labelled_rows(unknown), numbers.reshape(len(y), -1)


@dataclass
class Classes:
    labels: np.ndarray

    @classmethod
    def learn(cls, y: np.ndarray, marker: Any) -> tuple[Self, Tensor, np.ndarray]:
        """Also returns every row's class number, and the rows that have one."""
        rows, known = known_labels(y, marker)
        labels, numbers = np.unique(known, return_inverse=True)
        if known.dtype.kind not in "biuUO" or 2 * len(labels) > len(known):  # others pass, and it is slow
            check_classification_targets(known)
        if marker is not None and y.dtype.kind == "U" and (cut := str(marker)[: y.itemsize // 4]) in labels:
            raise ValueError(
                f"y has the label {cut!r}, which is the marker {marker!r} cut to fit an array of type {y.dtype}. "
                "Use y.astype(object) before marking any rows."
            )
        if len(labels) > _MOST_CLASSES:
            raise ValueError(f"y has {len(labels):,} classes, and the limit is {_MOST_CLASSES:,}.")
        targets = torch.full((len(y),), -1)
        targets[rows] = torch.from_numpy(numbers)
        return cls(labels), targets, rows

    @property
    def n_outputs(self) -> int:
        return len(self.labels)

    def state(self) -> dict[str, Any]:
        return Form("label", self.labels.dtype.str, labels=self.labels.tolist()).state()

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        form = Form.from_state(state)
        return cls(np.array(form.labels, form.dtype))


@dataclass
class Quantities:
    means: np.ndarray
    spreads: np.ndarray
    is_flat: bool  # whether y had one dimension

    @classmethod
    def learn(cls, y: np.ndarray, marker: Any) -> tuple[Self, Tensor, np.ndarray]:
        """Also returns every row's standardised targets, and the rows that have some."""
        rows, numbers = known_numbers(y, marker)
        if (empty := np.isnan(numbers).all(0)).any():
            raise ValueError(f"Column {empty.argmax()} of y has no value.")
        sizes = np.maximum(np.nanmax(np.abs(numbers), 0), 1e-300)  # so that squares stay finite
        means, spreads = np.nanmean(numbers / sizes, 0) * sizes, np.nanstd(numbers / sizes, 0) * sizes
        standardised = (numbers - means) / np.where(spreads > 0, spreads, 1)
        return cls(means, spreads, y.ndim == 1), torch.from_numpy(standardised).float(), rows

    @property
    def n_outputs(self) -> int:
        return len(self.means)

    def restore(self, outputs: np.ndarray, are_spreads: bool = False) -> np.ndarray:
        """In y's units and shape."""
        values = outputs * self.spreads + (0 if are_spreads else self.means)
        return values[:, 0] if self.is_flat else values

    def state(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)
