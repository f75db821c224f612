"""Sums over free units that the clamped ones leave with a single mode: mean field, corrected by importance sampling."""

from functools import lru_cache
from typing import Any

import numpy as np

from boltzkit.kernels.cpu.functions import exponential, sigmoid
from boltzkit.kernels.cpu.graph_bits import LANES
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.memory import address_of
from boltzkit.kernels.cpu.simd import lane_maximum, lane_sum, load, multiply_add, select, splat, store
from boltzkit.kernels.cpu.sweep_rules import FLOATS
from boltzkit.kernels.streams import generator
from boltzkit.models.pairs import softplus_and_sigmoid

MOST_FREE = 128
N_DRAWS = 256
_ITERATIONS, _DAMPING, _AGREEMENT = 24, 0.6, 0.05
_FLATTENING = 0.9  # of the proposal's log odds, which gives it the heavier tails
_LEAST_EFFECTIVE_SHARE = 0.3
_LIMIT = 30.0  # of an exponent; products of smaller numbers would be denormal, and slow


def importance_sums(couplings: np.ndarray, fields: np.ndarray, key: int) -> tuple[Any, ...]:
    """Every row gets the same random numbers, so its result does not depend on the others.

    Parameters
    ----------
    couplings : array of shape (n_rows or 1, n_free, n_free)
    fields : array of shape (n_rows, n_free)

    Returns
    -------
    log_sums : array of shape (n_rows,)
    means : array of shape (n_rows, n_free)
    trusted : boolean array of shape (n_rows,)
        Where mean field found one answer from all off, half on and all on, and the draws' weights are even.
    """
    (n_rows, n_free), width = fields.shape, -(-fields.shape[1] // LANES) * LANES
    matrices, nets = np.zeros((len(couplings), n_free, width), np.float32), np.zeros((n_rows, 3, width), np.float32)
    matrices[:, :, :n_free], nets[:, :, :n_free] = couplings, fields[:, None]
    guesses = np.zeros_like(nets) + np.array([[0.0], [0.5], [1.0]], np.float32)
    _settle(matrices, nets, guesses)
    odds = _FLATTENING * nets[:, 1, :n_free].astype(np.float64)
    log_totals, chances = softplus_and_sigmoid(odds)
    means, peaks, totals, squares = np.empty(fields.shape), *np.empty((3, n_rows))
    rows = np.stack([fields, fields - odds, chances], axis=1).astype(np.float32, order="C")
    _weigh(matrices, rows, _points(n_free, key), means, peaks, totals, squares)
    trusted = totals**2 > _LEAST_EFFECTIVE_SHARE * N_DRAWS * squares
    trusted &= np.ptp(guesses[:, :, :n_free], axis=1).max(axis=1) < _AGREEMENT
    return peaks + np.log(totals / N_DRAWS) + log_totals.sum(axis=1), means / totals[:, None], trusted


@lru_cache(maxsize=64)
def _points(n_free: int, key: int) -> np.ndarray:
    """Each unit's numbers are spread evenly, in an order of its own."""
    ranks = generator(key, 0).random((N_DRAWS, n_free)).argsort(axis=0)
    return ((ranks.T + 0.5) / N_DRAWS).astype(np.float32, order="C")


@kernel
def _settle(matrices: np.ndarray, nets: np.ndarray, guesses: np.ndarray) -> None:
    """Mean field from three ``guesses`` for each row. ``nets`` comes as the fields, and leaves as the whole inputs."""
    for row in range(len(nets)):
        matrix, net, guess = matrices[min(row, len(matrices) - 1)], nets[row], guesses[row]
        fields = net.copy()
        for iteration in range(_ITERATIONS + 1):
            for first in range(0, net.shape[1], LANES):
                low = middle = high = load(FLOATS, address_of(fields, 0, first))
                for unit in range(len(matrix)):
                    weights = load(FLOATS, address_of(matrix, unit, first))
                    low = multiply_add(weights, guess[0, unit], low)
                    middle = multiply_add(weights, guess[1, unit], middle)
                    high = multiply_add(weights, guess[2, unit], high)
                store(address_of(net, 0, first), low)
                store(address_of(net, 1, first), middle)
                store(address_of(net, 2, first), high)
            for at in range(0, net.size if iteration < _ITERATIONS else 0, LANES):
                old, new = load(FLOATS, address_of(guess, 0, at)), sigmoid(load(FLOATS, address_of(net, 0, at)), _LIMIT)
                store(address_of(guess, 0, at), multiply_add(new - old, _DAMPING, old))
        fields[0, 0] = 0  # Numba frees an array after its last use, and does not count uses of its address


@kernel
def _weigh(
    matrices: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    sums: np.ndarray,
    peaks: np.ndarray,
    totals: np.ndarray,
    squares: np.ndarray,
) -> None:
    """A row holds the fields, what the proposal leaves out of them, and its chances. Each lane is one draw.

    Gives the largest log weight and, relative to it, the sums of the weights, their squares and the weighted means.
    """
    n_free = len(points)
    room = np.empty((2 * n_free + 1, N_DRAWS), np.float32)
    states, nets, weights = room[:n_free], room[n_free:], room[2 * n_free :]
    for row in range(len(rows)):
        matrix, peak = matrices[min(row, len(matrices) - 1)], -np.inf
        for first in range(0, N_DRAWS, LANES):
            for unit in range(n_free):
                is_on = load(FLOATS, address_of(points, unit, first)) < rows[row, 2, unit]
                store(address_of(states, unit, first), select(is_on, splat(FLOATS, 1.0), 0.0))
            log_weights = splat(FLOATS, 0.0)
            for unit in range(n_free):
                net = splat(FLOATS, 0.0)
                for other in range(n_free):
                    net = multiply_add(load(FLOATS, address_of(states, other, first)), matrix[unit, other], net)
                log_weights += load(FLOATS, address_of(states, unit, first)) * multiply_add(
                    net, 0.5, rows[row, 1, unit]
                )
                store(address_of(nets, unit, first), net + rows[row, 0, unit])
            store(address_of(weights, 0, first), log_weights)
            peak = max(peak, lane_maximum(log_weights))
        peaks[row], totals[row], squares[row], sums[row] = peak, 0.0, 0.0, 0.0
        for first in range(0, N_DRAWS, LANES):
            weight = exponential(load(FLOATS, address_of(weights, 0, first)) - peak, _LIMIT)
            totals[row] += lane_sum(weight)
            squares[row] += lane_sum(weight * weight)
            for unit in range(n_free):
                sums[row, unit] += lane_sum(weight * sigmoid(load(FLOATS, address_of(nets, unit, first)), _LIMIT))
    room[0, 0] = 0
