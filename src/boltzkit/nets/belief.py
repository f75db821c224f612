"""A deep belief network: an RBM on top, and below it directed layers with weights of their own for each direction."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, linear, softplus

from boltzkit.sampling.gaps import fill_by_mean_field
from boltzkit.units.layer import Layer


def log_bernoulli(fields: Tensor, states: Tensor) -> Tensor:
    fields, states = torch.broadcast_tensors(fields, states)
    return -binary_cross_entropy_with_logits(fields, states, reduction="none").sum(-1)


class BeliefNetwork(nn.Module):
    """Level 0 is the visible slots. ``up[l]`` recognises level l + 1, and ``down[l]`` generates level l.

    The top RBM is ``up[-1]`` with ``top_bias``.
    """

    means: Tensor  # of the visible slots
    weighted: Tensor  # 0 for a square, which has a bias only
    ceilings: Tensor  # of the visible fields

    def __init__(self, visible: Layer, sizes: Sequence[int]) -> None:
        super().__init__()
        self.visible, widths = visible, [visible.n_slots, *sizes]
        self.up = nn.ModuleList(nn.Linear(below, above) for below, above in pairwise(widths))
        self.down = nn.ModuleList(nn.Linear(above, below) for below, above in pairwise(widths[:-1]))
        self.top_bias = nn.Parameter(torch.zeros(widths[-2]))
        self.register_buffer("means", torch.zeros(visible.n_slots))
        self.register_buffer("weighted", torch.from_numpy(~visible.is_square).float(), persistent=False)
        self.register_buffer("ceilings", torch.tensor(visible.ceilings).float(), persistent=False)

    @torch.no_grad()
    def adopt(self, rbms: Sequence[Sequence[Tensor]], means: Tensor) -> None:
        """From each RBM's (hidden, visible) weights, visible bias and hidden bias."""
        state = {"means": means, "top_bias": rbms[-1][1]}
        for level, (weights, visible_bias, hidden_bias) in enumerate(rbms):
            state |= {f"up.{level}.weight": weights, f"up.{level}.bias": hidden_bias}
            if level < len(self.down):
                state |= {f"down.{level}.weight": weights.T, f"down.{level}.bias": visible_bias}
        self.load_state_dict(state)

    def top(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.get_parameter(f"up.{len(self.down)}.weight"), self.top_bias, self._bias("up", len(self.down))

    def _bias(self, direction: str, level: int) -> Tensor:
        return self.get_parameter(f"{direction}.{level}.bias")

    def rise(self, level: int, values: Tensor) -> Tensor:
        """The fields of the level above."""
        return self.up[level](values if level or self.visible.is_binary else values * self.weighted)

    def fall(self, level: int, above: Tensor) -> Tensor:
        """The fields of this level."""
        is_top = level == len(self.down)
        fields = linear(above, self.top()[0].T, self.top_bias) if is_top else self.down[level](above)
        if level or self.visible.is_binary:
            return fields
        bias = self.top_bias if is_top else self._bias("down", 0)
        return torch.where(self.weighted > 0, fields, bias).minimum(self.ceilings)

    def fill(self, slots: Tensor) -> Tensor:
        return fill_by_mean_field(self.visible, slots, self.means, lambda v: self.rise(0, v), lambda h: self.fall(0, h))

    def forward(self, slots: Tensor) -> Tensor:
        """The top level's means."""
        for level in range(len(self.up)):
            slots = self.rise(level, slots).sigmoid()
        return slots

    def reconstruct(self, means: Tensor) -> Tensor:
        """The visible slots' means, from the top level's."""
        for level in range(len(self.down), 0, -1):
            means = self.fall(level, means).sigmoid()
        return self.visible.mean(self.fall(0, means))

    def generate(self, states: Tensor) -> tuple[list[Tensor], Tensor]:
        """From states of the top RBM's lower level: states of it and all below, lowest first, and the visible means."""
        levels = [states]
        for level in range(len(self.down) - 1, 0, -1):
            levels.insert(0, draw(self.fall(level, levels[0])))
        fields = self.fall(0, levels[0]).float()
        uniforms = torch.rand(len(fields), self.visible.n_units, device=fields.device).clamp(min=1e-7)
        return [self.visible.draw(fields, uniforms), *levels], self.visible.mean(fields)

    def top_log_mass(self, states: Tensor) -> Tensor:
        """Minus the top RBM's free energy."""
        return softplus(self.up[-1](states).to(states.dtype)).sum(-1) + (states * self.top_bias).sum(-1)

    def log_visible(self, slots: Tensor, lowest: Tensor) -> Tensor:
        """log p(known slots | the lowest hidden level)."""
        fields = self.fall(0, lowest).to(slots.dtype)
        known = ~slots[..., self.visible.starts[:-1]].isnan()
        return (fields * slots.nan_to_num()).sum(-1) - (self.visible.log_normalisers(fields) * known).sum(-1)

    def log_mass(self, slots: Tensor, hidden: list[Tensor]) -> Tensor:
        """log p(known slots, the hidden levels below the top) + log Z."""
        total = self.log_visible(slots, hidden[0])
        for level, (below, above) in enumerate(pairwise(hidden), 1):
            total = total + log_bernoulli(self.fall(level, above).to(slots.dtype), below)
        return total + self.top_log_mass(hidden[-1])

    def log_mass_bound(self, slots: Tensor, uniforms: Sequence[Tensor]) -> Tensor:
        """log p(known slots) + log Z by importance sampling from the recognition weights. Its mean is a lower bound.

        ``uniforms`` has (draws, rows, units) for each hidden level below the top.
        """
        hidden, log_proposals = [self.fill(slots)], torch.zeros((), device=slots.device)
        for level, noise in enumerate(uniforms):
            fields = self.rise(level, hidden[-1])
            hidden.append((noise < fields.sigmoid()).to(slots.dtype))
            log_proposals = log_proposals + log_bernoulli(fields, hidden[-1])
        return (self.log_mass(slots, hidden[1:]) - log_proposals).logsumexp(0) - math.log(len(uniforms[0]))


def draw(fields: Tensor) -> Tensor:
    """Binary states, from torch's global generator."""
    return (torch.rand(fields.shape, device=fields.device) < fields.sigmoid()).float()
