"""From text to a grid of cells, by the rules of the ``csv`` module in its strict mode.

pandas' parser pads short rows and passes over stray quotes without a word, and no parser tells where in the file a cell
is. So the ends of the cells are found here, a block at a time, and no cell is copied.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO

import numpy as np

from boltzkit.io.files import check_shape
from boltzkit.io.grid import LINE_FEED, QUOTE, RETURN, SHORT, SPACE, Grid

MAX_LINE = 2**26
MAX_BYTES = 2**35  # unpacked. The whole text stays in memory.
_BELIEVED_BYTES = 2**30
_BLOCK_CHARACTERS = 2**18  # they stay in the processor's cache


def read_lines(text: IO[str], n_characters: int = 0) -> str:
    """That many characters, and on to the end of the line."""
    start, rest = text.read(n_characters), text.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise ValueError(f"A line is longer than the limit of {MAX_LINE:,} characters.")
    if "\0" in start or "\0" in rest:
        raise UnicodeError
    return start + rest


def _check_size(n_bytes: int) -> None:
    if n_bytes > MAX_BYTES:
        raise ValueError(f"The text is longer than the limit of {MAX_BYTES / 2**30:g} GiB.")


def split(head: str, text: IO[str], separator: str, drops_padding: bool, likely_bytes: int = 0) -> Grid:
    """``head`` is the lines that were already taken from ``text``."""
    _check_size(likely_bytes)
    read_block = partial(read_lines, text, _BLOCK_CHARACTERS)
    blocks: Iterable[str] = chain([head + read_block()], iter(read_block, ""))
    if not separator.isascii():
        blocks, separator, drops_padding = with_separator(blocks, separator, drops_padding, ",", "\r\n"), ",", False
    codes = np.zeros(min(likely_bytes, _BELIEVED_BYTES) + 2 * SHORT, np.uint8)
    ends, row_ends = [np.array([0], np.int32)], [np.array([0])]
    codes[0], size, n_rows, n_cells, width, is_open, n_open_bytes = LINE_FEED, 1, 0, 0, 0, False, 0
    for block in filter(None, blocks):
        data = block.encode() + (b"" if block[-1] in "\r\n" else b"\r\n" if "\r\n" in block else b"\n")
        found, is_open, stray = _cell_ends(data, ord(separator), drops_padding, is_open)
        last_cells = np.flatnonzero(np.frombuffer(data, np.uint8)[found] != ord(separator))
        if stray is not None:
            n_rows += int(np.searchsorted(found[last_cells], stray))
            raise _bad_quote(n_rows, f"'{separator}' expected after '\"'")
        width = max(width, np.diff(last_cells, prepend=row_ends[-1][-1] - n_cells - 1).max(initial=0))
        ends.append((found + size).astype(np.int32 if size + len(data) < 2**30 else np.int64))
        if len(last_cells):
            row_ends.append(last_cells + n_cells + 1)
        n_rows, n_cells = n_rows + len(last_cells), n_cells + len(found)
        check_shape(n_rows, width)
        _check_size(size + len(data) - 1)
        n_open_bytes = n_open_bytes + len(data) if is_open and not len(found) else 0
        if n_open_bytes > MAX_LINE:
            raise _bad_quote(n_rows, f"a cell is longer than the limit of {MAX_LINE:,} bytes")
        if size + len(data) + SHORT > len(codes):
            codes, old = np.zeros(2 * (size + len(data) + SHORT), np.uint8), codes
            codes[:size] = old[:size]
        codes[size : size + len(data)] = np.frombuffer(data, np.uint8)
        size += len(data)
    if is_open:
        raise _bad_quote(n_rows, "unexpected end of data")
    return Grid(codes, np.concatenate(ends), np.concatenate(row_ends), separator, drops_padding)


def _bad_quote(n_rows_above: int, cause: object) -> ValueError:
    return ValueError(f"A quote is out of place or never closed in row {n_rows_above + 1} ({cause}).")


def _cell_ends(data: bytes, separator: int, drops_padding: bool, is_open: bool) -> tuple[np.ndarray, bool, int | None]:
    """Also whether a quoted cell is open at the end, and where one is first followed by more text."""
    codes, stray = np.frombuffer(data, np.uint8), None
    is_end = ends = (codes == separator) | (codes == LINE_FEED)
    if RETURN in data:
        is_end = ends | (codes == RETURN)
        ends = is_end.copy()
        ends[:-1] &= (codes[:-1] != RETURN) | (codes[1:] != LINE_FEED)
    if drops_padding and separator == SPACE:
        ends = ends & ((codes != SPACE) | ~np.roll(is_end, 1))
    if is_open or QUOTE in data:
        is_quoted, stray = _quoted(codes, is_end, drops_padding and separator != SPACE, is_open)
        ends, is_open = ends & ~is_quoted, bool(is_quoted[-1])
    return np.flatnonzero(ends), is_open, stray


def _quoted(codes: np.ndarray, is_end: np.ndarray, is_padded: bool, is_open: bool) -> tuple[np.ndarray, int | None]:
    """Which bytes are in quoted cells, and where such a cell is first followed by more text.

    An even run of quotes changes nothing. An odd one closes an open cell, or else opens one if a cell can start there.
    The last byte ends a line, so it can stand in for the one before the first.
    """
    is_quote = codes == QUOTE
    edges = np.flatnonzero(np.diff(is_quote, prepend=False))
    starts, stops = edges[::2], edges[1::2]
    before = starts - 1
    if is_padded:
        others = np.append(-1, np.flatnonzero(codes != SPACE))
        before = others[np.searchsorted(others, starts) - 1]
    is_odd, can_start = ((stops - starts) & 1).astype(bool), is_end[before]
    parities = np.logical_xor.accumulate(np.append(is_open, is_odd))
    # Whatever the count of quotes says, no cell is open after an odd run that cannot start one.
    if (parities[1:] & is_odd & ~can_start).any():
        closings = np.append(0, np.flatnonzero(is_odd & ~can_start) + 1)
        parities ^= np.repeat(parities[closings] & (closings > 0), np.diff(closings, append=len(parities)))
    strays = stops[(parities[:-1] | can_start) & ~parities[1:] & ~is_end[stops]]
    return np.repeat(parities, np.diff(stops, prepend=0, append=len(codes))), strays[0] if len(strays) else None


def with_separator(blocks: Iterable[str], old: str, drops_padding: bool, new: str, line_end: str) -> Iterator[str]:
    """The same rows, with quotes where the new separator needs them."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE))
    lines = chain.from_iterable(io.StringIO(block, newline="") for block in blocks)
    text, n_rows = io.StringIO(), 0
    writer = csv.writer(text, delimiter=new, lineterminator=line_end)
    try:
        for row in csv.reader(lines, delimiter=old, skipinitialspace=drops_padding, strict=True):
            writer.writerow(row)
            n_rows += 1
            if text.tell() > _BLOCK_CHARACTERS:
                yield text.getvalue()
                text.truncate(text.seek(0))
    except csv.Error as error:
        raise _bad_quote(n_rows, error) from error
    yield text.getvalue()
