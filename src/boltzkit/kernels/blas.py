"""One BLAS thread for small work.

NumPy, SciPy and PyTorch each have threads that spin long after their last job. A small product gains nothing from a
second thread, and waits for milliseconds if another library's is on that core. Their number can also change a sum.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

from threadpoolctl import ThreadpoolController

MOST_SERIAL_PRODUCTS = 5e7  # multiply-adds in a step

_lock, _limit, _n_users = threading.Lock(), ExitStack(), 0


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """The setting is the whole process's, so the last Python thread to leave puts it back."""
    global _n_users
    with _lock:
        if not _n_users:
            _limit.enter_context(_libraries().limit(limits=1))
        _n_users += 1
    try:
        yield
    finally:
        with _lock:
            _n_users -= 1
            if not _n_users:
                _limit.close()


def _forget_users() -> None:
    """A forked child lacks the threads that would have left."""
    global _n_users
    _n_users = 0
    _lock.release()
    _limit.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_forget_users)
