"""Learning from rows without labels: a prediction should survive a small change of its row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor, nn

from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.nets.examples import Examples
from boltzkit.nets.losses import ByHand, cross_entropy_by_hand, mismatch, squared_error_by_hand
from boltzkit.nets.unrolled import Traced

_SAMPLED_ROWS, _SAMPLED_CELLS = 1000, 2**22
_LEANING = 0.5  # the share of the run in which aims lean towards the classes' shares
_RAMP = 0.1  # the share of the run over which the weight rises: the first predictions mean little


def neighbour_distance(examples: Examples) -> float:
    """The median distance from a row to the nearest different one, in a sample: the scale of "a small change"."""
    count = min(len(examples), _SAMPLED_ROWS, max(_SAMPLED_CELLS // examples.read(np.arange(1)).numel(), 100))
    rows = examples.read(shuffle(np.arange(count), len(examples), 0)).numpy().astype(np.float64)
    squares = rows @ rows.T
    halves = squares.diagonal() / 2
    squares -= halves
    squares -= halves[:, None]  # minus half of each squared distance
    squares[squares >= 1e-10 * squares.min()] = -np.inf
    middle = np.sort(-2 * squares.max(1))[(count - 1) // 2]
    return float(np.sqrt(middle)) if middle < np.inf else 0.0


def class_shares(examples: Examples) -> Tensor:
    """Of the labelled rows, drawn towards equal shares by as much as chance explains the difference (James-Stein)."""
    counts = examples.targets[examples.labelled].bincount().float()
    chi_square = float(((counts - counts.mean()).square() / counts.mean()).sum())
    trust = max(1 - (len(counts) - 1) / max(chi_square, 1e-9), 0)
    return trust * counts / counts.sum() + (1 - trust) / len(counts)


class LabelsAlone:
    """The loss without a penalty."""

    def __call__(self, network: nn.Module, inputs: Tensor, targets: Tensor, progress: float) -> Tensor:
        return mismatch(network(inputs), targets)

    def by_hand(self, network: Any) -> ByHand:
        traced = network.by_hand()

        def descend(inputs: np.ndarray, targets: np.ndarray, _: float) -> float:
            outputs, way_back = traced(inputs, True)
            loss, errors = _mismatch_by_hand(outputs, targets)
            way_back(errors, True)
            return loss

        return descend


@dataclass
class Consistency(ABC):
    """The loss on the labelled rows, plus a penalty on rows whose prediction does not hold.

    The network without dropout gives a row its aim. With dropout, it must meet that aim after the row has moved.
    """

    examples: Examples
    n_drawn: int  # from all rows, for each step; with 0, the labelled batch serves
    weight: float
    radius: float

    @abstractmethod
    def _aims_and_directions(self, network: nn.Module, rows: Tensor, progress: float) -> tuple[Tensor, Tensor]: ...

    @abstractmethod
    def _aims_by_hand(self, network: Traced, rows: np.ndarray, progress: float) -> tuple[np.ndarray, np.ndarray]: ...

    def _rows(self, inputs: Tensor) -> Tensor:
        if not self.n_drawn:
            return inputs
        return self.examples.read(torch.randint(len(self.examples), (self.n_drawn,)).numpy()).to(inputs.device)

    def _weight(self, progress: float) -> float:
        return self.weight * min(progress / _RAMP, 1)

    @abstractmethod
    def _drift(self, outputs: Tensor, aims: Tensor) -> Tensor: ...

    def __call__(self, network: nn.Module, inputs: Tensor, targets: Tensor, progress: float) -> Tensor:
        rows = self._rows(inputs)
        aims, directions = self._aims_and_directions(network.eval(), rows, progress)
        moved = rows + directions * (self.radius / directions.norm(dim=1, keepdim=True).clamp(min=1e-20))
        outputs, echoes = network.train()(torch.cat([inputs, moved])).float().split([len(inputs), len(moved)])
        return mismatch(outputs, targets) + self._weight(progress) * self._drift(echoes, aims)

    def by_hand(self, network: Any) -> ByHand:
        traced = network.by_hand()

        def descend(inputs: np.ndarray, targets: np.ndarray, progress: float) -> float:
            rows, weight = self._rows(torch.from_numpy(inputs)).numpy(), self._weight(progress)
            aims, moved = self._aims_by_hand(traced, rows, progress)
            moved *= self.radius / np.maximum(np.sqrt(np.einsum("ij,ij->i", moved, moved)), 1e-20)[:, None]
            moved += rows
            outputs, way_back = traced(np.vstack([inputs, moved]), True)
            loss, errors = _mismatch_by_hand(outputs[: len(inputs)], targets)
            measure = squared_error_by_hand if targets.ndim == 2 else cross_entropy_by_hand
            drift, drift_errors = measure(outputs[len(inputs) :], aims)
            way_back(np.vstack([errors, weight * drift_errors]), True)
            return loss + weight * drift

        return descend


def _one_hot(classes: np.ndarray, n_classes: int) -> np.ndarray:
    return (classes[:, None] == np.arange(n_classes)).astype(np.float32)


def _mismatch_by_hand(outputs: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    if targets.ndim == 2:
        return squared_error_by_hand(outputs, targets)
    return cross_entropy_by_hand(outputs, _one_hot(targets, outputs.shape[1]))


@dataclass
class SteadyClasses(Consistency):
    """Virtual adversarial training (Miyato et al. 2018): a row moves the way that harms its prediction most.

    Left alone, a class with lucky labels swallows its neighbours. So at first the aims lean towards ``shares``. They
    are let go later, in case the labelled rows are not typical.
    """

    shares: Tensor

    def _aims_and_directions(self, network: nn.Module, rows: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        probed = rows.detach().requires_grad_()
        outputs = network(probed).float()
        logits = outputs.detach()
        # The gradient of the margin stands in for a power iteration: it costs a pass less, and works in bfloat16.
        is_best = nn.functional.one_hot(logits.argmax(1), logits.shape[1]).float()
        (directions,) = torch.autograd.grad(outputs, probed, (logits - 1e9 * is_best).softmax(1) - is_best)
        if self.n_drawn and progress < _LEANING:
            logits = logits + (self.shares.to(logits) / (logits.softmax(1).mean(0) + 0.1 / len(rows))).log()
        return logits.softmax(1), directions

    def _aims_by_hand(self, network: Traced, rows: np.ndarray, progress: float) -> tuple[np.ndarray, np.ndarray]:
        logits, way_back = network(rows, False)
        is_best, aims = _one_hot(logits.argmax(1), logits.shape[1]), softmax(logits, 1)
        directions = way_back(softmax(logits - 1e9 * is_best, 1) - is_best, False)
        if self.n_drawn and progress < _LEANING:
            aims = softmax(logits + np.log(self.shares.numpy() / (aims.mean(0) + 0.1 / len(rows))), 1)
        return aims, directions

    def _drift(self, outputs: Tensor, aims: Tensor) -> Tensor:
        return nn.functional.cross_entropy(outputs, aims)


class SteadyNumbers(Consistency):
    """A row moves at random, and so mostly off the data. The most harmful way would flatten the true slope."""

    @torch.no_grad()
    def _aims_and_directions(self, network: nn.Module, rows: Tensor, progress: float) -> tuple[Tensor, Tensor]:
        return network(rows).float(), torch.randn_like(rows)

    def _aims_by_hand(self, network: Traced, rows: np.ndarray, progress: float) -> tuple[np.ndarray, np.ndarray]:
        return network(rows, False)[0], torch.randn(rows.shape, dtype=torch.float32).numpy()

    def _drift(self, outputs: Tensor, aims: Tensor) -> Tensor:
        return mismatch(outputs, aims)
