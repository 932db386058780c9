"""Showing messages and progress. Both go to standard error, so that standard output holds only results."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from myna.messages import Advance, log, logger, progress_bar, setting
from myna.text import printable

_SECONDS_PER_LINE = 15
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
    """Print what this thread logs, unless `quiet`. A terminal gets progress bars, and a pipe or a file gets lines."""
    bar = None if quiet else _bar if sys.stderr.isatty() else _lines
    with setting(_shown, not quiet), setting(progress_bar, bar):
        yield


@contextmanager
def _lines(description: str, total: int) -> Iterator[Advance]:
    """The time left follows the pace since the last line, since early steps may come from a cache or a checkpoint."""
    done = 0
    last: tuple[float, int] | None = None  # A time, and the steps done by then.

    def advance(steps: int) -> None:
        nonlocal done, last
        now, done = time.monotonic(), done + steps
        then, before = last = last or (now, done)
        if now - then >= _SECONDS_PER_LINE and before < done < total:
            left = (now - then) * (total - done) / (done - before)
            log(f"{description}: {done:,} of {total:,}, about {_duration(left)} left.")
            last = now, done

    yield advance


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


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
