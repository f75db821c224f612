"""A network's weights as arrays, and copies of it in other types."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from boltzkit.nets.seeding import seeded

Network = TypeVar("Network", bound=nn.Module)
Value = TypeVar("Value")

_MAKERS = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_DRAWS = (nn.init.uniform_, nn.init.kaiming_uniform_, torch.Tensor.normal_)
_FEWEST_TO_SHARE = 2**16  # numbers; fewer are copied, so that they are aligned as those of a fit are
_SPARE_NUMBERS, _SPARE_TENSORS = 2**16, 64  # for what a network makes but does not save
_MOST_COMPARED, _N_SAMPLED = 2**16, 2**12  # numbers of a tensor
_PREPARED: WeakKeyDictionary[nn.Module, tuple[Any, dict[Hashable, Any]]] = WeakKeyDictionary()


def export_weights(network: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()}


def import_weights(network: nn.Module, weights: dict[str, np.ndarray]) -> nn.Module:
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})
    return network


def rebuilt(build: Callable[[], Network], weights: dict[str, np.ndarray]) -> Network:
    """The network that a file describes, with its weights. Building stops as soon as it outgrows them."""
    with undrawn(), _Rationed(weights):
        network = build()
    return adopt_weights(network.float(), weights)


def adopt_weights(network: Network, weights: dict[str, np.ndarray]) -> Network:
    """For our own networks, and arrays that nothing else uses: large ones become its memory."""
    tensors = network.state_dict(keep_vars=True)
    if odd := tensors.keys() ^ weights.keys():
        raise ValueError(f"its weights and its network differ in {min(odd)}")
    for name, tensor in tensors.items():
        values = torch.from_numpy(weights[name])
        if values.shape != tensor.shape:
            raise ValueError(f"there is a size mismatch for {name}")
        if values.numel() >= _FEWEST_TO_SHARE and (values.stride(), values.dtype) == (tensor.stride(), tensor.dtype):
            tensor.data = values
        else:
            tensor.detach().copy_(values)
    return network


@contextmanager
def undrawn() -> Iterator[None]:
    """Layers that are made in this block get no first weights, which take longer to draw than others do to load."""
    with seeded(0), _Undrawn():
        yield


class _Undrawn(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return None if function in _DRAWS else function(*args, **kwargs or {})


class _Rationed(TorchFunctionMode):
    """Counts this thread's new tensors before they take memory. The meta device would take a second to start."""

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._n_held = sum(array.size for array in weights.values())
        self._numbers_left, self._tensors_left = 2 * self._n_held + _SPARE_NUMBERS, 2 * len(weights) + _SPARE_TENSORS

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function in _MAKERS:
            shape = args[0] if args and isinstance(args[0], tuple | list) else args
            self._numbers_left -= math.prod(map(int, shape))
            self._tensors_left -= 1
            if min(self._numbers_left, self._tensors_left) < 0:
                raise ValueError(f"it claims a network of over twice the {self._n_held:,} weights that it holds")
        return function(*args, **kwargs or {})


def layout_of(network: nn.Module) -> list[tuple[Any, ...]]:
    """What decides its work apart from its weights: the kind of each layer, and its hooks."""
    return [(type(layer), *layer._forward_pre_hooks, *layer._forward_hooks) for layer in network.modules()]


def _version(tensor: torch.Tensor) -> tuple[int, int, bytes]:
    """PyTorch counts no edit through ``data``, NumPy or inference mode, so the numbers are compared too.

    A sample stands for a large tensor, of which a sparse row reads little.
    """
    values = tensor.numpy(force=True).ravel("K")
    stride = 1 if values.size <= _MOST_COMPARED else values.size // _N_SAMPLED
    while math.gcd(stride, values.size) > 1:  # or it would never meet some columns
        stride += 1
    return tensor.data_ptr(), tensor.is_inference() or tensor._version, values[::stride].tobytes()


def prepared(network: nn.Module, key: Hashable, make: Callable[[], Value]) -> Value:
    """What ``make`` works out from a network, kept until that changes. It must not refer to the network."""
    tensors = (
        tensor for layer in network.modules() for tensor in (*layer._parameters.values(), *layer._buffers.values())
    )
    versions = layout_of(network), [_version(part) for part in tensors if part is not None]
    known, values = _PREPARED.get(network, (None, {}))
    if known != versions:
        _PREPARED[network] = versions, (values := {})
    if key not in values:
        values[key] = make()
    return values[key]


def converted(network: nn.Module, device: torch.device, dtype: torch.dtype) -> nn.Module:
    """A float32 network on the CPU as it is wanted."""

    def convert() -> nn.Module:
        copy = deepcopy(network).to(device)
        return copy.double() if dtype == torch.float64 else copy

    return network if device.type == "cpu" and dtype == torch.float32 else prepared(network, (device, dtype), convert)
