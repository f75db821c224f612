"""A table as the classic networks read it: numbers standardised, labels as flags."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor, nn

from boltzkit.estimators.columns.encoding import Summary, is_plain_sparse, refuse_infinity
from boltzkit.estimators.columns.levels import MOST_CATEGORIES
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import blocks, dense_rows
from boltzkit.estimators.supervised.inputs import InfiniteCell, TableInputs, TableRows
from boltzkit.kernels.cpu.rows import shuffle
from boltzkit.nets.standardiser import ARRAYS, Standardiser, standardise
from boltzkit.nets.weights import export_weights

_SAMPLED_CELLS, _FEWEST_SAMPLED_ROWS = 2**20, 256
_SHARE_OF_WORDS = 0.05  # a table with fewer cells that are not zero is no picture
_FEWEST_SPARSE_ROWS = 32  # fewer are made dense sooner than the weights are rescaled

# Each column's variance, in given units; its share of cells that are not zero; and the rows that show them.
Moments = tuple[np.ndarray, np.ndarray, int]


class Standardised(TableInputs):
    def __init__(self, schema: Schema, arrays: dict[str, np.ndarray]) -> None:
        self.schema, self.module = schema, Standardiser(arrays)
        self.width, self._arrays = self.module.width, [np.array(arrays[name]) for name in ARRAYS]

    @classmethod
    def learn(cls, probe: Any, X: Any, column_types: Mapping[Any, str] | None = None) -> tuple[Self, TableRows]:
        schema, table, types = Schema.learn(probe, X, column_types or {}, "auto")
        summary, kinds = Summary.of(table, None, schema.names), np.array(types, object)
        kinds[summary.least > summary.most] = "ignore"
        if (kinds == "ignore").all():
            raise ValueError("No column is left to learn from: each is empty, ignored, an identifier or free text.")
        numeric = np.flatnonzero((kinds != "ignore") & (kinds != "categorical"))
        labels = {column: _commonest(table, column) for column in np.flatnonzero(kinds == "categorical").tolist()}
        centres, spreads = _centres_and_spreads(table, summary, numeric, len(numeric) == len(kinds))
        arrays = {
            "numeric": numeric,
            "centres": centres,
            "gains": 1 / np.where(spreads > 0, spreads, np.inf),
            "label_columns": np.repeat(list(labels), [len(values) for values in labels.values()]).astype(np.int64),
            "labels": np.concatenate([np.zeros(0), *labels.values()]),
            "gapped": numeric[summary.sums[1, numeric] < table.shape[0]],
        }
        inputs = cls(schema, arrays)
        return inputs, TableRows(table, inputs)

    def check(self, table: Any) -> None:
        """``encode`` finds infinity on its way, which saves a pass over a dense table."""
        for rows, block in blocks(table) if scipy.sparse.issparse(table) and np.isinf(table.data).any() else ():
            refuse_infinity(block, rows.start, self.schema.names)

    def encode(self, block: np.ndarray, dtype: torch.dtype) -> Tensor:
        block = np.require(block, "f4" if block.dtype == np.float32 else "f8", ["C", "W", "A"])
        encoded = np.empty((len(block), self.width), "f4" if dtype == torch.float32 else "f8")
        if standardise(block, *self._arrays, encoded):
            raise InfiniteCell
        return torch.from_numpy(encoded)

    def sparse_products(self, rows: TableRows, layer: nn.Module) -> Iterator[np.ndarray] | None:
        table, numeric = rows.table, self._arrays[0]
        is_suited = scipy.sparse.issparse(table) and len(rows) >= _FEWEST_SPARSE_ROWS and self.width == len(numeric)
        if not is_suited or np.isnan(table.data).any():
            return None
        table = table if len(numeric) == table.shape[1] else table[:, numeric]
        weights, biases = self.module.unscale(layer)
        weights, size = np.ascontiguousarray(weights), max(_SAMPLED_CELLS // max(len(biases), 1024), 1)
        dtype = "f4" if rows.dtype == torch.float32 else "f8"
        return ((table[at : at + size] @ weights + biases).astype(dtype) for at in range(0, len(rows), size))

    def split_sparse(self, rows: Any) -> tuple[Any, np.ndarray] | None:
        """See ``Standardiser.split_sparse``. None unless the rows are sparse, and hold nothing but numbers."""
        is_suited = rows.stays_sparse and self.width == len(self.module.numeric) and is_plain_sparse(rows.table)
        return self.module.split_sparse(rows.table) if is_suited else None

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema.state(), "arrays": export_weights(self.module)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Schema.from_state(state["schema"]), state["arrays"])


def _commonest(table: Any, column: int) -> np.ndarray:
    cells = dense_rows(table[:, [column]], slice(None)).astype(np.float64)
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]])


def _centres_and_spreads(table: Any, summary: Summary, columns: np.ndarray, is_all: bool) -> tuple[np.ndarray, ...]:
    centres = summary.sums[0, columns] / summary.sums[1, columns]
    half_ranges = summary.most[columns] / 2 - summary.least[columns] / 2
    measure = _sparse_moments if scipy.sparse.issparse(table) else _sampled_moments
    variances, shares, n_rows = measure(table, columns, centres, np.where(half_ranges > 0, half_ranges, np.inf))
    spreads = np.sqrt(variances) * half_ranges
    if is_all and summary.is_pixels:  # one scale for all, or a pixel that is seldom lit would count the most
        return centres, np.where(half_ranges > 0, np.sqrt(np.mean(spreads**2)), 0)
    by_range = ~summary.flags[0, columns] | (spreads < half_ranges / n_rows**0.5 / 2)
    if is_all and summary.suits_bernoulli and shares.mean() > _SHARE_OF_WORDS:
        spreads = np.maximum(spreads, np.sqrt(np.mean(spreads**2)) * (half_ranges > 0))
    else:  # a mostly zero column is scaled by its other cells, as a flag is, or a rare word would count the most
        spreads /= np.sqrt(np.clip(4 * shares, 1 / n_rows, 1))
    return centres, np.where(by_range, half_ranges, spreads)


def _sampled_moments(table: Any, columns: np.ndarray, centres: np.ndarray, units: np.ndarray) -> Moments:
    n_rows = min(table.shape[0], max(_SAMPLED_CELLS // table.shape[1], _FEWEST_SAMPLED_ROWS))
    sample = dense_rows(table, np.sort(shuffle(np.arange(n_rows), table.shape[0], 0)))[:, columns]
    n_known = np.maximum((sample == sample).sum(0), 1)
    return np.nansum(((sample - centres) / units) ** 2, 0) / n_known, (abs(sample) > 0).sum(0) / n_known, n_rows


def _sparse_moments(table: Any, columns: np.ndarray, centres: np.ndarray, units: np.ndarray) -> Moments:
    cells = table[:, columns]
    cells.sum_duplicates()
    values, places, n_rows = cells.data, cells.indices.astype(np.intp), table.shape[0]
    squares, is_gap = ((values - centres[places]) / units[places]) ** 2, np.isnan(values)
    squares[is_gap] = 0
    stored, gaps, zeros = (np.bincount(places[part], minlength=len(columns)) for part in (..., is_gap, values == 0))
    others, sums = stored - gaps - zeros, np.bincount(places, squares, len(columns))
    return (sums + (n_rows - stored) * (centres / units) ** 2) / (n_rows - gaps), others / (n_rows - gaps), n_rows
