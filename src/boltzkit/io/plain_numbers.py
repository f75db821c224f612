"""The columns that hold nothing but plain numbers and gaps. pandas parses them without making a string of each cell.

A column that pandas might read in any other way than ``columns.number_readings`` is left out, so nothing here decides a
result or a message.
"""

import io
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from boltzkit.io.columns import GROUPED, NUMBER, gap_markers, is_gap
from boltzkit.io.grid import QUOTE, Grid
from boltzkit.io.options import ReadOptions
from boltzkit.io.threads import map_in_threads

_SAMPLE_ROWS, _SAMPLE_CELLS = 16, 2**10
_PIECE_BYTES, _PIECE_ROWS = 2**21, 2**11  # the least of each that is worth a call of the parser
_SCANNED_BYTES = 2**18
_NO_MARK = "\x01"  # as the decimal mark, it leaves out each column that has a real one
_LEAST_INTEGER = b"-9223372036854775808"  # pandas takes it for a gap
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


@dataclass
class PlainNumbers:
    """``values`` by grid column, read with ``mark``, if any. It is certain if the other one cannot fit them all."""

    values: dict[int, Any]
    mark: str | None = None
    is_certain: bool = False


def read_plain_numbers(
    grid: Grid, rows: np.ndarray, columns: np.ndarray, options: ReadOptions, usual_decimal: str | None
) -> PlainNumbers:
    columns = columns[columns < grid.lengths[rows].min()]  # pandas knows no more columns than its first row has
    n_sampled = min(_SAMPLE_ROWS, _SAMPLE_CELLS // (len(columns) + 1) + 2)
    sample = grid.cells(rows[:: len(rows) // n_sampled + 1], columns, gap_markers(options))
    samples = {column: set(cells) - {""} for column, cells in zip(columns.tolist(), sample.T.tolist(), strict=True)}
    samples = {column: cells for column, cells in samples.items() if all(map(NUMBER.fullmatch, cells))}
    shown = {mark: {column for column, cells in samples.items() if _shows(mark, cells)} for mark in ".,"}
    mark = options.decimal or next(filter(shown.get, shown), usual_decimal)
    others = set(".,") - {mark}
    columns = np.array([column for column, cells in samples.items() if others.isdisjoint("".join(cells))], int)
    try:
        values = _read(grid, rows, columns, options, mark or _NO_MARK) if len(columns) else {}
    except (pd.errors.ParserError, OverflowError):
        values = {}
    if not (values and mark):
        return PlainNumbers(values)
    return PlainNumbers(values, mark, bool(options.decimal or shown[mark] & values.keys()))


def _shows(mark: str, cells: set[str]) -> bool:
    """Whether a cell has the mark where it cannot group thousands."""
    grouped = GROUPED["," if mark == "." else "."]
    return any(mark in cell and not grouped.fullmatch(cell) for cell in cells)


def _read(grid: Grid, rows: np.ndarray, columns: np.ndarray, options: ReadOptions, mark: str) -> dict[int, Any]:
    numbers = np.empty((len(columns), len(rows)))
    n_pieces = max(1, min(grid.size // _PIECE_BYTES, len(rows) // _PIECE_ROWS))
    pieces = np.array_split(rows, n_pieces), np.array_split(numbers, n_pieces, axis=1)
    findings = np.any(map_in_threads(grid.size, partial(_parse, grid, columns, options, mark), *pieces), axis=0)
    is_odd, has_fractions, is_large, has_gaps, has_numbers = findings
    is_whole = has_numbers & ~has_fractions
    if is_whole.any():
        is_odd |= is_whole & (is_large | np.isin(columns, _with_leading_zeros(grid, rows[0])))
    return {
        int(columns[at]): _as_integers(numbers[at], has_gaps[at]) if is_whole[at] else numbers[at]
        for at in np.flatnonzero(~is_odd)
    }


def _parse(
    grid: Grid, columns: np.ndarray, options: ReadOptions, mark: str, rows: np.ndarray, numbers: np.ndarray
) -> np.ndarray:
    """Fills in ``numbers``, and says which columns have odd cells, fractions, large numbers, gaps and any numbers."""
    markers = gap_markers(options)
    marker_values = {text: float(text.replace(",", ".")) for text in markers if NUMBER.fullmatch(text)}
    content = b"".join([b"\n", *grid.lines(rows)])  # at the very start, a byte-order mark would be dropped
    table = pd.read_csv(
        io.BytesIO(content),
        skiprows=1,
        sep=grid.separator,
        skipinitialspace=grid.drops_padding,
        header=None,
        usecols=columns.tolist(),
        decimal=mark,
        na_values=markers - marker_values.keys(),
        keep_default_na=False,
        skip_blank_lines=False,
        low_memory=False,
        **_EXACT,
    )
    is_odd = np.array([dtype.kind not in "if" for dtype in table.dtypes.tolist()])
    if is_odd.any():
        table[table.columns[is_odd]] = 0
    numbers[:] = table.to_numpy().T
    for value in set(marker_values.values()):  # the text decides: -9.0 is not the marker -9
        at = np.nonzero(numbers == value)
        texts, positions = grid.distinct(rows[at[1]], columns[at[0]])
        numbers[at] = np.where(is_gap(texts, options), np.nan, value)[positions]
    largest = np.maximum(np.fmax.reduce(numbers, axis=1), -np.fmin.reduce(numbers, axis=1))
    has_fractions, has_gaps = (numbers > np.floor(numbers)).any(1), np.isnan(numbers).any(1)
    if (has_gaps & ~has_fractions).any() and _LEAST_INTEGER in content:
        is_odd |= has_gaps
    return np.array([is_odd | np.isinf(largest), has_fractions, largest >= 2**53, has_gaps, largest >= 0])


def _with_leading_zeros(grid: Grid, first_row: int) -> np.ndarray:
    """The columns where a 0 stands before a digit, and after what could open a cell. Such numbers may be codes."""
    places = []
    for at in range(grid.row_starts(first_row) - 1, grid.size, _SCANNED_BYTES):
        piece = grid.codes[at : at + _SCANNED_BYTES + 2]
        before, zero, after = piece[:-2], piece[1:-1], piece[2:]
        opens = (before <= QUOTE) | (before == ord(grid.separator))
        places.append(at + 1 + np.flatnonzero(opens & (zero == ord("0")) & (after - ord("0") < 10)))
    return grid.columns_at(np.concatenate(places))


def _as_integers(numbers: np.ndarray, has_gaps: bool) -> Any:
    """In the same memory."""
    integers, gaps = numbers.view(np.int64), np.isnan(numbers)
    integers[:] = np.where(gaps, 0, numbers) if has_gaps else numbers
    return pd.arrays.IntegerArray(integers, gaps) if has_gaps else integers
