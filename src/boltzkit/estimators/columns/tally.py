"""What the counts of a numeric column's values show: its spread, its spikes and the grid that it lies on."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

MANY_ROWS = 2000  # enough to show a column's shape in detail


@dataclass
class Tally:
    """A column's distinct values, rising, and how often each occurs."""

    values: np.ndarray
    counts: np.ndarray

    @classmethod
    def of(cls, column: np.ndarray, weights: np.ndarray | None) -> "Tally":
        if weights is None:  # sorting values alone is many times quicker
            values, counts = np.unique(column[~np.isnan(column)].astype(np.float64), return_counts=True)
            return cls(values, counts.astype(np.float64))
        known = ~np.isnan(column) & (weights > 0)
        values, inverse = np.unique(column[known].astype(np.float64), return_inverse=True)
        return cls(values, np.bincount(inverse, weights[known], len(values)))

    @cached_property
    def n_rows(self) -> float:
        return float(self.counts.sum())

    @property
    def n_knots(self) -> int:
        return int(min(max(1.2 * self.n_rows ** (1 / 3), 2), 40))

    @cached_property
    def _usual_counts(self) -> np.ndarray:
        """Of each value's neighbours."""
        return np.sort(np.lib.stride_tricks.sliding_window_view(np.pad(self.counts, 3, mode="reflect"), 7))[:, 3]

    @property
    def spikes(self) -> np.ndarray:
        """Values far commoner than those beside them, such as the zeros of a mostly-zero column."""
        return (self.counts >= max(0.03 * self.n_rows, 12)) & (self.counts >= 6 * self._usual_counts)

    @property
    def is_lumpy(self) -> bool:
        """Whether no smooth density could have given these counts, as when round numbers are favoured."""
        if self.n_rows < MANY_ROWS:
            return bool((self.counts[self.spikes] >= 0.1 * self.n_rows).any())
        usual = self._usual_counts
        excess = np.maximum(self.counts - usual - 3 * usual**0.5, 0).sum()
        return bool(self.spikes.any() or excess > 0.08 * self.n_rows)

    def moments(self) -> tuple[float, float]:
        """The mean and the standard deviation, without overflow."""
        size = max(np.abs(self.values).max(), 1e-300)
        mean = self.average(self.values / size)
        return mean * size, math.sqrt(self.average((self.values / size - mean) ** 2)) * size or 1.0

    def average(self, of_values: np.ndarray) -> float:
        return (of_values * self.counts).sum() / self.n_rows

    def grid(self) -> "Grid":
        for decimals in range(7):
            scaled = self.values * 10**decimals
            if np.abs(scaled).max() > 2**53:
                break
            # Decimals that were stored as float32 are off by their rounding.
            if (np.abs(scaled - scaled.round()) <= np.minimum(1.2e-7 * np.abs(scaled), 1e-3)).all():
                steps = np.diff(scaled.round().astype(np.int64))
                return Grid(float(scaled[0].round()), float(np.gcd.reduce(steps) if len(steps) else 1), decimals)
        return Grid(0.0, float(np.abs(self.values).max() > 2**53), 0)


@dataclass
class Grid:
    """Values are ``(origin + k * step) / 10**decimals``; anything, if the step is zero."""

    origin: float
    step: float
    decimals: int

    def snap(self, values: np.ndarray) -> np.ndarray:
        if not self.step:
            return values
        scale = 10.0**self.decimals
        return (self.origin + ((values * scale - self.origin) / self.step).round() * self.step) / scale


def normal_scores(counts: np.ndarray) -> np.ndarray:
    return ndtri(np.clip((counts.cumsum() - counts / 2) / counts.sum(), 1e-9, 1 - 1e-9))
