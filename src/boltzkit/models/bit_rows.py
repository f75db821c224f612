"""Rows of bits or of cells: which are the same, which are nearest, and how often two units are on together."""

import numpy as np
from numba import int64, uint8, uint64

from boltzkit.kernels.cpu.graph_bits import LANES, pack_rows
from boltzkit.kernels.cpu.jit import inline, kernel
from boltzkit.kernels.cpu.noise import scramble
from boltzkit.kernels.cpu.simd import Vector, count_ones, lane_numbers, load, load_where, reinterpret

_BYTES, _COUNTED_WORDS = Vector(uint8, 8), 8


def distinct_rows(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of the first copy of each distinct row of bytes or booleans, and which of those each row equals.

    Examples
    --------
    >>> distinct_rows(np.array([[1, 0], [0, 0], [1, 0]], bool))
    (array([0, 1]), array([0, 1, 0]))
    """
    firsts, groups = np.empty((2, len(rows)), np.intp)
    table = np.full(2 << len(rows).bit_length(), -1, np.int32)
    return firsts[: _group(np.ascontiguousarray(rows).view(np.uint8), table, firsts, groups)], groups


@inline
def _word(rows: np.ndarray, row: int, at: int) -> int:
    address, left = int64(rows.ctypes.data) + row * rows.shape[1] + at, rows.shape[1] - at
    if left >= 8:
        return load(uint64, address)
    return reinterpret(uint64, load_where(_BYTES, address, lane_numbers(_BYTES) < left))


@kernel
def _group(rows: np.ndarray, table: np.ndarray, firsts: np.ndarray, groups: np.ndarray) -> int:
    """``table`` holds groups' numbers by the hash of their rows, each in the next place that was empty."""
    n_groups, last = 0, len(table) - 1
    for row in range(len(rows)):
        digest = uint64(0)
        for at in range(0, rows.shape[1], 8):
            digest += scramble(_word(rows, row, at) ^ scramble(uint64(at)))
        place = int64(digest) & last
        while table[place] >= 0:
            difference = uint64(0)
            for at in range(0, rows.shape[1], 8):
                difference |= _word(rows, row, at) ^ _word(rows, firsts[table[place]], at)
            if not difference:
                break
            place = place + 1 & last
        if table[place] < 0:
            table[place], firsts[n_groups] = n_groups, row
            n_groups += 1
        groups[row] = table[place]
    return n_groups


def as_words(bits: np.ndarray) -> np.ndarray:
    """Each boolean row in 64-bit words."""
    packed = np.zeros((len(bits), -(-bits.shape[1] // 64) * 8), np.uint8)
    packed[:, : -(-bits.shape[1] // 8)] = np.packbits(bits, axis=1)
    return packed.view(np.uint64)


@kernel
def nearest_columns(rows: np.ndarray, columns: np.ndarray, nearest: np.ndarray) -> None:
    """For each row of words, the first of the columns of words that differ from it in the fewest bits."""
    ranks = np.empty(columns.shape[1], np.int64)  # the distance, above the position
    for row in range(len(rows)):
        for column in range(len(ranks)):
            ranks[column] = column
        for at in range(len(columns)):
            word = rows[row, at]
            for column in range(len(ranks)):
                ranks[column] += count_ones(word ^ columns[at, column]) << 32
        least = ranks[0]
        for column in range(len(ranks)):
            least = min(least, ranks[column])
        nearest[row] = least & 2**32 - 1


@kernel
def count_together(edges: np.ndarray, states: np.ndarray, counts: np.ndarray) -> None:
    """Add the number of states in which each edge has both ends on, followed by that in which each unit is on."""
    n_rows, n_units = states.shape
    block, words = np.empty(n_units, np.uint64), np.empty((n_units, _COUNTED_WORDS), np.uint64)
    for first in range(0, n_rows, _COUNTED_WORDS * LANES):
        for at in range(_COUNTED_WORDS):
            pack_rows(states[first + at * LANES : first + (at + 1) * LANES], block)
            for unit in range(n_units):
                words[unit, at] = block[unit]
                counts[len(edges) + unit] += count_ones(block[unit])
        for edge in range(len(edges)):
            count = 0
            for at in range(_COUNTED_WORDS):
                count += count_ones(words[edges[edge, 0], at] & words[edges[edge, 1], at])
            counts[edge] += count
