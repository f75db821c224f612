"""The worker threads.

Kernels are serial and release the GIL. Numba's own ``parallel=True`` would load a second OpenMP runtime beside
torch's and kill forked workers.
"""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numba


def thread_count() -> int:
    """The cores this process may use, or ``NUMBA_NUM_THREADS``, which joblib lowers in its workers."""
    if not threading.main_thread().is_alive():  # Python's pools then take no more work from the threads that are left
        return 1
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def pool() -> ThreadPoolExecutor:
    """Helpers for the calling thread, which is expected to work too."""
    return ThreadPoolExecutor(max(1, thread_count() - 1), thread_name_prefix="boltzkit")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child inherits the pool but not its threads
