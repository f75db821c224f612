"""Where in a grid the table is: its header, and the rows and columns that hold data."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from boltzkit.io.columns import NUMBER, composed, gap_markers
from boltzkit.io.frames import stand_in_names
from boltzkit.io.grid import Grid
from boltzkit.io.options import ReadOptions
from boltzkit.io.sniffing import sniff_header

_SAMPLE_ROWS, _SAMPLE_CELLS = 200, 20_000
_SKIP_HINT = "If there are rows above the table, pass --skip-rows with their number."


@dataclass
class Layout:
    rows: np.ndarray
    columns: np.ndarray
    names: list[str]
    has_header: bool
    notes: list[str]


def find_layout(grid: Grid, options: ReadOptions) -> Layout:
    rows, used = np.arange(options.skip_rows or 0, len(grid.lengths)), np.arange(grid.lengths.max(initial=0))
    rows = rows[grid.any_filled(rows, used, axis=1)]
    if not len(rows):
        raise ValueError("The file has no rows of data.")
    notes, has_header, columns = [], options.header, used[grid.any_filled(rows, used, axis=0)]
    if options.skip_rows is None and has_header is not False and (n_titles := _count_titles(grid, rows, columns)):
        below = rows[n_titles:]
        if _has_header(grid, below, used := columns[grid.any_filled(below, columns, axis=0)], options):
            rows, columns, has_header = below, used, True
            notes.append(f"Took row {rows[0] + 1} for the header, and skipped what is above it.")
    length = _usual_length(grid, rows, columns)
    if has_header is None:
        has_header = _has_header(grid, rows, columns, options)
    if has_header:
        names, rows = _read_names(grid, rows[0], columns), rows[1:]
        if not len(rows):
            raise ValueError("The file has a header, but no rows of data.")
    else:
        # Without names a column is known by its position, so empty ones count, except after a closing separator.
        columns = np.arange(length - (length == columns[-1] + 2))
        names = stand_in_names(len(columns))
    if n_blank := rows[-1] - rows[0] + 1 - len(rows):
        notes.append(f"Blank rows left out: {n_blank:,}.")
    return Layout(rows, columns, names, has_header, notes)


def _count_titles(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> int:
    """The rows at the top that do not span the table. They are titles if a header comes next."""
    width = min(np.bincount(grid.lengths[rows]).argmax(), columns[-1] + 1)
    for count, row in enumerate(rows[:_SAMPLE_ROWS]):
        if grid.lengths[row] >= width and 2 * grid.is_filled(row[None], columns).sum() > len(columns):
            return count
    return 0


def _has_header(grid: Grid, rows: np.ndarray, columns: np.ndarray, options: ReadOptions) -> bool:
    sample = grid.cells(rows[: min(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns) + 5)], columns, gap_markers(options))
    first = [cell for cell in sample[0].tolist() if cell]
    numbers = [float(cell.replace(",", ".")) for cell in first if NUMBER.fullmatch(cell)]
    if len(numbers) == len(first):
        is_header, is_unsure = False, len(numbers) > 2 and numbers == list(range(len(numbers)))  # pandas' own names
    else:
        is_header = (sniffed := sniff_header(sample.tolist())) is not False
        # A run of years can be names, but other numbers beside one word are likelier data with a stray cell.
        places = [at for at, cell in enumerate(first) if NUMBER.fullmatch(cell)]
        is_run = numbers == sorted(set(numbers)) and (np.diff(places) == 1).all()
        is_unsure = sniffed is None or (is_header and 2 * len(numbers) > len(first) and not is_run)
    if is_unsure and options.header is None:
        start = ", ".join(first[:3])[:60]
        raise ValueError(
            f"Row {rows[0] + 1} ({start} ...) could be column names or data. Pass --header or --no-header."
        )
    return is_header


def _usual_length(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> int:
    """Rows may differ from it only by empty cells beyond the table."""
    lengths = grid.lengths[rows]
    usual = int(lengths[np.bincount(lengths)[lengths].argmax()])
    odd = (lengths < min(usual, columns[-1] + 1)) | grid.any_filled(rows, columns[columns >= usual], axis=1)
    if odd.any():
        hint = _SKIP_HINT if odd[0] else "A cell that holds the separator needs quotes."
        row = rows[odd.argmax()]
        raise ValueError(
            f"The number of cells is {grid.lengths[row]} in row {row + 1}, but {usual} in other rows. {hint} "
            "If the rows are split in the wrong places, pass --separator."
        )
    return usual


def _read_names(grid: Grid, row: int, columns: np.ndarray) -> list[str]:
    names = composed(grid.cells(np.array([row]), columns)[0])
    names[0] = names[0] or "column0"  # pandas and R leave the column of row labels unnamed
    if "" in names:
        column = columns[names.index("")]
        raise ValueError(f"The header in row {row + 1} has no name for column {column + 1}. {_SKIP_HINT}")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise ValueError(f"Row {row + 1} names {count} columns {name!r}. If that row is data, pass --no-header.")
    return names
