"""Showing messages and progress bars. Both go to standard error, so that standard output holds only results."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from myna.messages import Advance, logger, progress_bar, setting
from myna.text import printable

_shown = ContextVar("shown", default=False)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if _shown.get():  # In one write, since ranks share a terminal.
            print(printable(record.getMessage()) + "\n", end="", file=sys.stderr, flush=True)


logger.addHandler(_Printer())
logger.setLevel(logging.INFO)
logger.propagate = False  # Or an application's root handler would print each line again, and ignore `quiet`.


@contextmanager
def reporting(quiet: bool = False) -> Iterator[None]:
    """Print what this thread logs, unless `quiet`. Only a terminal gets progress bars."""
    with setting(_shown, not quiet), setting(progress_bar, None if quiet or not sys.stderr.isatty() else _bar):
        yield


@contextmanager
def _bar(description: str, total: int) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    # Redirecting swaps sys.stderr for the whole process, which bars in two threads would leave swapped.
    with Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
