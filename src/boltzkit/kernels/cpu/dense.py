"""Real-valued rows times a matrix, with the activation fused in.

Six rows share each load of the weights, and columns that are zero in all six are skipped. Every sum runs in column
order, so a row gives the same bits alone or in any batch, which a BLAS library does not promise.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import float32, float64, uint64

from boltzkit.kernels.cpu.functions import sigmoid, softplus_parts
from boltzkit.kernels.cpu.jit import inline
from boltzkit.kernels.cpu.simd import (
    Vector,
    lane_bytes,
    lane_numbers,
    lane_product,
    lane_sum,
    load,
    load_where,
    lowest_one,
    multiply_add,
    reinterpret,
    scratch,
    select,
    store,
    store_where,
)
from boltzkit.kernels.cpu.tape import unpack
from boltzkit.kernels.cpu.tiles import STRIP_BYTES, TILE, Split, View, cell, count_tiles, locate, real_lanes, tiled_cell

FIELDS, MEANS, LOG_MASSES = range(3)
GROUP = 6  # running sums, which must fit in the vector registers
_GROUP_BYTES = GROUP * STRIP_BYTES
_SINGLE_STRIP, _DOUBLE_STRIP = Vector(float32, STRIP_BYTES // 4), Vector(float64, STRIP_BYTES // 8)
_SINGLE_TILE, _DOUBLE_TILE = Vector(float32, TILE), Vector(float64, TILE)


class Dense(NamedTuple):
    values: View
    weights: View
    bias: View
    out: View
    output: int
    split: Split


@inline
def _list_columns(tile_kind: Any, values: View, first: int, stop: int, columns: np.ndarray) -> int:
    count = 0
    for tile in range(count_tiles(values.n_columns)):
        real, used = real_lanes(values.n_columns, tile), uint64(0)
        for row in range(first, min(first + GROUP, stop)):
            used |= reinterpret(uint64, load_where(tile_kind, cell(values, row, TILE * tile), real) != 0)
        while used:
            columns[count] = TILE * tile + lowest_one(used)
            count += 1
            used &= used - uint64(1)
    return count


@inline
def sum_group(scalar: Any, strip: Any, job: Dense, first: int, last: int, unit: int, columns: Any, sums: int) -> None:
    rows = job.values
    a = b = c = d = e = f = load(strip, cell(job.bias, 0, unit))
    top = tiled_cell(job.weights, 0, unit)
    for column in columns:
        weights = load(strip, top + column * job.weights.row_stride)
        a = multiply_add(weights, load(scalar, cell(rows, first, column)), a)
        b = multiply_add(weights, load(scalar, cell(rows, min(first + 1, last), column)), b)
        c = multiply_add(weights, load(scalar, cell(rows, min(first + 2, last), column)), c)
        d = multiply_add(weights, load(scalar, cell(rows, min(first + 3, last), column)), d)
        e = multiply_add(weights, load(scalar, cell(rows, min(first + 4, last), column)), e)
        f = multiply_add(weights, load(scalar, cell(rows, min(first + 5, last), column)), f)
    store(sums, a)
    store(sums + STRIP_BYTES, b)
    store(sums + 2 * STRIP_BYTES, c)
    store(sums + 3 * STRIP_BYTES, d)
    store(sums + 4 * STRIP_BYTES, e)
    store(sums + 5 * STRIP_BYTES, f)


@inline
def _finish(job: Dense, row: int, unit: int, fields: Any) -> None:
    real = lane_numbers(fields) < job.weights.n_columns - unit
    if lane_bytes(fields) == 8 and job.output == LOG_MASSES:
        linear, factor = softplus_parts(fields)  # the padding's fields are zero
        address = cell(job.out, 0, row)
        earlier = load(float64, address) if unit else 0.0
        store(address, earlier + lane_sum(linear) + math.log(lane_product(select(real, factor, 1.0))))
    else:
        store_where(cell(job.out, row, unit), sigmoid(fields, 80.0) if job.output == MEANS else fields, real)


@inline
def _multiply(scalar: Any, strip: Any, tile_kind: Any, job: Dense, task: int) -> None:
    _, start, stop = locate(job.split, task, job.values.n_rows)
    n_groups, width = (stop - start + GROUP - 1) // GROUP, job.values.n_columns + 1
    lists = np.empty((n_groups, width), np.int32)  # each ends in its length
    for group in range(n_groups):
        lists[group, -1] = _list_columns(tile_kind, job.values, start + GROUP * group, stop, lists[group])
    sums = scratch(_GROUP_BYTES)
    for unit in range(0, job.weights.n_columns, STRIP_BYTES // lane_bytes(strip)):
        for group in range(n_groups):
            first = start + GROUP * group
            sum_group(scalar, strip, job, first, stop - 1, unit, lists[group, : lists[group, -1]], sums)
            for row in range(first, min(first + GROUP, stop)):
                _finish(job, row, unit, load(strip, sums + (row - first) * STRIP_BYTES))


def multiply_singles(arguments: int, task: int, step: int, key: int) -> None:
    _multiply(float32, _SINGLE_STRIP, _SINGLE_TILE, unpack(Dense, arguments), task)


def multiply_doubles(arguments: int, task: int, step: int, key: int) -> None:
    _multiply(float64, _DOUBLE_STRIP, _DOUBLE_TILE, unpack(Dense, arguments), task)
