"""Passes over a data set whose memory does not grow with its rows."""

import numpy as np

from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.noise import derive

_ROUNDS = 6


def shuffle(positions: np.ndarray, size: int, seed: int) -> np.ndarray:
    """Where each position goes in an endless run of random permutations of ``range(size)``, one for each pass.

    A Feistel network permutes a power of two without a table; results past ``size`` are sent through again.
    """
    passes, values = np.divmod(positions, size)
    _permute(values, passes, np.arange(len(values)), size, max(int(size - 1).bit_length(), 2), seed)
    return values


@kernel
def _permute(values: np.ndarray, keys: np.ndarray, pending: np.ndarray, size: int, n_bits: int, seed: int) -> None:
    """The arrays come from the caller, because NumPy's constructors take longer to compile than all the rest."""
    low_bits, high_bits, n_pending = n_bits // 2, n_bits - n_bits // 2, len(values)
    for index in range(len(keys)):
        keys[index] = derive(seed, keys[index])
    while n_pending:  # a round at a time over all that are left, so that no branch waits for a hash
        n_left = 0
        for index in pending[:n_pending]:
            low, high = values[index] & (1 << low_bits) - 1, values[index] >> low_bits
            for turn in range(0, _ROUNDS, 2):
                low ^= derive(keys[index] + turn, high) & (1 << low_bits) - 1
                high ^= derive(keys[index] + turn + 1, low) & (1 << high_bits) - 1
            values[index] = high << low_bits | low
            pending[n_left] = index
            n_left += values[index] >= size
        n_pending = n_left


@kernel
def summarize(
    block: np.ndarray, weights: np.ndarray, low: np.ndarray, high: np.ndarray, flags: np.ndarray, sums: np.ndarray
) -> bool:
    """Fold rows into each column's range, flags (a third value; a fraction) and sums (values; known cells).

    Returns whether a cell was NaN.
    """
    many_valued, fractional, totals, counts = flags[0], flags[1], sums[0], sums[1]
    n_gaps = 0
    for index in range(len(block)):
        row, weight = block[index], weights[index]
        if weight == 0:
            continue
        for column in range(len(row)):
            value, least, most = row[column], low[column], high[column]
            known = value == value
            many_valued[column] |= known & (least < most) & (value != least) & (value != most)
            fractional[column] |= known & (value != np.floor(value))
            low[column], high[column] = value if value < least else least, value if value > most else most
        for column in range(len(row)):
            known = row[column] == row[column]
            totals[column] += weight * row[column] if known else 0.0
            counts[column] += weight if known else 0.0
            n_gaps += not known
    return n_gaps > 0
