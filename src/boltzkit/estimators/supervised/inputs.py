"""From a user's X to a network's input tensors."""

import hashlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, Self

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from boltzkit.estimators.columns.schema import Schema
from boltzkit.estimators.columns.tables import dense_rows
from boltzkit.kernels.blas import serial_blas
from boltzkit.kernels.cpu.tasks import in_parallel
from boltzkit.kernels.cpu.threads import thread_count

_BLOCK_CELLS, _MOST_KEPT_CELLS = 2**20, 2**27


class InputRows(ABC):
    """Rows that are encoded when they are asked for."""

    dtype = torch.float32  # of predictions
    width: int  # the numbers in one encoded row

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: np.ndarray, dtype: torch.dtype = torch.float32) -> Tensor: ...

    def blocks(
        self, dtype: torch.dtype = torch.float32, width: int = 0, part: slice = slice(None)
    ) -> Iterator[tuple[slice, Tensor]]:
        return ((rows, self._read_run(rows, dtype)) for rows in self._runs(width, part))

    def mapped(self, work: Callable[[np.ndarray], np.ndarray], width: int) -> np.ndarray:
        """Of all rows, in blocks. Where there are enough, each core takes whole ones, and not only their products."""
        runs = self._runs(width, slice(None))
        is_long = len(runs) >= 2 * thread_count() > 2

        def answer(rows: slice) -> np.ndarray:
            return work(self._read_run(rows, self.dtype).numpy())

        with serial_blas() if is_long else nullcontext():
            return np.concatenate(in_parallel(answer, runs, math.inf if is_long else 0))

    def _runs(self, width: int, part: slice) -> list[slice]:
        """A bounded number of rows at a time. ``width`` is that of whatever else the caller makes for each."""
        size, (start, stop, _) = max(_BLOCK_CELLS // max(self.width, width), 1), part.indices(len(self))
        return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]

    def _read_run(self, rows: slice, dtype: torch.dtype) -> Tensor:
        return self.read(np.arange(*rows.indices(len(self))), dtype)

    def reader(self) -> Callable[[np.ndarray], Tensor]:
        """``read`` for many passes: from one encoded copy, if that takes little memory."""
        if len(self) * self.width > _MOST_KEPT_CELLS:
            return self.read
        kept = np.empty((len(self), *self.read(np.arange(1)).shape[1:]), np.float32)
        for rows, block in self.blocks():
            kept[rows] = block.numpy()
        return lambda rows: torch.from_numpy(kept.take(rows, 0))

    def fingerprint(self) -> str:
        """A hash of rows from all over the data: quick, whatever its size."""
        rows = np.linspace(0, len(self) - 1, min(len(self), max(_BLOCK_CELLS // 8 // self.width, 2))).astype(np.int64)
        return hashlib.sha256(str(len(self)).encode() + self.read(rows).numpy().tobytes()).hexdigest()


class Inputs(ABC):
    """What fitting learned about the form of X."""

    @abstractmethod
    def rows(self, estimator: Any, X: Any) -> InputRows:
        """Raises a clear error for an ``X`` that is unlike the training data."""

    @abstractmethod
    def state(self) -> dict[str, Any]: ...

    @classmethod
    @abstractmethod
    def from_state(cls, state: dict[str, Any]) -> Self: ...


class TableInputs(Inputs):
    """For arrays, sparse matrices and DataFrames."""

    schema: Schema
    width: int

    @abstractmethod
    def check(self, table: Any) -> None:
        """Name the first cell, if any, that cannot be encoded."""

    @abstractmethod
    def encode(self, block: np.ndarray, dtype: torch.dtype) -> Tensor:
        """From rows of the schema's numbers. Raises ValueError for a cell that ``check`` would name."""

    def rows(self, estimator: Any, X: Any) -> "TableRows":
        return TableRows(self.schema.numbers(estimator, X), self)


class TableRows(InputRows):
    def __init__(self, table: Any, inputs: TableInputs) -> None:
        self.table, self._inputs, self.width = table, inputs, inputs.width
        self.dtype = torch.float32 if table.dtype == np.float32 else torch.float64

    def __len__(self) -> int:
        return self.table.shape[0]

    def read(self, rows: np.ndarray | slice, dtype: torch.dtype = torch.float32) -> Tensor:
        try:
            return self._inputs.encode(dense_rows(self.table, rows), dtype)
        except ValueError:
            self._inputs.check(self.table)  # a block does not know where in the table it lies
            raise

    def _read_run(self, rows: slice, dtype: torch.dtype) -> Tensor:
        return self.read(rows, dtype)

    @property
    def is_mostly_zeros(self) -> bool:
        return scipy.sparse.issparse(self.table) and len(self) * self.width > 4 * self.table.nnz

    def reader(self) -> Callable[[np.ndarray], Tensor]:
        return self.read if self.is_mostly_zeros and len(self) * self.width > _BLOCK_CELLS else super().reader()
