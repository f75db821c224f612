"""One BLAS thread for small work.

NumPy, SciPy and PyTorch each have threads that spin long after their last job. A small product gains nothing from a
second thread, and waits for milliseconds if another library's is on that core. Their number can also change a sum.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache

from threadpoolctl import ThreadpoolController

MOST_SERIAL_PRODUCTS = 5e7  # multiply-adds in a step

_lock, _n_users = threading.Lock(), 0
_limit: AbstractContextManager = nullcontext()  # leaving it puts the setting back


@cache
def _libraries() -> ThreadpoolController:
    """Those with one setting for the process, as in NumPy's wheels. A thread could not put back another's own."""
    return ThreadpoolController().select(threading_layer="pthreads")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting is the whole process's, so the last Python thread to leave puts it back."""
    global _limit, _n_users
    with _lock:
        if not _n_users:
            _limit = _libraries().limit(limits=1)
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            # threadpoolctl ignores all other threads until the one that set a limit has left some block of its own.
            with _libraries().limit() if _n_users else _limit:
                pass


def _forget_users() -> None:
    """A forked child lacks the threads that would have left."""
    global _n_users
    with _limit if _n_users else nullcontext():
        _n_users = 0
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_users)
