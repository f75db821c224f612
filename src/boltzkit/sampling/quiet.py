"""Quicker sweeps and energies for trained graphs, which are dense and in which few units flip."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from boltzkit.kernels.cpu.graph_bits import padded
from boltzkit.kernels.cpu.sweep_tiles import as_tiles, tile_energies
from boltzkit.models.graph import Graph
from boltzkit.sampling.sweeper import Device, Sweeper

_FEWEST_QUIET_UNITS, _FEWEST_TILED_UNITS, _DENSE_SHARE = 48, 24, 0.25
_QUIET_FLIP_RATE, _PROBED_CELLS = 0.06, 1024


def _is_dense(graph: Graph, fewest_units: int) -> bool:
    return graph.n_units >= fewest_units and len(graph.edges) > _DENSE_SHARE * graph.n_units**2 / 2


def sweeper_for(graph: Graph, states: np.ndarray, device: Device = "cpu") -> Sweeper:
    """A Gibbs sweeper for chains like ``states`` at temperature 1."""
    probes = states[: max(1, _PROBED_CELLS // graph.n_units)]
    is_quiet = _is_dense(graph, _FEWEST_QUIET_UNITS) and expit(-graph.flip_costs(probes)).mean() < _QUIET_FLIP_RATE
    return Sweeper(graph, quiet=is_quiet, device=device)


def rough_energies(graph: Graph) -> Callable[[np.ndarray], np.ndarray]:
    """``graph.energies`` for 0/1 units, in single precision where that is quicker."""
    if not _is_dense(graph, _FEWEST_TILED_UNITS):
        return graph.energies
    tiles = as_tiles(graph.edges, graph.couplings, graph.n_units, both_ways=False)
    biases = padded(graph.biases, np.float32)

    def energies(states: np.ndarray) -> np.ndarray:
        found = np.zeros(len(states))
        tile_energies(tiles, biases, np.ascontiguousarray(states), found)
        return found

    return energies
