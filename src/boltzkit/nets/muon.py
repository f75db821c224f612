"""Muon (Jordan et al. 2024): a matrix steps along its momentum with all singular values made about equal."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

_ROUNDS, _POLYNOMIAL = 5, (3.4445, -4.7750, 2.0315)
_ADAM_STEP = 0.2  # the typical size of Adam's step at a rate of 1, so that both take the same rate and decay


def muon(
    values: list[Tensor], gradients: list[Tensor], moments: list[Tensor], rate: float, decay: float, momentum: float
) -> None:
    alike = defaultdict(list)
    for part, gradient, moment in zip(values, gradients, moments, strict=True):
        moment.lerp_(gradient, 1 - momentum)
        alike[part.shape].append((part, gradient.lerp(moment, momentum).flatten(1)))
    for pairs in alike.values():
        steps = orthogonalised(torch.stack([direction for _, direction in pairs]))
        for (part, _), step in zip(pairs, steps, strict=True):
            part.mul_(1 - rate * decay).sub_(step.reshape(part.shape), alpha=rate * _ADAM_STEP * max(step.shape) ** 0.5)


def orthogonalised(matrices: Tensor) -> Tensor:
    """By Newton-Schulz rounds, which bring all but the smallest singular values to between 0.7 and 1.2."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    linear, cubic, quintic = _POLYNOMIAL
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(_ROUNDS):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear)
    return matrices


def muon_products(parameters: Iterable[Tensor]) -> float:
    """The multiply-adds of one step."""
    sides = [sorted((len(part), part[0].numel())) for part in parameters if part.ndim > 1]
    return _ROUNDS * sum(short**2 * (2 * long + short) for short, long in sides)
