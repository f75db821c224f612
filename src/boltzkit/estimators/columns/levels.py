"""A column of labels, counts or spiky numbers as a categorical or ordinal unit."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boltzkit.estimators.columns.tally import Grid, Tally, normal_scores
from boltzkit.units.base import Unit
from boltzkit.units.bernoulli import BERNOULLI
from boltzkit.units.categorical import Categorical

MOST_CATEGORIES = 256  # levels of one unit; rarer values share the last
FEW_VALUES = 24
_PIECES_PER_LEVEL, _MOST_SINGLE_VALUES = 4, 2000


@dataclass
class Levels:
    """A map to a categorical or ordinal unit. Each level is some pieces: single values, or ranges filled evenly."""

    kind: str
    pieces: np.ndarray  # (4, n), in order of level: low ends, high ends, means, and shares of all rows
    levels: np.ndarray
    stray_share: float  # the probability of a value in no piece
    spread: float
    grid: Grid

    @classmethod
    def fit(cls, tally: Tally, kind: str) -> "Levels":
        values, counts = tally.values, tally.counts
        pieces, levels, n_strays = np.stack([values, values, values, counts]), np.arange(len(values)), 1.0
        if kind != "ordinal":
            ranks = np.argsort(np.argsort(-counts, kind="stable"))
            levels = levels if len(values) <= MOST_CATEGORIES else np.minimum(ranks, MOST_CATEGORIES - 1)
        elif len(values) > FEW_VALUES:
            spikes = tally.spikes
            levels, n_once = _group(counts, spikes, min(max(tally.n_knots, 8), FEW_VALUES)), counts[counts <= 1].sum()
            if n_once <= 0.03 * counts[~spikes].sum() and len(values) <= _MOST_SINGLE_VALUES:
                n_strays += n_once
            else:
                rare = counts <= max(2, tally.n_rows / _MOST_SINGLE_VALUES)
                ranges = {level: _ranges(tally, levels == level, rare) for level in np.unique(levels[rare])}
                pieces = np.hstack([pieces[:, ~rare], *ranges.values()])
                levels = np.r_[
                    levels[~rare], np.repeat(list(ranges), [part.shape[1] for part in ranges.values()])
                ].astype(int)
        pieces[3] /= tally.n_rows
        order = np.argsort(levels, kind="stable")
        stray_share = n_strays / (max(tally.n_rows, 100) + n_strays)
        return cls(kind, pieces[:, order], levels[order], stray_share, tally.moments()[1], tally.grid())

    @cached_property
    def _shares(self) -> np.ndarray:
        return np.bincount(self.levels, self.pieces[3])

    @cached_property
    def unit(self) -> Unit:
        if len(self._shares) == 2:
            return BERNOULLI
        if self.kind != "ordinal" or len(self._shares) == 1:
            return Categorical(len(self._shares))
        scores = Tally(normal_scores(self._shares), self._shares)
        mean, spread = scores.moments()
        return Categorical(len(self._shares), tuple(np.clip((scores.values - mean) / spread, -4, 4).tolist()))

    def spans(self) -> list[tuple[float, float]]:
        """Each level's lowest and highest value."""
        firsts = np.searchsorted(self.levels, np.arange(len(self._shares)))
        return list(
            zip(np.minimum.reduceat(self.pieces[0], firsts), np.maximum.reduceat(self.pieces[1], firsts), strict=True)
        )

    @cached_property
    def _rising_pieces(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The single values, and then the ranges: each group in order, with the borders midway between its pieces."""
        low, high = self.pieces[:2]
        groups = (np.flatnonzero(kind) for kind in (low == high, low < high) if kind.any())
        groups = (group[np.argsort(low[group])] for group in groups)
        return [(group, high[group[:-1]] / 2 + low[group[1:]] / 2) for group in groups]

    def _locate(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's nearest piece, and its distance from it. A single value counts before a range around it."""
        low, high = self.pieces[:2]
        nearest, distances = np.zeros(len(values), int), np.full(len(values), np.inf)
        slack = np.minimum(1.2e-7 * np.abs(values), 1e-5 * self.spread)  # float32's rounding
        for chosen, borders in self._rising_pieces:
            found = chosen[borders.searchsorted(values - slack)]
            apart = np.abs(values - np.minimum(np.maximum(values, low[found]), high[found]))
            apart[apart <= slack] = 0
            nearest, distances = np.where(apart < distances, found, nearest), np.minimum(apart, distances)
        return nearest, distances

    def encode(self, values: np.ndarray) -> np.ndarray:
        """A new category is unknown. A new number takes the nearest level."""
        pieces, distances = self._locate(values)
        return np.where(distances >= 0 if self.kind == "ordinal" else distances == 0, self.levels[pieces], np.nan)

    def log_volumes(self, values: np.ndarray) -> np.ndarray:
        (low, high, _, shares), (pieces, distances) = self.pieces, self._locate(values)
        inside = np.log(
            shares / self._shares[self.levels] / np.where(low < high, high - low, 1) * (1 - self.stray_share)
        )
        outside = -math.log(math.pi * self.spread) if self.kind == "ordinal" else 0.0
        return np.where(distances == 0, inside[pieces], outside - self._strangeness_at(distances))

    def strangeness(self, values: np.ndarray) -> np.ndarray:
        return self._strangeness_at(self._locate(values)[1])

    def _strangeness_at(self, distances: np.ndarray) -> np.ndarray:
        tail = 2 * np.log(np.hypot(distances, self.spread) / self.spread) if self.kind == "ordinal" else 0.0
        return np.where(distances == 0, 0.0, tail - math.log(self.stray_share))

    def _chances(self, means: np.ndarray) -> np.ndarray:
        return np.c_[1 - means, means] if self.unit == BERNOULLI else means[:, : len(self._shares)]

    def misses(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        """The shift with which ``guess`` would be right: of an ordinal number, or else of each level's chance."""
        if self.kind == "ordinal":
            return (values - self.guess(means, expected=True))[:, None] / self.spread
        return (self.encode(values)[:, None] == np.arange(len(self._shares))) - self._chances(means)

    def guess(self, means: np.ndarray, expected: bool, shift: np.ndarray | None = None) -> np.ndarray:
        """The likeliest category, or the mean number."""
        (low, high, centres, shares), chances = self.pieces, self._chances(means)
        if shift is not None and self.kind != "ordinal":
            chances = np.maximum(chances + shift, 0)
        if self.kind == "categorical" or (self.kind == "binary" and not expected):
            commonest = np.lexsort((-shares, self.levels))[np.searchsorted(self.levels, np.arange(len(self._shares)))]
            return low[commonest][np.argmax(chances * (shares[commonest] / self._shares), axis=1)]
        level_means = np.bincount(self.levels, centres * shares) / self._shares
        values = np.einsum("ij,j->i", chances, level_means) / chances.sum(1, dtype=np.float64)
        if shift is not None and self.kind == "ordinal":
            values = np.clip(values + shift[:, 0] * self.spread, low.min(), high.max())
        return values if expected else self._valid(values, self._locate(values)[0])

    def _valid(self, values: np.ndarray, pieces: np.ndarray) -> np.ndarray:
        return np.clip(self.grid.snap(values), self.pieces[0, pieces], self.pieces[1, pieces])

    def draw(self, cells: np.ndarray, random: np.random.Generator) -> np.ndarray:
        (low, high, _, shares), levels = self.pieces, cells.astype(int)
        points = self._shares.cumsum()[levels] - random.random(len(levels)) * self._shares[levels]
        ends = np.searchsorted(self.levels, levels), np.searchsorted(self.levels, levels, side="right") - 1
        pieces = np.clip(np.searchsorted(shares.cumsum(), points), *ends)
        return self._valid(low[pieces] + random.random(len(levels)) * (high - low)[pieces], pieces)


def _ranges(tally: Tally, level: np.ndarray, rare: np.ndarray) -> np.ndarray:
    """Pieces for a level's rare values, of about equal counts. They join end to end, up to the next level."""
    values, counts, (first, last) = (
        tally.values[level & rare],
        tally.counts[level & rare],
        np.flatnonzero(level)[[0, -1]],
    )
    starts = np.unique(np.arange(_PIECES_PER_LEVEL) * (len(values) // 8) * 8 // _PIECES_PER_LEVEL)
    last = min(last + 1, len(tally.values) - 1)
    ends = np.r_[tally.values[min(first, last - 1)], values[starts[1:]], tally.values[last]]
    totals = np.add.reduceat(counts, starts)
    return np.stack([ends[:-1], ends[1:], np.add.reduceat(counts * values, starts) / totals, totals])


def _group(counts: np.ndarray, is_spike: np.ndarray, n_levels: int) -> np.ndarray:
    """Levels for values in order: one for each spike, and about ``n_levels`` equal ones for the rest."""
    rest = np.where(is_spike, 0, counts)
    bands = ((rest.cumsum() - rest / 2) / (rest.sum() or 1) * n_levels).astype(int)
    return np.r_[0, ((np.diff(bands) > 0) | is_spike[1:] | is_spike[:-1]).cumsum()]
