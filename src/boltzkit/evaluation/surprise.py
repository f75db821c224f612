"""How unlikely each cell is, given the rest of its row."""

import math

import torch
from torch import Tensor

from boltzkit.evaluation.equilibrium import Equilibrium
from boltzkit.units.base import Unit

_FIELDS_AT_ONCE = 2**18
_REACH, _STEP = 6.0, 0.125  # of the grid that stands for a standardised real value


def surprises(equilibrium: Equilibrium, cells: Tensor) -> Tensor:
    """-log p(cell | other cells) for float64 cells, and 0 for a gap. Gaps elsewhere in a row take their means."""
    model, gapped = equilibrium.model, cells.isnan().any(1)
    slots = model.visible.expand(cells).clone()
    if gapped.any():
        slots[gapped] = equilibrium.posterior_means(cells[gapped])[0].double()
    fields = model.hidden_fields(slots).float().cpu()
    weights, visible_bias, _ = (part.cpu() for part in model.tensors())
    nats = torch.zeros_like(cells)
    for index, (unit, start) in enumerate(zip(model.visible.units, model.visible.starts, strict=False)):
        own, (values, log_step) = slice(start, start + unit.n_slots), _values_of(unit)
        for rows in torch.arange(len(cells)).split(max(_FIELDS_AT_ONCE // (len(values) * model.n_hidden), 1)):
            # The cell's own value comes first, and counts in the sum too if it lies off the grid.
            options = torch.cat([slots[rows, None, own].float(), values.expand(len(rows), -1, -1)], 1)
            moved = fields[rows, None] + (options - options[:, :1]) @ weights[own]
            masses = model.hidden.log_normalisers(moved).sum(2) + options @ visible_bias[own]
            total = masses[:, 1:].logsumexp(1).maximum(masses[:, 0])
            nats[rows, index] = (total - masses[:, 0]).double() + log_step
    return torch.where(cells.isnan(), 0.0, nats)


def _values_of(unit: Unit) -> tuple[Tensor, float]:
    """The slots of each of its values, and the log of the width that one stands for."""
    if math.isfinite(unit.n_values):
        return unit.expand(torch.arange(float(unit.n_values))[:, None]), 0.0
    grid = torch.arange(max(unit.least, -_REACH) + _STEP / 2, _REACH, _STEP)
    return unit.expand(grid[:, None]), math.log(_STEP)
