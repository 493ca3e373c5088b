"""A progress bar on stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(title: str, total: int, verbose: bool | None) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances the bar. With `verbose=None` only a terminal shows it."""
    if not (sys.stderr is not None and sys.stderr.isatty() if verbose is None else verbose):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    columns = ("{task.description}", BarColumn(), TaskProgressColumn(), TimeRemainingColumn())
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)  # training may stop early
