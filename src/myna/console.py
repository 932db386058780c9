"""Messages and progress bars. Both go to standard error, so that standard output holds only results."""

import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_quiet = ContextVar("quiet", default=False)
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def printable(text: str) -> str:
    """Spell out the characters that a terminal would obey rather than show."""
    if text.isprintable():
        return text
    return "".join(
        ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") or unicodedata.bidirectional(c) in _REORDERING else c
        for c in text
    )


def count(number: int, noun: str) -> str:
    """`1 photo`, `1,200 photos`, `2 classes`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "es" if noun.endswith("s") else "s")


def some(names: Iterable[str], limit: int = 5) -> str:
    """The first few names, and how many more there are."""
    names = list(names)
    return ", ".join(names[:limit]) + (f" and {len(names) - limit:,} more" if len(names) > limit else "")


@contextmanager
def silenced(quiet: bool) -> Iterator[None]:
    token = _quiet.set(quiet)
    try:
        yield
    finally:
        _quiet.reset(token)


def log(message: str) -> None:
    if not _quiet.get():
        print(printable(message) + "\n", end="", file=sys.stderr, flush=True)  # One write: ranks share a terminal.


@contextmanager
def progress(description: str | None, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. Logs, and work without a description, get no bar."""
    if description is None or total < 2 or _quiet.get() or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (description, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False) as bar:
        task = bar.add_task(description, total=total)
        yield lambda steps: bar.advance(task, steps)
