"""What a network costs, and where and in what precision it runs best."""

from typing import Any

import torch
from torch import Tensor, nn

_PRODUCTS_A_SECOND = 5e10  # multiply-adds on two cores, roughly
_FEWEST_PRODUCTS_TO_MIX = 2e7  # in a batch; below this, converting costs more than it saves
_MOST_PRODUCTS_BY_HAND = 1.2e8  # below this, autograd does


def count_products(network: nn.Module, example: Tensor) -> float:
    """The multiply-adds of one row's way forward, for layers that have a ``weight``."""
    counts = []

    def count(layer: Any, _: Any, output: Any) -> None:
        if isinstance(getattr(layer, "weight", None), Tensor) and isinstance(output, Tensor):
            counts.append(layer.weight.numel() / len(layer.weight) * output.numel() / len(example))

    hooks = [layer.register_forward_hook(count) for layer in network.modules()]
    try:
        with torch.no_grad():
            network.eval()(example)
    finally:
        for hook in hooks:
            hook.remove()
    return max(sum(counts), 1.0)


def cpu_seconds(n_products: float) -> float:
    return n_products / _PRODUCTS_A_SECOND


def gains_from_bfloat16(device: torch.device, products_in_batch: float, is_by_hand: bool = False) -> bool:
    if products_in_batch < (_MOST_PRODUCTS_BY_HAND if is_by_hand and device.type == "cpu" else _FEWEST_PRODUCTS_TO_MIX):
        return False
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
