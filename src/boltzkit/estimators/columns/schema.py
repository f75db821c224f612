"""A table's columns as the user has them: names, storage and types. Everything below works on a matrix of numbers."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import validate_data

from boltzkit.estimators.columns.encoding import Encoding
from boltzkit.estimators.columns.forms import FEWEST_IDENTIFIERS, Form, from_json, held_as, to_json
from boltzkit.estimators.columns.mixed_encoding import COLUMN_TYPES, MixedEncoding
from boltzkit.estimators.columns.tables import check_table, fill_gaps, is_frame

_MOST_LISTED = 20
_LABEL_TYPES = ("binary", "categorical", "ordinal")
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[ _.-])(id|uuid|key)$|^index$|^unnamed: ?\d+$)|[a-z]I[Dd]$")


class IgnoredColumnsWarning(UserWarning):
    """Identifier or free-text columns were left out of a model."""


@dataclass
class Schema:
    """An array has no ``names``, and one form for all of its columns."""

    names: list[Any] | None
    forms: list[Form]

    @classmethod
    def learn(cls, probe: Any, X: Any, overrides: Mapping[Any, str], default: str) -> tuple["Schema", Any, list[str]]:
        """Also returns the table of numbers, and each column's type as far as the user or its storage decides it.

        ``probe`` is an estimator that gets scikit-learn's record of the features.
        """
        if not is_frame(X):
            table = check_table(probe, X, reset=True)
            names = getattr(probe, "feature_names_in_", None)
            form = Form("number", table.dtype.name)
            schema = cls(None, [form]) if names is None else cls(list(names), [form] * len(names))
            return schema, table, [kind or default for kind in schema._spread(overrides, table.shape[1])]
        validate_data(probe, X, skip_check_array=True)
        schema = cls(X.columns.tolist(), [])
        asked, types, ignored, hints = schema._spread(overrides, X.shape[1]), [], [], ""
        for (name, column), kind in zip(X.items(), asked, strict=True):
            form = Form.of(column, as_labels=kind in _LABEL_TYPES)
            if kind is None and (form.kind == "other" or _is_identifier(column)):
                kind = "ignore"
                ignored.append(name)
                hints += f"Column {name!r} may be meant as numbers, but {why}. " if (why := _stray_text(column)) else ""
            if kind == "ignore":
                form = Form("other", form.dtype, next_number=_next_number(column))
            elif form.kind in ("label", "other"):
                if kind not in (None, *_LABEL_TYPES):
                    held = _stray_text(column) or f"it holds labels such as {next(iter(column.dropna()), None)!r}"
                    raise ValueError(f"Column {name!r} cannot be {kind}: {held}.")
                kind = "ordinal" if kind == "ordinal" or (kind is None and form.ordered) else "categorical"
            schema.forms.append(form)
            types.append(kind or default)
        if ignored:
            message = f"These columns look like identifiers or free text, and are passed through: {ignored}. {hints}"
            warnings.warn(
                message + "Name them in column_types to choose yourself.", IgnoredColumnsWarning, stacklevel=5
            )
        return schema, schema.numbers(probe, X), types

    def _spread(self, overrides: Mapping[Any, str], n_columns: int) -> list[str | None]:
        types: list[str | None] = [None] * n_columns
        for key, kind in overrides.items():
            if kind not in COLUMN_TYPES:
                raise ValueError(
                    f"column_types gives {key!r} the type {kind!r}. Choose from {', '.join(COLUMN_TYPES)}."
                )
            types[self.position(key, n_columns, "column_types")] = kind
        return types

    def position(self, key: Any, n_columns: int, argument: str) -> int:
        position = self.names.index(key) if self.names and key in self.names else key
        if not isinstance(position, int | np.integer) or not 0 <= position < n_columns:
            raise ValueError(f"{argument} names the column {key!r}, which the data does not have.")
        return int(position)

    @property
    def is_numeric(self) -> bool:
        return all(form.kind == "number" for form in self.forms)

    def numbers(self, estimator: Any, X: Any) -> Any:
        """A checked array or CSR matrix, without a copy where ``X`` is one already."""
        if is_frame(X):
            self._check_order(X.columns)
        if self.is_numeric and not (is_frame(X) and any(dtype.kind not in "biuf" for dtype in set(X.dtypes))):
            return check_table(estimator, X, reset=False)
        validate_data(estimator, X, reset=False, skip_check_array=True)
        frame = pd.DataFrame(X)
        if not len(frame):
            raise ValueError("The data has no rows.")
        table = np.empty(frame.shape)
        for position, (_, column) in enumerate(frame.items()):
            table[:, position] = self._form(position).numbers(column)
        return table

    def _check_order(self, columns: pd.Index) -> None:
        """scikit-learn checks only names that are text. Others are compared as text, which is how some are saved."""
        if self.names is None or all(isinstance(name, str) for name in columns):
            return
        fitted, given = list(map(str, self.names)), list(map(str, columns))
        if given != fitted and sorted(given) == sorted(fitted):
            raise ValueError(f"The columns must be in the same order as they were in fit: {self.names}.")

    def _form(self, position: int) -> Form:
        return self.forms[0 if self.names is None else position]

    def number(self, position: int, value: Any) -> float:
        """NaN unless the value suits the column."""
        form = self._form(position)
        if form.kind == "number" and not isinstance(value, int | float | Decimal | np.number | np.bool_):
            return np.nan
        try:
            number = form.numbers(pd.Series([value]))[0]
            return float(np.float32(number) if form.dtype.lower() == "float32" else number)
        except ValueError:
            return np.nan

    def given(self, given: Mapping[Any, Any], encoding: Encoding | MixedEncoding) -> np.ndarray:
        """A row of numbers with these values, by column name or position, and NaN elsewhere."""
        if not hasattr(given, "items"):
            raise ValueError(f"given must be a mapping from columns to values, not a {type(given).__name__}.")
        row = np.full(len(encoding.types), np.nan)
        for key, value in given.items():
            at = self.position(key, len(row), "given")
            row[at] = self.number(at, value)
            if why := encoding.check_given(at, row[at]):
                labels = self._form(at).labels
                if 0 < len(labels) <= _MOST_LISTED:
                    why = f"its values are {[x for n, x in enumerate(labels) if not encoding.check_given(at, n)]}"
                raise ValueError(f"given sets column {key!r} to {value!r}, but {why}.")
        return row

    def text(self, position: int, number: float) -> str:
        value = self._form(position).column(np.array([number])).iloc[0]
        return f"{value:g}" if isinstance(value, float | np.floating) else str(value)

    def new_table(self, values: np.ndarray) -> Any:
        """Rows in the container and dtypes that the model was fitted on."""
        if self.names is None:
            dtype = np.dtype(self.forms[0].dtype)
            if dtype.kind != "f" and np.isnan(values).any():
                return values
            return (
                values.astype(dtype)
                if dtype.kind == "f"
                else held_as(values.ravel(), dtype).to_numpy(copy=True).reshape(values.shape)
            )
        columns = (form.column(values[:, position]) for position, form in enumerate(self.forms))
        return pd.DataFrame(dict(enumerate(columns))).set_axis(pd.Index(self.names), axis=1)

    def fill(self, X: Any, table: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
        """A copy of ``X`` with these cells set, and all others as they were."""
        if not is_frame(X) and not self.is_numeric:
            return self.fill(pd.DataFrame(X), table, rows, columns, values).to_numpy()
        plain = np.ones(len(columns), bool)
        if is_frame(X):
            plain = np.array([_is_plain(self._form(at), dtype) for at, dtype in enumerate(X.dtypes)])[columns]
        filled = fill_gaps(X, table, rows[plain], columns[plain], values[plain])
        for position in np.unique(columns[~plain]):
            chosen = columns == position
            new = self._form(position).column(values[chosen])
            filled.isetitem(int(position), _with_cells(X.iloc[:, position], rows[chosen], new))
        return filled

    def state(self) -> dict[str, Any]:
        names = self.names and list(map(to_json, self.names))
        return {"names": names, "forms": [form.state() for form in self.forms]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Schema":
        return cls(
            state["names"] and list(map(from_json, state["names"])), [Form.from_state(form) for form in state["forms"]]
        )


def _is_plain(form: Form, dtype: Any) -> bool:
    """Whether a column holds numbers as numbers, both in training and in a table of this dtype."""
    return form.kind == "number" and form.dtype != "object" and dtype.kind in "biuf"


def _stray_text(column: pd.Series) -> str | None:
    """What keeps a column that is nearly all numbers from being numeric, if it is such a column."""
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return None
    texts = column.dropna().astype(str)
    strays = texts[pd.to_numeric(texts, errors="coerce").isna()]
    if len(strays) >= len(texts) / 2:
        return None
    why = f"it holds the text {strays.iloc[0]!r}" if len(strays) else "its numbers are stored as text"
    return f"{why} (pandas.to_numeric converts it)"


def _with_cells(column: pd.Series, rows: np.ndarray, new: pd.Series) -> Any:
    if len(rows) == len(column):  # an empty column's own dtype says nothing
        return new.array
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.add_categories([label for label in new.unique() if label not in column.cat.categories])
    if (
        column.dtype.kind in "biuf" and new.dtype.kind not in "biuf"
    ):  # labels that this table happens to have as numbers
        column = column.astype(object)
    cells = column.array.copy()
    cells[rows] = new.astype(object).astype(column.dtype).array
    return pd.Series(cells, column.index, column.dtype)


def _is_identifier(column: pd.Series) -> bool:
    """Whole numbers that never repeat, and either count the rows or have an identifier's name."""
    is_named = bool(_IDENTIFIER_NAME.search(str(column.name)))  # one gap makes pandas read integers as floats
    if column.dtype.kind not in ("iuf" if is_named else "iu") or len(known := column.dropna()) < FEWEST_IDENTIFIERS:
        return False
    if is_named:
        return bool(known.is_unique and (known == known.round()).all())
    return bool(len(known) == len(column) == int(known.max()) - int(known.min()) + 1 and known.is_unique)


def _next_number(column: pd.Series) -> int:
    return max(int(column.max()) + 1, 1) if column.dtype.kind in "iu" and column.notna().any() else 0
