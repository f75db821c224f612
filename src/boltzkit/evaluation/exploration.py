"""Short plain chains that look for a model's modes. What they find owes nothing to annealing."""

from typing import NamedTuple

import torch
from torch import Tensor

from boltzkit.kernels.streams import derive
from boltzkit.models.layers import Bipartite
from boltzkit.sampling.gibbs import Chains
from boltzkit.sampling.weights import resample
from boltzkit.units.layer import Layer

_N_EXPLORERS, _N_SCOUTS = 256, 64
_SETTLING_SWEEPS, _N_SNAPSHOTS = 8, 4


class Findings(NamedTuple):
    """The visible rows that chains passed through, and their last states, packed."""

    rows: Tensor
    states: Tensor


def settle(model: Bipartite, states: Tensor, seed: int) -> Findings:
    chains, snapshots = Chains(model, states), []
    for snapshot in range(_N_SNAPSHOTS):
        chains.run(_SETTLING_SWEEPS, derive(seed, 2, snapshot))
        snapshots.append(chains.visible_rows())
    return Findings(torch.cat(snapshots), chains.visible)


def explore(model: Bipartite, starts: Tensor, seed: int) -> Findings:
    """From these visible rows, and then from random ones."""
    n_random = max(_N_EXPLORERS // 8, _N_EXPLORERS - 16 * len(starts))
    picks = resample(torch.zeros(len(starts)), _N_EXPLORERS - n_random, derive(seed, 1))
    random = _random_rows(model.visible, n_random, derive(seed, 0)).to(starts.dtype)
    return settle(model, model.backend.pack(torch.cat([starts[picks], random])), seed)


def scout(model: Bipartite, seed: int) -> Findings:
    """From random hidden states. A narrow, deep mode eludes random rows, but its hidden units lead to it."""
    backend, hidden = model.backend, _random_rows(model.hidden, _N_SCOUTS, derive(seed, 0))
    chains = Chains(model, backend.states_of(model.visible, _N_SCOUTS))
    chains.hidden.copy_(backend.pack(hidden.bool() if model.hidden.is_binary else hidden))
    backend.once(chains.down, derive(seed, 1))
    return settle(model, chains.visible, seed)


def _random_rows(layer: Layer, count: int, seed: int) -> Tensor:
    """Binary ones go from all off to all on."""
    tilts = torch.linspace(0, 1, count)[:, None].logit(1e-6)
    uniforms = torch.rand(count, layer.n_units, generator=torch.Generator().manual_seed(seed))
    return layer.draw(layer.neutral_fields + tilts * layer.is_binary, uniforms)
