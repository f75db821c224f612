"""The table in a grid of typed cells, with real dtypes. Text files and workbooks share it."""

import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.columns import (
    DATE_NAME,
    Column,
    Spelling,
    composed,
    doubt_about_numbers,
    doubt_about_text,
    is_gap,
    number_readings,
    read_booleans,
    read_dates,
)
from boltzkit.io.dataset import Dataset
from boltzkit.io.grid import Grid
from boltzkit.io.layout import find_layout
from boltzkit.io.options import ReadOptions
from boltzkit.io.plain_numbers import PlainNumbers, read_plain_numbers
from boltzkit.io.threads import map_in_threads

_UNSPLIT = re.compile(r".*[;|\t].*|[-+.\deE]+( +[-+.\deE]+)+")
_TOTAL = re.compile(r"(grand )?(totals?|totale|totaal|sum|summe|suma|somme|gesamt)\W?", re.IGNORECASE)


class Sheet:
    """``usual_decimal`` settles numbers such as 1.234 where no other column does; None makes them an error."""

    def __init__(self, grid: Grid, options: ReadOptions, usual_decimal: str | None = ".") -> None:
        self.grid, self._options = grid, options
        self.layout = layout = find_layout(grid, options)
        self.notes = list(layout.notes)
        if unknown := set(options.text or ()) - set(layout.names):
            raise ValueError(f"--text names the column {min(unknown)!r}, which the file does not have.")
        if len(layout.columns) == 1 and options.separator is None:
            self._check_is_split()

        may_be_plain = [not (self._is_text(at) or DATE_NAME.search(name)) for at, name in enumerate(layout.names)]
        plain = read_plain_numbers(grid, layout.rows, layout.columns[may_be_plain], options, usual_decimal)
        values, self.spellings = self._convert(plain, usual_decimal)
        self._frame = pd.DataFrame(values, copy=False)
        self._check_has_no_total()

    @property
    def rows(self) -> Any:
        """An array if there are only numbers and no names."""
        frame = self._frame
        if self.layout.has_header or any(dtype.kind not in "if" for dtype in frame.dtypes):
            return frame
        is_whole = all(dtype == np.int64 for dtype in frame.dtypes)
        return frame.to_numpy() if is_whole else frame.to_numpy(np.float64, na_value=np.nan)

    def dataset(self, write_filled: Callable[[Any, Path], None]) -> Dataset:
        return Dataset(self.rows, notes=self.notes, write_filled=write_filled, row_numbers=self.layout.rows + 1)

    def filled_cells(self, filled: Any) -> Iterator[tuple[np.ndarray, int, Spelling, Any]]:
        """For each column with gaps that ``filled`` has values for: their grid rows, grid column and values."""
        filled = pd.DataFrame(filled, copy=False)
        for position, (name, column) in enumerate(self._frame.items()):
            gaps = np.flatnonzero(column.array.isna())
            if len(gaps) and (is_new := ~(values := filled.iloc[:, position].array.take(gaps)).isna()).any():
                rows = self.layout.rows[gaps[is_new]]
                yield rows, int(self.layout.columns[position]), self.spellings[name], values[is_new]

    def _check_has_no_total(self) -> None:
        """The word alone may be a label, so some column must add up as well."""
        last = self.grid.cells(self.layout.rows[-1:], self.layout.columns)[0]
        if len(self._frame) > 2 and any(map(_TOTAL.fullmatch, last)):
            for name, column in self._frame.select_dtypes(exclude=["datetime", "datetimetz"]).items():
                numbers = pd.to_numeric(column, errors="coerce").to_numpy(np.float64, na_value=0)
                if np.count_nonzero(numbers) > 2 and abs(numbers[:-1].sum() - numbers[-1]) < 1e-3 * abs(numbers[-1]):
                    raise ValueError(
                        f"Row {self.layout.rows[-1] + 1} is no data: it holds the total of column {name!r}. Remove it."
                    )

    def _check_is_split(self) -> None:
        cells = self.grid.cells(self.layout.rows[:20], self.layout.columns)[:, 0]
        if 2 * sum(bool(_UNSPLIT.fullmatch(cell)) for cell in cells) > len(cells):
            raise ValueError(
                f"The rows do not split into columns: row {self.layout.rows[0] + 1} is {cells[0][:40]!r}. "
                "Pass --separator with the character between the cells, such as ';', ' ' or tab."
            )

    def _column(self, position: int) -> Column:
        texts, positions = self.grid.distinct(self.layout.rows, self.layout.columns[position])
        if (gaps := is_gap(texts, self._options)).any():
            texts, positions = texts[~gaps], np.where(gaps, -1, (~gaps).cumsum() - 1)[positions]
        return Column(self.layout.names[position], texts, positions, self.layout.rows)

    def _convert(self, plain: PlainNumbers, usual_decimal: str | None) -> tuple[dict, dict[str, Spelling]]:
        options, spellings, notes = self._options, {}, []
        marks, ambiguous = {plain.mark} if plain.mark and plain.is_certain else set(), []
        pairs = zip(self.layout.names, self.layout.columns.tolist(), strict=True)
        values = {name: plain.values.get(index) for name, index in pairs}
        others = [position for position, found in enumerate(values.values()) if found is None]
        for position, column in zip(others, map_in_threads(self.grid.size, self._column, others), strict=True):
            name, is_text = column.name, self._is_text(position)
            readings = {} if is_text else number_readings(column.texts, options.decimal or ".,")
            if readings and (doubt := doubt_about_numbers(column, next(iter(readings.values())))):
                notes.append(doubt)
            if len(readings) == 2 and readings["."] is not readings[","]:
                ambiguous.append((column, readings))
            elif readings:
                values[name] = column.spread(next(iter(readings.values())))
                if len(readings) == 1:
                    spellings[name] = Spelling(decimal=min(readings))
                    marks |= set(readings)
            else:
                converted, spellings[name] = self._convert_words(column, is_text, notes)
                values[name] = column.spread(converted)
        if plain.mark and marks != {plain.mark} and (marks or ambiguous or plain.mark != usual_decimal):
            return self._convert(PlainNumbers({}), usual_decimal)  # each column must say which mark it has
        self.notes += notes
        # Where both decimal marks fit a column, the columns that only one fits decide.
        decimal = min(marks) if len(marks) == 1 else None
        for column, readings in ambiguous:
            values[column.name] = column.spread(readings[decimal or _unless_ambiguous(column, readings, usual_decimal)])
        return values, dict.fromkeys(values, Spelling(decimal or ".")) | spellings

    def _is_text(self, position: int) -> bool:
        name, known = self.layout.names[position], self._options.known_text
        is_known = name.casefold() in map(str.casefold, known.values()) if self.layout.has_header else position in known
        return is_known or name in (self._options.text or ())

    def _convert_words(self, column: Column, is_text: bool, notes: list[str]) -> tuple[Any, Spelling]:
        if not is_text:
            if converted := read_booleans(column) or read_dates(column, self._options.date_format):
                return converted
            if doubt := doubt_about_text(column):
                notes.append(doubt)
        return pd.Series(composed(column.texts) or [""]).array, Spelling()


def _unless_ambiguous(column: Column, readings: dict[str, np.ndarray], usual_decimal: str | None) -> str:
    differs = (readings["."] != readings[","]) & ~np.isnan(readings["."])
    if differs.any() and (usual_decimal is None or "," in column.texts[differs.argmax()]):
        raise ValueError(
            f"Column {column.name!r} has {column.quote(differs.argmax())}, where the mark could be a decimal one or "
            "group the thousands. Pass --decimal . or --decimal , with the file's decimal mark."
        )
    return "."
