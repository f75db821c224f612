"""``mean_field`` by the CPU's kernel, for rows without gaps."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from boltzkit.kernels.deep.backend import DeepBackend
from boltzkit.models.deep import Folding


class Settled(NamedTuple):
    """In float32. The even side is without the visible layer."""

    even: Tensor  # means
    odd: Tensor
    even_fields: Tensor
    steady: Tensor  # the odd side's fields from its bias and the visible layer


def can_settle(folding: Folding, device: torch.device) -> bool:
    return device.type == "cpu" and folding.even.n_slots > folding.visible.n_slots


class Settler:
    """``parameters`` and ``start`` are those of ``mean_field``."""

    def __init__(self, folding: Folding, parameters: Sequence[Tensor], start: Tensor) -> None:
        (weights, even_bias, odd_bias), first = parameters, folding.visible.n_slots
        backend = self.backend = DeepBackend()
        self._from_visible, self.to_odd = backend.as_matrix(weights[:first]), backend.as_matrix(weights[first:])
        self._to_even, self.even_bias = backend.as_matrix(weights[first:].T), backend.as_vector(even_bias[first:])
        self._odd_bias, self._no_bias = backend.as_vector(odd_bias), backend.vector(len(odd_bias))
        self._start = start[first:].float().numpy()

    def settle(self, slots: Tensor, n_rounds: int) -> Settled:
        """At most so many rounds, and then the odd side's answer. A row's result does not depend on the others."""
        values = torch.from_numpy(np.ascontiguousarray(slots.numpy(), np.float32))
        even = torch.from_numpy(np.tile(self._start, (len(slots), 1)))
        odd = even.new_empty(len(slots), len(self._odd_bias))
        result = Settled(even, odd, torch.empty_like(even), torch.empty_like(odd))

        def step() -> None:
            self.backend.fields(values, self._from_visible, self._odd_bias, result.steady)
            sides = [(self.to_odd, self._no_bias, odd), (self._to_even, self.even_bias, even)]
            self.backend.settle(result.steady, sides, result.even_fields, 2 * n_rounds + 1)

        self.backend.once(step)
        return result

    def even_means(self, odd: Tensor) -> Tensor:
        means = odd.new_empty(len(odd), len(self.even_bias))
        self.backend.once(lambda: self.backend.means(odd, self._to_even, self.even_bias, means))
        return means
