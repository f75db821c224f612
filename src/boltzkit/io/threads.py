"""Both NumPy and pandas' parser release the GIL, so a large file is read on all cores."""

import math
from collections.abc import Callable, Iterable
from typing import Any

_FEWEST_BYTES = 2**21


def map_in_threads(n_bytes: int, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    if n_bytes >= _FEWEST_BYTES:
        from boltzkit.kernels.cpu.tasks import in_parallel  # it imports Numba

        return in_parallel(lambda parts: function(*parts), list(zip(*arguments, strict=True)), math.inf)
    return list(map(function, *arguments))
