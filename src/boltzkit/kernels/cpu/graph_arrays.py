"""Passes over an edge list: neighbour lists, the units' inputs and their range, and energies."""

import numpy as np
from numba import float64, int64

from boltzkit.kernels.cpu.graph_bits import LANES, add_where, first_lanes, pack_rows
from boltzkit.kernels.cpu.jit import inline, kernel
from boltzkit.kernels.cpu.simd import Vector, splat, store_where

_DOUBLES = Vector(float64, LANES)
_MOST_STEPS = 2**15 - 1
_ROUNDING = 1e-14


@kernel
def list_neighbours(edges: np.ndarray, starts: np.ndarray, neighbours: np.ndarray, slot_edges: np.ndarray) -> None:
    """Compressed rows of both directions of every edge, and the edge behind each slot. ``starts`` comes zeroed."""
    for edge in range(len(edges)):
        starts[edges[edge, 0]] += 1
        starts[edges[edge, 1]] += 1
    for unit in range(1, len(starts)):
        starts[unit] += starts[unit - 1]
    for edge in range(len(edges) - 1, -1, -1):
        for end in range(2):
            unit = edges[edge, end]
            starts[unit] -= 1
            neighbours[starts[unit]] = edges[edge, 1 - end]
            slot_edges[starts[unit]] = edge


@kernel
def fill_matrix(edges: np.ndarray, couplings: np.ndarray, matrix: np.ndarray) -> None:
    for edge in range(len(edges)):
        matrix[edges[edge, 0], edges[edge, 1]] += couplings[edge]
        matrix[edges[edge, 1], edges[edge, 0]] += couplings[edge]


@kernel
def sum_couplings(edges: np.ndarray, couplings: np.ndarray, totals: np.ndarray, magnitudes: np.ndarray) -> None:
    """Add each coupling to the ``totals`` of its two units, and its absolute value to their ``magnitudes``."""
    edge = 0
    while edge < len(edges):
        unit, total, magnitude = edges[edge, 0], 0.0, 0.0
        while edge < len(edges) and edges[edge, 0] == unit:  # sums in memory would wait for each other
            total, magnitude = total + couplings[edge], magnitude + abs(couplings[edge])
            totals[edges[edge, 1]] += couplings[edge]
            magnitudes[edges[edge, 1]] += abs(couplings[edge])
            edge += 1
        totals[unit] += total
        magnitudes[unit] += magnitude


@kernel
def spread(edges: np.ndarray, couplings: np.ndarray, values: np.ndarray, nets: np.ndarray) -> None:
    """Add to each row of ``nets`` the product of the coupling matrix with that row of ``values``."""
    for row in range(len(values)):
        edge = 0
        while edge < len(edges):
            unit, total = edges[edge, 0], 0.0
            while edge < len(edges) and edges[edge, 0] == unit:
                total += couplings[edge] * values[row, edges[edge, 1]]
                nets[row, edges[edge, 1]] += couplings[edge] * values[row, unit]
                edge += 1
            nets[row, unit] += total


@inline
def _remainder(value: float, step: float) -> float:
    return abs(value - np.rint(value / step) * step)


@kernel
def common_step(couplings: np.ndarray, biases: np.ndarray, magnitudes: np.ndarray, largest: float) -> float:
    """The largest number of which all coefficients are multiples up to rounding error, or else zero.

    ``largest`` is the size of one of them, which must be a 16-bit multiple.
    """
    step = largest
    for index in range(len(couplings) + len(biases) if largest else 0):
        unit = index - len(couplings)
        value = abs(couplings[index] if unit < 0 else biases[unit])
        slack = _ROUNDING * (value if unit < 0 else value + magnitudes[unit])
        if _remainder(value, step) <= slack:
            continue
        finer, rest = step, value
        while rest > largest / _MOST_STEPS / 2:
            finer, rest = rest, _remainder(finer, rest)
        finer = largest / np.rint(largest / finer)  # Euclid's algorithm magnifies rounding errors
        if _remainder(value, finer) > slack or _remainder(step, finer) > _ROUNDING * step:
            return 0.0
        step = finer
    return step


@kernel
def block_energies(
    edges: np.ndarray, couplings: np.ndarray, biases: np.ndarray, spin: bool, states: np.ndarray, energies: np.ndarray
) -> None:
    """The energies of up to 64 states. A product of spins is 1, less 2 where they differ."""
    words = np.empty(len(biases), np.uint64)
    pack_rows(states, words)
    total, everywhere = splat(_DOUBLES, 0.0), 0.0
    for unit in range(len(biases)):
        total = add_where(~words[unit] if spin else words[unit], total, biases[unit])
        everywhere += biases[unit]
    for edge in range(len(edges)):
        first, second = words[edges[edge, 0]], words[edges[edge, 1]]
        total = add_where(first ^ second if spin else first & second, total, couplings[edge])
        everywhere += couplings[edge]
    store_where(
        int64(energies.ctypes.data), total * 2.0 - everywhere if spin else 0.0 - total, first_lanes(len(states))
    )
