"""Noticing, on held-out rows, that a run is too long for its data."""

from collections.abc import Callable

import numpy as np
import scipy.special
import torch
from torch import nn

from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.nets.examples import Examples

FEWEST_ROWS_TO_WATCH = 60
_SHARE, _MOST_ROWS, _MOST_SEEN, _ROWS_AT_ONCE = 0.2, 2000, 500, 256
_MARKS = 0.5 * 1.3 ** np.arange(-14.0, 1)  # the progress of each look; after the last, the rows are given back
_FEW_ROWS, _SKIPPED_MARKS = 300, 4  # so short a run has made only a step or two at the first marks
_GAP = 0.85  # how far the training rows' error must have fallen behind the others'
_SMOOTHING, _PATIENCE = 3, 3  # looks
_LEAST_NOISE = 0.1  # targets that are predicted with less of their variance left hold little noise to learn by heart
_UNLEARNED = 0.9  # of the error that one answer for all rows makes


class Watch:
    def __init__(self, examples: Examples, seed: int, errors: list[np.ndarray]) -> None:
        labelled = examples.labelled
        count = min(round(_SHARE * len(labelled)), _MOST_ROWS)
        is_held = np.zeros(len(labelled), bool)
        is_held[shuffle(np.arange(count), len(labelled), seed)] = True
        self._examples, self._held, self.others = examples, labelled[is_held], labelled[~is_held]
        self._rows = np.r_[self._held, self.others[shuffle(np.arange(min(count, _MOST_SEEN)), len(self.others), seed)]]
        self._marks = _MARKS[_SKIPPED_MARKS * (len(labelled) < _FEW_ROWS) :]
        self.errors = list(errors)  # at each look: of each held-out row, and then of some training rows

    @property
    def is_over(self) -> bool:
        return len(self.errors) == len(self._marks)

    def is_due(self, progress: float) -> bool:
        return progress >= self._marks[len(self.errors)]

    @torch.no_grad()
    @np.errstate(all="ignore")  # a run that diverges is told by its loss
    def measure(
        self, network: nn.Module, device: torch.device, in_numpy: Callable[..., np.ndarray] | None
    ) -> np.ndarray:
        errors = []
        for rows in np.array_split(self._rows, -(-len(self._rows) // _ROWS_AT_ONCE)):
            inputs, targets = self._examples.batch(rows, device)
            outputs = in_numpy(inputs.numpy()) if in_numpy else network(inputs).float().cpu().numpy()
            errors.append(_squared_errors(outputs, targets.cpu().numpy()))
        return np.concatenate(errors)

    def best_progress(self) -> float | None:
        """Where the held-out error was lowest, if it has risen since."""
        if len(self.errors) < _SMOOTHING + _PATIENCE:
            return None
        windows = np.lib.stride_tricks.sliding_window_view(np.array(self.errors), _SMOOTHING, axis=0).mean(2)
        smoothed, seen = np.split(windows, [len(self._held)], axis=1)
        best = int(smoothed.mean(1).argmin())
        rise = smoothed[-1] - smoothed[best]
        has_risen = len(smoothed) - best > _PATIENCE - self.is_over and rise.mean() > rise.std() / len(rise) ** 0.5 / 2
        # On a plateau that comes before learning, the error also wanders, but training rows fare no better.
        has_gap = seen[-1].mean() * smoothed[best].mean() < _GAP * seen[best].mean() * smoothed[-1].mean()
        if not (has_risen and has_gap) or smoothed[best].mean() < _LEAST_NOISE * self._variance():
            return None
        # A plateau can also pass for noise learned by heart. Only the last look tells the two apart.
        if not self.is_over and smoothed[best].mean() > _UNLEARNED * self._plain_error():
            return None
        return float(self._marks[best + _SMOOTHING // 2])

    def _plain_error(self) -> float:
        targets = self._examples.targets[self._held]
        return float(targets.nan_to_num().square().mean()) if targets.is_floating_point() else self._variance()

    def _variance(self) -> float:
        targets = self._examples.targets[self._held]
        return 1.0 if targets.is_floating_point() else 1 - float((targets.bincount() / len(targets)).square().sum())


def _squared_errors(outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of each row. For classes it is the Brier score, which overconfidence moves less than it does the log loss."""
    if targets.dtype.kind == "f":
        return np.square(np.where(np.isnan(targets), 0, outputs - targets)).mean(1)
    misses = scipy.special.softmax(outputs, 1)
    misses[np.arange(len(targets)), targets] -= 1
    return np.square(misses).sum(1)
