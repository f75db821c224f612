"""What the sweep kernels share: the order of visits and the noise that decides a flip.

Every acceptance rule is "flip when beta * dE < noise". At infinite beta a tie gives NaN, which is no flip.
"""

from typing import Any

import numpy as np
from numba import float32, int16, int64, uint64

from boltzkit.kernels import streams
from boltzkit.kernels.cpu.functions import logarithm
from boltzkit.kernels.cpu.jit import inline
from boltzkit.kernels.cpu.noise import derive, scramble
from boltzkit.kernels.cpu.simd import Vector, lane_numbers, multiply_add, reinterpret, splat, to_float

GIBBS, METROPOLIS, THRESHOLD = range(3)
FIXED, SHUFFLED, RANDOM = range(3)
ORDER_STREAM = -1  # the counter, below a sweep's key, of the stream that picks its units

FLOATS, SHORTS, _WORDS = Vector(float32, 64), Vector(int16, 64), Vector(uint64, 16)
_GOLDEN = np.uint64(streams.GOLDEN)


@inline
def leading_bits(key: int, block: int) -> Any:
    """The first 16 bits, signed, of the 64 uniform numbers behind ``draw_noise``: four from each output of a stream."""
    start = splat(_WORDS, uint64(key) + uint64(16 * block + 1) * _GOLDEN)
    return reinterpret(SHORTS, scramble(start + lane_numbers(_WORDS) * _GOLDEN))


@inline
def _uniforms(key: int, block: int) -> Any:
    """64 numbers strictly between 0 and 1, in 23 bits.

    Random bits are the main cost of a sparse sweep, so the numbers share their last 7, which correlates them by 2**-32.
    """
    shared = ((derive(key, ORDER_STREAM - 1 - block) & 127) + 0.5) * 2.0**-23
    return multiply_add(to_float(FLOATS, leading_bits(key, block)), 2.0**-16, 0.5 + shared)


@inline
def draw_noise(rule: int, level: float, key: int, block: int) -> Any:
    """``level``, plus 64 values that are logistic (Gibbs), exponential (Metropolis) or zero."""
    if rule == THRESHOLD:
        return splat(FLOATS, level)
    draws = _uniforms(key, block)
    if rule == GIBBS:
        draws = draws / (1.0 - draws)
    return level - logarithm(draws)


@inline
def plan_visits(visits: np.ndarray, order: int, sweep_key: int) -> None:
    """Fill ``visits`` with the units of one sweep in a shuffled or random order."""
    key = derive(sweep_key, ORDER_STREAM)
    for visit in range(len(visits)):
        n_choices = visit + 1 if order == SHUFFLED else len(visits)
        choice = int64((uint64(derive(key, visit)) >> uint64(32)) * uint64(n_choices) >> uint64(32))
        if order == SHUFFLED:
            visits[visit] = visits[choice]
            visits[choice] = visit
        else:
            visits[visit] = choice
