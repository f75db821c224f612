"""DataFrame columns that are not plain numbers, to numbers and back."""

import datetime
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

_NUMBERS = {"integer": int, "floating": float, "mixed-integer-float": float, "decimal": float, "boolean": bool}
_DATE_FORMATS = (
    "%Y-%m-%d",
    "%Y-%m-%d %H:%M:%S",
    "%Y-%m-%dT%H:%M:%S",
    "%Y-%m-%dT%H:%M:%SZ",
    "%Y-%m-%d %H:%M",
    "%Y/%m/%d",
)
_EPOCH, _SECOND = pd.Timestamp(0).as_unit("s"), pd.Timedelta(1, "s").as_unit("s")
_TIMES = {"date": "time", "datetime": "time", "timedelta": "duration"}
# Labels that JSON lacks: each one's type, and how to read its text. A datetime is also a date, so it comes first.
_SAVED_AS_TEXT: dict[str, tuple[type, Any]] = {
    "time": (datetime.datetime, pd.Timestamp),
    "date": (datetime.date, datetime.date.fromisoformat),
    "clock": (datetime.time, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, pd.Timedelta),
    "decimal": (Decimal, Decimal),
}
FEWEST_IDENTIFIERS = 20


@dataclass
class Form:
    """How a column is stored.

    ``kind`` is "number", "label" (a position in ``labels``), "time" or "duration" (seconds), or "other" (left alone).
    ``detail`` is the inferred type of Python objects ("zoned" if times have a zone), or the format of date text.
    """

    kind: str
    dtype: str
    detail: str = ""
    labels: list[Any] = field(default_factory=list)
    ordered: bool = False
    next_number: int = 0  # for an integer identifier

    @classmethod
    def of(cls, column: pd.Series, as_labels: bool) -> "Form":
        """With ``as_labels``, text is categories however rarely it repeats."""
        dtype = column.dtype.subtype if isinstance(column.dtype, pd.SparseDtype) else column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            is_free = not (as_labels or dtype.ordered) and _is_free_text(column.value_counts().to_numpy())
            return (
                cls("other", "category")
                if is_free
                else cls("label", "category", "", dtype.categories.tolist(), bool(dtype.ordered))
            )
        if dtype.kind in "biufMm":
            return cls({"M": "time", "m": "duration"}.get(dtype.kind, "number"), _dtype_name(dtype))
        if isinstance(dtype, pd.PeriodDtype):
            return cls("time", str(dtype))
        if dtype.kind == "c":
            raise ValueError(f"Complex data not supported: column {column.name!r}.")
        inferred = pd.api.types.infer_dtype(column, skipna=True)
        if inferred in (*_NUMBERS, *_TIMES):
            is_zoned = inferred == "datetime" and any(getattr(time, "tzinfo", None) for time in column.dropna().head(1))
            return cls(_TIMES.get(inferred, "number"), str(dtype), "zoned" if is_zoned else inferred)
        codes, seen = pd.factorize(_hashable(column).array)
        if inferred == "string" and not as_labels and (layout := _date_format(seen)):
            return cls("time", str(dtype), layout)
        if not as_labels and _is_free_text(np.bincount(codes + 1)[1:]):
            return cls("other", str(dtype))
        return cls("label", str(dtype), labels=sorted(seen.tolist(), key=_key))

    def numbers(self, column: pd.Series) -> np.ndarray:
        """float64, with NaN for a gap. A new label is -1."""
        if self.kind == "label":
            codes, seen = pd.factorize(_hashable(column).array)
            places = {_key(label): place for place, label in enumerate(self.labels)}
            return np.array([*(places.get(_key(label), -1) for label in seen), np.nan]).take(codes)
        if self.kind == "number" and column.dtype.kind in "biuf":
            return column.to_numpy(np.float64, na_value=np.nan)
        if self.kind == "other" or column.isna().all():
            return np.full(len(column), np.nan)
        converted = self._convert(column)
        if (bad := np.isnan(converted) & column.notna().to_numpy()).any():
            row = int(bad.argmax())
            raise ValueError(
                f"Column {column.name!r} must hold {self.kind}s, but has {column.iloc[row]!r} in row {row}."
            )
        return converted

    def _convert(self, column: pd.Series) -> np.ndarray:
        if column.dtype.kind in ("Mm" if self.kind == "number" else "biuf"):
            return np.full(len(column), np.nan)  # pandas would guess a unit, but a spreadsheet counts days
        if self.kind == "time":
            column = column.dt.start_time if isinstance(column.dtype, pd.PeriodDtype) else column
            column = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601").dt.tz_localize(None) - _EPOCH
        if self.kind != "number":
            column = pd.to_timedelta(column, errors="coerce") / _SECOND
        return pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=np.nan)

    def column(self, numbers: np.ndarray) -> pd.Series:
        """The inverse of ``numbers``. Numbers that the dtype cannot hold stay float64."""
        if self.next_number:
            return pd.Series(self.next_number + np.arange(len(numbers)))
        if self.kind == "other" or np.isnan(numbers).all():
            return pd.Series(numbers).astype(self.dtype if self.dtype[0] not in "biu" else object)
        if self.kind == "label":
            categories = pd.Index(self.labels, tupleize_cols=False)
            labels = pd.Categorical.from_codes(numbers.astype(int), categories, self.ordered)
            return pd.Series(labels).astype(self.dtype)
        if self.detail == "decimal":
            return pd.Series([Decimal(str(number)) for number in numbers], dtype=object)
        if self.detail == "integer" and not (numbers % 1).any():  # Python's integers have no limit
            return pd.Series([int(number) for number in numbers], dtype=object)
        if self.kind == "number":
            plain = held_as(numbers, pd.api.types.pandas_dtype(_NUMBERS.get(self.detail, self.dtype)))
            return plain.astype(object) if self.dtype == "object" else plain
        times = pd.Series((numbers * 1e6).round().astype(np.int64).view("m8[us]"))
        if self.kind == "time":
            times = _EPOCH + times
            times = times.dt.tz_localize("UTC") if "," in self.dtype or self.detail == "zoned" else times
        times = (
            times.dt.strftime(self.detail) if "%" in self.detail else times.dt.date if self.detail == "date" else times
        )
        return times.astype(self.dtype)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"labels": [to_json(label) for label in self.labels]}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Form":
        return replace(cls(**state), labels=[from_json(label) for label in state["labels"]])


def held_as(numbers: np.ndarray, dtype: Any) -> pd.Series:
    """In a numeric dtype, unless that would lose fractions."""
    if dtype.kind in "biu":
        if (numbers % 1).any():
            return pd.Series(numbers)
        plain = getattr(dtype, "numpy_dtype", dtype)
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(plain).min, np.iinfo(plain).max)
        numbers = np.clip(numbers, least, most if most < 2**53 else np.nextafter(float(most), 0)).astype(plain)
    return pd.Series(numbers).astype(dtype)


def _dtype_name(dtype: Any) -> str:
    """Text that pandas reads back. A zone that has none, such as one from dateutil, becomes UTC."""
    if isinstance(dtype, pd.DatetimeTZDtype):
        try:
            pd.DatetimeTZDtype.construct_from_string(str(dtype))
        except TypeError:
            return f"datetime64[{dtype.unit}, UTC]"
    return str(dtype)


def _hashable(column: pd.Series) -> pd.Series:
    if column.dtype == object and pd.api.types.infer_dtype(column, skipna=True).startswith("mixed"):
        return column.map(lambda value: value if pd.api.types.is_hashable(value) else str(value))
    return column


def _key(label: Any) -> str:
    """Labels match by their text, so that 3 finds 3.0, and any object finds its saved form."""
    return str(int(label) if isinstance(label, float) and label.is_integer() else label)


def _is_free_text(counts: np.ndarray) -> bool:
    return bool((counts == 1).sum() >= max(FEWEST_IDENTIFIERS, 0.3 * counts.sum()))


def _date_format(texts: Any) -> str | None:
    """Only formats that start with the year, which cannot be misread, and that write every cell back as it was."""
    if not (len(texts) and str(texts[0])[:1].isdigit()):
        return None
    texts = pd.Index(texts, dtype=object)  # a nullable dtype compares a failed parse as NA, which ``all`` skips
    for layout in _DATE_FORMATS:
        if all(
            (pd.to_datetime(part, format=layout, errors="coerce").strftime(layout) == part).all()
            for part in (texts[:1], texts)
        ):
            return layout
    return None


def to_json(label: Any) -> Any:
    if isinstance(label, pd.Interval):
        return {"interval": [to_json(label.left), to_json(label.right), label.closed]}
    if isinstance(label, tuple):
        return {"tuple": [to_json(part) for part in label]}
    for tag, (kind, _) in _SAVED_AS_TEXT.items():
        if isinstance(label, kind):
            return {tag: str(label)}
    return label if isinstance(label, str | int | float | np.number | np.bool_) else str(label)


def from_json(label: Any) -> Any:
    if not isinstance(label, dict):
        return label
    ((tag, saved),) = label.items()
    if tag in _SAVED_AS_TEXT:
        return _SAVED_AS_TEXT[tag][1](saved)
    parts = tuple(map(from_json, saved))
    return parts if tag == "tuple" else pd.Interval(*parts)
