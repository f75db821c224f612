"""From fields or data to real-valued states, for a layer with units of any types."""

from typing import Any, NamedTuple

import numpy as np
from numba import float32, int64

from boltzkit.kernels.cpu.activation import FIELD_LIMIT, Binarize, Draw, stream_of, tempered_fields
from boltzkit.kernels.cpu.functions import exponential, sigmoid
from boltzkit.kernels.cpu.jit import inline
from boltzkit.kernels.cpu.lanes import (
    BLOCK_BYTES,
    LANE_BYTES,
    LANES,
    ROWS,
    lanes_to_rows,
    load_rows,
    rows_to_lanes,
    store_rows,
)
from boltzkit.kernels.cpu.noise import derive, uniform_in_lanes
from boltzkit.kernels.cpu.normal import normal_draw, rectified_draw, rectified_mean
from boltzkit.kernels.cpu.simd import load, maximum, minimum, multiply_add, scratch, select, splat, square_root, store
from boltzkit.kernels.cpu.tape import unpack
from boltzkit.kernels.cpu.tiles import (
    FLOATS,
    TILE,
    TILE_BYTES,
    View,
    cell,
    count_tiles,
    load_tile,
    locate,
    real_lanes,
    tile_at,
)
from boltzkit.kernels.kinds import BERNOULLI, CATEGORICAL, GAUSSIAN, LARGEST_DRAW

_KEY_BYTES = 8 * LANES


class Entry(NamedTuple):
    """A row of a layout's table."""

    kind: int
    slot: int
    n_slots: int
    n_levels: int


class RealDraw(NamedTuple):
    draw: Draw
    table: View
    places: View


@inline
def _draw_level(unit: Entry, places: int, fields: int, values: int, noise: Any) -> None:
    """Like ``_draw_real``, it writes the slots to ``values`` and leaves their means in place of the fields."""
    end, is_ordinal = unit.n_levels * LANE_BYTES, unit.n_slots > unit.n_levels
    zero = splat(ROWS, 0.0)
    slope = load(ROWS, fields + end) if is_ordinal else zero
    bend = load(ROWS, fields + end + LANE_BYTES) if is_ordinal else zero
    best, total = splat(ROWS, -np.inf), zero
    for level in range(unit.n_levels):
        place, address = load(float32, places + 4 * level), fields + level * LANE_BYTES
        logit = multiply_add(multiply_add(bend, place, slope), place, load(ROWS, address))
        best = maximum(best, logit)
        store(address, logit)
    for at in range(0, end, LANE_BYTES):
        odds = exponential(load(ROWS, fields + at) - best, FIELD_LIMIT)
        total += odds
        store(fields + at, odds)
    scale, below, chosen, mean, mean_square = 1.0 / total, zero, zero, zero, zero
    for level in range(unit.n_levels):
        place, share = load(float32, places + 4 * level), load(ROWS, fields + level * LANE_BYTES) * scale
        above = below + share if level < unit.n_levels - 1 else splat(ROWS, 2.0)
        on = select((below < noise) & (noise <= above), splat(ROWS, 1.0), zero)
        below, chosen = above, multiply_add(on, place, chosen)
        mean, mean_square = multiply_add(share, place, mean), multiply_add(share, place * place, mean_square)
        store(values + level * LANE_BYTES, on)
        store(fields + level * LANE_BYTES, share)
    if is_ordinal:
        _store_moments(fields + end, values + end, chosen, mean, mean_square, True)


@inline
def _store_moments(fields: int, values: int, value: Any, mean: Any, mean_square: Any, has_square: bool) -> None:
    store(values, value)
    store(fields, mean)
    if has_square:
        store(values + LANE_BYTES, value * value)
        store(fields + LANE_BYTES, mean_square)


@inline
def _draw_real(unit: Entry, fields: int, values: int, noise: Any) -> None:
    width = 1.0 / square_root(-2.0 * load(ROWS, fields + LANE_BYTES)) if unit.n_slots == 2 else splat(ROWS, 1.0)
    peak = load(ROWS, fields) * width
    if unit.kind == GAUSSIAN:
        mean, value = peak, peak + normal_draw(noise)
    else:
        mean, value = rectified_mean(peak), rectified_draw(peak, noise)
    value = minimum(maximum(value * width, -LARGEST_DRAW), LARGEST_DRAW)
    _store_moments(fields, values, value, mean * width, (1.0 + peak * mean) * width * width, unit.n_slots == 2)


@inline
def _write_means(job: Draw, means: int, block: int, first: int, stop: int) -> None:
    n_slots = job.fields.n_columns
    for tile in range(count_tiles(n_slots)):
        lanes_to_rows(means + tile * BLOCK_BYTES, block, min(TILE, n_slots - TILE * tile))
        for row in range(first, min(first + LANES, stop)):
            values = select(real_lanes(n_slots, tile), load(FLOATS, block + (row - first) * TILE_BYTES), 0.0)
            store(tile_at(job.means, row, tile), values + load_tile(job.means, row, tile) if job.add_means else values)


def draw(arguments: int, task: int, step: int, key: int) -> None:
    job, table, places = unpack(RealDraw, arguments)
    _, start, stop = locate(job.split, task, job.fields.n_rows)
    n_slots, block, keys = job.fields.n_columns, scratch(BLOCK_BYTES), scratch(_KEY_BYTES)
    n_bytes = count_tiles(n_slots) * BLOCK_BYTES
    memory = np.empty(2 * n_bytes + 64, np.uint8)
    fields = (int64(memory.ctypes.data) + 63) & -64
    values = fields + n_bytes
    for first in range(start, stop, LANES):
        for lane in range(LANES):
            store(keys + 8 * lane, derive(key, stream_of(job.streams, min(first + lane, stop - 1))))
        for tile in range(count_tiles(n_slots)):
            for lane in range(LANES):
                store(block + lane * TILE_BYTES, tempered_fields(job, step, min(first + lane, stop - 1), tile))
            rows_to_lanes(block, fields + tile * BLOCK_BYTES, min(TILE, n_slots - TILE * tile))
        for index in range(table.n_rows):
            unit, noise = unpack(Entry, cell(table, index, 0)), uniform_in_lanes(keys, index)
            at = unit.slot * LANE_BYTES
            if unit.kind == BERNOULLI:
                mean = sigmoid(load(ROWS, fields + at), FIELD_LIMIT)
                _store_moments(fields + at, values + at, select(noise < mean, splat(ROWS, 1.0), 0.0), mean, mean, False)
            elif unit.kind == CATEGORICAL:
                _draw_level(unit, cell(places, 0, unit.slot), fields + at, values + at, noise)
            else:
                _draw_real(unit, fields + at, values + at, noise)
        for slot in range(n_slots if job.states.address else 0):
            drawn = load(ROWS, values + slot * LANE_BYTES)
            if job.known.address:
                drawn = select(load_rows(job.known, slot, first) > 0.0, load_rows(job.states, slot, first), drawn)
            store_rows(job.states, slot, first, drawn)
        if job.means.address:
            _write_means(job, fields, block, first, stop)
    memory[0] = 0  # Numba frees an array after its last use, and addresses do not count as one


class RealLoad(NamedTuple):
    load: Binarize
    table: View


def load_states(arguments: int, task: int, step: int, key: int) -> None:
    job, table = unpack(RealLoad, arguments)
    _, start, stop = locate(job.split, task, job.states.n_columns)
    n_slots, keys = job.states.n_rows, scratch(_KEY_BYTES)
    memory = np.empty(n_slots * LANE_BYTES, np.uint8)
    lanes = int64(memory.ctypes.data)
    for first in range(start, stop, LANES):
        for lane in range(LANES):
            row = min(first + lane, stop - 1)
            source = stream_of(job.picks, row)
            store(keys + 8 * lane, derive(key, stream_of(job.streams, row)))
            for slot in range(n_slots):
                store(lanes + slot * LANE_BYTES + 4 * lane, load(float32, cell(job.probabilities, source, slot)))
        for index in range(table.n_rows):
            unit = unpack(Entry, cell(table, index, 0))
            for slot in range(unit.slot, unit.slot + unit.n_slots):
                values, one = load(ROWS, lanes + slot * LANE_BYTES), splat(ROWS, 1.0)
                if job.known.address:
                    store_rows(job.known, slot, first, select(values == values, one, 0.0))
                values = select(values == values, values, load(float32, cell(job.fill, 0, slot)))
                if unit.kind == BERNOULLI:
                    values = select(uniform_in_lanes(keys, slot) < values, one, 0.0)
                store_rows(job.states, slot, first, values)
    memory[0] = 0  # as in ``draw``
