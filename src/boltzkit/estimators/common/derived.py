"""What is worked out from a fitted model. It is kept outside: attributes must pickle, and not change in prediction."""

import operator
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from boltzkit.estimators.columns.tables import same_bytes

Value = TypeVar("Value")

_KEPT: WeakKeyDictionary[Any, tuple[tuple[Any, ...], list[np.ndarray], Any]] = WeakKeyDictionary()


def derived(model: Any, fixed: tuple[Any, ...], arrays: list[np.ndarray], make: Callable[[], Value]) -> Value:
    """The last result of ``make``, unless one of ``fixed`` was replaced or one of ``arrays`` edited, even in place."""
    if (kept := _KEPT.get(model)) and all(map(operator.is_, kept[0], fixed)) and all(map(same_bytes, kept[1], arrays)):
        return kept[2]
    value = make()
    _KEPT[model] = fixed, [array.copy() for array in arrays], value
    return value
