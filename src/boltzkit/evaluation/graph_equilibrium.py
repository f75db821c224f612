"""What a graph of 0/1 units says at its own temperature: log Z, probabilities, means and samples."""

import zlib
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logsumexp

from boltzkit.evaluation import graph_importance
from boltzkit.evaluation.graph_annealing import Bridge
from boltzkit.evaluation.graph_sums import MOST_TERMS, ExactSums, Plan, entries
from boltzkit.evaluation.partition import LogPartition
from boltzkit.kernels.cpu.tasks import in_parallel
from boltzkit.kernels.streams import derive, generator
from boltzkit.models.bit_rows import distinct_rows
from boltzkit.models.graph import Graph, Topology
from boltzkit.models.pairs import FREE, Pairs, slices
from boltzkit.sampling.annealing import anneal
from boltzkit.sampling.darts import Darts, cooling_to_one, find_anchors, minima
from boltzkit.sampling.quiet import sweeper_for
from boltzkit.sampling.sweeper import Device, Sweeper, random_states

_MOST_ROW_TERMS = 2**17  # in a graph too large to sum over whole
_PARTITION_BUDGET, _GIVEN_BUDGET = 4e9, 0.4e9  # guessed nanoseconds
_PARTITION_CHAINS, _MOST_STEPS, _COUNTABLE_SHARE = 256, 1500, 0.75
_ROW_CHAINS, _ROW_TEMPERATURES, _ROW_ROUNDS, _ROW_SWEEPS, _ROW_STEPS, _ROW_WITNESSES = 64, 24, 4, 5, 48, 16
_POPULATION, _ROUNDS, _ROUND_SWEEPS = 2048, 8, 16


class GraphEquilibrium:
    """Answers for rows of cells, which are 0, 1 or ``FREE`` for each unit. Each depends on its row and the key alone.

    Parameters
    ----------
    graph : Graph
    witnesses : boolean array of shape (n, n_units)
        States from training, which are about samples of the graph.
    anchors : boolean array of shape (n, n_units)
        Local minima that training knew of.
    key : int
    device : str or torch.device
        Where the sweeps run.
    """

    def __init__(
        self, graph: Graph, witnesses: np.ndarray, anchors: np.ndarray, key: int, device: Device = "cpu"
    ) -> None:
        self.graph, self._witnesses, self._anchors, self._key = graph, witnesses, anchors, key
        self.pairs, self.device = Pairs(graph.topology), device
        self._nothing_known = np.full(graph.n_units, FREE, np.int8)

    @cached_property
    def _matrix(self) -> np.ndarray:
        return self.pairs.matrix(self.graph.couplings)

    @cached_property
    def _is_small(self) -> bool:
        return Plan(self.pairs, self._nothing_known == FREE).n_terms <= MOST_TERMS

    @cached_property
    def log_partition(self) -> LogPartition:
        if self._is_small:
            value = float(self.log_masses(self._nothing_known[None])[0])
            return LogPartition(value, 0.0, "exact", value, value)
        key = derive(self._key, 0)
        samples = self._run_chains(self._nothing_known, _POPULATION // (1 + self.graph.n_units // 256), derive(key, 0))
        bridge = Bridge(self.graph, samples.mean(axis=0), self._modes, self.device)
        witnesses = samples[:_PARTITION_CHAINS]
        n_steps = int(np.clip(_PARTITION_BUDGET / 2 / bridge.step_nanoseconds(len(witnesses)), 100, _MOST_STEPS))
        annealed = bridge.two_sided(witnesses, n_steps, derive(key, 1))
        # A memory of sharp patterns is hard to anneal, but its samples sit on known states, and counting those is
        # sharper. The count is blind to a mode that the samples missed, so annealing must not contradict it.
        groups = distinct_rows(np.vstack([self._modes, samples]))[1]
        share = np.isin(groups[len(self._modes) :], groups[: len(self._modes)]).mean()
        if share >= _COUNTABLE_SHARE:
            counted = float(logsumexp(-self.graph.energies(self._modes)) - np.log(share))
            if counted > annealed.value - 2 * annealed.uncertainty - 0.1:
                return replace(annealed, value=counted)
        return annealed

    @cached_property
    def _modes(self) -> np.ndarray:
        wanted, clamped = np.vstack([self._anchors, self._witnesses[:8]]), self._nothing_known != FREE
        sweeper = Sweeper(self.graph, device=self.device)
        return find_anchors(sweeper, wanted, self._witnesses[:256], clamped, derive(self._key, 1))

    def log_masses(self, cells: np.ndarray) -> np.ndarray:
        """For each row, the logarithm of the sum of exp(-E) over its free units."""
        log_sums = self._posterior(cells, None)[0] if (cells == FREE).any() else 0.0
        return log_sums - self.graph.energies(cells == 1)

    def log_probabilities(self, cells: np.ndarray) -> np.ndarray:
        """Of the known cells of each row."""
        known, scores = (cells != FREE).any(axis=1), np.zeros(len(cells))
        scores[known] = self.log_masses(cells.compress(known, axis=0)) - self.log_partition.value
        return np.minimum(scores, 0)  # an estimate may overshoot

    def means(self, cells: np.ndarray, units: slice = slice(None)) -> np.ndarray:
        """The probability that each of ``units`` is on."""
        means = self._posterior(cells, units)[1]
        return np.minimum(means, 1, out=means)

    def nets(self, states: np.ndarray) -> np.ndarray:
        """The log odds that each unit is on, given the states of the others."""
        return states @ self._matrix + self.graph.biases

    def _posterior(self, cells: np.ndarray, units: slice | None) -> tuple[np.ndarray, np.ndarray]:
        """The means of ``units``, or without any the log sums, as in ``ExactSums.posterior``.

        They come from exact sums, or else importance sampling, or else annealing.
        """
        examples, groups = distinct_rows(cells)
        cells, shown = cells.take(examples, axis=0), units or slice(0)
        sums = ExactSums(self.pairs, cells, MOST_TERMS if self._is_small else _MOST_ROW_TERMS)
        log_sums, means = sums.posterior(self.graph, self._matrix, shown)
        if len(rows := np.flatnonzero(~sums.covered)):
            log_sums[rows], estimated = self._estimate(cells[rows], wants_sums=units is None)
            means[rows] = estimated[:, shown]
        return log_sums[groups], means.take(groups, axis=0)

    def _estimate(self, cells: np.ndarray, wants_sums: bool) -> tuple[np.ndarray, np.ndarray]:
        log_sums, means = np.zeros(len(cells)), (cells == 1).astype(np.float64)
        for row in self._weigh(cells, log_sums, means):
            free, key = cells[row] == FREE, derive(self._key, 2, zlib.crc32(cells[row].tobytes()))
            rest = self._rest(cells[row])
            states, anchors = self._explore(rest, cells[row], key)
            means[row, free] = self._average(rest, states, anchors, self._matrix[free][:, free], derive(key, 3))
            if wants_sums:
                bridge = Bridge(rest, means[row, free], anchors, self.device)
                estimates = bridge.forward(_ROW_CHAINS, _ROW_STEPS, derive(key, 4))[1]
                log_sums[row] = logsumexp(estimates) - np.log(_ROW_CHAINS)
        return log_sums, means

    def _weigh(self, cells: np.ndarray, log_sums: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Fill in the results of the rows for which importance sampling works, and return the others."""
        sizes, is_done, blocks = (cells == FREE).sum(axis=1), np.zeros(len(cells), bool), []
        for size in np.unique(sizes[sizes <= graph_importance.MOST_FREE]):
            alike = np.flatnonzero(sizes == size)
            blocks += [alike[part] for part in slices(len(alike), 2048 // size)]

        def weigh(block: np.ndarray) -> None:
            units = np.nonzero(cells[block] == FREE)[1].reshape(len(block), -1)
            fields = np.take_along_axis(self.nets(means[block]), units, axis=1)
            sets = units[:1] if (units == units[0]).all() else units
            couplings = entries(self._matrix, sets[:, :, None], sets[:, None, :])
            sums, found, trusted = graph_importance.importance_sums(couplings, fields, derive(self._key, 3))
            log_sums[block[trusted]] = sums[trusted]
            means[block[trusted, None], units[trusted]] = found[trusted]
            is_done[block] = trusted

        in_parallel(weigh, blocks, 1e6 * len(blocks))
        return np.flatnonzero(~is_done)

    def _rest(self, cells: np.ndarray) -> Graph:
        """The graph of a row's free units, with the clamped ones' inputs added to their biases."""
        free, pairs = cells == FREE, self.pairs
        inside, numbers = np.flatnonzero(free[pairs.lower] & free[pairs.upper]), free.cumsum() - 1
        biases = self.nets(cells == 1)[free]
        topology = Topology(len(biases), numbers[self.graph.edges[inside]])
        return Graph(topology, self.graph.couplings[inside], biases, spin=False)

    def _explore(self, rest: Graph, cells: np.ndarray, key: int) -> tuple[np.ndarray, np.ndarray]:
        """Annealed states of a row's free units; and the minima below them and below the likeliest witnesses."""
        sweeper, free = Sweeper(rest, device=self.device), cells == FREE
        states = random_states(_ROW_CHAINS, rest.n_units, derive(key, 0))
        anneal(sweeper, states, derive(key, 1), cooling_to_one(sweeper, _ROW_TEMPERATURES))
        agreement = self._known_states @ np.where(free, 0, 2 * cells - 1).astype(np.float32)
        closest = self._known_states[np.argsort(-agreement, kind="stable")[:_ROW_WITNESSES]]
        return states, minima(sweeper, np.vstack([states, closest[:, free] > 0]), np.zeros(rest.n_units, bool))

    @cached_property
    def _known_states(self) -> np.ndarray:
        states = np.vstack([self._anchors, self._witnesses[:256]])
        return states[distinct_rows(states)[0]].astype(np.float32)

    def _average(
        self, rest: Graph, states: np.ndarray, anchors: np.ndarray, matrix: np.ndarray, key: int
    ) -> np.ndarray:
        sweeper, darts = Sweeper(rest, device=self.device), Darts(rest, anchors, np.zeros(rest.n_units, bool))
        total = np.zeros(rest.n_units)
        for step in range(-2, _ROW_ROUNDS):
            darts.throw(states, derive(key, 0, step))
            sweeper.run(states, np.ones(_ROW_SWEEPS), derive(key, 1, step))
            if step >= 0:
                total += expit(states @ matrix + rest.biases).mean(axis=0)
        return total / _ROW_ROUNDS

    def sample(self, cells: np.ndarray, key: int) -> np.ndarray:
        """One state for each row of cells. The rows must have the same free units."""
        plan, states = Plan(self.pairs, cells[0] == FREE), np.empty(cells.shape, bool)
        examples, groups = ([0], None) if (cells == cells[0]).all() else distinct_rows(cells)
        for group, example in enumerate(examples):
            rows = slice(None) if groups is None else np.flatnonzero(groups == group)
            count, group_key = len(states[rows]), derive(key, group)
            if plan.n_terms <= MOST_TERMS:
                states[rows] = plan.sample(self._matrix, cells[example], self.graph.biases, count, generator(group_key))
            else:
                states[rows] = self._run_chains(cells[example], count, group_key)
        return states

    def _run_chains(self, cells: np.ndarray, count: int, key: int) -> np.ndarray:
        free, n_chains = cells == FREE, min(count, _POPULATION)
        if free.all():
            rest, anchors = self.graph, self._modes
            chains = np.resize(generator(key, 1).permutation(self._witnesses), (n_chains, rest.n_units))
        else:
            rest = self._rest(cells)
            explored, anchors = self._explore(rest, cells, derive(key, 2))
            bridge = Bridge(rest, explored.mean(axis=0), anchors, self.device)
            n_scouts = int(np.clip(count, 64, 1024))
            n_steps = int(np.clip(_GIVEN_BUDGET / bridge.step_nanoseconds(n_scouts), 50, 300))
            chains = bridge.samples(n_chains, n_scouts, n_steps, derive(key, 3))
        sweeper, darts = sweeper_for(rest, chains, self.device), Darts(rest, anchors, np.zeros(rest.n_units, bool))
        states = np.tile(cells == 1, (count, 1))
        for generation, part in enumerate(slices(count, n_chains)):
            for step in range(_ROUNDS * (1 if generation else 4)):
                darts.throw(chains, derive(key, 4, generation, step))
                sweeper.run(chains, np.ones(_ROUND_SWEEPS), derive(key, 5, generation, step))
            states[part, free] = chains[: len(states[part])]
        return states
