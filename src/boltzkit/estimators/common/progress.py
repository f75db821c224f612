"""Progress bars, on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from boltzkit.team import leads


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str, float], None]]:
    """Yields a function that takes a description and the fraction done."""
    if not (shown and leads()):
        yield lambda description, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False, refresh_per_second=4) as bar:
        task = bar.add_task("Starting", total=1.0)

        def show(description: str, fraction: float) -> None:
            bar.tasks[0].finished_time = None  # a later stage restarts the bar
            bar.update(task, description=description, completed=fraction)

        yield show
        bar.update(task, completed=1.0)  # work may end sooner than was planned
