"""Checking ``hidden_layer_sizes``."""

from numbers import Integral
from typing import Any

import numpy as np

from boltzkit.estimators.common.settings import AUTO

SIZES_CONSTRAINT = ["array-like", Integral, AUTO]
_MOST_UNITS = 2**20


def layer_sizes(setting: Any, fewest: int = 1) -> list[int] | None:
    """None for "auto". One number is one layer."""
    if isinstance(setting, str):
        return None
    sizes = np.atleast_1d(setting).tolist()
    if len(sizes) < fewest or not all(type(size) is int and 1 <= size <= _MOST_UNITS for size in sizes):
        raise ValueError(
            f"hidden_layer_sizes must be {fewest} or more whole numbers from 1 to {_MOST_UNITS:,}, not {setting!r}."
        )
    return sizes
