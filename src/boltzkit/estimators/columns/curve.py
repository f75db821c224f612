"""A continuous column as a Gaussian or rectified unit.

The unit models how the column depends on the others. The map takes care of its skew, bounds and grid.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from boltzkit.estimators.columns.tally import MANY_ROWS, Grid, Tally, normal_scores
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.units.base import Unit
from boltzkit.units.gaussian import Gaussian
from boltzkit.units.rectified import Rectified

_SMOOTHING, _N_CELLS = 0.15, 200  # the first in standard deviations
_NODES = ndtri((np.arange(16) + 0.5) / 16)
_NODES /= _NODES.std()


@dataclass
class Curve:
    """A rising map to a Gaussian or rectified unit: straight between knots, and beyond them as ``kind`` says.

    "continuous" makes the column about normal, and is logarithmic outside its range. "gaussian" and "relu" only
    standardise.
    """

    kind: str
    knots: np.ndarray  # (2, n): values, and their cells
    bounds: np.ndarray  # of what is drawn
    grid: Grid
    steps: np.ndarray | None = None  # knots for drawing, with a flat step at each value that repeats

    @classmethod
    def fit(cls, tally: Tally, kind: str) -> "Curve":
        values, (mean, spread) = tally.values, tally.moments()
        bounds = [values[0], values[-1]] if kind == "continuous" else [0.0 if values[0] >= 0 else -np.inf, np.inf]
        if kind == "continuous" and len(values) > 1:
            smooth = _power_scores(tally) if tally.n_rows < MANY_ROWS else None
            scores = normal_scores(tally.counts) if smooth is None else smooth
            cells = np.linspace(scores[0], scores[-1], min(tally.n_knots, len(values)) if smooth is None else 40)
            cells = np.union1d(cells, scores[_last_ordinary(tally)])
            places, first = np.unique(np.interp(cells, scores, values), return_index=True)
            steps = _steps(tally, scores) if tally.n_rows < MANY_ROWS and tally.counts.max() >= 3 else None
            return cls(kind, np.stack([places, cells[first]]), np.array(bounds), tally.grid(), steps)
        zero = 0.0 if kind == "relu" else mean
        spread = max(spread, 1e-9 * abs(zero))
        return cls(kind, np.array([[zero, zero + spread], [0.0, 1.0]]), np.array(bounds), tally.grid())

    @property
    def unit(self) -> Unit:
        return Rectified() if self.kind == "relu" else Gaussian()

    def _follow(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each value's cell between the end knots, its slope, and how far past them the line would go straight on."""
        results = np.empty((3, len(values)))
        _follow_knots(
            np.require(self.knots, np.float64, ["C", "W"]), np.require(values, np.float64, ["C", "W"]), results
        )
        return results[0], results[1], results[2]

    def encode(self, values: np.ndarray) -> np.ndarray:
        cells, _, beyond = self._follow(values)
        if self.kind == "continuous":
            outside = np.flatnonzero(beyond != 0)
            cells[outside] += np.arcsinh(beyond[outside])
            return cells
        return np.maximum(cells + beyond, 0) if self.kind == "relu" else cells + beyond

    def log_volumes(self, values: np.ndarray) -> np.ndarray:
        """log p(value) - log p(cell)."""
        _, slopes, beyond = self._follow(values)
        return np.log(slopes / np.sqrt(1 + beyond**2) if self.kind == "continuous" else slopes) - self.strangeness(
            values
        )

    def strangeness(self, values: np.ndarray) -> np.ndarray:
        """The nats by which a value is less likely than its cell shows."""
        return np.where(values < 0, np.inf, 0.0) if self.kind == "relu" else np.zeros(len(values))

    def _decode(self, cells: np.ndarray) -> np.ndarray:
        if self.kind == "continuous":
            return np.interp(cells, self.knots[1], self.knots[0])
        return np.clip(self.knots[0, 0] + cells * (self.knots[0, 1] - self.knots[0, 0]), *self.bounds)

    def misses(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The shift with which ``guess`` would be right."""
        return self.encode(values)[:, None] - means[:, :1]

    def guess(self, means: np.ndarray, expected: bool, shift: np.ndarray | None = None) -> np.ndarray:
        """From the means of the unit's slots."""
        cells = means[:, :1].astype(np.float64)
        if self.kind == "continuous":
            cells = cells + np.sqrt(np.maximum(means[:, 1:] - cells**2, 0)) * _NODES
        values = self._decode(cells if shift is None else cells + shift).mean(1)
        return values if expected else np.clip(self.grid.snap(values), *self.bounds)

    def draw(self, cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
        values = self._decode(cells.astype(np.float64)) if self.steps is None else np.interp(cells, *self.steps[::-1])
        return np.clip(self.grid.snap(values), *self.bounds)


@kernel
def _follow_knots(knots: np.ndarray, values: np.ndarray, results: np.ndarray) -> None:
    """Counting the knots below a value takes no branch, which makes it several times as fast as ``np.interp``."""
    for row in range(len(values)):
        value, piece = values[row], 0
        for knot in range(1, knots.shape[1] - 1):
            piece += knots[0, knot] < value
        slope = (knots[1, piece + 1] - knots[1, piece]) / (knots[0, piece + 1] - knots[0, piece])
        inside = np.minimum(np.maximum(value, knots[0, 0]), knots[0, -1])
        results[0, row], results[1, row] = knots[1, piece] + (inside - knots[0, piece]) * slope, slope
        results[2, row] = 0.0 if math.isnan(value) else min(max((value - inside) * slope, -1e6), 1e6)


def _power_scores(tally: Tally) -> np.ndarray | None:
    """The values, their square roots or their logarithms, standardised: whichever is least skewed, if that will do.

    Sums and products of columns stay straight under these maps, where the quantiles of a few rows would bend them.
    """
    values, best = tally.values, None
    candidates = [values, *([np.sqrt(values)] if values[0] >= 0 else []), *([np.log(values)] if values[0] > 0 else [])]
    least_skew = 1.0
    for candidate in candidates:
        mean, spread = Tally(candidate, tally.counts).moments()
        scores = (candidate - mean) / spread
        skew, kurtosis = tally.average(scores**2 * scores), tally.average((scores**2) ** 2)
        if abs(skew) < least_skew and kurtosis < 6 and (np.diff(scores) > 0).all():
            best, least_skew = scores, abs(skew)
    return best


def _last_ordinary(tally: Tally) -> np.ndarray:
    """The outermost values that are no outliers. Without knots there, one wild value would stretch a whole tail."""
    low, high = tally.values[np.searchsorted(tally.counts.cumsum(), np.array([0.1, 0.9]) * tally.n_rows)]
    return np.flatnonzero(np.abs(tally.values / 2 - low / 4 - high / 4) <= 2 * (high - low))[[0, -1]]


def _steps(tally: Tally, scores: np.ndarray) -> np.ndarray:
    """A map from cells that follow the column's smoothed distribution to values with its real one, lumps and all."""
    cells, step = np.linspace(scores[0] - 1, scores[-1] + 1, _N_CELLS, retstep=True)
    below, past = np.divmod(scores - cells[0], step)
    shared = tally.counts * past / step  # each count is split between two cells, so that smoothing is a convolution
    binned = np.bincount(np.r_[below, below + 1].astype(int), np.r_[tally.counts - shared, shared], _N_CELLS)
    smoothed = np.convolve(binned, ndtr(np.arange(1 - _N_CELLS, _N_CELLS) * step / _SMOOTHING), "valid")
    half_widths = np.where(tally.counts > 1, tally.counts / 2, 0)
    ranks = (tally.counts.cumsum() - tally.counts / 2)[:, None] + half_widths[:, None] * [-1, 1]
    return np.stack([tally.values.repeat(2), np.interp(ranks.ravel(), smoothed, cells)])
