"""NumPy arrays as the memory of SIMD kernels."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import int64

from boltzkit.kernels.cpu.jit import inline

_LINE_BYTES = 64


def aligned(n_rows: int, width: int, dtype: Any = np.float64, make: Callable[..., np.ndarray] = np.zeros) -> np.ndarray:
    """A matrix that starts on a cache line. ``make`` may be ``np.empty``."""
    memory = make(n_rows * width + _LINE_BYTES, dtype)
    skip = -memory.ctypes.data % _LINE_BYTES // memory.itemsize
    return memory[skip : skip + n_rows * width].reshape(n_rows, width)


@inline
def address_of(matrix: np.ndarray, row: int, column: int) -> int:
    """Of a cell of a C-contiguous matrix."""
    return int64(matrix.ctypes.data) + matrix.itemsize * (row * matrix.shape[1] + column)
