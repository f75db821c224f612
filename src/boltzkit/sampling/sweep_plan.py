"""Which kernel sweeps a graph, in which number type, and the arrays that it reads."""

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from boltzkit.kernels.cpu import graph_arrays
from boltzkit.kernels.cpu.graph_bits import LANES, padded
from boltzkit.kernels.cpu.memory import aligned
from boltzkit.kernels.cpu.sweep_chain import sweep_chains
from boltzkit.kernels.cpu.sweep_lanes import sweep_lanes
from boltzkit.kernels.cpu.sweep_tiles import MOST_CHAINS, SIDE, as_tiles, sweep_tiles
from boltzkit.models.graph import Graph

_DENSE_SHARE = 0.1  # of all pairs; above it, adding a whole row beats looking up neighbours
_SINGLE_PRECISION_REACH = 2.0**14  # of beta * input; keeps float32's error in beta * dE near 0.001
_MOST_WHOLE_STEPS = 2**22  # of an input; float32 adds up to four times as many without error
_FLIP_RATE = 0.15
_TASK_NANOSECONDS = 500_000
_NO_INDICES = np.empty(0, np.uint32)


class Plan(NamedTuple):
    kernel: Callable[..., None]
    arrays: tuple[np.ndarray, ...]
    group_size: int  # chains in one call of the kernel
    nanoseconds: float  # a guess at one sweep of one group


class Planner:
    """A graph rewritten for 0/1 units, in multiples of ``energy_step``.

    Costs are rough nanoseconds. They are fixed numbers, not measurements, so that a seed always meets the same kernel.
    They assume the flip rate of a cooling run, which ``quiet`` overrules.
    """

    def __init__(self, graph: Graph, quiet: bool = False, in_order: bool = True) -> None:
        self._graph, self._quiet, self._in_order = graph, quiet, in_order
        totals, magnitudes = np.zeros((2, graph.n_units))
        graph_arrays.sum_couplings(graph.edges, graph.couplings, totals, magnitudes)
        # A spin is 2x - 1, so in steps of 4 the couplings stay as they are.
        form = 4.0 if graph.spin else 1.0
        with np.errstate(over="ignore", invalid="ignore"):
            biases = (graph.biases - totals) / 2 if graph.spin else graph.biases
            largest = float((np.abs(biases + totals / 2) + magnitudes / 2).max(initial=0.0))
        self._largest_cost = form * largest
        if not np.isfinite(self._largest_cost):
            raise ValueError("the coefficients are so large that their sums overflow; scale them down")
        # How many times more strongly than the average unit the strongest is bound.
        self.unevenness = 1 / float((magnitudes / magnitudes.max()).mean()) if magnitudes.any() else 1.0
        sizes = np.abs(graph.couplings if magnitudes.any() else biases)
        step = graph_arrays.common_step(graph.couplings, biases, magnitudes, float(sizes.max(initial=0.0)))
        self._is_whole, self._integer_type = bool(step) and largest / step < _MOST_WHOLE_STEPS, None
        if self._is_whole and round(largest / step) < 2**15:
            self._integer_type = np.int8 if round(largest / step) < 2**7 else np.int16
        self.fits_bytes = self._integer_type is np.int8
        self._step = step if self._is_whole else largest or 1.0
        self._biases = np.rint(biases / step) if self._is_whole else biases / self._step
        self.energy_step = form * self._step
        self.dense = len(graph.edges) > _DENSE_SHARE * graph.n_units**2 / 2 and graph.n_units >= LANES / 4
        self._weights: dict[tuple[type, str], tuple[np.ndarray, ...]] = {}

    def with_biases(self, graph: Graph) -> "Planner":
        """For a graph that differs in its biases alone, and little in the size of its inputs. It shares the weights."""
        if self._is_whole or graph.spin:
            return Planner(graph, self._quiet, self._in_order)
        twin = copy.copy(self)
        twin._graph, twin._biases = graph, graph.biases / self._step
        return twin

    def plan(self, n_chains: int, n_sweeps: int, coldest_beta: float) -> Plan:
        """The fastest way to run ``n_chains``. ``coldest_beta`` sets the precision, and is infinite for a quench."""
        real, n_blocks = self.real_type(coldest_beta), -(-n_chains // LANES)
        block_cost, chain_cost = self._costs(n_sweeps, real)
        if self.dense and self._in_order and real is np.float32 and not self._quiet:
            n_units, size = self._graph.n_units, MOST_CHAINS if n_chains >= 2 * MOST_CHAINS else LANES
            tiles_cost = 100 + 50 * n_units + (-(-n_units // SIDE)) ** 2 * (120 + 5.5 * min(n_chains, LANES))
            if n_blocks * tiles_cost < min(n_blocks * block_cost, n_chains * chain_cost):
                return Plan(sweep_tiles, self._arrays(real, "tiles"), size, tiles_cost * size / LANES)
        if not self._quiet and n_blocks * block_cost < n_chains * chain_cost:
            return Plan(sweep_lanes, self._arrays(self._integer_type or real, "rows"), LANES, block_cost)
        group_size = int(max(1, _TASK_NANOSECONDS // (chain_cost * max(n_sweeps, 1))))
        arrays = self._arrays(real, "matrix") if self.dense else self.exact_rows()
        return Plan(sweep_chains, arrays, group_size, group_size * chain_cost)

    def real_type(self, coldest_beta: float) -> type:
        """The floats that are precise enough for the units' inputs."""
        coarse = self._is_whole or coldest_beta * self._largest_cost < _SINGLE_PRECISION_REACH
        return np.float32 if coarse else np.float64

    def sweep_nanoseconds(self, n_chains: int) -> float:
        """A guess at one thread's time for one sweep of ``n_chains`` in a long run, unless tiles make it less."""
        block_cost, chain_cost = self._costs(1000, np.float32)
        return min(-(-n_chains // LANES) * block_cost, n_chains * chain_cost)

    def exact_rows(self) -> tuple[np.ndarray, ...]:
        """Row starts, neighbours, and the weights and biases in float64."""
        return self._arrays(np.float64, "rows")

    def matrix(self, dtype: type) -> tuple[np.ndarray, np.ndarray]:
        """The square matrix of weights, and the biases."""
        n_units, (weights, biases) = self._graph.n_units, self._arrays(dtype, "matrix")[2:]
        return weights.reshape(n_units, -1)[:, :n_units], biases[:n_units]

    def _costs(self, n_sweeps: int, real: type) -> tuple[float, float]:
        """Of one sweep of 64 chains in lanes, and of one chain alone."""
        n_units, n_slots = self._graph.n_units, 2 * len(self._graph.edges)
        block_cost = 100 + 24 * n_units + n_slots * (0.25 + 0.45 * np.dtype(self._integer_type or real).itemsize)
        all_flips = 15 * n_units + (n_units**2 * np.dtype(real).itemsize / 90 if self.dense else 0.6 * n_slots)
        return block_cost, 30 + 2 * n_units + all_flips * (_FLIP_RATE + 0.5 / max(n_sweeps, 1))

    def _arrays(self, dtype: type, layout: str) -> tuple[np.ndarray, ...]:
        if (dtype, layout) not in self._weights:
            couplings = self._graph.couplings / self._step
            if self._is_whole:  # through int32, because a weight may wrap around where no input does
                couplings = np.rint(couplings).astype(np.int32)
            self._weights[dtype, layout] = self._lay_out(couplings.astype(dtype, copy=False), layout)
        biases = self._biases.astype(dtype) if layout == "rows" else padded(self._biases, dtype)
        return *self._weights[dtype, layout], biases

    def _lay_out(self, couplings: np.ndarray, layout: str) -> tuple[np.ndarray, ...]:
        graph = self._graph
        if layout == "tiles":
            return (as_tiles(graph.edges, couplings, graph.n_units, both_ways=True),)
        if layout == "rows":
            starts, neighbours, slot_edges = graph.topology.neighbour_lists
            return starts, neighbours, couplings.take(slot_edges)
        width = -(-graph.n_units // LANES) * LANES
        weights = aligned(graph.n_units, width, couplings.dtype)
        graph_arrays.fill_matrix(graph.edges, couplings, weights)
        return _NO_INDICES, _NO_INDICES, weights.ravel()
