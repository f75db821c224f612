"""Losses on labelled rows."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.nets.chain import Chain, Tape, add_gradients

# Takes the network, a batch's inputs and targets, and the run's progress from 0 to 1. It may use torch's global
# generators, which the loop seeds for each step.
Loss = Callable[[nn.Module, Tensor, Tensor, float], Tensor]
# A loss may also have a method ``by_hand``, which takes the network and returns one of these, for float32 on a CPU:
# from arrays of inputs and targets, and the progress, to the loss. It leaves the gradients where autograd would.
ByHand = Callable[[np.ndarray, np.ndarray, float], float]


def mismatch(outputs: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy for classes, and half the squared error for numbers."""
    if targets.is_floating_point():
        return torch.where(targets.isnan(), 0, outputs.float() - targets.nan_to_num()).square().mean() / 2
    return nn.functional.cross_entropy(outputs.float(), targets)


def cross_entropy_by_hand(logits: np.ndarray, aims: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean over rows, whose ``aims`` are probabilities, and its gradient."""
    shifted = np.array(logits.T, order="C")  # NumPy is slow along short rows
    shifted -= shifted.max(0)
    chances = np.exp(shifted)
    totals = chances.sum(0)
    loss = np.log(totals).sum() - (shifted * aims.T).sum()
    return float(loss) / len(logits), ((chances / totals).T - aims) / len(logits)


def squared_error_by_hand(outputs: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    """``mismatch`` for numbers, and its gradient."""
    misses = np.where(np.isnan(targets), 0, outputs - targets)
    return float((misses * misses).sum()) / misses.size / 2, misses / misses.size


class DenseLoss:
    """For layers in a row. The share ``doubt`` of each label is spread over the classes by their frequency.

    That keeps probabilities from running to 0 and 1 on rows that the network knows by heart, and a rare class rare.
    """

    def __init__(self, targets: Tensor, n_outputs: int, doubt: float) -> None:
        self._trust, self._spread = 1 - doubt, None
        if not targets.is_floating_point():
            counts = np.bincount(targets.numpy(), minlength=n_outputs)
            self._spread = (counts * (doubt / len(targets))).astype(np.float32)

    def __call__(self, network: nn.Module, inputs: Tensor, targets: Tensor, _: float) -> Tensor:
        if self._spread is None:
            return mismatch(network(inputs), targets)
        aims = torch.from_numpy(self._spread).to(inputs.device).expand(len(targets), -1)
        return nn.functional.cross_entropy(
            network(inputs).float(), aims.scatter(1, targets[:, None], self._trust, reduce="add")
        )

    def by_hand(self, network: Any) -> ByHand:
        chain = Chain(network)

        def descend(inputs: np.ndarray, targets: np.ndarray, _: float) -> float:
            tape: Tape = []
            outputs = chain(inputs, tape, drops=True)
            if self._spread is None:
                loss, errors = squared_error_by_hand(outputs, targets)
            else:
                aims = self._spread[None].repeat(len(targets), 0)
                aims[np.arange(len(targets)), targets] += self._trust
                loss, errors = cross_entropy_by_hand(outputs, aims)
            add_gradients(tape, errors)
            return loss

        return descend


class StiffLoss(DenseLoss):
    """The cross-entropy of one layer in a row, plus its squared weights, each times its input's ``stiffness``."""

    def __init__(self, classes: Tensor, n_classes: int, stiffness: np.ndarray) -> None:
        super().__init__(classes, n_classes, doubt=0.0)
        self._stiffness = stiffness.astype(np.float32)

    def __call__(self, network: Any, inputs: Tensor, targets: Tensor, progress: float) -> Tensor:
        penalty = network[0].weight.square() * torch.from_numpy(self._stiffness).to(inputs.device)
        return super().__call__(network, inputs, targets, progress) + penalty.sum()

    def by_hand(self, network: Any) -> ByHand:
        plain, weight = super().by_hand(network), network[0].weight
        weights = weight.detach().numpy()

        def descend(inputs: np.ndarray, targets: np.ndarray, progress: float) -> float:
            loss, pull = plain(inputs, targets, progress), weights * self._stiffness
            weight.grad.numpy()[:] += 2 * pull
            return loss + float((pull * weights).sum())

        return descend
