"""The parameters of a graph as one vector, in the form in which they are easiest to learn."""

from functools import cached_property

import numpy as np

from boltzkit.kernels.cpu.jit import kernel
from boltzkit.learning.patterns import Patterns
from boltzkit.models.graph import Graph
from boltzkit.models.pairs import Pairs

_BIAS_PRECISION = 0.01  # of a prior that only keeps a constant column's bias finite
_RIDGE = 0.5
_LARGEST_PARAMETER = 1e30  # sums of these still fit in float32
_WHITENED_SHARE = 0.5  # of the pairs of visible units; whitening a sparser graph's gradient misleads


class Coordinates:
    """A vector holds the couplings w, then the biases a, of ``-E = (x - m)'W(x - m) / 2 + a'(x - m)``.

    With the data's means for m, a change of w hardly moves the units' means, so the two are learned apart.

    Parameters
    ----------
    pairs : Pairs
    patterns : Patterns
    decay, hidden_decay : float
        The objective loses ``decay * w ** 2 / 2`` for each edge between visible units, and likewise for the others.
    plain : bool
        Use m = 0 and leave the biases unpenalised, as the textbook rule does.
    """

    def __init__(
        self, pairs: Pairs, patterns: Patterns, decay: float, hidden_decay: float = 0.0, plain: bool = False
    ) -> None:
        self.pairs, self._patterns, self.n_hidden = pairs, patterns, pairs.n_units - patterns.n_visible
        self._means = np.concatenate([patterns.means, np.full(self.n_hidden, 0.5)])
        self._is_plain = plain
        self.centres = np.zeros(pairs.n_units) if plain else self._means
        self.is_hidden = pairs.upper >= patterns.n_visible
        bias_decay = 0.0 if plain else min(decay, _BIAS_PRECISION / patterns.n_rows)
        self.decays = np.concatenate(
            [np.where(self.is_hidden, hidden_decay, decay), np.full(pairs.n_units, bias_decay)]
        )
        # What concerns the inputs alone cancels between the phases.
        self._is_learned = np.concatenate([pairs.upper, np.arange(pairs.n_units)]) >= patterns.n_inputs

    def independent(self) -> np.ndarray:
        """The vector of the model without couplings."""
        odds = np.concatenate([np.ones(self.pairs.n_edges), self._means / (1 - self._means)])
        return np.log(odds) * self._is_learned

    def graph(self, vector: np.ndarray) -> Graph:
        """The same model, for units that are 0 or 1."""
        if self._is_plain and not np.abs(vector).max() < _LARGEST_PARAMETER:  # all other steps have a bounded length
            raise ValueError("Training diverged. Lower learning_rate or weight_decay, or leave them at 'auto'.")
        couplings, biases = vector[: self.pairs.n_edges], vector[self.pairs.n_edges :]
        return Graph(self.pairs.topology, couplings, biases - self.pairs.spread(couplings, self.centres), spin=False)

    def gradient(self, difference: np.ndarray, vector: np.ndarray) -> np.ndarray:
        """Of the penalised log-likelihood, from the positive phase's ``Pairs.statistics`` less the negative's."""
        gradient = difference - self.decays * vector
        _take_out_means(self.pairs.topology.edges, self.centres, difference[self.pairs.n_edges :], gradient)
        return gradient * self._is_learned

    def penalty(self, vector: np.ndarray) -> float:
        return float(self.decays @ vector**2 / 2)

    def precondition(self, gradient: np.ndarray) -> np.ndarray:
        """Divide by the curvature that the likelihood would have if the units were Gaussian."""
        scaled = gradient * self._scales
        if self._whitener is not None:
            pairs, whitener = self.pairs, self._whitener
            whitened = whitener @ pairs.matrix(scaled[: pairs.n_edges], np.float32) @ whitener
            scaled = np.concatenate([pairs.gather(whitened), whitener @ scaled[pairs.n_edges :]])
        return scaled * self._scales

    @property
    def nanoseconds(self) -> float:
        """A guess at the work of one step that does not depend on the number of rows."""
        return 160 * self.pairs.n_edges + (0 if self._whitener is None else self.pairs.n_units**3 / 12)

    @cached_property
    def _scales(self) -> np.ndarray:
        variances = self._means * (1 - self._means)
        curvatures = np.concatenate([variances[self.pairs.lower] * variances[self.pairs.upper], variances])
        return self._is_learned / np.sqrt(curvatures + self.decays + 1 / max(self._patterns.n_rows, 1000))

    @cached_property
    def _whitener(self) -> np.ndarray | None:
        patterns, n_inputs = self._patterns, self._patterns.n_inputs
        n_possible = (patterns.n_visible * (patterns.n_visible - 1) - n_inputs * (n_inputs - 1)) / 2
        is_dense = self.pairs.is_dense and np.count_nonzero(~self.is_hidden) > _WHITENED_SHARE * n_possible
        if not is_dense or patterns.correlations is None:
            return None
        whitener = np.eye(self.pairs.n_units, dtype=np.float32)
        for block in (slice(0, n_inputs), slice(n_inputs, patterns.n_visible)):
            correlations = patterns.correlations[block, block]
            whitener[block, block] = np.linalg.inv(correlations + _RIDGE * np.eye(len(correlations))) * (1 + _RIDGE)
        return whitener


@kernel
def _take_out_means(edges: np.ndarray, centres: np.ndarray, units: np.ndarray, products: np.ndarray) -> None:
    for edge in range(len(edges)):
        lower, upper = edges[edge, 0], edges[edge, 1]
        products[edge] -= centres[lower] * units[upper] + centres[upper] * units[lower]
