"""Corrections to the best guesses of a model of a small table, learned from its misses on known cells.

With few rows, a layer of binary units blurs two things: a tight linear relation between numbers, and what an exact
value gives away, as an engine's size does of its maker. Ridge regressions of the misses find both.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from boltzkit.estimators.columns.mixed_encoding import MixedEncoding

_FEWEST_ROWS, _MOST_CELLS = 50, 2**16
_MOST_COLUMNS, _MOST_SLOTS = 64, 512
_SWEEPS, _FEWEST_SWEEPS, _MOST_SWEEPS = 600_000, 48, 192  # in all, and for each cell
_PENALTIES = 4.0 ** np.arange(-1, 5)  # in rows
_LEAST_GAIN = 2.0  # in the squared misses of an average row


@dataclass
class Correction:
    """A shift of the guesses for ``column``.

    ``effects`` has a row for each of the ``keys`` that the column ``source`` can hold. Without a source it holds the
    slopes on the means of the value slots, and ``keys`` are their centres.
    """

    column: int
    source: int | None
    keys: np.ndarray
    effects: np.ndarray

    def shifts(self, block: np.ndarray, values: np.ndarray) -> np.ndarray:
        if self.source is None:
            return np.einsum("ij,jk->ik", values - self.keys, self.effects)
        return _indicators(block[:, self.source], self.keys) @ self.effects


def shifts_of(
    corrections: list[Correction], encoding: MixedEncoding, block: np.ndarray, means: np.ndarray
) -> dict[int, np.ndarray]:
    """For each corrected column, what ``MixedEncoding.guess`` should add in each row."""
    shifts: dict[int, Any] = {}
    values = _values(encoding, means)
    for correction in corrections:
        shifts[correction.column] = shifts.get(correction.column, 0) + correction.shifts(block, values)
    return shifts


def learn_corrections(
    encoding: MixedEncoding,
    table: np.ndarray,
    weights: np.ndarray,
    posterior_means: Callable[[np.ndarray, int], np.ndarray],
    most_sweeps: float,
) -> list[Correction]:
    """``posterior_means`` gives the slots' means for rows of cells, in a number of sweeps for each."""
    layer = encoding.layer
    if not 1 < layer.n_units <= _MOST_COLUMNS or layer.n_slots > _MOST_SLOTS:
        return []
    table, weights = _distinct_rows(table, weights, encoding.modelled)
    n_cells = len(table) * layer.n_units
    n_sweeps = min(max(_SWEEPS // n_cells, _FEWEST_SWEEPS), _MOST_SWEEPS)
    if n_sweeps * n_cells > most_sweeps:
        return []
    cells, corrections = encoding.encode(table, np.float32), []
    for unit, (column, one, slots) in enumerate(encoding.units()):
        known = ~np.isnan(cells[:, unit])
        if known.sum() < _FEWEST_ROWS:
            continue
        rows, others, shares = table[known], cells[known], weights[known] / weights[known].mean()
        others[:, unit] = np.nan
        means = posterior_means(others, n_sweeps)
        designs = [_by_value(int(source), rows[:, source]) for source in encoding.modelled if source != column]
        designs.append(_linear(_values(encoding, means), shares))
        corrections += _choose(int(column), designs, one.misses(rows[:, column], means[:, slots]), shares)
    return corrections


def _distinct_rows(table: np.ndarray, weights: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Copies become one heavier row, or they would vouch for each other. Too many rows are thinned out."""
    table = table.astype(np.float64)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(table[:, columns]), index=False)
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    most = _MOST_CELLS // len(columns)
    return table[firsts[:most]], np.bincount(inverse, weights)[:most]


def _values(encoding: MixedEncoding, means: np.ndarray) -> np.ndarray:
    return means[:, encoding.layer.roles == "value"].astype(np.float64)


def _indicators(values: np.ndarray, keys: np.ndarray) -> csr_array:
    rows = np.flatnonzero(np.isin(values, keys))
    return csr_array((np.ones(len(rows)), (rows, np.searchsorted(keys, values[rows]))), (len(values), len(keys)))


class _Design(NamedTuple):
    """Features that are orthogonal under the rows' weights, so that each has its own ridge regression."""

    source: int | None
    keys: np.ndarray
    features: csr_array  # sparse products, unlike BLAS, round the same way on any number of threads
    axes: np.ndarray | None = None  # from the features' effects to the value slots'


def _by_value(source: int, values: np.ndarray) -> _Design:
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    return _Design(source, distinct[counts > 1], _indicators(values, distinct[counts > 1]))


def _linear(values: np.ndarray, weights: np.ndarray) -> _Design:
    centres = np.einsum("i,ij->j", weights, values) / weights.sum()
    centred = values - centres
    axes = np.linalg.eigh(np.einsum("i,ij,ik->jk", weights, centred, centred))[1]
    return _Design(None, centres, csr_array(np.einsum("ij,jk->ik", centred, axes)), axes)


def _choose(column: int, designs: list[_Design], misses: np.ndarray, weights: np.ndarray) -> list[Correction]:
    """Take the most helpful regression, and try the other helpful ones on what it leaves."""
    chosen = []
    while trials := [(*trial, design) for design in designs if (trial := _regress(design.features, misses, weights))]:
        (_, effects, best), *rest = sorted(trials, key=lambda trial: -trial[0])
        misses, designs = misses - best.features @ effects, [design for *_, design in rest]
        effects = effects if best.axes is None else np.einsum("ij,jk->ik", best.axes, effects)
        chosen.append(Correction(column, best.source, best.keys, effects))
    return chosen


def _regress(features: csr_array, misses: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray] | None:
    """The gain on rows left out one at a time, and the effects, at the best penalty. None unless the gain is clear."""
    squares, before = features.power(2), weights * np.square(misses).sum(1)
    sums, sizes = features.T @ (weights[:, None] * misses), squares.T @ weights

    def gains_at(penalty: float) -> np.ndarray:
        left = misses - features @ (sums / (sizes + penalty)[:, None])
        leverages = weights * (squares @ (1 / (sizes + penalty)))
        return before - weights * np.square(left).sum(1) / (1 - leverages) ** 2

    gains, penalty = max(((gains_at(penalty), penalty) for penalty in _PENALTIES), key=lambda pair: pair[0].sum())
    standard_error = np.sqrt(np.square(gains).sum())
    if gains.sum() <= max(standard_error, _LEAST_GAIN * before.mean()):
        return None
    return float(gains.sum()), sums / (sizes + penalty)[:, None]
