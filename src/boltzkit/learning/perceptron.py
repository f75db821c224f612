"""Rosenblatt's rule, for one threshold unit a class, of which the most excited answers."""

from typing import Any

import numpy as np
from numba import njit

from boltzkit.kernels.cpu.jit import inline, kernel
from boltzkit.kernels.cpu.simd import prefetch

_ROWS_AHEAD, _LINE_BYTES = 2, 64


@kernel
def correct_mistakes(
    values: np.ndarray,
    columns: np.ndarray | None,
    spans: np.ndarray,
    shared: np.ndarray,
    classes: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    enough: int,
) -> None:
    """After each wrong answer, add the row to its own unit's weights and take it from the winner's.

    A row is ``shared``, which ends in the bias's 1, plus the ``values`` between its two ``spans``, at their ``columns``
    or else side by side. Only those cost time: each unit's multiple of ``shared`` is counted up, and added at the end.

    ``counts`` holds the rows seen, and those since the last mistake; the work stops when the latter are ``enough``.
    ``sums`` holds the weights and their lag: the mean of all weights so far is ``sums[0] - sums[1] / counts[0]``.
    """
    weights, n_units = sums[0], sums.shape[1]
    levels, resting, owed = np.empty(n_units + 1), np.empty(n_units), np.empty((2, n_units))
    for unit in range(n_units):
        resting[unit], shared_square = _products(weights[unit], shared, shared, None, 0, len(shared))
        owed[0, unit] = owed[1, unit] = 0.0
    for index in range(len(classes)):
        if counts[1] >= enough:
            break
        first, end, right, overlap = spans[0, index], spans[1, index], classes[index], 0.0
        if columns is not None and index + _ROWS_AHEAD < len(classes):  # shuffled rows lie far apart
            _fetch(values, spans[0, index + _ROWS_AHEAD], spans[1, index + _ROWS_AHEAD])
            _fetch(columns, spans[0, index + _ROWS_AHEAD], spans[1, index + _ROWS_AHEAD])
        for unit in range(0, n_units + (columns is not None), 2):  # after the last unit comes ``shared``
            one, other = (
                (weights[unit] if unit < n_units else shared),
                (weights[unit + 1] if unit + 1 < n_units else shared),
            )
            levels[unit], overlap = _products(one, other, values, columns, first, end)
            levels[min(unit + 1, n_units)] = overlap
        overlap = 0.0 if columns is None else overlap
        rival, most = -1, -np.inf
        for unit in range(n_units):
            levels[unit] += resting[unit] + owed[0, unit] * overlap
            if unit != right and levels[unit] > most:
                rival, most = unit, levels[unit]
        counts[1] += 1
        if levels[right] <= most:
            counts[1] = 0
            for unit, sign in ((right, 1.0), (rival, -1.0)):
                own, behind, late = weights[unit], sums[1, unit], sign * counts[0]
                for cell in range(end - first):
                    place, value = _place(columns, first, cell), values[np.uint64(first + cell)]
                    own[place] += sign * value
                    behind[place] += late * value
                resting[unit] += sign * (overlap + shared_square)
                owed[0, unit] += sign
                owed[1, unit] += late
        counts[0] += 1
    for part in range(2):
        for unit in range(n_units):
            for column in range(len(shared)):
                sums[part, unit, column] += owed[part, unit] * shared[column]


@inline
def _place(columns: Any, first: int, cell: int) -> Any:
    """Unsigned, so that no index is checked for its sign."""
    if columns is None:
        return np.uint64(cell)
    return np.uint64(columns[np.uint64(first + cell)])


@inline
def _fetch(array: np.ndarray, first: int, end: int) -> None:
    for offset in range(first * array.itemsize, end * array.itemsize, _LINE_BYTES):
        prefetch(array.ctypes.data + offset)


@njit(fastmath={"reassoc", "contract"}, forceinline=True, no_cpython_wrapper=True)  # sums in any order take SIMD
def _products(one: Any, other: Any, values: Any, columns: Any, first: int, end: int) -> tuple[float, float]:
    """Of a row with two vectors, which share its loads."""
    with_one = with_other = 0.0
    for cell in range(end - first):
        place, value = _place(columns, first, cell), values[np.uint64(first + cell)]
        with_one += one[place] * value
        with_other += other[place] * value
    return with_one, with_other
