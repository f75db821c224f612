"""Jumps between the modes of a graph, which single flips would take too long to cross.

A chain's offset from its nearest anchor is carried over to another anchor, and the Metropolis-Hastings rule accepts or
refuses the result. Any anchors leave the Boltzmann distribution unchanged; local minima make the jumps succeed.
"""

from collections.abc import Callable

import numpy as np

from boltzkit.kernels.streams import derive, generator
from boltzkit.models.bit_rows import as_words, distinct_rows, nearest_columns
from boltzkit.models.graph import Graph
from boltzkit.sampling.annealing import Annealing, anneal
from boltzkit.sampling.quiet import rough_energies
from boltzkit.sampling.schedules import automatic_range
from boltzkit.sampling.sweeper import Sweeper, scramble

QUENCH_SWEEPS = 30
_SCOUTS, _SCOUT_TEMPERATURES = 64, 20


def cooling_to_one(sweeper: Sweeper, n_temperatures: int) -> Annealing:
    """From where the graph is fluid down to its own temperature."""
    return Annealing("geometric", max(2 * automatic_range(sweeper)[0], 2.0), 1.0, n_temperatures)


def minima(sweeper: Sweeper, states: np.ndarray, clamped: np.ndarray) -> np.ndarray:
    """The local minima below ``states`` that differ in the units not ``clamped``, a mask of shape (n_units,)."""
    bottoms = states.copy()
    sweeper.descend(bottoms, QUENCH_SWEEPS, clamped)
    return bottoms[distinct_rows(bottoms[:, ~clamped])[0]]


def anchor_quota(graph: Graph) -> int:
    """So many anchors make the search for the nearest cost about as much as a sweep or two."""
    return int(np.clip(8 * len(graph.edges) / graph.n_units, 8, 128))


def find_anchors(sweeper: Sweeper, wanted: np.ndarray, others: np.ndarray, clamped: np.ndarray, key: int) -> np.ndarray:
    """The minima below ``wanted``, and the deepest of those below ``others``, mirror images and annealed states."""
    chosen = wanted[generator(key, 0).integers(len(wanted), size=_SCOUTS)]
    scouts = scramble(chosen, clamped, derive(key, 1))
    anneal(sweeper, scouts, derive(key, 2), cooling_to_one(sweeper, _SCOUT_TEMPERATURES), clamped)
    known = minima(sweeper, wanted, clamped)
    found = np.vstack([known, minima(sweeper, np.vstack([others, scouts, chosen ^ ~clamped]), clamped)])
    new = distinct_rows(found[:, ~clamped])[0]
    strays = found[new[new >= len(known)]]
    return np.vstack(
        [known, strays[np.argsort(sweeper.graph.energies(strays), kind="stable")[: anchor_quota(sweeper.graph)]]]
    )


class Darts:
    """Offers chains a jump between ``anchors``, boolean states that differ in the units not ``clamped``.

    ``graph`` may also be a function that gives the energies of states.
    """

    def __init__(
        self, graph: Graph | Callable[[np.ndarray], np.ndarray], anchors: np.ndarray, clamped: np.ndarray
    ) -> None:
        self._energies = rough_energies(graph) if isinstance(graph, Graph) else graph
        self._anchors = anchors & ~clamped  # so a chain's clamped units are equally far from all of them
        self._words = as_words(self._anchors).T.copy()
        energies = self._energies(anchors)
        masses = np.exp(energies.min() - energies)
        # Half of the offers go by depth, and half evenly, since a shallow mode may be wide.
        self._odds = (masses / masses.sum() + 1 / len(anchors)) / 2

    def throw(self, states: np.ndarray, key: int) -> None:
        """One offer to each chain, changing ``states`` in place."""
        if len(self._anchors) < 2:
            return
        random = generator(key, 0)
        origins = self._nearest(states)
        targets = self._odds.cumsum()[:-1].searchsorted(random.random(len(states)))
        movers = np.flatnonzero(origins != targets)
        origins, targets = origins[movers], targets[movers]
        offers = states[movers] ^ self._anchors[origins] ^ self._anchors[targets]
        costs = self._energies(offers) - self._energies(states[movers])
        costs += np.log(self._odds[targets] / self._odds[origins])
        takers = np.flatnonzero(costs < random.standard_exponential(len(movers)))
        takers = takers[self._nearest(offers[takers]) == targets[takers]]  # or there would be no way back
        states[movers[takers]] = offers[takers]

    def _nearest(self, states: np.ndarray) -> np.ndarray:
        nearest = np.empty(len(states), np.intp)
        nearest_columns(as_words(states), self._words, nearest)
        return nearest
