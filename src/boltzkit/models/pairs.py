"""Matrix algebra on the edges of a graph, for many rows at once."""

from collections.abc import Callable
from functools import cached_property, reduce
from typing import Any

import numpy as np
import scipy.sparse

from boltzkit.kernels.cpu import graph_arrays
from boltzkit.kernels.cpu.tasks import in_parallel
from boltzkit.models.bit_rows import count_together
from boltzkit.models.graph import Topology

FREE = -1  # in an int8 row of cells, a unit that is not clamped to 0 or 1
_SMALL_GRAPH, _DENSE_SHARE = 128, 0.01
_BLOCK_CELLS, _FEWEST_BLOCK_ROWS = 2**17, 512
_COUNTED_ROWS = 4096


class Pairs:
    """Products with a graph's coupling matrix, and sums over its edges: dense or sparse, whichever is quicker.

    Parameters
    ----------
    topology : Topology
        Each edge names its lower unit first, and none is repeated.
    """

    def __init__(self, topology: Topology) -> None:
        self.topology, self.n_units, self.n_edges = topology, topology.n_units, len(topology.edges)
        self.lower, self.upper = topology.edges.T.astype(np.intp, order="C")
        # Edges among the first units are often absent, as among an associator's inputs.
        self._first_upper = int(self.upper.min(initial=self.n_units))
        self.is_dense = self.n_units <= _SMALL_GRAPH or self.n_edges > _DENSE_SHARE * self.n_units**2 / 2
        self.row_nanoseconds = 2 * self.n_units + (
            self.n_units * (self.n_units - self._first_upper) / 25 if self.is_dense else self.n_edges
        )

    def matrix(self, couplings: np.ndarray, dtype: type = np.float64) -> Any:
        """The symmetric matrix of shape (n_units, n_units), as an array or a sparse array."""
        if self.is_dense:
            matrix: np.ndarray = np.zeros((self.n_units, self.n_units), dtype)
            graph_arrays.fill_matrix(self.topology.edges, couplings.astype(dtype), matrix)
            return matrix
        starts, neighbours, slot_edges = self.topology.neighbour_lists
        return scipy.sparse.csr_array((couplings.astype(dtype)[slot_edges], neighbours, starts), (self.n_units,) * 2)

    def gather(self, matrix: np.ndarray) -> np.ndarray:
        """The entry of each edge, from above the diagonal, in float64."""
        return matrix.take(self._places).astype(np.float64, copy=False)

    @cached_property
    def _places(self) -> np.ndarray:
        return self.lower * self.n_units + self.upper

    def spread(self, couplings: np.ndarray, values: np.ndarray) -> np.ndarray:
        """``matrix(couplings) @ values`` for one vector."""
        nets = np.zeros((1, self.n_units))
        graph_arrays.spread(self.topology.edges, couplings, values[None], nets)
        return nets[0]

    def counts(self, states: np.ndarray) -> np.ndarray:
        """``statistics`` of any number of boolean states, each of weight one."""

        def block(rows: slice) -> np.ndarray:
            counts = np.zeros(self.n_edges + self.n_units)
            count_together(self.topology.edges, np.ascontiguousarray(states[rows]), counts)
            return counts

        return self.total(block, len(states), _COUNTED_ROWS)

    def statistics(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The weighted sums of each edge's product, followed by those of each unit."""
        weighted = rows[:, self._first_upper :] * weights[:, None].astype(rows.dtype)
        return np.concatenate([self.cross(rows, weighted, both_ways=False), weights.astype(rows.dtype) @ rows])

    def cross(self, rows: np.ndarray, last_columns: np.ndarray, both_ways: bool) -> np.ndarray:
        """For each edge (i, j), ``rows[:, i] @ others[:, j]``, and with ``both_ways`` also the same for (j, i).

        ``others`` ends in ``last_columns``, and is zero before them.
        """
        first = self.n_units - last_columns.shape[1]
        if self.is_dense:
            products = np.zeros((self.n_units, self.n_units), rows.dtype)
            products[:, first:] = rows.T @ last_columns
            return self.gather(products + products.T if both_ways else products)
        left, right = rows.T.copy(), np.zeros((self.n_units, len(rows)), rows.dtype)
        right[first:] = last_columns.T
        sums, stride = np.zeros(self.n_edges), max(1, _BLOCK_CELLS // len(rows))
        for i, j in [(self.lower, self.upper), (self.upper, self.lower)][: 1 + both_ways]:
            for part in slices(self.n_edges, stride):
                sums[part] += np.einsum("er,er->e", left[i[part]], right[j[part]])
        return sums

    def total(
        self, function: Callable[[slice], np.ndarray], n_rows: int, fewest: int = _FEWEST_BLOCK_ROWS
    ) -> np.ndarray:
        """The sum of ``function`` over blocks of rows, added in the same order on any number of threads."""
        parts = slices(n_rows, max(_BLOCK_CELLS // self.n_units, fewest))
        if len(parts) == 1:
            return function(parts[0])
        wave = max(2, 2**24 // (self.n_edges + self.n_units))  # bounds the partial sums that wait in memory
        cost = min(n_rows, wave * parts[0].stop) * self.row_nanoseconds
        results = (result for some in slices(len(parts), wave) for result in in_parallel(function, parts[some], cost))
        return reduce(np.add, results)


def with_free_units(cells: np.ndarray, n_units: int) -> np.ndarray:
    """Rows of cells, with the units that come after them left free."""
    wider = np.full((len(cells), n_units), FREE, np.int8)
    wider[:, : cells.shape[1]] = cells
    return wider


def slices(length: int, stride: int) -> list[slice]:
    return [slice(first, first + stride) for first in range(0, length, stride)]


def softplus_and_sigmoid(nets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``log(1 + exp(nets))`` and its derivative, from one exponential that cannot overflow."""
    softplus = np.log1p(np.exp(-np.abs(nets)))
    softplus += np.maximum(nets, 0)
    return softplus, np.exp(nets - softplus)
