"""A column of typed cells as numbers, booleans, dates or text, and new values in the same spelling."""

import re
import unicodedata
import warnings
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from boltzkit.io.options import MISSING, ReadOptions

NUMBER = re.compile(r"[+-]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][+-]?[0-9]+)?")
_QUANTITY = re.compile(r"\W{0,2}\d[\d.,;/'\s]*\D{0,4}")  # such as $5, 12 kg or (1 200)
GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
DATE_NAME = re.compile(r"(?i:(?<![a-z])(birth)?(date|dob))|Date")
_GLANCE = 200


@dataclass
class Column:
    """Row i holds ``texts[positions[i]]``, or a gap where that position is -1. ``rows`` are the rows of the file."""

    name: str
    texts: np.ndarray
    positions: np.ndarray
    rows: np.ndarray

    def spread(self, values: Any) -> Any:
        """From one value for each text to one for each row. Integers and booleans stay so around gaps."""
        if (self.positions < 0).any():
            return pd.array(values, float if values.dtype.kind == "f" else None).take(self.positions, allow_fill=True)
        return values[self.positions]

    def quote(self, position: int) -> str:
        row = self.rows[np.argmax(self.positions == position)] + 1
        return f"{self.texts[position][:40]!r} in row {row}"


@dataclass
class Spelling:
    decimal: str = "."
    date_format: str | None = None
    booleans: tuple[str, str] = ("False", "True")

    def spell(self, value: Any) -> str:
        if isinstance(value, bool | np.bool_):
            return self.booleans[int(value)]
        if isinstance(value, float | np.floating):
            return f"{value:.12g}".replace(".", self.decimal)
        if not isinstance(value, pd.Timestamp):
            return str(value)
        return value.strftime(self.date_format) if self.date_format else str(value).removesuffix(" 00:00:00")


def composed(texts: np.ndarray) -> list[str]:
    """An accent can be stored with its letter or after it, and both must make the same category."""
    return [unicodedata.normalize("NFC", text) for text in texts.tolist()]


def gap_markers(options: ReadOptions) -> set[str]:
    return {"", *(MISSING if options.missing is None else options.missing)}


def is_gap(texts: np.ndarray, options: ReadOptions) -> np.ndarray:
    markers = gap_markers(options)
    gaps = np.strings.str_len(texts) <= max(map(len, markers))
    gaps[gaps] = np.fromiter(map(markers.__contains__, texts[gaps].tolist()), bool)
    return gaps


def number_readings(texts: np.ndarray, marks: str) -> dict[str, np.ndarray]:
    """The numbers, under each decimal mark that fits all of the texts. The other mark may group thousands.

    Texts without either mark give one and the same array for both.
    """
    if len(texts) > 20 * _GLANCE:
        marks = "".join(number_readings(texts[:_GLANCE], marks))
    readings: dict[str, np.ndarray] = {}
    for mark in marks:
        grouping, plain = "." if mark == "," else ",", texts
        grouped = np.strings.find(texts, grouping) >= 0
        if not all(map(GROUPED[mark].fullmatch, texts[grouped])):
            continue
        if grouped.any():
            plain = np.strings.replace(plain, grouping, "")
        if mark == "," and (np.strings.find(plain, ",") >= 0).any():
            plain = np.strings.replace(plain, ",", ".")
        with suppress(ValueError, OverflowError):
            readings[mark] = readings["."] if plain is texts and readings else _parse_numbers(plain)
    return readings


def _parse_numbers(texts: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        values = texts.astype(np.float64)
    if (np.strings.find(texts, "_") >= 0).any():
        raise ValueError("Python's own numbers may have underscores, but in a table those are labels.")
    if not len(values) or not np.isfinite(values).all() or (values != values.round()).any():
        return values
    digits = np.strings.isdecimal(np.strings.lstrip(texts, "+-"))
    if (digits & np.strings.startswith(texts, "0") & (texts != "0")).any():
        raise ValueError("Leading zeros mark a code.")
    if np.abs(values).max() < 2**53:
        return values.astype(np.int64)
    return texts.astype(np.int64) if digits.all() else values


def read_booleans(column: Column) -> tuple[np.ndarray, Spelling] | None:
    if column.texts[0].lower() not in ("true", "false"):
        return None
    lowered = np.strings.lower(column.texts)
    if not np.isin(lowered, ["true", "false"]).all():
        return None
    case = str.lower if column.texts[0].islower() else str.upper if column.texts[0].isupper() else str.title
    return lowered == "true", Spelling(booleans=(case("false"), case("true")))


def read_dates(column: Column, date_format: str | None) -> tuple[Any, Spelling] | None:
    readings = {}
    for pattern in dict.fromkeys(_date_patterns(column.texts[0], date_format)):
        is_iso = pattern.startswith("%Y-%m-%d") and pattern != date_format
        with suppress(ValueError):
            readings[pattern] = pd.to_datetime(
                column.texts.astype(object), format="ISO8601" if is_iso else pattern, utc="%z" in pattern, cache=False
            )
            if pattern == date_format:
                break
    if not readings:
        return None
    (pattern, dates), *others = readings.items()
    for other_pattern, other_dates in others:
        if (differs := dates != other_dates).any():
            raise ValueError(
                f"Column {column.name!r} has {column.quote(differs.argmax())}, where day and month could be either "
                f"way round. Pass --date-format '{pattern}' or --date-format '{other_pattern}'."
            )
    return dates.array, Spelling(date_format=pattern)


def _date_patterns(text: str, date_format: str | None) -> list[str]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # that the day is not where we suggested
        guesses = [guess_datetime_format(text[:64], dayfirst=dayfirst) or "" for dayfirst in (False, True)]
    patterns = [guess for guess in guesses if "%d" in guess and "%Y" in guess and not re.match("%Y.?%d", guess)]
    patterns += [pattern.replace("%B", "%b") for pattern in patterns if "%B" in pattern]  # May is also its short name
    return [date_format, *patterns] if date_format else patterns


def doubt_about_numbers(column: Column, numbers: np.ndarray) -> str | None:
    """A note if they look like the day counts that a spreadsheet saves for dates that have lost their format."""
    if not (DATE_NAME.search(column.name) and len(numbers) and ((numbers > 10_000) & (numbers < 70_000)).all()):
        return None
    return (
        f"Column {column.name!r} is read as numbers, such as {column.quote(0)}. If those are a spreadsheet's dates, "
        "give the cells a date format and save the file again."
    )


def doubt_about_text(column: Column) -> str | None:
    """A note if text looks meant as numbers, or an error if only a few stray cells keep it from being numbers."""
    glance = Counter(column.positions[column.positions >= 0][:_GLANCE].tolist())
    pairs = zip(column.texts[list(glance)].tolist(), glance.values(), strict=True)
    if 2 * sum(count for text, count in pairs if NUMBER.fullmatch(text) or _QUANTITY.fullmatch(text)) <= glance.total():
        return None
    is_number = np.array([bool(NUMBER.fullmatch(text) or GROUPED["."].fullmatch(text)) for text in column.texts])
    if is_number.all():
        has_comma = np.strings.find(column.texts, ",") >= 0
        if not (has_comma | (np.strings.find(column.texts, ".") >= 0)).any():
            return None  # codes
        is_number = ~has_comma if has_comma.any() else np.strings.isdecimal(column.texts)
    counts = np.bincount(column.positions[column.positions >= 0])
    stray = column.quote(int(is_number.argmin()))
    if counts[~is_number].sum() <= max(1, counts.sum() / 100) < counts[is_number].sum():
        raise ValueError(
            f"Column {column.name!r} holds numbers, but has {stray}. Correct that cell or remove its row; or pass "
            "--missing with its text if it marks a gap, or --text with the column's name if the numbers are labels."
        )
    if not is_number.any() and len(set(column.texts.tolist())) <= min(10, counts.sum() / 10):
        return None  # a few labels, such as <=50K and >50K
    return f"Column {column.name!r} is read as text, not as numbers or dates, because it has {stray}."
