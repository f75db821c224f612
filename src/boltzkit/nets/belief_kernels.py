"""A belief network's answers by the CPU's kernels. Other devices get the same from the network itself."""

from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from boltzkit.evaluation.stratified import Stratified, log_mean_weights
from boltzkit.kernels.base import Matrix
from boltzkit.kernels.deep.backend import DeepBackend
from boltzkit.kernels.deep.draws import ABSENT, N_DRAWS
from boltzkit.nets.belief import BeliefNetwork
from boltzkit.nets.weights import converted


class BeliefKernels:
    """Holds copies of the weights, each made when it is first needed. Slots are NaN where unknown."""

    def __init__(self, network: BeliefNetwork) -> None:
        self._network: Any = network  # torch's lists of layers lose their types
        self._backend = DeepBackend()
        self._ups: dict[torch.dtype, list[tuple[Matrix, Tensor]]] = {}

    def _copy(self, weights: Tensor, bias: Tensor, dtype: torch.dtype = torch.float32) -> tuple[Matrix, Tensor]:
        return self._backend.as_matrix(weights.detach().T, dtype), self._backend.as_vector(bias.detach(), dtype)

    def _up(self, dtype: torch.dtype) -> list[tuple[Matrix, Tensor]]:
        if dtype not in self._ups:
            first, *others = self._network.up
            weights = first.weight if self._network.visible.is_binary else first.weight * self._network.weighted
            layers = [(weights, first.bias), *((layer.weight, layer.bias) for layer in others)]
            self._ups[dtype] = [self._copy(*layer, dtype) for layer in layers]
        return self._ups[dtype]

    @cached_property
    def _down(self) -> list[tuple[Matrix, Tensor]]:
        return [self._copy(layer.weight, layer.bias) for layer in self._network.down]

    def _in(self, dtype: torch.dtype) -> Any:
        return converted(self._network, self._backend.device, dtype)

    def _filled(self, slots: Tensor) -> Tensor:
        return self._in(slots.dtype).fill(slots) if np.isnan(slots.numpy().max()) else slots

    def top_means(self, slots: Tensor) -> Tensor:
        layers = self._up(slots.dtype)
        levels = [self._filled(slots).contiguous(), *(slots.new_empty(len(slots), len(bias)) for _, bias in layers)]

        def step() -> None:
            for level, layer in enumerate(layers):
                self._backend.means(levels[level], *layer, levels[level + 1])

        self._backend.once(step)
        return levels[-1]

    def log_mass_bound(self, slots: Tensor, draws: Stratified) -> Tensor:
        """``BeliefNetwork.log_mass_bound``, for float64 slots that are not grey. The fields are float32."""
        backend, is_binary = self._backend, self._network.visible.is_binary
        up, down = self._up(torch.float32), self._down
        values, top_bias = torch.from_numpy(self._filled(slots).numpy().astype(np.float32)), self._network.top_bias
        fields = values.new_empty(len(slots), len(up[0][1]))
        hidden = [backend.states(N_DRAWS * len(slots), len(bias)) for _, bias in up[:-1]]
        log_weights = torch.from_numpy(np.zeros((len(slots), N_DRAWS)))

        def step() -> None:
            add = backend.add_log_probabilities
            backend.fields(values, *up[0], fields)
            add(log_weights, -1, fields, hidden[0], drawing=draws.drawing(0, fields.shape[1]))
            for level in range(1, len(hidden)):
                (rising, above_bias), (falling, below_bias) = up[level], down[level]
                below, above = hidden[level - 1 : level + 1]
                add(log_weights, -1, above_bias, above, (below, rising), draws.drawing(level, len(above_bias)))
                add(log_weights, 1, below_bias, below, (above, falling))
            backend.add_log_masses(log_weights, hidden[-1], top_bias.detach(), *up[-1])
            if is_binary:
                (weights, bias), gaps = down[0], np.isnan(slots.numpy())
                base = torch.from_numpy(np.where(gaps, np.float32(ABSENT), bias.numpy())) if gaps.any() else bias
                add(log_weights, 1, base, backend.pack(torch.from_numpy(slots.numpy() > 0)), (hidden[0], weights))

        backend.once(step)
        if not is_binary:  # the terms of a sharp Gaussian unit are large and cancel, so they need float64
            states = backend.unpack(hidden[0], fields.shape[1]).view(len(slots), N_DRAWS, -1)
            log_weights += self._in(slots.dtype).log_visible(slots[:, None], states.to(slots.dtype))
        return log_mean_weights(log_weights)
