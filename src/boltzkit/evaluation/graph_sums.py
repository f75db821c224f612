"""Exact sums over the free units of a graph of 0/1 units, for many rows of clamped values at once."""

import math
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.sparse.csgraph import connected_components

from boltzkit.evaluation.graph_tables import pairs_of, sum_states
from boltzkit.kernels.cpu.tasks import in_parallel
from boltzkit.models.bit_rows import distinct_rows
from boltzkit.models.graph import Graph
from boltzkit.models.pairs import FREE, Pairs, slices, softplus_and_sigmoid

MOST_TERMS = 2**24 + 2**21  # of one row's sum: a complete graph of 24 units
_MOST_JOINED, _MOST_FREE = 24, 4096
_FEW_FREE = 15  # up to here, rows with different gaps are summed together
_ROWS_FOR_A_PLAN = 64
_BLOCK_NUMBERS, _BLOCK_TERMS = 2**16, 2**21
_TERM_NANOSECONDS, _BLOCK_NANOSECONDS = 6, 100_000


@cache
def all_states(n_units: int) -> np.ndarray:
    """Shape (2 ** n_units, n_units); unit 0 is the lowest bit of the row's number."""
    return (np.arange(2**n_units)[:, None] >> np.arange(n_units) & 1).astype(np.float64)


def _normalise(logits: np.ndarray) -> np.ndarray:
    """Turn each column of ``logits`` into probabilities in place, and return the logarithms of the columns' sums."""
    peaks = logits.max(axis=0)
    logits -= peaks
    np.exp(np.maximum(logits, -300, out=logits), out=logits)  # denormal numbers are slow
    totals = logits.sum(axis=0)
    logits *= 1 / totals
    return peaks + np.log(totals)


def _logits(couplings: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """Minus the energy of every state (rows) under each column of ``fields``."""
    states = all_states(len(couplings))
    logits = states @ fields
    logits += np.einsum("si,si->s", states @ couplings, states)[:, None] / 2
    return logits


def _dense(matrix: Any) -> np.ndarray:
    return matrix.toarray() if issparse(matrix) else matrix


def entries(matrix: Any, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``matrix[rows, columns]`` of a dense or a sparse matrix, for positions of any shape."""
    if not issparse(matrix):
        return matrix.take(rows * len(matrix) + columns)
    rows, columns = np.broadcast_arrays(rows, columns)
    return matrix[rows.ravel(), columns.ravel()].reshape(rows.shape) if rows.size else np.zeros(rows.shape)


class _Layout(NamedTuple):
    order: np.ndarray
    n_terms: float = np.inf
    n_core: int = 0
    n_lone: int = 0
    parts: tuple[slice, ...] = ()


@lru_cache(maxsize=64)  # in a complete graph, all rows with equally many gaps leave the same subgraph
def _lay_out(n_units: int, edges: bytes) -> _Layout:
    """Grow a core by the best-connected unit for as long as that can pay, and keep the cheapest."""
    ends, best = np.frombuffer(edges, np.int16).reshape(2, -1), _Layout(np.arange(n_units))
    core: list[int] = []
    while (least := 2.0 ** len(core) * n_units * (3 + n_units / 100)) < min(best.n_terms, MOST_TERMS):
        labels = connected_components(csr_array((np.ones(ends.shape[1]), ends), (n_units, n_units)), False)[1]
        counts = np.bincount(labels)
        sizes = np.minimum(counts[counts > 1], 2 * _MOST_JOINED)
        # A part's table of states has a cost of its own, which keeps a lone row from listing them all.
        n_terms = least + (2.0**sizes * (2 ** len(core) + np.maximum(sizes - 8, 0) ** 2)).sum()
        if n_terms < best.n_terms:
            rest = np.setdiff1d(np.arange(n_units), core)
            rest = rest[np.argsort(np.where(counts[labels[rest]] > 1, labels[rest], -1), kind="stable")]
            stops = n_units - sizes.sum() + sizes.cumsum()
            parts = tuple(slice(stop - size, stop) for size, stop in zip(sizes, stops, strict=True))
            best = _Layout(
                np.concatenate([np.array(core, int), rest]), n_terms, len(core), len(rest) - sizes.sum(), parts
            )
        if not ends.size:
            break
        core.append(int(np.bincount(ends.ravel()).argmax()))
        ends = ends[:, (ends != core[-1]).all(axis=0)]
    return best


class Plan:
    """How to sum over one set of free units: list the states of a core, given which the others fall into small parts.

    A complete graph is split in about half, and of a two-layer graph only the smaller layer is listed.

    Attributes
    ----------
    units : array
        The core, then the units that it leaves without a neighbour, then the larger parts.
    n_terms : float
        The work for each row; infinite where there is no plan.
    """

    def __init__(self, pairs: Pairs, free: np.ndarray) -> None:
        units, inside = np.flatnonzero(free), free[pairs.lower] & free[pairs.upper]
        layout = _Layout(np.arange(len(units)))
        if len(units) <= _MOST_FREE and np.count_nonzero(inside) <= _MOST_JOINED * len(units):
            ends = units.searchsorted(np.stack([pairs.lower[inside], pairs.upper[inside]]))
            layout = _lay_out(len(units), ends.astype(np.int16).tobytes())
        self.units, self.n_terms = units[layout.order], layout.n_terms
        self.n_numbers = 2**layout.n_core * len(units)  # that each row takes in memory
        self._n_core, self._n_lone, self._parts = layout.n_core, layout.n_lone, layout.parts

    def _inputs(self, matrix: Any, on: np.ndarray, biases: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The free units' couplings; and their inputs from the clamped ones, of shape (n_free, n_rows)."""
        rows = matrix[self.units]
        return _dense(rows[:, self.units]), np.add(rows @ on.T, biases[self.units, None], order="C")

    def _tables(self, couplings: np.ndarray, fields: np.ndarray, wants_pairs: bool) -> tuple[Any, ...]:
        """Each row's log sum and probabilities of the core's states; given those, the means and the parts' products."""
        n_core, means, n_rows = self._n_core, fields, fields.shape[1]
        shares, products = np.zeros((1, n_rows)), []
        if n_core:
            core, shares = all_states(n_core), _logits(couplings[:n_core, :n_core], fields[:n_core])
            means = (fields[:, None, :] + (couplings[:, :n_core] @ core.T)[:, :, None]).reshape(len(fields), -1)
            means[:n_core] = np.repeat(core.T, n_rows, axis=1)  # the other units' inputs become means below
        if self._n_lone:
            lone = slice(n_core, n_core + self._n_lone)
            log_sums, means[lone] = softplus_and_sigmoid(means[lone])
            shares += log_sums.sum(axis=0).reshape(shares.shape)
        for part in self._parts:
            inside = couplings[part, part][pairs_of(part.stop - part.start)]
            log_sums, found = sum_states(inside[:, None], means[part], wants_pairs)
            shares += log_sums.reshape(shares.shape)
            products.append(found)
        return (_normalise(shares), shares, means, products) if n_core else (shares[0], None, means, products)

    def solve(self, matrix: Any, on: np.ndarray, biases: np.ndarray, weights: np.ndarray | None) -> tuple[Any, ...]:
        """The log sums, less the clamped units' own energy; and the weighted sum of the free units' covariances.

        ``on`` is 1 where a unit is clamped on and else 0. The means of the free units are written into it.
        """
        log_sums, shares, means, inside = self._tables(*self._inputs(matrix, on, biases), weights is not None)
        row_means = means if shares is None else np.einsum("ucr,cr->ur", means.reshape(-1, *shares.shape), shares)
        on[:, self.units] = row_means.T
        if weights is None or not len(self.units):
            return log_sums, None
        masses = weights if shares is None else (shares * weights).ravel()
        products = (means * masses) @ means.T
        apart = products.copy() if shares is None else (row_means * weights) @ row_means.T
        for part, both in zip(self._parts, inside, strict=True):
            first, second = pairs_of(part.stop - part.start)
            products[part, part][first, second] = products[part, part][second, first] = both @ masses
        covariances = np.zeros(matrix.shape)
        covariances[self.units[:, None], self.units] = products - apart
        return log_sums, covariances

    def sample(self, matrix: Any, cells: np.ndarray, biases: np.ndarray, count: int, random: Any) -> np.ndarray:
        """Independent boolean states, given one row of cells."""
        couplings, fields = self._inputs(matrix, (cells[None] == 1).astype(np.float64), biases)
        _, shares, means, _ = self._tables(couplings, fields.copy(), wants_pairs=False)
        cores = np.ravel(1.0 if shares is None else shares).cumsum()[:-1].searchsorted(random.random(count))
        states, first_part = np.tile(cells == 1, (count, 1)), self._n_core + self._n_lone
        for some in slices(count, 1 + 2**20 // max(first_part, 1)):
            chances = means[:first_part].T[cores[some]]
            states[some, self.units[:first_part]] = random.random(chances.shape) < chances
        drawn, columns = np.unique(cores, return_inverse=True)
        for part in self._parts:
            inputs = fields[part] + couplings[part, : self._n_core] @ all_states(self._n_core)[drawn].T
            _normalise(table := _logits(couplings[part, part], inputs))
            # Each column sums to one, so a single running sum over all of them serves every state of the core.
            numbers = table.T.cumsum().searchsorted(columns + random.random(count)) - columns * len(table)
            states[:, self.units[part]] = all_states(part.stop - part.start).astype(bool)[
                numbers.clip(0, len(table) - 1)
            ]
        return states


class _Scattered(NamedTuple):
    """Rows with equally many free units, whose states are all listed."""

    units: np.ndarray  # (n_rows, n_free)

    def solve(self, matrix: Any, on: np.ndarray, biases: np.ndarray, weights: np.ndarray | None) -> tuple[Any, ...]:
        units, rows = np.ascontiguousarray(self.units.T), np.arange(len(on))
        first, second = pairs_of(len(units))
        upper, lower = units[first], units[second]
        means = np.ascontiguousarray((on @ matrix)[rows, units] + biases[units])
        log_sums, products = sum_states(entries(matrix, lower, upper), means, weights is not None)
        on[rows, units] = means
        if weights is None:
            return log_sums, None
        terms = (products - means[first] * means[second]) * weights
        covariances = np.bincount((lower * len(biases) + upper).ravel(), terms.ravel(), len(biases) ** 2)
        return log_sums, covariances.reshape(matrix.shape)


class ExactSums:
    """Sums over the free units of each row, where that is affordable. Whether it is depends on the row alone.

    Parameters
    ----------
    pairs : Pairs
    cells : int8 array of shape (n_rows, n_units)
        0, 1 or ``FREE``.
    most_terms : float
        For one row.
    all_or_none : bool
        Stop planning at the first row that cannot be covered.

    Attributes
    ----------
    covered : boolean array of shape (n_rows,)
    nanoseconds : float
        A guess at one pass over those rows.
    """

    def __init__(self, pairs: Pairs, cells: np.ndarray, most_terms: float, all_or_none: bool = False) -> None:
        self._pairs, self._on = pairs, cells == 1
        self._blocks: list[tuple[np.ndarray, Plan | _Scattered]] = []
        self.covered, self.nanoseconds = np.zeros(len(cells), bool), 0.0
        free = cells == FREE
        examples, groups = distinct_rows(free)
        counts, n_free = np.bincount(groups), np.einsum("ru->r", free.take(examples, axis=0), dtype=np.intp)
        scattered = (n_free <= _FEW_FREE) & (counts < _ROWS_FOR_A_PLAN) & (len(examples) > 1)
        for size in np.unique(n_free[scattered]).tolist():
            chosen = np.flatnonzero((scattered & (n_free == size))[groups])
            for rows in self._divide(chosen, 2**size + 3 * size**2, size**2):
                self._blocks.append((rows, _Scattered(np.nonzero(free[rows])[1].reshape(len(rows), size))))
        # In a complete graph no plan lists fewer than all states, and making one for each row takes long.
        is_complete = 2 * pairs.n_edges == pairs.n_units * (pairs.n_units - 1)
        planned = np.flatnonzero(~scattered & ~(is_complete & (n_free > math.log2(max(most_terms, 1)))))
        members, stops = np.argsort(groups, kind="stable"), counts.cumsum()
        for group in planned[np.argsort(-n_free[planned], kind="stable")]:
            plan, chosen = Plan(pairs, free[examples[group]]), members[stops[group] - counts[group] : stops[group]]
            if plan.n_terms <= most_terms:
                self._blocks += [(rows, plan) for rows in self._divide(chosen, plan.n_terms, plan.n_numbers)]
            elif all_or_none:
                break

    def _divide(self, rows: np.ndarray, n_terms: float, n_numbers: int) -> list[np.ndarray]:
        fitting = _BLOCK_NUMBERS // (n_numbers + min(self._pairs.n_units, 256))
        stride = max(1, min(int(_BLOCK_TERMS // max(n_terms, 1)), fitting))
        blocks = [rows[part] for part in slices(len(rows), stride)]
        self.covered[rows] = True
        self.nanoseconds += len(rows) * (n_terms * _TERM_NANOSECONDS + 4 * self._pairs.row_nanoseconds)
        self.nanoseconds += len(blocks) * (_BLOCK_NANOSECONDS + 10 * self._pairs.n_edges)
        return blocks

    def posterior(self, graph: Graph, matrix: Any, units: slice) -> tuple[np.ndarray, np.ndarray]:
        """For each row, the log of the sum of exp(-E) less that with its free units off; and the means of ``units``.

        In a row that is not covered, free units are off.
        """
        log_sums, means = np.zeros(len(self._on)), self._on[:, units].astype(np.float64)

        def solve(block: tuple[np.ndarray, Plan | _Scattered]) -> None:
            rows, solver = block
            if solver.units.size:
                values = self._on.take(rows, axis=0).astype(np.float64)
                log_sums[rows] = solver.solve(matrix, values, graph.biases, None)[0]
                means[rows] = values[:, units]

        self._map(solve)
        return log_sums, means

    def expectation(self, graph: Graph, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The weighted sums of the rows' log sums, as in ``posterior``, and of their expected ``Pairs.statistics``."""
        pairs = self._pairs
        matrix = pairs.matrix(graph.couplings)

        def solve(block: tuple[np.ndarray, Plan | _Scattered]) -> tuple[float, np.ndarray]:
            rows, solver = block
            means, shares = self._on.take(rows, axis=0).astype(np.float64), weights[rows]
            log_sums, covariances = solver.solve(matrix, means, graph.biases, shares)
            statistics = pairs.statistics(means, shares)
            if covariances is not None:
                statistics[: pairs.n_edges] += pairs.gather(covariances)
            return float(shares @ log_sums), statistics

        values, statistics = zip(*self._map(solve), strict=True)
        return float(sum(values)), sum(statistics[1:], statistics[0])

    def _map(self, function: Any) -> list[Any]:
        # Small blocks spend their time in Python, where a second thread only gets in the way.
        return in_parallel(function, self._blocks, self.nanoseconds - 4 * _BLOCK_NANOSECONDS * len(self._blocks))
