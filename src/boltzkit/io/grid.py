"""The cells of a text file or a worksheet, exactly as they were typed."""

from collections.abc import Container, Iterator
from typing import Any

import numpy as np
import pandas as pd

TEXT = np.dtypes.StringDType()
LINE_FEED, RETURN, SPACE, QUOTE = b'\n\r "'
SHORT = 64  # bytes. Cells up to this size are compared as a few integers, without a string being made of each.
_FIRST_BYTES = (np.tri(SHORT + 1, SHORT, -1, np.uint8) * 255).view(np.uint64)  # row n masks the first n
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_IS_VISIBLE = np.array([QUOTE < code < 128 for code in range(256)])  # other bytes may be part of a space, or a quote
_GLANCE = 2**12  # cells
_Factors = tuple[np.ndarray, np.ndarray, np.ndarray]  # as ``_factorize`` gives them, and the texts


class Grid:
    """UTF-8 text that starts with an extra line feed. Cell k lies between ``ends[k]`` and ``ends[k + 1]``.

    Row i starts with cell ``firsts[i]``, and has ``lengths[i]`` cells. Those beyond count as empty.
    """

    def __init__(
        self, codes: np.ndarray, ends: np.ndarray, firsts: np.ndarray, separator: str, drops_padding: bool
    ) -> None:
        """``codes`` are the bytes, and at least ``SHORT`` more, so that as many can be taken at any cell."""
        self.codes, self.separator, self.drops_padding = codes, separator, drops_padding
        self.size, self.lengths = int(ends[-1]) + 1, np.diff(firsts)
        self._ends, self._firsts, self._content = ends, firsts, codes.data
        self._has_returns = (codes[ends[firsts[1:]] - 1] == RETURN).any()

    def cells(self, rows: np.ndarray, columns: np.ndarray, blanked: Container[str] = ()) -> np.ndarray:
        """A matrix of strings, with empty ones for the texts in ``blanked``."""
        texts, positions = self.distinct(rows[:, None], columns)
        strings = np.array(["" if text in blanked else text for text in texts.tolist()], object)
        return strings[positions].reshape(len(rows), len(columns))

    def distinct(self, rows: np.ndarray, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        """Texts without quotes or spaces around them, and each cell's position among them. Texts may repeat."""
        starts, stops = (bounds.ravel() for bounds in self._spans(rows, columns))
        sizes = stops - starts
        positions, examples, texts = self._factorize_short(starts, sizes) or self._factorize_long(starts, stops)
        is_tidy = _IS_VISIBLE[self.codes[starts[examples]]] & _IS_VISIBLE[self.codes[stops[examples] - 1]]
        if len(untidy := np.flatnonzero(~is_tidy & (sizes[examples] > 0))):
            texts[untidy] = list(map(self._tidied, texts[untidy].tolist()))
        return texts, positions

    def is_filled(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A matrix. The byte in the middle settles most cells."""
        starts, stops = self._spans(rows[:, None], columns)
        filled = stops > starts
        if (is_unsure := filled & ~_IS_VISIBLE.take(self.codes.take((starts + stops) >> 1))).any():
            unsure = np.nonzero(is_unsure)
            texts, positions = self.distinct(rows[unsure[0]], columns[unsure[1]])
            filled[unsure] = (texts != "")[positions]
        return filled

    def any_filled(self, rows: np.ndarray, columns: np.ndarray, axis: int) -> np.ndarray:
        """``is_filled(rows, columns).any(axis)``, from no more cells than it takes."""
        kept, searched = (rows, columns) if axis else (columns, rows)
        found, first = np.zeros(len(kept), bool), 0
        while first < len(searched) and len(left := np.flatnonzero(~found)):
            part = searched[first : first + min(first + _GLANCE // len(left), 2**18 // len(left)) + 1]
            found[left] = (self.is_filled(kept[left], part) if axis else self.is_filled(part, kept[left])).any(axis)
            first += len(part)
        return found

    def row_starts(self, rows: Any) -> np.ndarray:
        return self._ends[self._firsts[rows]] + 1

    def lines(self, rows: np.ndarray) -> Iterator[memoryview]:
        """The text of these rows, each run of them in one piece."""
        breaks = np.flatnonzero(np.diff(rows) > 1)
        starts, stops = (
            self.row_starts(rows[np.append(0, breaks + 1)]),
            self.row_starts(rows[np.append(breaks, -1)] + 1),
        )
        return map(self._content.__getitem__, map(slice, starts.tolist(), stops.tolist()))

    def columns_at(self, places: np.ndarray) -> np.ndarray:
        """The column of the cell that each of these bytes is in."""
        cells = np.searchsorted(self._ends, places.astype(self._ends.dtype)) - 1
        return cells - self._firsts[np.searchsorted(self._firsts, cells, "right") - 1]

    def with_cells(self, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> Iterator[str]:
        """The whole text in blocks of rows, with these cells, which are bytes, in place of the old ones."""
        order = np.argsort(self._firsts[rows] + columns, kind="stable")
        order = order[(columns < self.lengths[rows])[order]]
        rows, columns, cells = rows[order], columns[order], cells[order]
        bounds = np.append(np.arange(0, len(self.lengths), 16 * _GLANCE // self.lengths.max() + 1), len(self.lengths))
        places, n_before = self.row_starts(bounds).tolist(), np.searchsorted(rows, bounds).tolist()
        for at in range(len(bounds) - 1):
            part, block = slice(*n_before[at : at + 2]), self.codes[places[at] : places[at + 1]].tobytes()
            starts, stops = ((ends - places[at]).tolist() for ends in self._spans(rows[part], columns[part]))
            pieces = [b""] * (2 * len(starts) + 1)
            pieces[::2] = [block[stop:start] for stop, start in zip([0, *stops], [*starts, None], strict=True)]
            pieces[1::2] = cells[part].tolist()
            yield b"".join(pieces).decode()

    def _spans(self, rows: np.ndarray, columns: Any) -> tuple[np.ndarray, np.ndarray]:
        cells = self._firsts.take(rows) + columns
        stops = self._ends[1:].take(cells, mode="clip")
        if self._has_returns:
            stops -= (self.codes.take(stops - 1) == RETURN) & (self.codes.take(stops) == LINE_FEED)
        starts = self._ends.take(cells, mode="clip") + 1
        return np.where(columns < self.lengths.take(rows), starts, stops), stops

    def _tidied(self, text: str) -> str:
        text = text.lstrip(" ") if self.drops_padding else text
        return (text[1:-1].replace('""', '"') if text.startswith('"') else text).strip()

    def _factorize_short(self, starts: np.ndarray, sizes: np.ndarray) -> _Factors | None:
        """None if a cell is long, or if two have the same hash."""
        width = -(-int(sizes.max(initial=1)) // 8) * 8
        if width > SHORT:
            return None
        windows: np.ndarray = np.ndarray(self.size, f"V{width}", self._content, strides=(1,))
        words = windows[starts].view(np.uint64).reshape(-1, width // 8)
        words &= _FIRST_BYTES[:, : width // 8].take(sizes, axis=0)
        keys = words[:, 0]
        for word in words.T[1:]:
            keys = (keys ^ keys >> np.uint64(29)) * _MIXER + word
        positions, examples = _factorize(keys)
        found = words.take(examples, axis=0)
        if width > 8 and not np.array_equal(found.take(positions, axis=0), words):
            return None
        return positions, examples, found.view(f"S{width}").ravel().astype(TEXT)

    def _factorize_long(self, starts: np.ndarray, stops: np.ndarray) -> _Factors:
        spans = zip(starts.tolist(), stops.tolist(), strict=True)
        cells = np.array([str(self._content[start:stop], "utf-8") for start, stop in spans], object)
        positions, examples = _factorize(cells)
        return positions, examples, cells[examples].astype(TEXT)


def _factorize(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each key's position among the distinct ones, and where each of those occurs."""
    positions, distinct = pd.factorize(keys, size_hint=_GLANCE // 8)
    examples = np.empty(len(distinct), np.intp)
    examples[positions] = np.arange(len(positions))
    return positions, examples
