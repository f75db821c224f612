"""What commands say on standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from boltzkit.estimators.common.progress import progress_bar
from boltzkit.team import leads


def tell(message: str) -> None:
    if leads():
        typer.echo(message, err=True)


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
