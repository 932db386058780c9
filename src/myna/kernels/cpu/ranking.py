"""The Lovász loss's steps for float32, one row at a time."""

import contextlib
import ctypes
import functools
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from myna.kernels import threads
from myna.kernels.cpu import compiling
from myna.kernels.cpu.task import floats, integers, pointer_to

_WORTH_THREADS = 1 << 16
_bits = pointer_to(numba.int32)


def jaccard_steps(errors: Tensor, signed: Tensor, steps: Tensor) -> None:
    """All three are contiguous matrices."""
    (rows, pixels), (pack, climb) = errors.shape, _compiled()
    workers = min(torch.get_num_threads(), rows) if errors.numel() >= _WORTH_THREADS else 1
    spare_keys, waiting = list(np.empty((workers, pixels), np.int64)), list(range(rows))

    def work() -> None:
        with contextlib.suppress(IndexError):  # Nothing is left.
            keys = spare_keys.pop()
            while True:
                row = waiting.pop()
                addresses = [tensor.data_ptr() + 4 * row * pixels for tensor in (errors, signed, steps)]
                count = pack(*addresses, keys.ctypes.data, pixels)
                keys[:count].sort()
                climb(*addresses, keys.ctypes.data, count)

    threads.run_python(work, workers)


def _pack(errors: int, signed: int, steps: int, keys: int, pixels: int) -> int:
    """NumPy sorts plain integers with SIMD, many times faster than any argsort: so a key's low half is its index.

    The loss is 1 once every true pixel is wrong, so a pixel with less error than all of those needs no key.
    """
    bits, weights, least, count = _bits(errors), floats(signed), np.int32(0x7FFFFFFF), 0
    for i in range(pixels):
        floats(steps)[i] = 0
        least = min(least, bits[i] if weights[i] > 0 else np.int32(0x7FFFFFFF))
    least = np.int32(0) if least == 0x7FFFFFFF else least
    for i in range(pixels):
        size = np.int64(bits[i] & 0x7FFFFFFF)
        integers(keys)[count] = (-size << 32) + i
        count += (size >= least) & (weights[i] != 0)
    return count


def _climb(errors: int, signed: int, steps: int, keys: int, count: int) -> int:
    weights, order, union, wrong, before = floats(signed), integers(keys), 0.0, 0.0, 0.0
    for k in range(count):
        union += max(weights[order[k] & 0xFFFFFFFF], 0.0)
    for k in range(count):
        i = order[k] & 0xFFFFFFFF
        union, wrong = union - min(weights[i], 0.0), wrong + abs(weights[i])
        loss = wrong / union
        floats(steps)[i], before = loss - before, loss
    return count


@functools.cache
def _compiled() -> list[Any]:
    signature, function = numba.int64(*[numba.int64] * 5), ctypes.CFUNCTYPE(*[ctypes.c_int64] * 6)
    return [function(compiling.address_of(loop, signature, {}, loop.__name__)) for loop in (_pack, _climb)]
