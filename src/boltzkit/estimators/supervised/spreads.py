"""Where each column of numbers lies, and by what it is scaled."""

from typing import Any

import numpy as np
import scipy.sparse

from boltzkit.estimators.columns.encoding import Summary
from boltzkit.estimators.columns.tables import dense_rows, stored_cells
from boltzkit.kernels.cpu.jit import kernel
from boltzkit.kernels.cpu.rows import shuffle

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS, _CACHED_CELLS = 2**20, 256, 2**15
_SHARE_OF_WORDS = 0.05  # a table with fewer cells that are not zero is no picture

# For each column: the sum of its squared deviations, its gaps, and its cells that are not zero. And the rows counted.
Moments = tuple[np.ndarray, int]


def centres_and_spreads(table: Any, summary: Summary, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of these columns, of which none is empty. A sparse table must store no cell twice."""
    centres, half_ranges = summary.sums[0] / np.maximum(summary.sums[1], 1), summary.most / 2 - summary.least / 2
    measure = _sparse_moments if scipy.sparse.issparse(table) else _sampled_moments
    sums, n_rows = measure(table, centres, np.where(half_ranges > 0, half_ranges, np.inf))
    is_all = len(columns) == table.shape[1]
    kept = slice(None) if is_all else columns
    centres, half_ranges, (squares, gaps, others) = centres[kept], half_ranges[kept], sums[:, kept]
    n_known = np.maximum(n_rows - gaps, 1)
    spreads, shares = np.sqrt(squares / n_known) * half_ranges, others / n_known
    if is_all and summary.is_pixels:  # one scale for all, or a pixel that is seldom lit would count the most
        return centres, np.where(half_ranges > 0, np.sqrt(np.mean(spreads**2)), 0)
    by_range = ~summary.flags[0, kept] | (spreads < half_ranges / n_rows**0.5 / 2)
    if is_all and shares.mean() > _SHARE_OF_WORDS and summary.suits_bernoulli:
        spreads = np.maximum(spreads, np.sqrt(np.mean(spreads**2)) * (half_ranges > 0))
    else:  # a mostly zero column is scaled by its other cells, as a flag is, or a rare word would count the most
        spreads /= np.sqrt(np.clip(4 * shares, 1 / n_rows, 1))
    return centres, np.where(by_range, half_ranges, spreads)


def _sampled_moments(table: Any, centres: np.ndarray, units: np.ndarray) -> Moments:
    n_rows = min(table.shape[0], max(_SAMPLED_CELLS // table.shape[1], _FEWEST_SAMPLED_ROWS))
    rows = np.arange(n_rows) if n_rows == table.shape[0] else np.sort(shuffle(np.arange(n_rows), table.shape[0], 0))
    sums, size = np.zeros((3, table.shape[1])), _CACHED_CELLS // table.shape[1] + 1
    for first in range(0, n_rows, size):
        block = dense_rows(table, rows[first : first + size]).astype(np.float64, copy=False)  # a copy in any case
        sums[2] += (block != 0).sum(0, np.uint16)
        block -= centres
        block /= units
        if np.isnan(squares := np.einsum("ij,ij->j", block, block)).any():
            gaps = np.isnan(block).sum(0)
            squares, sums[1:] = np.nansum(block * block, 0), sums[1:] + np.array([gaps, -gaps])
        sums[0] += squares
    return sums, n_rows


def _sparse_moments(table: Any, centres: np.ndarray, units: np.ndarray) -> Moments:
    n_rows, sums = table.shape[0], np.zeros((3, table.shape[1]))
    _add_moments(*stored_cells(table), centres, units, sums)
    sums[0] += (n_rows - sums[1] - sums[2]) * (centres / units) ** 2
    return sums, n_rows


@kernel
def _add_moments(
    values: np.ndarray, columns: np.ndarray, centres: np.ndarray, units: np.ndarray, sums: np.ndarray
) -> None:
    for cell in range(len(values)):
        value, column = values[cell], np.uint64(columns[cell])
        if value != value:
            sums[1, column] += 1
        elif value != 0:
            sums[0, column] += ((value - centres[column]) / units[column]) ** 2
            sums[2, column] += 1
