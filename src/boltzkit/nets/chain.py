"""Fully connected layers in NumPy, forward and backward, for a CPU.

A narrow network's time in PyTorch goes on autograd's calls, and on AMD its products take twice as long as NumPy's.
Keep large PyTorch operations out of a loop that uses this: each library's idle threads spin on the other's cores.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from boltzkit.nets.dropout import Dropout


class _Link:
    """One layer. ``forward`` also returns what ``backward`` needs, which may overwrite its errors."""

    def __init__(self, layer: Any) -> None:
        self.layer = layer

    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        raise NotImplementedError

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return errors


class _Product(_Link):
    def __init__(self, layer: nn.Linear) -> None:
        self._parameters = [part for part in (layer.weight, layer.bias) if part is not None]
        self._weight, *self._biases = (part.detach().numpy() for part in self._parameters)

    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        fields = values @ self._weight.T
        for bias in self._biases:
            fields += bias
        return fields, values

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return errors @ self._weight

    def add_gradients(self, errors: np.ndarray, inputs: np.ndarray) -> None:
        sums = errors.T @ inputs, np.ones(len(errors), errors.dtype) @ errors
        for part, total in zip(self._parameters, sums, strict=False):
            part.grad = torch.from_numpy(total if part.grad is None else total + part.grad.numpy())


class _Rectifier(_Link):
    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.maximum(values, np.zeros(values.shape[1], values.dtype), out=values), values  # a scalar takes no SIMD

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return np.multiply(errors, kept > 0, out=errors)


class _Tanh(_Link):
    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        return np.tanh(values, out=values), values

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return np.multiply(errors, 1 - kept * kept, out=errors)


class _Sigmoid(_Link):
    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        """By way of tanh, which takes SIMD and cannot overflow."""
        values *= 0.5
        np.tanh(values, out=values)
        values *= 0.5
        values += 0.5
        return values, values

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return np.multiply(errors, kept - kept * kept, out=errors)


class _Dropping(_Link):
    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        gains = self.layer.gains(values.shape)
        return values * gains, gains

    def backward(self, errors: np.ndarray, kept: Any) -> np.ndarray:
        return np.multiply(errors, kept, out=errors)


class _Centring(_Link):
    def forward(self, values: np.ndarray) -> tuple[np.ndarray, Any]:
        return values - self.layer.means.numpy(), None


_LINKS = {nn.Linear: _Product, nn.ReLU: _Rectifier, nn.Tanh: _Tanh, nn.Sigmoid: _Sigmoid, Dropout: _Dropping}
Tape = list[tuple[_Link, Any]]


class Chain:
    """Linear layers, activations, ``Dropout`` and layers that subtract their ``means``, one after another.

    It shares the layers' memory, so it follows changes made in place. An activation overwrites its input.
    """

    def __init__(self, layers: Iterable[nn.Module]) -> None:
        active = (layer for layer in layers if not isinstance(layer, Dropout) or layer.p)
        self._links: list[_Link] = [_LINKS.get(type(layer), _Centring)(layer) for layer in active]

    def __call__(self, values: np.ndarray, tape: Tape | None = None, drops: bool = False) -> np.ndarray:
        """``tape`` is a list that collects what the way back needs."""
        for link in self._links:
            if drops or not isinstance(link, _Dropping):
                values, kept = link.forward(values)
                if tape is not None:
                    tape.append((link, kept))
        return values


def block_width(sizes: Sequence[int]) -> int:
    """The numbers that prediction keeps for each row. Wide inputs are read only once."""
    return max(*sizes[1:], min(sizes[0], 256))


def numpy_form(network: nn.Module, method: str = "") -> Callable[[np.ndarray], np.ndarray] | None:
    """The network's ``in_numpy``, or for another method such as ``embed`` its ``embed_in_numpy``, if any."""
    return getattr(network, f"{method}_in_numpy".lstrip("_"), None)


def add_gradients(tape: Tape, errors: np.ndarray) -> None:
    """From the loss's gradient at the outputs to each parameter's ``grad``."""
    lowest = next(place for place, (link, _) in enumerate(tape) if isinstance(link, _Product))
    for place, (link, kept) in reversed(list(enumerate(tape))[lowest:]):
        if isinstance(link, _Product):
            link.add_gradients(errors, kept)
        if place > lowest:
            errors = link.backward(errors, kept)


def input_gradient(tape: Tape, errors: np.ndarray) -> np.ndarray:
    """From the gradient at the outputs to that at the inputs."""
    for link, kept in reversed(tape):
        errors = link.backward(errors, kept)
    return errors
