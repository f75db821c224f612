"""A whole fit of a Boltzmann machine: a start without hidden units, then exact sums or sampling."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boltzkit.kernels.streams import derive, generator
from boltzkit.learning.coordinates import Coordinates
from boltzkit.learning.graph_job import Job, Report
from boltzkit.learning.graph_search import search, slowest_step
from boltzkit.learning.graph_start import start
from boltzkit.learning.objectives import Likelihood
from boltzkit.learning.two_phase import FEWEST_SWEEPS, Sampling, TwoPhase
from boltzkit.models.graph import Graph
from boltzkit.models.pairs import FREE
from boltzkit.sampling.sweeper import Sweeper, scramble

_BUDGET, _UPDATES, _FEWEST_UPDATES = 40e9, 1000, 30
_WITNESSES, _DATA_WITNESSES = 2048, 256


class GraphFit:
    """Exhaust ``run()``. Wherever that is interrupted, ``job.state`` is all that a later fit needs to end the same."""

    def __init__(self, job: Job) -> None:
        self._job, self._n_hidden = job, job.settings.n_hidden or 0
        self._algorithm = self._choose_algorithm()

    def _choose_algorithm(self) -> str:
        job, algorithm = self._job, self._job.settings.algorithm
        if algorithm == "pseudolikelihood" and (self._n_hidden or job.is_plain):
            raise ValueError("algorithm='pseudolikelihood' takes neither hidden units nor a learning_rate.")
        if algorithm is not None and algorithm != "exact":
            return algorithm
        pairs = job.pairs(self._n_hidden)
        cost = Likelihood(pairs, job.patterns).nanoseconds
        if algorithm == "exact" and cost == np.inf:
            raise ValueError(
                f"algorithm='exact' cannot sum over the states of {pairs.n_units - job.patterns.n_inputs} free units "
                "with these edges; a complete graph may have 24. Use algorithm='persistent'."
            )
        return algorithm or ("exact" if cost <= slowest_step(job.patterns) else "persistent")

    def run(self) -> Iterator[Report]:
        """Reports after each small piece of work."""
        if "decay" not in self._job.state:
            yield from start(self._job, self._algorithm)
        if self._algorithm == "exact":
            yield from search(self._job)
        elif self._algorithm != "pseudolikelihood":
            yield from self._sample()

    def graph(self) -> Graph:
        """The best model so far."""
        job = self._job
        if "vector" in job.state:
            return job.coordinates(job.state["n_hidden"]).graph(job.state["vector"])
        coordinates, vector = job.draft
        if coordinates.n_hidden < self._n_hidden:
            coordinates = Coordinates(job.pairs(self._n_hidden), job.patterns, 0.0)
            vector = job.with_hidden_units(coordinates, vector)
        return coordinates.graph(vector)

    def recipe(self) -> dict[str, Any]:
        return {"algorithm": self._algorithm, "weight_decay": self._job.state.get("decay")}

    def witnesses(self, n_units: int) -> tuple[np.ndarray, np.ndarray]:
        """States that are about samples of the model, and the modes that training knew of."""
        job, patterns = self._job, self._job.patterns
        if "chains" in job.state:
            return job.state["chains"]["negative"][0][:_WITNESSES], job.state["chains"]["anchors"]
        rows = generator(job.seed, 0).permutation(patterns.draw(_DATA_WITNESSES))
        cells = patterns.with_hidden(n_units - patterns.n_visible)[rows]
        states = scramble(cells == 1, cells != FREE, derive(job.seed, 1))
        return states, states[:0]

    def _sample(self) -> Iterator[Report]:
        job, coordinates = self._job, self._job.coordinates(self._n_hidden)
        vector = job.with_hidden_units(coordinates, job.state["start"])
        sampling, n_updates = self._size_sampling(coordinates, vector)
        learner = TwoPhase(coordinates, job.patterns, sampling, derive(job.seed, 4))
        if "chains" not in job.state:
            job.commit(
                chains=learner.first_state(vector), vector=vector, n_hidden=self._n_hidden, began=job.time_used()
            )
        began = job.state["began"]
        while job.state["n_iter"] < n_updates and (used := job.time_used()) < 1:
            progress = max(job.state["n_iter"] / n_updates, (used - began) / (1 - began))
            chains = learner.update(job.state["chains"], progress)
            job.commit(chains=chains, vector=chains["average"], n_iter=chains["n_updates"])
            yield "Boltzmann learning", progress

    def _size_sampling(self, coordinates: Coordinates, vector: np.ndarray) -> tuple[Sampling, int]:
        """As many sweeps, chains and updates as the data can use and the budget allows."""
        settings, patterns, graph = self._job.settings, self._job.patterns, coordinates.graph(vector)
        annealed = self._algorithm == "annealing"
        allowance = min(_BUDGET, 2e9 * (settings.max_time or np.inf)) / _UPDATES  # for one update, on two cores
        sweep = Sweeper(graph).planner.sweep_nanoseconds(64) / 64 * (1 - patterns.n_inputs / graph.n_units)
        # Between stored patterns only jumps help, but the broad modes of a sample mix by many sweeps.
        most_sweeps = 8 if patterns.is_complete else 32
        n_sweeps = settings.n_sweeps or int(np.clip(allowance / 1024 / sweep, FEWEST_SWEEPS, most_sweeps))
        chain = (1 + self._n_hidden / graph.n_units) * (n_sweeps + 2 + 30 * annealed) * sweep
        chain += 3 * coordinates.pairs.row_nanoseconds
        wanted = max(512, 16 * len(patterns.cells) if patterns.is_complete else patterns.n_rows / 8)
        n_chains = settings.n_chains or 64 * int(np.clip(min(wanted, allowance / chain) / 64, 4, 32))
        most = _UPDATES // 2 if patterns.is_complete and not self._n_hidden else _UPDATES
        n_updates = int(np.clip(_BUDGET / (n_chains * chain + coordinates.nanoseconds), _FEWEST_UPDATES, most))
        may_hurry = n_sweeps >= 2 * FEWEST_SWEEPS and not (settings.n_sweeps or annealed or patterns.is_complete)
        sampling = Sampling(n_chains, n_sweeps, annealed, settings.learning_rate, self._job.device, may_hurry)
        return sampling, n_updates if settings.n_iter is None else settings.n_iter
