"""Starts kernels on the current device and stream, with less work per call than Triton's own dispatch."""

import threading
import warnings
from typing import Any, NamedTuple

import torch
from torch import Tensor

from myna.kernels.cuda.language import INTERPRETED, Value, jit

_binaries: dict[tuple[Any, ...], Any] = {}
_dispatching = threading.Lock()  # Neither Triton's loading of a binary nor its interpreter is safe among threads.


class Kernel(NamedTuple):
    function: Any
    constants: tuple[Any, ...]  # Its last arguments.
    options: tuple[tuple[str, Any], ...]  # Triton's own, such as num_warps.


def launch(kernel: Kernel, programs: int, *arguments: Any) -> None:
    if INTERPRETED:  # It computes in NumPy, which would warn of every infinity.
        with _dispatching, warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            kernel.function[(programs,)](*arguments, *kernel.constants)
        return
    key = kernel, _signature(arguments)
    if (binary := _binaries.get(key)) is not None:
        binary[programs, 1, 1](*arguments, *kernel.constants)
        return
    with _dispatching:
        binary = kernel.function[(programs,)](*arguments, *kernel.constants, **dict(kernel.options))
        if len(_binaries) > 4096:
            _binaries.clear()
        _binaries[key] = binary


def _signature(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """At least all that Triton specialises on, and the device that a binary is loaded on. Floats are not among it."""
    return tuple(
        [
            a if a is None
            else float if type(a) is float
            else _signature(a) if isinstance(a, tuple)
            else (a.dtype, a.get_device(), a.data_ptr() % 16) if isinstance(a, Tensor)
            else a
            for a in arguments
        ]
    )  # fmt: skip


@jit
def _nothing(unused: Value) -> None:
    pass


def try_out(device: torch.device) -> None:
    """Raises whatever keeps Triton from compiling, loading and starting a kernel on this device."""
    if device.type == "cuda":
        with _dispatching, torch.cuda.device(device):
            _nothing[(1,)](0)
    elif not (device.type == "cpu" and INTERPRETED):
        raise ValueError("it takes CUDA tensors, or CPU tensors if TRITON_INTERPRET=1 is set before Python starts")
