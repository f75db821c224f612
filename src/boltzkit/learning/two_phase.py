"""Boltzmann learning by sampling: how often units are on together with the patterns clamped, less the same without."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from boltzkit.kernels.streams import derive, generator
from boltzkit.learning.coordinates import Coordinates
from boltzkit.learning.objectives import pattern_statistics
from boltzkit.learning.patterns import Patterns
from boltzkit.models.pairs import FREE
from boltzkit.sampling.annealing import anneal
from boltzkit.sampling.darts import Darts, anchor_quota, cooling_to_one, find_anchors, minima
from boltzkit.sampling.quiet import rough_energies, sweeper_for
from boltzkit.sampling.sweeper import Device, Sweeper, scramble

_TEMPERATURES = 30
_ANCHOR_PERIOD, _MOST_STORED_ANCHORS = 16, 1024
_PROBES, _FEWEST_PROBES, _PROBE_CELLS = 512, 96, 2**16
_SAMPLE_DART_PERIOD = 3
FEWEST_SWEEPS, _TRIAL_CHAINS, _TRIAL_MEMORY, _FAR_ENOUGH = 4, 256, 0.9, 0.9
_MOMENTUM, _NEWTON_SHARE = 0.7, 0.07
_FIRST_STEP, _LAST_STEP = 0.2, 0.005  # in nats: the spread of the changes of energy that an update makes
_LONGEST_MOVE = 0.5
_AVERAGED_FROM = 0.6


@dataclass(frozen=True)
class Sampling:
    """How the statistics of an update are gathered, and used."""

    n_chains: int
    n_sweeps: int
    annealed: bool  # start afresh and cool for each update, rather than keep the chains
    learning_rate: float | None
    device: Device = "cpu"
    may_hurry: bool = False  # make half the sweeps or fewer, where those take the chains about as far


class TwoPhase:
    """Updates a state, which is a dictionary of arrays and numbers. It never changes one that it was given."""

    def __init__(self, coordinates: Coordinates, patterns: Patterns, sampling: Sampling, key: int) -> None:
        self._coordinates, self._patterns, self._sampling, self._key = coordinates, patterns, sampling, key
        self._cells = patterns.with_hidden(coordinates.n_hidden)
        self._inputs = np.arange(coordinates.pairs.n_units) < patterns.n_inputs
        self._has_free = bool((self._cells == FREE).any())
        self._fixed_statistics, self._independent = None, coordinates.independent()
        if self._has_free or patterns.n_inputs:
            # A likelier pattern gets more chains. Updates take turns through them, in batches.
            copies = np.ceil(patterns.probabilities * max(sampling.n_chains, len(self._cells) // 2) - 1e-9).clip(1)
            self._rows = generator(key, 0).permutation(np.repeat(np.arange(len(copies)), copies.astype(int)))
            self._n_batches = max(1, len(self._rows) // sampling.n_chains)
            self._weights = (patterns.probabilities / copies)[self._rows] * self._n_batches
        else:
            self._rows, self._n_batches = generator(key, 0).permutation(patterns.draw(sampling.n_chains)), 1
            self._weights = np.full(sampling.n_chains, 1 / sampling.n_chains)
            self._fixed_statistics = pattern_statistics(coordinates.pairs, self._cells == 1, patterns.probabilities)

    def first_state(self, vector: np.ndarray) -> dict[str, Any]:
        cells = self._cells[self._rows]
        states = scramble(cells == 1, cells != FREE, derive(self._key, 1))
        batches = [np.ascontiguousarray(states[batch :: self._n_batches]) for batch in range(self._n_batches)]
        negative = batches
        if not self._patterns.n_inputs:
            shares = self._weights / self._weights.sum()
            negative = [states[generator(self._key, 2).choice(len(states), self._sampling.n_chains, p=shares)]]
        counters = {"n_updates": 0, "n_averaged": 0, "vector": vector, "average": vector, "momentum": 0 * vector}
        return counters | {"positive": batches, "negative": negative, "anchors": states[:0]}

    def update(self, state: dict[str, Any], progress: float) -> dict[str, Any]:
        """One change of the weights, at ``progress`` from 0 to 1 through the schedule."""
        count, vector, pairs = state["n_updates"], state["vector"], self._coordinates.pairs
        batch, negative_batch = count % self._n_batches, count % len(state["negative"])
        weights = self._weights[batch :: self._n_batches]
        positive, negative, anchors = state["positive"][batch], state["negative"][negative_batch], state["anchors"]
        key = derive(self._key, 3, count)
        sweeper = sweeper_for(self._coordinates.graph(vector), negative, self._sampling.device)
        if self._sampling.may_hurry and count % _ANCHOR_PERIOD == 0:
            state = state | self._pace(state, sweeper, negative[:_TRIAL_CHAINS], derive(key, 3))
        n_sweeps = state.get("n_sweeps", self._sampling.n_sweeps)
        if self._has_free:
            clamped = self._cells[self._rows[batch :: self._n_batches]] != FREE
            positive = self._settle(sweeper, positive, clamped, None, n_sweeps, derive(key, 0))
        if count % _ANCHOR_PERIOD == 0:
            anchors = self._anchors(sweeper, positive, negative, anchors, batch, derive(key, 1))
        is_darting = self._patterns.is_complete or self._sampling.annealed or count % _SAMPLE_DART_PERIOD == 0
        targets = anchors if is_darting else None
        negative = self._settle(sweeper, negative, self._inputs, targets, n_sweeps, derive(key, 2))

        together = self._fixed_statistics
        if together is None:
            together = pattern_statistics(pairs, positive, weights)
        shares = weights if self._patterns.n_inputs else np.full(len(negative), weights.sum() / len(negative))
        gradient = self._coordinates.gradient(together - pattern_statistics(pairs, negative, shares), vector)
        state = state | {"n_updates": count + 1, "anchors": anchors}
        state |= {"positive": _with(state["positive"], batch, positive)}
        state |= {"negative": _with(state["negative"], negative_batch, negative)}
        if self._sampling.learning_rate is not None:
            vector = vector + self._sampling.learning_rate * gradient
            return state | {"vector": vector, "average": vector}
        # Chains lag behind the weight of a rare mode, and momentum makes that swing widely. The model at the centre of
        # the swings has too little of the mode, so the steps that are averaged have no momentum.
        is_averaged = progress > _AVERAGED_FROM
        momentum = gradient if is_averaged else _MOMENTUM * state["momentum"] + gradient
        vector = vector + self._step(vector, momentum, [positive, negative], progress)
        n_averaged = state["n_averaged"] + 1 if is_averaged else 1
        average = state["average"] + (vector - state["average"]) / n_averaged
        return state | {"vector": vector, "momentum": momentum, "average": average, "n_averaged": n_averaged}

    def _pace(self, state: dict[str, Any], sweeper: Sweeper, starts: np.ndarray, key: int) -> dict[str, Any]:
        """A trial of how many sweeps move the units' inputs, where slow modes show best, nearly as far as the most do.

        One trial can miss rare slow events, such as bursts in sparse data, so they add up and the count never falls.
        """
        most, before = self._sampling.n_sweeps, state.get("n_sweeps", 0)
        if before == most:
            return {}
        matrix = self._coordinates.pairs.matrix(sweeper.graph.couplings, np.float32)[:, self._patterns.n_inputs :]
        chains, lengths = starts.copy(), [*range(FEWEST_SWEEPS, most // 2 + 1, FEWEST_SWEEPS), most]
        distances = np.zeros(len(lengths)) + _TRIAL_MEMORY * state.get("distances", 0.0)
        for at, (done, length) in enumerate(pairwise([0, *lengths])):
            sweeper.run(chains, np.ones(length - done), derive(key, length), self._inputs)
            distances[at] += np.square(np.subtract(chains, starts, dtype=np.float32) @ matrix).sum()
        needed = lengths[np.flatnonzero(distances < _FAR_ENOUGH * distances[-1]).max(initial=-1) + 1]
        return {"distances": distances, "n_sweeps": max(before, needed)}

    def _settle(
        self,
        sweeper: Sweeper,
        states: np.ndarray,
        clamped: np.ndarray,
        anchors: np.ndarray | None,
        n_sweeps: int,
        key: int,
    ) -> np.ndarray:
        if self._sampling.annealed:
            states = scramble(states, clamped, derive(key, 0))
            anneal(sweeper, states, derive(key, 1), cooling_to_one(sweeper, _TEMPERATURES), clamped)
        else:
            states = states.copy()
        if anchors is not None:
            if self._sampling.annealed:  # cooling traps chains in shallow minima, which they can leave only if known
                anchors = minima(sweeper, np.vstack([anchors, states]), clamped)
            darts = Darts(sweeper.graph, anchors, clamped)
            for throw in range(4 if self._sampling.annealed else 1):
                darts.throw(states, derive(key, 2, throw))
        sweeper.run(states, np.ones(n_sweeps), derive(key, 3), clamped)
        return states

    def _anchors(
        self, sweeper: Sweeper, positive: np.ndarray, negative: np.ndarray, old: np.ndarray, batch: int, key: int
    ) -> np.ndarray:
        """One chain for each pattern of the batch marks the modes that should be there."""
        firsts = np.sort(np.unique(self._rows[batch :: self._n_batches], return_index=True)[1])
        wanted = positive[firsts[: _MOST_STORED_ANCHORS if self._patterns.is_complete else anchor_quota(sweeper.graph)]]
        others = np.vstack([old, negative[generator(key, 0).integers(len(negative), size=64)]])
        return find_anchors(sweeper, wanted, others, self._inputs, derive(key, 1))

    def _step(self, vector: np.ndarray, momentum: np.ndarray, probes: list[np.ndarray], progress: float) -> np.ndarray:
        """A step of a set length in the model's own metric, which suits any size of graph and any data."""
        length = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** progress
        direction = self._coordinates.precondition(momentum)
        step = direction * (length / self._size(direction, probes))
        # The preconditioner takes ordered data for far stiffer than it is against a change of temperature, so that
        # direction gets a damped Newton step of its own.
        cooling = vector - self._independent
        size = self._size(cooling, probes)
        return step + cooling * (np.clip(_NEWTON_SHARE * (momentum @ cooling) / size, -length, length) / size)

    def _size(self, direction: np.ndarray, probes: list[np.ndarray]) -> float:
        """The spread of the changes of energy along ``direction``, or more if it is mostly one parameter's.

        Each phase counts by itself: where the two are in different modes, the gap between them should close fast.
        """
        change = rough_energies(self._coordinates.graph(direction))
        count = min(max(_PROBE_CELLS // probes[0].shape[1], _FEWEST_PROBES), _PROBES)
        variance = sum(change(states[:count]).var() for states in probes) / len(probes)
        spread = np.sqrt(variance + 2 * self._coordinates.penalty(direction))
        return float(max(spread, np.abs(direction).max() * _FIRST_STEP / _LONGEST_MOVE, 1e-30))


def _with(batches: list[np.ndarray], index: int, batch: np.ndarray) -> list[np.ndarray]:
    return [*batches[:index], batch, *batches[index + 1 :]]
