"""An RBM's column encodings as modules that can be traced. The tables are read off the encodings themselves."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from boltzkit.estimators.columns.curve import Curve
from boltzkit.estimators.columns.encoding import Encoding
from boltzkit.estimators.columns.levels import Levels
from boltzkit.estimators.columns.mixed_encoding import MixedEncoding

_MOST_SPREADS = 1e4  # from zero; further out, rounding to float32 moves a value by a thousandth of the spread
_TAIL = np.sinh(np.r_[np.arange(0.01, 3, 0.02), np.arange(3, 14.7, 0.1)])  # distances past a curve's ends, in cells
_HALVINGS = 64


def outgrows_float32(values: np.ndarray, gains: np.ndarray) -> bool:
    """Whether float32 is too coarse or too small for values whose differences are multiplied by these gains."""
    sizes = np.abs(values)
    return bool((sizes * gains > _MOST_SPREADS).any() or max(sizes.max(initial=0), gains.max(initial=0)) > 1e30)


class Intensities(nn.Module):
    """``Encoding.encode``."""

    off: Tensor
    gains: Tensor

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        gains = 1 / np.where(encoding.on > encoding.off, encoding.on - encoding.off, np.inf)
        self.register_buffer("off", torch.tensor(encoding.off, dtype=torch.float64))
        self.register_buffer("gains", torch.tensor(gains))
        self.needs_doubles = outgrows_float32(np.array([encoding.off, encoding.on]), gains)

    def forward(self, table: Tensor) -> Tensor:
        scaled = (table - self.off) * self.gains
        return torch.where(scaled.isnan(), scaled, scaled.clamp(0, 1))  # runtimes differ in what Clip does to NaN


class _Lines(NamedTuple):
    """Above each start, the cell rises from this one at this slope. The first line also holds below its start."""

    starts: np.ndarray
    cells: np.ndarray
    slopes: np.ndarray
    needs_doubles: bool


def _curve_lines(curve: Curve) -> _Lines:
    values, widths = curve.knots[0], np.diff(curve.knots[0]) / np.diff(curve.knots[1])
    points = np.unique(np.r_[values[0] - _TAIL * widths[0], values, values[-1] + _TAIL * widths[-1]])
    cells = curve.encode(points)
    slopes = np.r_[0, np.diff(cells) / np.diff(points), 0]
    return _Lines(np.r_[points[0], points], np.r_[cells[0], cells], slopes, outgrows_float32(values[1:], 1 / widths))


def _level_lines(levels: Levels) -> _Lines:
    """The cell changes at most once between the end of a piece and halfway to the next end. Bisection finds where."""

    def codes(values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(levels.encode(values), nan=-1)

    ends = np.unique(levels.pieces[:2])
    margin = np.abs(ends).max() + levels.spread
    anchors = np.unique(np.r_[ends[0] - margin, ends, ends[:-1] / 2 + ends[1:] / 2, ends[-1] + margin])
    changes = np.flatnonzero(np.diff(codes(anchors)))
    low, high, before = anchors[changes], anchors[changes + 1], codes(anchors[changes])
    for _ in range(_HALVINGS):
        middle = low / 2 + high / 2
        is_before = codes(middle) == before
        low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
    with np.errstate(over="ignore"):
        rounded = np.searchsorted(low.astype(np.float32), ends.astype(np.float32))
    needs_doubles = bool((rounded != np.searchsorted(low, ends)).any() or margin > 1e30)
    cells = levels.encode(anchors[np.r_[0, changes + 1]])
    return _Lines(np.r_[anchors[0], low], cells, np.zeros(len(cells)), needs_doubles)


class Lookup(nn.Module):
    """``MixedEncoding.encode``: one binary search through straight lines, for all columns at once."""

    columns: Tensor
    firsts: Tensor
    lasts: Tensor
    starts: Tensor
    cells: Tensor
    slopes: Tensor

    def __init__(self, encoding: MixedEncoding) -> None:
        super().__init__()
        lines = [_curve_lines(one) if isinstance(one, Curve) else _level_lines(one) for one in encoding.maps if one]
        counts = np.array([len(one.starts) for one in lines])
        places = {"columns": encoding.modelled, "firsts": counts.cumsum() - counts, "lasts": counts.cumsum() - 1}
        tables = {name: np.concatenate([getattr(one, name) for one in lines]) for name in ("starts", "cells", "slopes")}
        for name, array in (places | tables).items():
            self.register_buffer(name, torch.tensor(array))
        self.strides = [2**power for power in reversed(range(int(counts.max()).bit_length()))]
        self.needs_doubles = any(one.needs_doubles for one in lines)

    def forward(self, table: Tensor) -> Tensor:
        values, found = table.index_select(1, self.columns), self.firsts
        for stride in self.strides:
            further = torch.minimum(found + stride, self.lasts)
            found = torch.where(values > take(self.starts, further), further, found)
        return take(self.cells, found) + (values - take(self.starts, found)) * take(self.slopes, found)


def take(table: Tensor, rows: Tensor) -> Tensor:
    """``table[rows]`` in the form that becomes a plain Gather."""
    return (
        torch.ops.aten.embedding(table[:, None], rows).squeeze(-1) if table.ndim == 1 else torch.embedding(table, rows)
    )


def cells_module(encoding: Encoding | MixedEncoding) -> Intensities | Lookup:
    return Intensities(encoding) if isinstance(encoding, Encoding) else Lookup(encoding)
