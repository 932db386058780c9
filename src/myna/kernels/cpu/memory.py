"""Memory for gradients. Touching a fresh buffer one small page at a time would take longer than the loss itself."""

import collections
import contextlib
import math
import threading
import weakref

import numpy as np
import torch
from torch import Tensor

CPU = torch.device("cpu")
_HUGE_PAGES_FROM = 4 << 20  # Bytes. NumPy asks for them from here on.
# The C library often hands a freed block back, and the system then clears it again at the next step.
_MOST_KEPT = 64 << 20

# The last such blocks, each beside a reference that dies with its tensor. A finalizer would swallow Ctrl-C.
spare: collections.deque[tuple[np.ndarray, weakref.ref[np.ndarray]]] = collections.deque(maxlen=2)
_SMALL_SCRATCH = 1 << 18  # Floats.
_local = threading.local()


def scratch_for(floats: int) -> tuple[Tensor, int]:
    """Working memory and its address. Each thread keeps a small one, which then stays in the processor's cache."""
    if floats > _SMALL_SCRATCH or not hasattr(_local, "scratch"):
        scratch = torch.empty(max(floats, _SMALL_SCRATCH), dtype=torch.float32, device=CPU)
        if floats > _SMALL_SCRATCH:
            return scratch, scratch.data_ptr()
        _local.scratch = scratch, scratch.data_ptr()
    return _local.scratch


def _freed_block(size: int) -> np.ndarray | None:
    with contextlib.suppress(IndexError):  # Another thread was quicker.
        for _ in range(len(spare)):
            block, user = spare.popleft()
            if user() is None and len(block) == size:
                return block
            spare.append((block, user))
    return None


def allocate(shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype, zeroed: bool = False) -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    if size < _HUGE_PAGES_FROM:
        tensor = torch.empty_strided(shape, strides, dtype=dtype, device=CPU)
        return tensor.zero_() if zeroed else tensor
    keep = size <= _MOST_KEPT
    if (block := _freed_block(size + 64)) is None:
        block = np.zeros(size + 64, np.uint8) if zeroed and not keep else np.empty(size + 64, np.uint8)
    aligned = block[-block.ctypes.data % 64 :][:size]
    if keep:
        spare.append((block, weakref.ref(aligned)))
    tensor = torch.empty(0, dtype=dtype, device=CPU).set_(
        torch.from_numpy(aligned).untyped_storage(), 0, shape, strides
    )
    return tensor.zero_() if zeroed and keep else tensor
