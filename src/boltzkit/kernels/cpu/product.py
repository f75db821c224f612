"""Binary states times a matrix, without a multiplication.

The product is a sum of the matrix rows whose units are on. For each word of 64 units the kernel picks the cheaper way:

- walk the set bits and add those rows, which wins for few rows or sparse states;
- tabulate all 16 sums of every four matrix rows, and add one entry per four units (the "four Russians" method). That
  takes a quarter of the operations of a matrix product at any density.

Either way the matrix rows in use stay in the first-level cache while a block of states passes by.
"""

from typing import Any, NamedTuple

from numba import float32, int64, uint64

from boltzkit.kernels.cpu.jit import inline
from boltzkit.kernels.cpu.simd import Vector, count_ones, load, lowest_one, prefetch, scratch, splat, store
from boltzkit.kernels.cpu.tape import unpack
from boltzkit.kernels.cpu.tiles import (
    FLOATS,
    STRIP_BYTES,
    TILE,
    TILE_BYTES,
    Split,
    View,
    cell,
    load_tile,
    load_word,
    locate,
    tile_at,
)

_N_TABLES = 16  # for a word: 32 KiB with AVX-512, whose processors have larger caches, and otherwise 16
_ENTRY_BYTES = min(STRIP_BYTES, 128)
_ENTRY = Vector(float32, _ENTRY_BYTES // 4)
_TABLE_BYTES = 16 * _ENTRY_BYTES
TABLES_BYTES = _N_TABLES * _TABLE_BYTES


class Product(NamedTuple):
    states: View
    weights: View
    bias: View
    fields: View
    steady: int
    split: Split


@inline
def _add_rows(job: Product, tile: int, word: int, start: int, stop: int) -> None:
    first = tile_at(job.weights, TILE * word, tile)
    n_lines = 256 // (stop - start) + 1
    for row in range(start, stop):
        # Another core may have just written the next word's weights; asking early hides the wait.
        for line in range(n_lines * (row - start), n_lines * (row - start + 1)):
            prefetch(first + TILE * TILE_BYTES + 64 * line)
        bits = load_word(job.states, word, row)
        if bits:
            total = load_tile(job.fields, row, tile)
            while bits:
                total += load(FLOATS, first + lowest_one(bits) * TILE_BYTES)
                bits &= bits - uint64(1)
            store(tile_at(job.fields, row, tile), total)


@inline
def _tabulate(rows: int, table: int) -> None:
    zero = splat(_ENTRY, 0.0)
    a, b = load(_ENTRY, rows), load(_ENTRY, rows + TILE_BYTES)
    c, d = load(_ENTRY, rows + 2 * TILE_BYTES), load(_ENTRY, rows + 3 * TILE_BYTES)
    both = a + b
    for high in range(4):
        upper = zero if high == 0 else c if high == 1 else d if high == 2 else c + d
        entry = table + 4 * high * _ENTRY_BYTES
        store(entry, upper)
        store(entry + _ENTRY_BYTES, upper + a)
        store(entry + 2 * _ENTRY_BYTES, upper + b)
        store(entry + 3 * _ENTRY_BYTES, upper + both)


@inline
def add_entries(job: Product, tile: int, word: int, start: int, stop: int, tables: int) -> None:
    """Add a word's share of the product by way of ``tables``, which is the address of ``TABLES_BYTES``."""
    first, is_whole = tile_at(job.weights, TILE * word, tile), _n_halves(job, word) == 2
    states, fields = cell(job.states, word, 0), tile_at(job.fields, 0, tile)
    for strip in range(0, TILE_BYTES, _ENTRY_BYTES):
        for group in range(_N_TABLES if is_whole else _N_TABLES // 2):
            _tabulate(first + 4 * group * TILE_BYTES + strip, tables + group * _TABLE_BYTES)
        ahead = first + TILE * (TILE_BYTES + strip)  # this strip's share of the next word's weights
        for row in range(start, stop):
            prefetch(ahead + 64 * min(row - start, _ENTRY_BYTES - 1))
            bits, address = load(int64, states + 8 * row), fields + row * TILE_BYTES + strip
            total = _plus_half(load(_ENTRY, address), bits, tables)
            store(address, _plus_half(total, bits >> 32, tables + TABLES_BYTES // 2) if is_whole else total)


@inline
def _plus_half(total: Any, bits: int, tables: int) -> Any:
    for group in range(_N_TABLES // 2):
        total += load(_ENTRY, tables + group * _TABLE_BYTES + (bits >> 4 * group & 15) * _ENTRY_BYTES)
    return total


@inline
def _n_halves(job: Product, word: int) -> int:
    return 2 if job.weights.n_rows - TILE * word > 32 else 1


def project(arguments: int, task: int, step: int, key: int) -> None:
    job = unpack(Product, arguments)
    tile, start, stop = locate(job.split, task, job.fields.n_rows)
    tables = scratch(TABLES_BYTES)
    bias = load_tile(job.bias, 0, tile) if job.bias.address else splat(FLOATS, 0.0)
    for row in range(start, stop):
        store(tile_at(job.fields, row, tile), bias)
    for word in range(job.states.n_rows):
        # Both costs are in cycles; a walk pays for one mispredicted branch in each word that is not empty.
        walk_cost, words = 0, cell(job.states, word, 0)
        for row in range(start, stop):
            n_on = count_ones(load(uint64, words + 8 * row))
            walk_cost += 3 * n_on + 16 * (n_on > 0)
        if job.steady or walk_cost < _n_halves(job, word) * (500 + 19 * (stop - start)):
            _add_rows(job, tile, word, start, stop)
        else:
            add_entries(job, tile, word, start, stop, tables)
