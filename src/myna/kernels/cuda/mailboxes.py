"""Words of pinned host memory that kernels write to, and that Python reads without waiting for them.

They are allocated once and never freed, since a captured CUDA graph goes on writing to them.
"""

import functools
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from myna.kernels.formulas import INDEXED
from myna.kernels.job import Job, label_error

_WORDS = 256


class _Words:
    """A word for each key. With more keys than words, the oldest gives up its own."""

    def __init__(self, dtype: torch.dtype, start: int, pinned: bool) -> None:
        # Each is aligned to 16 bytes, or Triton would compile a kernel for each alignment.
        memory = torch.full((_WORDS, 16 // dtype.itemsize), start, dtype=dtype, device="cpu", pin_memory=pinned)
        self.words, self.view = memory.unbind(), memory.numpy()[:, 0]
        self.indices: dict[Any, int] = {}
        self.lock = threading.Lock()

    def index(self, key: Hashable) -> int:
        with self.lock:
            if key not in self.indices:
                full = len(self.indices) == _WORDS
                self.indices[key] = self.indices.pop(next(iter(self.indices))) if full else len(self.indices)
            return self.indices[key]


class Mailboxes:
    def __init__(self, pinned: bool) -> None:
        self._faults, self._guesses = _Words(torch.int64, 0, pinned), _Words(torch.float32, 1, pinned)

    def guess(self, key: Hashable) -> tuple[Tensor, float]:
        """Where backward leaves the upstream gradient of calls with this key, and the last one that has arrived."""
        index = self._guesses.index(key)
        return self._guesses.words[index], float(self._guesses.view[index])

    def fault(self, job: Job, limit: float, floating: bool) -> Tensor:
        """Where a kernel leaves a bad target. 0 is never bad, so it means none."""
        return self._faults.words[self._faults.index((job.formula, job.ignore_index, limit, floating))]

    def raise_fault(self, late: bool) -> None:
        """Raises for a bad target that a kernel has met by now."""
        faults = self._faults
        if not np.count_nonzero(faults.view):
            return
        with faults.lock:
            for (formula, ignore_index, limit, floating), index in faults.indices.items():
                if word := int(faults.view[index]):
                    faults.view[index] = 0
                    job = Job(formula, (0.0, 0.0, 0.0), "mean", ignore_index=ignore_index)
                    value = word if job.family in INDEXED else np.int32(word).view(np.float32).item()
                    error = label_error(job, limit, value if floating else int(value))
                    if late:
                        error.args = (f"in an earlier call, {error}",)
                    raise error


_creating = threading.Lock()
_create = functools.cache(Mailboxes)


def mailboxes(pinned: bool) -> Mailboxes:
    with _creating:  # A second set would be freed while a kernel may still write to it.
        return _create(pinned)
