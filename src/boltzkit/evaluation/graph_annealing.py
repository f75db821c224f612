"""Annealed importance sampling on a graph of 0/1 units, between independent units and the graph itself."""

import math
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logit, logsumexp

from boltzkit.evaluation.partition import LogPartition
from boltzkit.kernels.streams import derive, generator
from boltzkit.models.graph import Graph
from boltzkit.sampling.darts import Darts
from boltzkit.sampling.quiet import rough_energies
from boltzkit.sampling.sweeper import Device, Sweeper
from boltzkit.sampling.weights import log_mean_exp, resample

_LEAST_CHANCE = 0.002  # a start that is surer than this could hide a mode
_DART_PERIOD = 8


class Bridge:
    """The models whose energy is ``beta`` times the graph's, plus ``1 - beta`` times that of independent units.

    Parameters
    ----------
    graph : Graph
    means : array of shape (n_units,)
        Of the independent units: the nearer the graph's own, the fewer steps are needed.
    anchors : boolean array of shape (n_anchors, n_units)
        For jumps between modes on the way.
    device : str or torch.device
    """

    def __init__(self, graph: Graph, means: np.ndarray, anchors: np.ndarray, device: Device = "cpu") -> None:
        self._graph, self._anchors, self._device = graph, anchors, device
        self._biases = logit(means.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE))
        self._log_partition = float(np.logaddexp(0, self._biases).sum())

    def step_nanoseconds(self, n_chains: int) -> float:
        return 1e5 + 10 * len(self._graph.edges) + 1.5 * Sweeper(self._graph).planner.sweep_nanoseconds(n_chains)

    def forward(self, n_chains: int, n_steps: int, key: int) -> tuple[np.ndarray, np.ndarray]:
        """States, and estimates of log Z, which are also the log weights that make them samples of the graph."""
        states = generator(key, 0).random((n_chains, self._graph.n_units)) < expit(self._biases)
        return states, self._cross(states, np.linspace(0, 1, n_steps + 1), key)

    def samples(self, count: int, n_chains: int, n_steps: int, key: int) -> np.ndarray:
        states, estimates = self.forward(n_chains, n_steps, derive(key, 0))
        return states[resample(torch.from_numpy(estimates), count, derive(key, 1)).numpy()]

    def two_sided(self, witnesses: np.ndarray, n_steps: int, key: int) -> LogPartition:
        """Anneal to the graph, and back from ``witnesses``: samples found another way, which know of every mode.

        The value is Bennett's acceptance ratio of the two sets of estimates, which is far surer than either's mean.
        """
        forward = self.forward(len(witnesses), n_steps, derive(key, 0))[1]
        reverse = self._cross(witnesses.copy(), np.linspace(1, 0, n_steps + 1), derive(key, 1))
        low, high = log_mean_exp(torch.from_numpy(forward)), float(reverse.mean())
        error = math.sqrt((np.exp(forward - low).var() + reverse.var()) / len(witnesses))
        ends = min(forward.min(), reverse.min()) - 1, max(forward.max(), reverse.max()) + 1
        value = brentq(
            lambda guess: logsumexp(log_expit(forward - guess)) - logsumexp(log_expit(guess - reverse)), *ends
        )
        return LogPartition(float(value), (abs(high - low) + error) / 2, "ais", low, high)

    def _cross(self, states: np.ndarray, betas: np.ndarray, key: int) -> np.ndarray:
        graph, estimates = self._graph, np.full(len(states), self._log_partition)
        sweeper, nothing = Sweeper(graph, device=self._device), np.zeros(graph.n_units, bool)
        gaps = rough_energies(Graph(graph.topology, graph.couplings, graph.biases - self._biases, spin=False))

        def energies(beta: float, states: np.ndarray) -> np.ndarray:
            return beta * gaps(states) - states @ self._biases

        for step, (before, beta) in enumerate(pairwise(betas), 1):
            estimates -= abs(beta - before) * gaps(states)
            if not beta:
                break
            if step % _DART_PERIOD == 0 and len(self._anchors) > 1:
                Darts(partial(energies, beta), self._anchors, nothing).throw(states, derive(key, 1, step))
            # With these biases, the graph's own couplings at this beta make the model in between.
            between = sweeper.with_biases(graph.biases + (1 / beta - 1) * self._biases)
            between.run(states, [beta], derive(key, 2, step))
        return estimates
