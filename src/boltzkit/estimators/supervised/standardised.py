"""A table as the classic networks read it: numbers standardised, labels as flags."""

from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from boltzkit.estimators.columns.encoding import Summary, is_plain_sparse, refuse_infinity
from boltzkit.estimators.columns.levels import MOST_CATEGORIES
from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import blocks, dense_rows
from boltzkit.estimators.supervised.inputs import TableInputs, TableRows
from boltzkit.estimators.supervised.sparse import SparseLayer, split_sparse
from boltzkit.estimators.supervised.spreads import centres_and_spreads
from boltzkit.nets.chain import Chain
from boltzkit.nets.dense import Dense
from boltzkit.nets.seeding import CPU
from boltzkit.nets.standardiser import ARRAYS, Standardiser, standardise
from boltzkit.nets.weights import converted, export_weights, prepared

_SPARSE_FIELDS = 2**17  # at once


class Standardised(TableInputs):
    def __init__(self, schema: Schema, arrays: dict[str, np.ndarray]) -> None:
        self.schema, self.module = schema, Standardiser(arrays)
        self.width, self._arrays = self.module.width, [np.array(arrays[name]) for name in ARRAYS]

    @classmethod
    def learn(cls, probe: Any, X: Any, column_types: Mapping[Any, str] | None = None) -> tuple[Self, TableRows]:
        schema, table, types = Schema.learn(probe, X, column_types or {}, "auto")
        if scipy.sparse.issparse(table) and not table.has_canonical_format:
            table = table.copy()
            table.sum_duplicates()
        summary = Summary.of(table, None, schema.names)
        is_used = summary.least <= summary.most
        is_numeric = is_used.copy()
        if set(types) & {"ignore", "categorical"}:
            is_used &= np.array(types, object) != "ignore"
            is_numeric = is_used & (np.array(types, object) != "categorical")
        if not is_used.any():
            raise ValueError("No column is left to learn from: each is empty, ignored, an identifier or free text.")
        numeric = np.flatnonzero(is_numeric)
        labels = {column: _commonest(table, column) for column in np.flatnonzero(is_used & ~is_numeric).tolist()}
        centres, spreads = centres_and_spreads(table, summary, numeric)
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
        for rows, block in blocks(table):
            refuse_infinity(block, rows.start, self.schema.names)

    def encode(self, block: np.ndarray, dtype: torch.dtype) -> Tensor:
        block = np.require(block, "f4" if block.dtype == np.float32 else "f8", ["C", "W", "A"])
        encoded = np.empty((len(block), self.width), "f4" if dtype == torch.float32 else "f8")
        if standardise(block, *self._arrays, encoded):
            raise ValueError("The data has infinity.")
        return torch.from_numpy(encoded)

    def sparse_outputs(self, rows: TableRows, network: Dense) -> Iterator[np.ndarray]:
        """Blocks of the network's outputs for a CSR matrix without labels, wherever possible from its stored cells."""
        first = prepared(network, "sparse", lambda: SparseLayer(self.module, network[1], rows.table.shape[1]))
        whole: Any = converted(network, CPU, rows.dtype)
        others, size = Chain(list(whole)[2:]), _SPARSE_FIELDS // max(network.sizes[1:]) + 1
        for start in range(0, len(rows), size):
            part = slice(start, start + size)
            if (fields := first.fields(rows.table, part, "f4" if rows.dtype == torch.float32 else "f8")) is None:
                yield from (whole.in_numpy(block.numpy()) for _, block in rows.blocks(rows.dtype, whole.width, part))
            else:
                yield others(fields)

    def reads_stored_cells(self, rows: Any) -> bool:
        return scipy.sparse.issparse(rows.table) and not len(self.module.labels)

    def split_sparse(self, rows: Any) -> tuple[Any, np.ndarray] | None:
        """None unless the rows are mostly zeros, and hold nothing but numbers."""
        is_suited = rows.is_mostly_zeros and self.width == len(self.module.numeric) and is_plain_sparse(rows.table)
        return split_sparse(self.module, rows.table) if is_suited else None

    def state(self) -> dict[str, Any]:
        return {"schema": self.schema.state(), "arrays": export_weights(self.module)}

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return cls(Schema.from_state(state["schema"]), state["arrays"])


def _commonest(table: Any, column: int) -> np.ndarray:
    cells = dense_rows(table[:, [column]], slice(None)).astype(np.float64)
    values, counts = np.unique(cells[~np.isnan(cells)], return_counts=True)
    return np.sort(values[np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]])
