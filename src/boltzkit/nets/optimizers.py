"""Steps on a network's parameters, mostly by PyTorch's fused functions.

The classes of ``torch.optim`` would import its compiler, which takes longer than a small fit.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.graph import increment_version
from torch.optim.adam import adam

from boltzkit.kernels.cpu.jit import kernel
from boltzkit.nets.muon import muon
from boltzkit.nets.plan import Plan

_MOMENTUM, _SQUARE_MOMENTUM, _EPSILON = 0.9, 0.99, 1e-8
_CLEARING_STEPS, _TINY = 100, 1e-25


class Optimizer:
    def __init__(self, network: nn.Module, plan: Plan) -> None:
        self._parameters = {name: values for name, values in network.named_parameters() if values.requires_grad}
        self._groups: dict[tuple[str, float, float], list[str]] = defaultdict(list)
        self._memory: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for name, values in self._parameters.items():
            factor = next((factor for start, factor in plan.rate_factors.items() if name.startswith(start)), 1.0)
            kind = "adam" if plan.optimizer == "muon" and values.ndim < 2 else plan.optimizer
            self._groups[kind, factor, plan.weight_decay * (values.ndim > 1)].append(name)
            self._memory["first"][name] = torch.zeros_like(values)
            if kind == "adam":
                self._memory["second"][name] = torch.zeros_like(values)
                self._memory["count"][name] = values.new_zeros((), dtype=torch.float32)

    def forget_gradients(self) -> None:
        for values in self._parameters.values():
            values.grad = None

    @torch.no_grad()
    def step(self, rate: float, number: int) -> None:
        for (kind, factor, decay), names in self._groups.items():
            if names := [name for name in names if self._parameters[name].grad is not None]:
                self._step_group(kind, names, rate * factor, decay)
        if (number + 1) % _CLEARING_STEPS == 0:  # a rarely used weight's moments decay to denormals, which are slow
            for moment in self._memory["first"].values():
                moment.copy_(nn.functional.hardshrink(moment, _TINY))

    def _step_group(self, kind: str, names: list[str], rate: float, decay: float) -> None:
        values: list[Tensor] = [self._parameters[name] for name in names]
        gradients = [part.grad for part in values if part.grad is not None]
        memory = {key: [parts[name] for name in names] for key, parts in self._memory.items() if names[0] in parts}
        if kind == "muon":
            muon(values, gradients, memory["first"], rate, decay, _MOMENTUM)
        else:
            first, second, count = memory["first"], memory["second"], memory["count"]
            settings: dict = {"lr": rate, "weight_decay": decay, "beta1": _MOMENTUM, "beta2": _SQUARE_MOMENTUM}
            settings |= {"eps": _EPSILON, "amsgrad": False, "maximize": False, "decoupled_weight_decay": True}
            adam(values, gradients, first, second, [], count, fused=True, **settings)

    def _buffers(self) -> dict[str, Tensor]:
        return {f"{kind}.{name}": part for kind, parts in self._memory.items() for name, part in parts.items()}

    def state(self) -> dict[str, np.ndarray]:
        return {name: buffer.cpu().numpy().copy() for name, buffer in self._buffers().items()}

    def restore(self, state: dict[str, np.ndarray]) -> None:
        for name, buffer in self._buffers().items():
            buffer.copy_(torch.tensor(state[name]))


class SerialAdam(Optimizer):
    """The same steps and state without PyTorch's threads or its cost for each call, for gradients made by hand."""

    def __init__(self, network: nn.Module, plan: Plan) -> None:
        super().__init__(network, plan)
        self._parts = []
        for (_, factor, decay), names in self._groups.items():
            for name in names:
                tensors = [self._parameters[name], *(self._memory[kind][name] for kind in ("first", "second", "count"))]
                arrays = [tensor.detach().view(-1).numpy() for tensor in tensors]
                self._parts.append((self._parameters[name], factor, decay, arrays))

    def step(self, rate: float, number: int) -> None:
        for parameter, factor, decay, arrays in self._parts:
            if parameter.grad is not None:
                _adam_step(parameter.grad.numpy().ravel(), rate * factor, float(decay), *arrays)
        increment_version(list(self._parameters.values()))  # torch does not see writes through NumPy


@kernel
def _adam_step(
    gradient: np.ndarray,
    rate: float,
    decay: float,
    values: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    count: np.ndarray,
) -> None:
    count[0] += 1
    stride, kept = np.float32(rate / (1 - _MOMENTUM ** count[0])), np.float32(1 - rate * decay)
    gain = np.float32((1 - _SQUARE_MOMENTUM ** count[0]) ** -0.5)
    for place in range(len(values)):
        slope = gradient[place]
        mean = first[place] + np.float32(1 - _MOMENTUM) * (slope - first[place])
        square = second[place] + np.float32(1 - _SQUARE_MOMENTUM) * (slope * slope - second[place])
        values[place] = kept * values[place] - stride * mean / (gain * np.sqrt(square) + np.float32(_EPSILON))
        first[place] = np.float32(0) if abs(mean) < np.float32(_TINY) else mean
        second[place] = max(square, np.float32(_TINY))
