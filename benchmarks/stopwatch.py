"""Interleaved timing, and Markdown tables."""

import os
import platform
import random
import statistics
import time
from collections.abc import Callable, Mapping


def medians(
    calls: Mapping[str, Callable[[], object]], seconds: float, wait: Callable[[], None] = lambda: None
) -> dict[str, float]:
    """The median seconds per call. The calls take turns, so that a drifting machine treats them all alike.

    `wait` blocks until a device has finished its work.
    """

    def clock(name: str, repeats: int) -> float:
        wait()
        start = time.perf_counter()
        for _ in range(repeats):
            calls[name]()
        wait()
        return (time.perf_counter() - start) / repeats

    for call in calls.values():
        call()  # Compiles whatever needs it.
    repeats = {name: max(1, int(0.005 / clock(name, 1))) for name in calls}
    times: dict[str, list[float]] = {name: [] for name in calls}
    order, rounds, deadline = random.Random(0), 0, time.perf_counter() + seconds
    while rounds < 5 or time.perf_counter() < deadline:
        # Shuffled, so that no call always inherits the same caches and sleeping threads.
        for name in order.sample(list(calls), len(calls)):
            times[name].append(clock(name, repeats[name]))
        rounds += 1
    return {name: statistics.median(samples) for name, samples in times.items()}


def describe_machine() -> str:
    return f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"


def start_table(title: str, *headings: str) -> None:
    print(f"\n## {title}\n")
    print_row(*headings)
    print_row("---", *["---:"] * (len(headings) - 1))


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |", flush=True)


def ms(seconds: float) -> str:
    return f"{seconds * 1e3:.0f}" if seconds >= 0.1 else f"{seconds * 1e3:.3g}"
