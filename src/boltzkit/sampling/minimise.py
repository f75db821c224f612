"""Annealing for the lowest energy, in a set number of sweeps or a set time.

Through the cold half of a run, a copy of each chain is quenched now and then, and the clusters in which it beats the
chain's best state so far are copied into that state. Chains stay independent of each other.
"""

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from boltzkit.kernels.cpu.graph_bits import LANES
from boltzkit.kernels.cpu.graph_crossover import cross_over
from boltzkit.kernels.cpu.jit import working_time
from boltzkit.kernels.cpu.tasks import share
from boltzkit.kernels.cpu.threads import thread_count
from boltzkit.kernels.streams import derive
from boltzkit.sampling.schedules import BetaCurve, progress_of
from boltzkit.sampling.sweeper import Sweeper

Clock = Callable[[], float]

_FIRST_SNAPSHOT = 0.45  # of a run; earlier states are too hot to hold anything worth keeping
_SNAPSHOT_SWEEPS, _LAST_SWEEPS = 2, 4
_MOST_SNAPSHOTS, _SNAPSHOT_SHARE = 14, 0.2  # the share is of the run's time
_MOST_NEIGHBOURS = 200  # on average; with more, two states differ in one cluster, and snapshots do not repay their cost
_CALL_NANOSECONDS = 100_000
_SALVAGE_NANOSECONDS = 1e6  # for one sweep of all that is kept
_SLICES = 64  # looks at the clock in one timed run
_ENOUGH_SWEEPS = 3000  # with less time than this for each, fewer chains find lower energies than more do
_MOST_SWEEPS_PER_UNIT = 100  # beyond it, starting again pays more than cooling more slowly
_FIRST_SECONDS, _GROWTH = 0.2, 8
_DEVICE_CHAINS, _DEVICE_CELLS = 4096, 2**24  # so many fill a GPU; the CPU must still mix and rank them all


def improve(sweeper: Sweeper, states: np.ndarray, donors: np.ndarray) -> None:
    """Replace each of ``states`` by its best mixture with the same row of ``donors``."""
    rows, size = sweeper.planner.exact_rows(), 16

    def task(index: int) -> Iterator[None]:
        group = slice(index * size, (index + 1) * size)
        cross_over(*rows, states[group], donors[group])
        yield

    share(task, -(-len(states) // size), _crossover_nanoseconds(sweeper, len(states)))


def salvage(sweeper: Sweeper, states: np.ndarray, clamped: np.ndarray | None) -> np.ndarray:
    """After Ctrl-C: the lowest of ``states``, quenched. A large graph leaves time for only a few."""
    count = max(1, int(_SALVAGE_NANOSECONDS / sweeper.planner.sweep_nanoseconds(1)))
    lowest = states[np.argsort(sweeper.graph.energies(states))[: min(count, LANES)]]
    sweeper.on_cpu().descend(lowest, _LAST_SWEEPS, clamped)
    return lowest


def _crossover_nanoseconds(sweeper: Sweeper, n_chains: int) -> float:
    return n_chains * (sweeper.graph.n_units + 0.5 * len(sweeper.graph.edges))


def _has_clusters(sweeper: Sweeper) -> bool:
    return 2 * len(sweeper.graph.edges) <= _MOST_NEIGHBOURS * sweeper.graph.n_units


def working_clock() -> Clock:
    """Seconds from now, less those spent compiling or loading kernels, which could use up a short limit."""
    start = working_time()
    return lambda: working_time() - start


class Minimiser:
    """Cools chains along ``curve``. From the first snapshot on, ``states`` holds their best, even after Ctrl-C."""

    def __init__(self, sweeper: Sweeper, curve: BetaCurve, clamped: np.ndarray | None = None) -> None:
        self.sweeper, self.curve, self.clamped = sweeper, curve, clamped
        # One sweep that still lets ties flip, and one that does not.
        self._quench = np.array([2 * curve(np.ones(1))[0], np.inf])

    def run(self, states: np.ndarray, key: int, n_sweeps: int, sweeps_per_beta: int = 1) -> None:
        """Spend at most ``n_sweeps`` on each chain, quenches included."""
        run_cost = n_sweeps * self.sweeper.sweep_nanoseconds(len(states))
        snapshot_cost = _CALL_NANOSECONDS + _crossover_nanoseconds(self.sweeper, len(states))
        n_snapshots = min(_MOST_SNAPSHOTS, n_sweeps // 32, int(_SNAPSHOT_SHARE * run_cost / snapshot_cost))
        if n_snapshots < 2 or not _has_clusters(self.sweeper):
            n_snapshots = 0
        n_last = min(_LAST_SWEEPS, -(-n_sweeps // 4))
        n_cooling = n_sweeps - n_last - n_snapshots * _SNAPSHOT_SWEEPS
        betas = self.curve(progress_of(n_cooling, sweeps_per_beta))
        if not n_snapshots:
            self.sweeper.run(states, np.concatenate([betas, np.full(n_last, np.inf)]), key, self.clamped)
            return
        chains, cuts = states, np.linspace(_FIRST_SNAPSHOT * n_cooling, n_cooling, n_snapshots).astype(int)
        for index, part in enumerate(np.split(betas, cuts[:-1])):
            self.sweeper.run(chains, part, derive(key, index), self.clamped)
            chains = self._snapshot(chains, states, derive(key, n_snapshots + index))
        self.sweeper.descend(states, n_last, self.clamped, derive(key, 2 * n_snapshots))

    def run_until(self, states: np.ndarray, key: int, most_sweeps: int, clock: Clock, end: float) -> None:
        """Cool at the pace that ends at ``clock() == end`` or after ``most_sweeps``, whichever is sooner."""
        chains, start = states, clock()
        per_sweep = 2e-9 * self.sweeper.sweep_nanoseconds(-(-len(states) // thread_count()))
        progress, snapshot_seconds = 0.0, 0.0
        for index in count():
            before = clock()
            sweeps_left = min((1 - progress) * most_sweeps, (end - before) / per_sweep - 4 * _LAST_SWEEPS)
            if sweeps_left < 1:
                break
            n_sweeps = min(int(sweeps_left), max(16, int(sweeps_left / (1 - progress) / _SLICES)))
            fractions = progress + (1 - progress) * np.arange(1, n_sweeps + 1) / sweeps_left
            self.sweeper.run(chains, self.curve(np.minimum(fractions, 1)), derive(key, index, 0), self.clamped)
            progress, after = fractions[-1], clock()
            per_sweep = max((after - before) / n_sweeps, 1e-9)
            if progress >= _FIRST_SNAPSHOT and snapshot_seconds < _SNAPSHOT_SHARE * (after - start) / 2:
                chains = self._snapshot(chains, states, derive(key, index, 1))
                snapshot_seconds += clock() - after
        self._snapshot(chains, states, derive(key, index, 1))
        self.sweeper.descend(states, _LAST_SWEEPS, self.clamped, derive(key, index, 2))

    def _snapshot(self, chains: np.ndarray, best: np.ndarray, key: int) -> np.ndarray:
        """Quench ``chains``, which are ``best`` itself the first time, and return a copy of them to go on with."""
        warm = chains.copy()
        self.sweeper.run(chains, self._quench, key, self.clamped)
        if chains is not best:
            improve(self.sweeper, best, chains)
        return warm


class TimedSearch:
    """Ever longer runs until the time is up. After each, the best state takes the best clusters of all the others.

    Attributes
    ----------
    best : boolean array of shape (n_kept, n_units)
        The lowest states so far, lowest first.
    n_runs : int
    """

    def __init__(self, minimiser: Minimiser, n_kept: int, clock: Clock, seconds: float) -> None:
        self._minimiser, self._sweeper = minimiser, minimiser.sweeper
        self._n_kept, self._clock, self._end = n_kept, clock, seconds
        self.best, self.n_runs = np.empty((0, self._sweeper.graph.n_units), bool), 0

    def chain_count(self) -> int:
        """As many chains as fill every thread's lanes, or fewer where each would get too few sweeps."""
        if self._sweeper.is_on_device:
            return int(np.clip(_DEVICE_CELLS // max(self._sweeper.graph.n_units, 1), 1, _DEVICE_CHAINS))
        each = LANES
        while each > 1 and 1e-9 * _ENOUGH_SWEEPS * self._sweeper.planner.sweep_nanoseconds(each) > self._end:
            each //= 2
        return each * thread_count()

    def run(self, start_states: Callable[[int], np.ndarray], key: int, n_sweeps: int | None = None) -> Iterator[None]:
        """Yield after each run from ``start_states(key)``. With ``n_sweeps``, runs have that length if time allows."""
        most_sweeps = max(1000, _MOST_SWEEPS_PER_UNIT * self._sweeper.graph.n_units) if n_sweeps is None else n_sweeps
        # Short runs come first so that there is a good answer early, in case of Ctrl-C.
        span = self._end / _GROWTH ** max(2, math.ceil(math.log(self._end / _FIRST_SECONDS, _GROWTH)))
        span = span if n_sweeps is None else self._end
        while not self.n_runs or self._clock() < self._end:
            states, now = start_states(derive(key, self.n_runs, 0)), self._clock()
            sweep_seconds = 1e-9 * self._sweeper.sweep_nanoseconds(-(-len(states) // thread_count()))
            length = max(span, 100 * sweep_seconds)
            length = self._end - now if 2 * length > self._end - now else length
            if self.n_runs and length < 30 * sweep_seconds:
                return
            mixing = min(length / 10, 2e-8 * _crossover_nanoseconds(self._sweeper, len(states)))
            run_key = derive(key, self.n_runs, 1)
            try:
                self._minimiser.run_until(states, run_key, most_sweeps, self._clock, now + length - mixing)
            except KeyboardInterrupt:
                self.absorb(salvage(self._sweeper, states, self._minimiser.clamped), end=0.0)
                raise
            self.absorb(states, min(self._end, self._clock() + max(mixing, (self._clock() - now) / 10)))
            self.n_runs += 1
            span = min(span * _GROWTH, self._end)
            yield

    def absorb(self, states: np.ndarray, end: float) -> None:
        """Keep the lowest of ``states``, and mix the others into the best until ``clock() == end``."""
        pool = np.concatenate([self.best, states])
        pool = pool[np.argsort(self._sweeper.graph.energies(pool), kind="stable")]
        self.best = pool[: self._n_kept].copy()
        clamped = self._minimiser.clamped
        free = np.ones(pool.shape[1], bool) if clamped is None else ~clamped
        for donor in pool[1:, None]:
            if self._clock() >= end:
                break
            improve(self._sweeper, self.best[:1], donor)
            improve(self._sweeper, self.best[:1], donor ^ free)  # without fields, a state's mirror is as good as it
