"""Arrays, sparse matrices and DataFrames: checking them, reading them in blocks, and handing results back in kind."""

import ctypes
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils.validation import validate_data

_BLOCK_CELLS = 2**19
_PLAIN_TYPES = (np.ndarray, scipy.sparse.csr_array, scipy.sparse.csr_matrix)
_compare = ctypes.CDLL("msvcrt" if os.name == "nt" else None).memcmp
_compare.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t]


def same_bytes(copy: np.ndarray, array: np.ndarray) -> bool:
    """Whether an array still equals its contiguous copy. Twice as fast as ``array_equal``, which builds a mask."""
    array = np.ascontiguousarray(array)
    alike = (copy.shape, copy.dtype) == (array.shape, array.dtype)
    return alike and _compare(copy.ctypes.data, array.ctypes.data, copy.nbytes) == 0


class Streamed(ABC):
    """A table of numbers whose rows are worked out when they are asked for."""

    shape: tuple[int, int]
    dtype = np.dtype(np.float32)

    @abstractmethod
    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray: ...


def is_frame(table: Any) -> bool:
    return hasattr(table, "iloc") and hasattr(table, "columns")


def check_table(estimator: Any, table: Any, reset: bool) -> Any:
    """A two-dimensional numeric array or CSR matrix, in its own dtype and without a copy where possible."""
    if isinstance(table, Streamed):
        return table
    # scikit-learn's checks take longer than a single row's prediction, and such a table passes them as it is.
    is_plain = type(table) in _PLAIN_TYPES and table.ndim == 2 and table.dtype.char in "fd" and all(table.shape)
    if is_plain and not hasattr(estimator, "feature_names_in_"):
        if reset:
            estimator.n_features_in_ = table.shape[1]
        if table.shape[1] == getattr(estimator, "n_features_in_", None):
            return table
    if np.ma.is_masked(table):
        table = table.astype(np.result_type(table.dtype, np.float32)).filled(np.nan)
    if is_frame(table):
        for position, (name, dtype) in enumerate(table.dtypes.items()):
            if dtype.kind not in "biuf":
                _check_numbers(name, table.iloc[:, position])
    checked = validate_data(estimator, table, reset=reset, accept_sparse="csr", ensure_all_finite=False)
    if checked.dtype.kind == "O":
        return checked.astype(np.float64)
    if checked.dtype.kind not in "biuf":
        raise ValueError(f"X must hold numbers, not values of type {checked.dtype}.")
    return checked


def _check_numbers(name: Any, column: Any) -> None:
    for label, value in column.dropna().items():
        if not isinstance(value, int | float | np.number | np.bool_):
            raise ValueError(f"Column {name!r} must hold numbers, but has {value!r} in row {label}.")


def dense_rows(table: Any, rows: slice | np.ndarray) -> np.ndarray:
    block = table.take(rows, axis=0) if isinstance(rows, np.ndarray) and _is_row_major(table) else table[rows]
    return block.toarray() if scipy.sparse.issparse(block) else np.asarray(block)


def stored_cells(table: Any, cells: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
    """A CSR matrix's values and their columns, in the few types that kernels are compiled for."""
    cells = slice(*cells.indices(table.nnz))
    values = np.require(table.data[cells], "f4" if table.dtype == np.float32 else "f8", ["C", "W", "A"])
    return values, np.require(table.indices[cells], None, ["C", "W", "A"])


def _is_row_major(table: Any) -> bool:
    """``take`` is quicker than indexing, but would first copy an array of any other layout whole."""
    return isinstance(table, np.ndarray) and table.flags.c_contiguous and table.flags.aligned


def blocks(table: Any, width: int = 0, most_cells: int = _BLOCK_CELLS) -> Iterator[tuple[slice, np.ndarray]]:
    """Dense blocks of bounded size. ``width`` is that of whatever else the caller makes for each row."""
    n_rows = max(most_cells // max(table.shape[1], width), 1)
    for first in range(0, table.shape[0], n_rows):
        rows = slice(first, first + n_rows)
        yield rows, dense_rows(table, rows)


def cell_name(row: int, column: int, names: Sequence[Any] | None) -> str:
    return f"row {row}, column {column if names is None else repr(names[column])} (rows count from 0)"


def fill_gaps(original: Any, checked: Any, rows: np.ndarray, columns: np.ndarray, values: np.ndarray) -> Any:
    """A copy of ``original`` with these cells set, and all others as they were."""
    if not is_frame(original):
        filled: Any = checked.copy() if scipy.sparse.issparse(checked) else np.array(checked)
        if len(values):
            filled[rows, columns] = values
        return filled.asformat(original.format) if scipy.sparse.issparse(original) else filled
    filled, order = original.copy(), np.argsort(columns, kind="stable")
    for chosen in filter(len, np.split(order, np.flatnonzero(np.diff(columns[order])) + 1)):
        position = int(columns[chosen[0]])
        column, new = original.iloc[:, position], values[chosen]
        dtype = column.dtype
        column = column.sparse.to_dense() if isinstance(dtype, pd.SparseDtype) else column
        # Objects stay as they are, and so do integers too large for a float, unless the dtype cannot hold a fill.
        with np.errstate(invalid="ignore"):
            fits = dtype.kind in "fO" or (new.astype(getattr(column.dtype, "numpy_dtype", column.dtype)) == new).all()
        cells = (column if fits else column.astype(float)).array.copy()
        cells[rows[chosen]] = new.astype(getattr(cells.dtype, "numpy_dtype", object))
        filled.isetitem(position, type(column)(cells, original.index, dtype if fits else float))
    return filled
