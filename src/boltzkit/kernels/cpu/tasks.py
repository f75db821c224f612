"""Independent tasks spread over the worker threads, in a way that Ctrl-C can stop."""

from collections.abc import Callable, Iterator, Sequence
from threading import Event
from typing import Any, TypeVar

from boltzkit.kernels.cpu.threads import pool, thread_count

_SHARED_NANOSECONDS = 200_000  # below this, waking a thread loses more than it gains
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def share(task: Callable[[int], Iterator[None]], n_tasks: int, nanoseconds: float) -> None:
    """Exhaust the generators ``task(0)`` to ``task(n_tasks - 1)``, which should yield several times a second.

    After an exception in any thread, no task runs past its next ``yield``, and none is running when it is raised here.
    """
    n_helpers = min(thread_count(), n_tasks) - 1 if nanoseconds > _SHARED_NANOSECONDS else 0
    if n_helpers < 1:
        for index in range(n_tasks):
            list(task(index))
        return
    indices, failed = iter(range(n_tasks)), Event()

    def work() -> None:
        try:
            for index in indices:
                for _ in task(index):
                    if failed.is_set():
                        return
        except BaseException:
            failed.set()
            raise

    helpers = []
    try:
        helpers += [pool().submit(work) for _ in range(n_helpers)]
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        failed.set()
        for helper in helpers:
            if not helper.cancel():
                helper.exception()
        raise


def in_parallel(function: Callable[[_Item], _Result], items: Sequence[_Item], nanoseconds: float) -> list[_Result]:
    """``map`` on the worker threads, if the guessed total time is worth waking them."""
    results: list[Any] = [None] * len(items)

    def task(index: int) -> Iterator[None]:
        results[index] = function(items[index])
        yield

    share(task, len(items), nanoseconds)
    return results
