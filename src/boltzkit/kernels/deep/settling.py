"""All rounds of mean field for a block of rows, while they are in the cache. Each row stops when it has settled."""

from typing import NamedTuple

import numpy as np
from numba import float32

from boltzkit.kernels.cpu.activation import FIELD_LIMIT
from boltzkit.kernels.cpu.dense import GROUP, Dense, sum_group
from boltzkit.kernels.cpu.functions import sigmoid
from boltzkit.kernels.cpu.simd import (
    Vector,
    absolute,
    lane_maximum,
    lane_numbers,
    load,
    load_where,
    scratch,
    select,
    store_where,
)
from boltzkit.kernels.cpu.tape import unpack
from boltzkit.kernels.cpu.tiles import STRIP_BYTES, View, cell, locate

SETTLED = 1e-5  # the largest move of any even unit's mean in a round
_STRIP = Vector(float32, STRIP_BYTES // 4)
_GROUP_BYTES = GROUP * STRIP_BYTES


class Settling(NamedTuple):
    odd: Dense  # from the even means to the odd ones
    even: Dense
    steady: View  # each row's addition to the odd fields
    fields: View  # gets the even ones
    n_turns: int


def settle(arguments: int, task: int, step: int, key: int) -> None:
    job = unpack(Settling, arguments)
    _, start, stop = locate(job.odd.split, task, job.steady.n_rows)
    sums, marks = scratch(_GROUP_BYTES), np.empty(stop - start, np.int64)
    for row in range(start, stop):
        marks[row - start] = 1  # a row takes the turns up to its mark
    for turn in range(job.n_turns):
        is_even = turn % 2 == 1
        side = job.even if is_even else job.odd
        for unit in range(0, side.out.n_columns, STRIP_BYTES // 4):
            real = lane_numbers(_STRIP) < side.out.n_columns - unit
            for first in range(start, stop, GROUP):
                end, mark = min(first + GROUP, stop), 0
                for row in range(first, end):
                    mark = max(mark, marks[row - start])
                if mark < turn:
                    continue
                sum_group(float32, _STRIP, side, first, stop - 1, unit, range(side.values.n_columns), sums)
                for row in range(first, end):
                    if marks[row - start] < turn:
                        continue
                    fields = load(_STRIP, sums + (row - first) * STRIP_BYTES)
                    if not is_even:
                        fields += load_where(_STRIP, cell(job.steady, row, unit), real)
                    means, address = sigmoid(fields, FIELD_LIMIT), cell(side.out, row, unit)
                    if is_even:
                        store_where(cell(job.fields, row, unit), fields, real)
                        moves = select(real, absolute(means - load_where(_STRIP, address, real)), 0.0)
                        if lane_maximum(moves) > SETTLED:
                            marks[row - start] = turn + 2
                    store_where(address, means, real)
