"""Units that take one of several levels."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor

from boltzkit.kernels import kinds
from boltzkit.units.base import Unit


@cache
def _kept_on(device: torch.device, dtype: torch.dtype, places: tuple[float, ...]) -> Tensor:
    """A CUDA graph cannot copy from the host, and needs its tensors to stay."""
    return torch.tensor(places, dtype=dtype, device=device)


@dataclass(frozen=True)
class Categorical(Unit):
    """One slot for each level. With ``places``, the levels lie on a line, and two more slots hold x and x^2.

    Such an ordinal unit learns trends from as few rows as a Gaussian one, and any shape from more.
    """

    n_levels: int
    places: tuple[float, ...] = ()
    kind = kinds.CATEGORICAL

    def __post_init__(self) -> None:
        object.__setattr__(self, "places", tuple(self.places))

    @property
    def n_slots(self) -> int:
        return self.n_levels + 2 * bool(self.places)

    @property
    def n_values(self) -> float:
        return self.n_levels

    @property
    def roles(self) -> list[str]:
        return ["level"] * self.n_levels + ["value", "square"] * bool(self.places)

    def _places_like(self, other: Tensor) -> Tensor:
        return other.new_tensor(self.places) if other.is_cpu else _kept_on(other.device, other.dtype, self.places)

    def _with_moments(self, shares: Tensor) -> Tensor:
        if not self.places:
            return shares
        places = self._places_like(shares)
        return torch.cat([shares, *((shares * places**power).sum(-1, keepdim=True) for power in (1, 2))], -1)

    def _logits(self, fields: Tensor) -> Tensor:
        if not self.places:
            return fields
        places = self._places_like(fields)
        return fields[..., :-2] + (fields[..., -2:-1] + fields[..., -1:] * places) * places

    def expand(self, cells: Tensor) -> Tensor:
        return self._with_moments((cells == torch.arange(self.n_levels, device=cells.device)) + 0 * cells)

    def cell(self, slots: Tensor) -> Tensor:
        return slots[..., : self.n_levels].argmax(-1, keepdim=True) + 0 * slots[..., :1]

    def log_normaliser(self, fields: Tensor) -> Tensor:
        return self._logits(fields).logsumexp(-1, keepdim=True)

    def mean(self, fields: Tensor) -> Tensor:
        return self._with_moments(self._logits(fields).softmax(-1))

    def field_for(self, means: Tensor) -> Tensor:
        fields = torch.zeros_like(means)
        fields[..., : self.n_levels] = means[..., : self.n_levels].clamp(min=1e-7).log()
        return fields

    def draw(self, fields: Tensor, uniforms: Tensor) -> Tensor:
        return (self._logits(fields).softmax(-1).cumsum(-1)[..., :-1] < uniforms).sum(-1, keepdim=True).to(fields.dtype)
