"""Two-state units joined by symmetric couplings on any graph."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from boltzkit.kernels.colouring import Classes, colour_classes
from boltzkit.kernels.cpu import graph_arrays
from boltzkit.kernels.cpu.graph_bits import LANES
from boltzkit.kernels.cpu.tasks import in_parallel

MAX_SIZE = 2**31 - 1  # units, and edges: both are indexed with 32 bits


class Topology:
    """Which units are joined. Graphs that differ only in their coefficients share one, and so its neighbour lists.

    Parameters
    ----------
    n_units : int
    edges : array-like of shape (n_edges, 2)
        Pairs of different units, in either order. The couplings of a repeated pair add up.
    """

    def __init__(self, n_units: int, edges: ArrayLike) -> None:
        pairs = np.asarray(edges) if np.size(edges) else np.empty((0, 2), np.uint32)
        if pairs.ndim != 2 or pairs.shape[1] != 2 or pairs.dtype.kind not in "iu":
            raise ValueError(f"edges must be pairs of integers, not {pairs.dtype} values of shape {pairs.shape}")
        if max(n_units, len(pairs)) > MAX_SIZE:
            raise ValueError(f"a graph has at most {MAX_SIZE:,} units and as many edges")
        if len(pairs) and (pairs.min() < 0 or pairs.max() >= n_units):
            outside = pairs[((pairs < 0) | (pairs >= n_units)).any(axis=1)][0]
            raise ValueError(f"edge {tuple(outside.tolist())} names a unit outside 0 to {n_units - 1}")
        loops = pairs[:, 0] == pairs[:, 1]
        if loops.any():
            raise ValueError(f"edge {tuple(pairs[loops][0].tolist())} joins a unit to itself")
        self.n_units = n_units
        self.edges = np.array(pairs, np.uint32, order="C")

    @classmethod
    def complete(cls, n_units: int) -> "Topology":
        """Every pair, in the order of ``numpy.triu_indices(n_units, 1)``."""
        return cls(n_units, np.column_stack(np.triu_indices(n_units, 1)))

    @cached_property
    def neighbour_lists(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where each unit's slots start, and for each slot its neighbour and its edge."""
        starts = np.zeros(self.n_units + 1, np.uint32)
        neighbours, slot_edges = np.empty((2, 2 * len(self.edges)), np.uint32)
        graph_arrays.list_neighbours(self.edges, starts, neighbours, slot_edges)
        return starts, neighbours, slot_edges

    @cached_property
    def classes(self) -> Classes:
        return colour_classes(*self.neighbour_lists[:2])


class Graph:
    """A Boltzmann machine: ``E(s) = -sum(couplings[e] * s[i] * s[j] for e, (i, j) in edges) - biases @ s``.

    States are boolean arrays of shape (n_chains, n_units). True stands for 1, and False for -1 or 0. A graph is not
    changed once made: for new coefficients, make another on the same topology.

    Parameters
    ----------
    topology : Topology
    couplings : array-like of shape (n_edges,)
    biases : array-like of shape (n_units,)
    spin : bool, default=True
        Whether a unit that is off has the value -1, rather than 0.

    Examples
    --------
    >>> graph = Graph(Topology(2, [(0, 1)]), couplings=[1.0], biases=[0.5, 0.0])
    >>> graph.energies([[True, True], [True, False]]).tolist()
    [-1.5, 0.5]
    """

    def __init__(self, topology: Topology, couplings: ArrayLike, biases: ArrayLike, spin: bool = True) -> None:
        self.topology, self.spin = topology, bool(spin)
        self.n_units, self.edges = topology.n_units, topology.edges
        self.couplings = _coefficients("couplings", couplings, len(self.edges))
        self.biases = _coefficients("biases", biases, self.n_units)

    def values(self, states: np.ndarray) -> np.ndarray:
        """Boolean states as int8 values: -1 or 0, and 1."""
        values = states.astype(np.int8)
        if self.spin:
            values += values
            values -= 1
        return values

    def energies(self, states: ArrayLike) -> np.ndarray:
        """The energy of each state, in float64."""
        rows = self._checked(states)
        energies = np.empty(len(rows))

        def measure(index: int) -> None:
            block = slice(index * LANES, (index + 1) * LANES)
            graph_arrays.block_energies(
                self.edges, self.couplings, self.biases, self.spin, rows[block], energies[block]
            )

        n_blocks = -(-len(rows) // LANES)
        in_parallel(measure, range(n_blocks), nanoseconds=n_blocks * (2 * len(self.edges) + 10 * self.n_units))
        return energies

    def flip_costs(self, states: ArrayLike) -> np.ndarray:
        """For each state and unit, the change of energy if that unit alone flipped."""
        values = self.values(self._checked(states)).astype(np.float64)
        nets = np.zeros(values.shape)
        graph_arrays.spread(self.edges, self.couplings, values, nets)
        return (nets + self.biases) * (2 * values - (not self.spin))

    def _checked(self, states: ArrayLike) -> np.ndarray:
        rows = np.asarray(states)
        if rows.dtype != bool or rows.ndim != 2 or rows.shape[1] != self.n_units:
            raise ValueError(f"states must be booleans of shape (n, {self.n_units}), not {rows.dtype} {rows.shape}")
        return rows if rows.flags.carray else rows.copy()  # Numba compiles again for any other layout


def _coefficients(name: str, given: ArrayLike, count: int) -> np.ndarray:
    values = np.array(given, np.float64)
    if values.shape != (count,):
        raise ValueError(f"{name} must have shape ({count},), not {values.shape}")
    if not np.isfinite(values).all():
        index = np.flatnonzero(~np.isfinite(values))[0]
        raise ValueError(f"{name}[{index}] is {values[index]}; coefficients must be finite")
    return values
