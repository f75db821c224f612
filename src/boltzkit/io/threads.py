"""Both NumPy and pandas' parser release the GIL, so a large file is read on all cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_FEWEST_BYTES = 2**21


def map_in_threads(n_bytes: int, function: Callable[..., Any], *arguments: Iterable[Any]) -> list[Any]:
    if n_bytes >= _FEWEST_BYTES:
        from boltzkit.kernels.cpu.threads import thread_count  # it imports Numba

        if thread_count() > 1:
            with ThreadPoolExecutor(thread_count()) as pool:
                return list(pool.map(function, *arguments))
    return list(map(function, *arguments))
