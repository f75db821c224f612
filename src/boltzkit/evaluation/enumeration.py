"""Exact sums over the states of the smaller binary layer."""

import torch
from torch import Tensor

from boltzkit.models.layers import Bipartite
from boltzkit.sampling.gibbs import Chains
from boltzkit.units.layer import Layer

_MOST_UNITS = 22  # one float64 is kept for each state
_BLOCK_UNITS = 13


def enumeration_cost(model: Bipartite) -> float:
    """Rough seconds, as in ``sweep_cost``."""
    return min(_cost(model.visible, model.hidden), _cost(model.hidden, model.visible))


def _cost(listed: Layer, other: Layer) -> float:
    if not listed.is_binary or listed.n_units > _MOST_UNITS:
        return torch.inf
    return 2**listed.n_units * (other.n_slots + 32) * (1.5e-9 if other.is_binary else 2.5e-8)


def bits_of(numbers: Tensor, n_units: int) -> Tensor:
    """The states with these numbers; unit 0 is the lowest bit."""
    return (numbers[:, None] >> torch.arange(n_units, device=numbers.device) & 1).bool()


def _log_masses_of_all(model: Bipartite) -> Tensor:
    """``model.log_mass`` of every visible state, in order of number."""
    n_low = min(model.n_visible, _BLOCK_UNITS)
    block = bits_of(torch.arange(2**n_low), model.n_visible).double()
    masses = []
    for high in bits_of(torch.arange(2 ** (model.n_visible - n_low)), model.n_visible - n_low):
        block.numpy()[:, n_low:] = high.numpy()
        masses.append(model.log_mass(block))
    return torch.cat(masses)


class Enumeration:
    """One pass over the states gives ``log_partition``, and any number of samples."""

    def __init__(self, model: Bipartite) -> None:
        self._is_flipped = _cost(model.visible, model.hidden) > _cost(model.hidden, model.visible)
        self._listed = model.flipped() if self._is_flipped else model
        masses = _log_masses_of_all(self._listed)
        self.log_partition = float(masses.logsumexp(0))
        self._cumulative = masses.softmax(0).cumsum(0)[:-1]

    def samples(self, n_samples: int, seed: int) -> Tensor:
        """Independent visible states."""
        listed, backend = self._listed, self._listed.backend
        points = torch.rand(n_samples, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)
        numbers = torch.searchsorted(self._cumulative, points.to(backend.device), right=True)
        states = backend.pack(bits_of(numbers, listed.n_visible))
        if not self._is_flipped:
            return states
        chains = Chains(listed, states)
        backend.once(chains.up, seed)
        return chains.hidden
