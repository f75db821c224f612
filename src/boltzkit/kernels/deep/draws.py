"""The log-probability of a binary layer in each of a row's draws, fused with the product that gives its fields.

The product always goes by tables, so not even a row's rounding depends on the other rows.
"""

import math
from typing import NamedTuple

from numba import float64, int64, uint64

from boltzkit.kernels.cpu.functions import softplus_parts
from boltzkit.kernels.cpu.noise import derive, uniforms
from boltzkit.kernels.cpu.product import TABLES_BYTES, Product, add_entries
from boltzkit.kernels.cpu.simd import (
    lane_product,
    lane_sum,
    load,
    load_where,
    reinterpret,
    scratch,
    select,
    splat,
    store,
)
from boltzkit.kernels.cpu.tape import unpack
from boltzkit.kernels.cpu.tiles import (
    FLOATS,
    MASK,
    TILE,
    TILE_BYTES,
    Split,
    View,
    cell,
    count_tiles,
    load_tile,
    load_word,
    locate,
    real_lanes,
    tile_at,
)

N_DRAWS = 16  # of each row's hidden states
MOST_ROWS = 16  # in a task
ABSENT = -1e30  # the field of a unit that is surely off, and so counts for nothing
_FIELD_BYTES, _FACTOR_BYTES = MOST_ROWS * N_DRAWS * TILE_BYTES, MOST_ROWS * N_DRAWS * 8


class Weighing(NamedTuple):
    """States and log-weights have ``N_DRAWS`` entries for each row, side by side."""

    base: View  # fields: for each row, or one row for all
    given: View  # states, whose product with the weights adds to the fields; optional
    weights: View
    states: View  # to be weighed: for each draw or for each row; without them all units are off
    strata: View  # with them, the states are first drawn
    streams: View
    key: int
    sign: int
    log_weights: View
    split: Split


def weigh(arguments: int, task: int, step: int, key: int) -> None:
    job = unpack(Weighing, arguments)
    _, start, stop = locate(job.split, task, job.log_weights.n_rows)
    first, end, n_tiles = N_DRAWS * start, N_DRAWS * stop, count_tiles(job.base.n_columns)
    tables, factors = scratch(TABLES_BYTES), scratch(_FACTOR_BYTES) - 8 * first
    sums = View(scratch(_FIELD_BYTES) - first * TILE_BYTES, TILE_BYTES, 4, 0, end, TILE)
    product = Product(job.given, job.weights, job.base, sums, 0, job.split)
    is_shared = job.states.n_columns == job.log_weights.n_rows
    for draw in range(first, end):
        store(factors + 8 * draw, 1.0)
    for tile in range(n_tiles):
        real = real_lanes(job.base.n_columns, tile)
        for row in range(start, stop):
            base = load_where(FLOATS, tile_at(job.base, min(row, job.base.n_rows - 1), tile), real)
            for draw in range(N_DRAWS * row, N_DRAWS * (row + 1)):
                store(tile_at(sums, draw, tile), select(real, base, ABSENT))
        for word in range(count_tiles(job.weights.n_rows)):
            add_entries(product, tile, word, first, end, tables)
        linear = means = shift = splat(FLOATS, 0.0)
        factor = 1.0
        for draw in range(first, end):
            row, stratum = draw // N_DRAWS, draw % N_DRAWS
            fields = load_tile(sums, draw, tile)
            if job.given.address or stratum == 0:
                linear, parts = softplus_parts(fields)
                factor = float64(lane_product(parts))
                if job.strata.address:
                    means = select(fields > 0.0, 1.0, parts - 1.0) / parts
            bits = uint64(0)
            if job.strata.address:
                if stratum == 0:
                    shift = uniforms(derive(job.key, load(int64, cell(job.streams, 0, row))), tile)
                points = shift + load_tile(job.strata, stratum, tile)
                bits = reinterpret(uint64, select(points < 1.0, points, points - 1.0) < means)
                store(cell(job.states, tile, draw), bits)
            elif job.states.address:
                bits = load_word(job.states, tile, row if is_shared else draw)
            gain = float64(lane_sum(select(reinterpret(MASK, bits), fields, 0.0) - linear))
            pending = load(float64, factors + 8 * draw) * factor
            if pending > 1e280 or tile == n_tiles - 1:  # a tile's factor is at most 2 ** 64
                gain, pending = gain - math.log(pending), 1.0
            store(factors + 8 * draw, pending)
            address = cell(job.log_weights, row, stratum)
            store(address, load(float64, address) + job.sign * gain)
