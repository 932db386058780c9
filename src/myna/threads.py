"""Working through many items on all cores."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from myna.messages import progress

Item = TypeVar("Item")
Result = TypeVar("Result")


def worker_count() -> int:
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal() and int(limit) > 0:
        return int(limit)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_batches(
    work: Callable[[Sequence[Item]], list[Result]], items: Sequence[Item], size: int, description: str | None = None
) -> Iterator[Result]:
    """Each item's result, in order, from calling `work` on batches in threads.

    It runs only a little ahead of the consumer, which bounds memory and lets Ctrl-C act at once.
    """
    if len(items) <= size:
        yield from work(items) if len(items) else ()
        return
    workers = worker_count()
    pending: deque[Future[list[Result]]] = deque()
    with progress(description, len(items)) as advance, ThreadPoolExecutor(workers) as pool:
        try:
            for start in range(0, len(items), size):
                pending.append(pool.submit(copy_context().run, work, items[start : start + size]))
                while len(pending) > (4 * workers if start + size < len(items) else 0):
                    yield from (results := pending.popleft().result())
                    advance(len(results))
        finally:
            pool.shutdown(cancel_futures=True)


def in_threads(
    work: Callable[[Item], Result], items: Sequence[Item], description: str | None = None
) -> Iterator[Result]:
    return in_batches(lambda batch: [work(batch[0])], items, 1, description)
