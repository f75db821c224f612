"""Between a user's table and the rows of 0, 1 and ``FREE`` that a graph of binary units reads."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from boltzkit.estimators.columns.encoding import Encoding, Summary
from boltzkit.estimators.columns.forms import Form
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import blocks, cell_name, is_frame
from boltzkit.kernels.streams import MULTIPLIERS, derive
from boltzkit.models.pairs import FREE

N_DRAWS = 16  # the binary rows that stand for one row of intensities


@dataclass
class Columns:
    """What fitting saw of a table's columns."""

    schema: Schema
    encoding: Encoding

    @classmethod
    def learn(cls, X: Any) -> tuple["Columns", Any]:
        """Also returns the table of numbers."""
        probe = BaseEstimator()
        if is_frame(X):
            validate_data(probe, X, skip_check_array=True)
            schema = Schema(X.columns.tolist(), [_form_of(column) for _, column in X.items()])
            table = schema.numbers(probe, X)
        else:
            schema, table, _ = Schema.learn(probe, X, {}, "auto")
        columns = cls(schema, Encoding.choose(Summary.of(table, None, schema.names), "auto", schema.names))
        for at in columns._labelled:  # their positions are the ends, whatever scale the numeric columns share
            columns.encoding.off[at], columns.encoding.on[at] = 0, len(schema.forms[at].labels) - 1
            columns.encoding.binary[at] = True
        return columns, table

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Columns":
        return cls(Schema.from_state(state["schema"]), Encoding(**state["encoding"]))

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema.state(), "encoding": self.encoding.state()}

    def __len__(self) -> int:
        return len(self.encoding.on)

    @property
    def is_spin(self) -> bool:
        return bool((self.encoding.off == -1).all() and (self.encoding.on == 1).all())

    @property
    def names(self) -> list[Any] | None:
        """Only if all are text, as in scikit-learn. Any others could be taken for the numbers of units."""
        names = self.schema.names
        return names if names and all(isinstance(name, str) for name in names) else None

    @property
    def _labelled(self) -> list[int]:
        return [at for at, form in enumerate(self.schema.forms) if form.kind == "label"]

    def read(self, estimator: Any, X: Any) -> Any:
        """The table of numbers, checked against the features that ``estimator`` has on record."""
        table = self.schema.numbers(estimator, X)
        for at in self._labelled:
            if (is_new := table[:, at] < 0).any():
                row, labels = int(is_new.argmax()), self.schema.forms[at].labels
                raise ValueError(
                    f"The data has {pd.DataFrame(X).iloc[row, at]!r} at {cell_name(row, at, self.schema.names)}. "
                    f"The model was fitted on {labels}."
                )
        return table

    def chances(self, table: Any, width: int = 0) -> Iterator[tuple[slice, np.ndarray]]:
        """Blocks of the probabilities that the units are on, with NaN for a gap."""
        for rows, block in blocks(table, width):
            yield rows, self.encoding.encode(self.encoding.check(block, rows.start, self.names), np.float32)

    def nearest_cells(self, table: Any, halfway: int = 0) -> np.ndarray:
        """Each value as the nearer of its column's two ends, or as ``halfway`` if neither is."""
        parts = []
        for _, chances in self.chances(table):
            parts.append((chances > 0.5).view(np.int8))
            if (parts[-1] != chances).any():
                parts[-1][np.isnan(chances)], parts[-1][chances == 0.5] = FREE, halfway
        return np.vstack(parts)

    def values(self, states: np.ndarray) -> np.ndarray:
        if self.encoding.is_identity:
            return states.view(np.uint8)
        return np.where(states, self.encoding.on, self.encoding.off)

    def like(self, original: Any, states: np.ndarray) -> Any:
        """States as values in the training data's dtypes, and in the container of ``original``."""
        table = self.schema.new_table(self.values(states))
        if is_frame(original):
            return pd.DataFrame(table).set_axis(original.index).set_axis(original.columns, axis=1)
        return type(original)(table) if scipy.sparse.issparse(original) else np.require(table, requirements="W")

    def fill(self, original: Any, table: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
        """As ``Schema.fill``. There is nothing between two labels, so a mean becomes the nearer."""
        values = np.where(np.isin(columns, self._labelled), values.round(), values).astype(np.float64)
        return self.schema.fill(original, table, rows, columns, values)

    def given(self, given: Mapping[Any, Any]) -> np.ndarray:
        return self.schema.given(given, self.encoding)


def _form_of(column: pd.Series) -> Form:
    form = Form.of(column, as_labels=True)
    if form.kind != "number" and column.isna().all():
        return Form("number", "float64")
    if form.kind == "label" and len(form.labels) > 2 and form.dtype == "category":
        form = Form.of(column.cat.remove_unused_categories(), as_labels=True)
    if form.kind == "number" or (form.kind == "label" and len(form.labels) <= 2):
        return form
    held = f"{len(form.labels):,} labels" if form.kind == "label" else f"{form.kind}s"
    raise ValueError(
        f"Column {column.name!r} holds {held}, but a unit stands for numbers or for two labels. "
        "Drop or one-hot encode the column, or use an RBM."
    )


def _cells(on: np.ndarray, chances: np.ndarray) -> np.ndarray:
    cells = on.view(np.int8)
    np.copyto(cells, FREE, where=np.isnan(chances))
    return cells


def draw_cells(chances: np.ndarray, n_draws: int = N_DRAWS) -> tuple[np.ndarray, np.ndarray]:
    """Binary rows, and the position of the row behind each: one for a binary row, and ``n_draws`` for any other.

    The draws come from a hash of the row, so a row gets the same ones wherever it appears.
    """
    is_soft = (chances > 0) & (chances < 1)
    if not is_soft.any():
        return _cells(chances == 1, chances), np.arange(len(chances))
    owners = np.repeat(np.arange(len(chances)), np.where(is_soft.any(axis=1), n_draws, 1))
    salts = np.array([derive(0, column) | 1 for column in range(chances.shape[1])]).view(np.uint64)
    levels = np.rint(np.nan_to_num(chances, nan=2) * 2**12).astype(np.uint64)
    words = (levels * salts).sum(axis=1, keepdims=True) + salts
    for multiplier in MULTIPLIERS:
        words = (words ^ words >> np.uint64(31)) * np.uint64(multiplier)
    # Each cell starts somewhere on a circle and goes round it in odd strides, which spreads its draws evenly.
    starts, strides = (words >> np.uint64(48)).astype(np.uint16), (words >> np.uint64(32)).astype(np.uint16) | 1
    turns = ((np.arange(len(owners)) - owners.searchsorted(owners)) * (2**16 // n_draws)).astype(np.uint16)
    points = starts[owners] + strides[owners] * turns[:, None]
    return _cells(points + np.float32(0.5) < chances[owners] * 2**16, chances[owners]), owners


def mean_by_row(values: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The mean of ``values`` over the draws of each row."""
    if len(owners) == owners[-1] + 1:
        return values
    counts = np.bincount(owners)
    return (np.add.reduceat(values, counts.cumsum() - counts).T / counts).T
