"""What a graph can be fitted to without sampling: the exact likelihood, or the pseudo-likelihood."""

from functools import cached_property

import numpy as np
from numba import float32, int8, int64

from boltzkit.evaluation.graph_sums import MOST_TERMS, ExactSums
from boltzkit.kernels.cpu.functions import exponential, polynomial
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.simd import (
    Vector,
    absolute,
    lane_numbers,
    lane_sum,
    load_where,
    maximum,
    select,
    splat,
    store_where,
    to_float,
)
from boltzkit.learning.coordinates import Coordinates
from boltzkit.learning.patterns import Patterns
from boltzkit.models.graph import Graph
from boltzkit.models.pairs import FREE, Pairs

_CALL_NANOSECONDS = 150_000
_FLOATS, _CELLS = Vector(float32, 16), Vector(int8, 16)
_ATANH = tuple(2 / power for power in range(13, 0, -2))  # log(1 + e) = 2 atanh(e / (2 + e)), to 1e-8 of its size


def pattern_statistics(pairs: Pairs, states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """``Pairs.statistics`` of any number of boolean states."""
    if (weights == weights[0]).all():
        return weights[0] * pairs.counts(states)
    return pairs.total(lambda part: pairs.statistics(states[part].astype(np.float32), weights[part]), len(states))


class _ExactPhase:
    def __init__(self, pairs: Pairs, patterns: Patterns) -> None:
        cells = patterns.with_hidden(pairs.n_units - patterns.n_visible)
        self._sums, self._weights = ExactSums(pairs, cells, MOST_TERMS, all_or_none=True), patterns.probabilities
        self._pairs, self._on, self._is_fixed = pairs, cells == 1, not (cells == FREE).any()
        self.nanoseconds = 0.0 if self._is_fixed else self._sums.nanoseconds if self._sums.covered.all() else np.inf

    @cached_property
    def _known(self) -> np.ndarray:
        """The statistics with the free units off."""
        pairs, on = self._pairs, self._on
        return pairs.total(lambda rows: pairs.statistics(on[rows].astype(np.float64), self._weights[rows]), len(on))

    def __call__(self, graph: Graph) -> tuple[float, np.ndarray]:
        """The mean log mass of the patterns, and its gradient."""
        value, statistics = (0.0, self._known) if self._is_fixed else self._sums.expectation(graph, self._weights)
        return value + float(self._known @ np.concatenate([graph.couplings, graph.biases])), statistics


class Likelihood:
    """The mean of log p(pattern | inputs), with both phases as exact sums.

    Attributes
    ----------
    nanoseconds : float
        A guess at one call; infinite if there are too many states.
    """

    def __init__(self, pairs: Pairs, patterns: Patterns) -> None:
        self._negative, self.nanoseconds = _ExactPhase(pairs, patterns.inputs()), np.inf
        if self._negative.nanoseconds < np.inf:
            self._positive = _ExactPhase(pairs, patterns)
            self.nanoseconds = self._negative.nanoseconds + self._positive.nanoseconds + _CALL_NANOSECONDS

    def __call__(self, coordinates: Coordinates, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The value less the penalty, and its gradient."""
        graph = coordinates.graph(vector)
        (clamped, positive), (unclamped, negative) = self._positive(graph), self._negative(graph)
        return clamped - unclamped - coordinates.penalty(vector), coordinates.gradient(positive - negative, vector)


class PseudoLikelihood:
    """The mean over patterns of the sum over known cells of log p(cell | the others), for a graph without hidden units.

    It needs no partition function, and has the same maximum as the likelihood given enough data from such a graph. A
    missing neighbour counts as its mean.
    """

    def __init__(self, pairs: Pairs, patterns: Patterns) -> None:
        self._pairs, self._patterns = pairs, patterns
        self.nanoseconds = len(patterns.cells) * self.row_nanoseconds(pairs) + _CALL_NANOSECONDS
        # An edge appears in the term of each modelled end, so its penalty counts as often.
        self._uses = np.concatenate([1.0 + (pairs.lower >= patterns.n_inputs), np.ones(pairs.n_units)])

    @staticmethod
    def row_nanoseconds(pairs: Pairs) -> float:
        return 2 * pairs.row_nanoseconds + 8 * pairs.n_units

    def __call__(self, coordinates: Coordinates, vector: np.ndarray) -> tuple[float, np.ndarray]:
        """The value less the penalty, and its gradient."""
        pairs, patterns, first = self._pairs, self._patterns, self._patterns.n_inputs
        matrix = pairs.matrix(vector[: pairs.n_edges], np.float32)[:, first:]
        biases = vector[pairs.n_edges + first :].astype(np.float32)

        def block(rows: slice) -> np.ndarray:
            centred = patterns.centred(rows, coordinates.centres)
            slopes = np.ascontiguousarray(centred @ matrix)
            value = _log_chances(patterns.cells[rows], patterns.probabilities[rows], biases, slopes)
            edges, units = pairs.cross(centred, slopes, both_ways=True), np.ones(len(slopes), np.float32) @ slopes
            return np.concatenate([[value], edges, np.zeros(first), units])

        total, pull = pairs.total(block, len(patterns.cells)), self._uses * coordinates.decays * vector
        return float(total[0] - pull @ vector / 2), total[1:] - pull


@kernel
def _log_chances(cells: np.ndarray, weights: np.ndarray, biases: np.ndarray, nets: np.ndarray) -> float:
    """The weighted sum of the log chances of the last cells, given their ``nets``, which become its slopes."""
    (n_rows, width), total = nets.shape, 0.0
    for row in range(n_rows):
        losses, targets = splat(_FLOATS, 0.0), int64(cells.ctypes.data) + (row + 1) * cells.shape[1] - width
        for first in range(0, width, 16):
            present, at = lane_numbers(_FLOATS) < width - first, int64(nets.ctypes.data) + 4 * (row * width + first)
            target = to_float(_FLOATS, load_where(_CELLS, targets + first, present))
            net = load_where(_FLOATS, at, present) + load_where(_FLOATS, int64(biases.ctypes.data) + 4 * first, present)
            sign, is_known = 1.0 - 2.0 * target, present & (target != FREE)
            odds = net * sign  # of the value that the cell does not have
            tail = exponential(0.0 - absolute(odds), 25.0)
            ratio = tail / (2.0 + tail)
            losses += select(is_known, maximum(odds, 0.0) + ratio * polynomial(_ATANH, ratio * ratio), 0.0)
            slope = select(odds > 0, 1.0, tail) / (1.0 + tail) * sign * -weights[row]
            store_where(at, select(is_known, slope, 0.0), present)
        total -= weights[row] * lane_sum(losses)
    return total
