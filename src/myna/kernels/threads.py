"""Runs a C function on several threads: those of torch's own OpenMP pool where it can be reached.

A second pool would fight torch's, whose threads spin for a while after each operation.
"""

import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

_parallel: Any = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None) if os.name == "posix" else None
if _parallel is not None:
    _parallel.argtypes, _parallel.restype = (ctypes.c_void_p, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint), None

Function = ctypes.CFUNCTYPE(None, ctypes.c_void_p)


def _forget_pool() -> None:
    """A forked child inherits the pool but not its threads, and would wait for them for ever."""
    global _parallel
    _parallel = None


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_pool)


def run(function: Any, argument: int, threads: int) -> None:
    """Calls `function(argument)` on at least `threads` threads, without the GIL. It shares out the work itself."""
    if threads <= 1:
        function(argument)
    elif _parallel is not None:
        _parallel(function, argument, torch.get_num_threads(), 0)  # A smaller team would make the pool shrink.
    else:
        with ThreadPoolExecutor(threads - 1) as pool:
            for _ in range(threads - 1):
                pool.submit(function, argument)
            function(argument)


def run_python(work: Callable[[], None], threads: int) -> None:
    """`run` for a Python function. What it raises is raised here, Ctrl-C included: ctypes would only print that."""
    if threads <= 1:
        work()
        return
    errors: list[BaseException] = []

    def guarded() -> Iterator[None]:
        # A waiting signal is raised as a function starts, before its `try`. A generator can be resumed inside one.
        try:
            yield
            work()
        except GeneratorExit:  # No thread came for this one.
            pass
        except BaseException as error:
            errors.append(error)

    paused = [guarded() for _ in range(threads)]
    for generator in paused:
        next(generator)
    resume_one = functools.partial(next, map(next, paused))  # Built-ins only, so no Python runs outside the `try`.
    run(Function(resume_one), 0, threads)
    if errors:
        raise errors[0]
