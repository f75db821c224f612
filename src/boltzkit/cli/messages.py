"""What commands say on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TextIO

import typer

from boltzkit.estimators.common.progress import progress_bar
from boltzkit.team import leads


class Unfailing:
    """A stream for messages. A log on a full disk, or a terminal that was closed, must not end the work."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(OSError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(OSError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def tell(message: str) -> None:
    if leads():
        typer.echo(message, err=True)


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    return f"Out of memory. {error}" if isinstance(error, MemoryError) else str(error)


@contextmanager
def progress() -> Iterator[Callable[[str, float], None]]:
    """A bar, if someone is there to watch it."""
    with progress_bar(sys.stderr.isatty()) as show:
        yield show


@contextmanager
def working(description: str) -> Iterator[None]:
    """A bar and a clock for one step that cannot say how far it is."""
    with progress() as show:
        show(description, 0)
        yield
        show(description, 1)
