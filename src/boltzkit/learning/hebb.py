"""Hebb's rule: units that agree in the patterns are joined by a positive weight."""

import numpy as np

from boltzkit.models.pairs import FREE, Pairs


def agreements(pairs: Pairs, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each edge, the weighted sum over rows of the product of its two spins. A gap counts as zero.

    Examples
    --------
    >>> from boltzkit.models.graph import Topology
    >>> agreements(Pairs(Topology.complete(3)), np.array([[1, 1, 0], [1, 1, FREE]]), np.ones(2)).tolist()
    [2.0, -1.0, -1.0]
    """
    if (weights == 1).all() and cells.min() != FREE:
        both, ones = np.split(pairs.counts(cells == 1), [pairs.n_edges])
        return len(cells) - 2 * (ones[pairs.lower] + ones[pairs.upper] - 2 * both)
    # Single precision is exact for counts, and ties between a unit's inputs depend on that.
    dtype = np.float32 if (weights % 1 == 0).all() and weights.sum() < 2**24 else np.float64

    def block(rows: slice) -> np.ndarray:
        spins = np.where(cells[rows] == FREE, 0, 2 * cells[rows] - 1).astype(dtype)
        return pairs.statistics(spins, weights[rows])[: pairs.n_edges]

    return pairs.total(block, len(cells))
