"""A table's columns in one plain form, so that real, sampled and filled rows compare whatever their dtypes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.frames import as_labels, cell_text, dense_columns
from boltzkit.io.model_columns import column_contents, column_names, column_types, modelled_columns

_MOST_COMPARED = 60
_DAY = pd.Timedelta(1, "D")


@dataclass(frozen=True)
class Variable:
    position: int
    name: str
    kind: str
    contents: str

    @property
    def is_label(self) -> bool:
        """Whether a value is right or wrong, and never merely close."""
        return self.kind in ("binary", "categorical") or self.contents in ("text", "labels", "booleans")

    def values(self, rows: Any) -> pd.Series:
        """Strings for labels; otherwise floats, which count days for dates and durations."""
        column = dense_columns(rows, [self.position]).iloc[:, 0].reset_index(drop=True)
        if self.contents in ("text", "labels"):
            return as_labels(column)
        if self.contents == "dates":
            dates = pd.to_datetime(column, utc=True, format="ISO8601").dt.tz_localize(None)
            return dates.map(cell_text).mask(dates.isna()) if self.is_label else (dates - pd.Timestamp(0)) / _DAY
        column = pd.to_timedelta(column) / _DAY if self.contents == "durations" else pd.to_numeric(column)
        numbers = pd.Series(column.to_numpy(np.float64, na_value=np.nan))
        if self.contents == "booleans":
            return numbers.map({0.0: "False", 1.0: "True"})
        return as_labels(numbers) if self.is_label else numbers

    def show(self, value: Any) -> str:
        """One of ``values``, for people to read."""
        is_day = self.contents == "dates" and not self.is_label
        return str(np.datetime64(int(value // 1), "D")) if is_day else cell_text(value)


def compared_variables(model: Any) -> list[Variable]:
    """The modelled columns or, of a wide table, an even choice."""
    names, kinds, contents = column_names(model), column_types(model), column_contents(model)
    positions = spread(modelled_columns(model), _MOST_COMPARED).tolist()
    return [Variable(at, names[at], kinds[at], contents[at]) for at in positions]


def spread(items: Any, most: int) -> np.ndarray:
    """An even choice, from the first to the last."""
    return np.asarray(items)[np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)]
