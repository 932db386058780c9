"""How the lower layers speak. They log, report progress and name options; the interface decides how that looks."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

from myna.errors import InputError

Advance = Callable[[int], None]
Value = TypeVar("Value")

logger = logging.getLogger("myna")
log = logger.info


def as_keyword(name: str, value: object) -> str:
    return f"{name}=" + ("" if value is None else f'"{value}"' if isinstance(value, str) else str(value))


spelling: ContextVar[Callable[[str, object], str]] = ContextVar("spelling", default=as_keyword)
progress_bar: ContextVar[Callable[[str, int], AbstractContextManager[Advance]] | None] = ContextVar("bar", default=None)


def option(name: str, value: object = None) -> str:
    """An argument as the caller spells it: `task="detect"` in Python, and `--task detect` in a terminal."""
    return spelling.get()(name, value)


def check_choice(name: str, value: str | None, choices: Collection[str]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{option(name)} is '{value}'. Choose from: {', '.join(choices)}.")


def progress(description: str | None, total: int) -> AbstractContextManager[Advance]:
    """Yields a function that takes the number of steps just done. Work without a description is not shown."""
    bar = progress_bar.get()
    return bar(description, total) if bar and description and total > 1 else nullcontext(lambda _: None)


@contextmanager
def setting(variable: ContextVar[Value], value: Value) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
