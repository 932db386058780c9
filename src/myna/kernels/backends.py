"""Chooses a tensor's back end, and imports it at first use."""

import functools
import importlib
import os
from typing import cast

import torch

from myna.kernels import threads  # noqa: F401  (It must see a fork that comes before the first kernel.)
from myna.kernels.job import Backend

_MODULES = {"torch": "plain", "numba": "cpu", "triton": "cuda"}


def backend(tensor: torch.Tensor) -> str:
    """The name of the back end that a loss on this tensor gets: "numba", "triton" or "torch".

    The environment variable MYNA_KERNELS forces one. Forcing "triton" where it cannot run raises a RuntimeError that
    says why. float64 always gets "torch", and so does a tensor that Numba cannot take.
    """
    forced = os.environ.get("MYNA_KERNELS")
    if forced and forced not in _MODULES:
        raise ValueError(f"MYNA_KERNELS is {forced!r}, but must be one of {', '.join(_MODULES)}")
    if forced == "torch" or tensor.dtype == torch.float64:
        return "torch"
    if forced == "triton":
        if obstacle := _against_triton(tensor.device):
            raise RuntimeError(f"MYNA_KERNELS is 'triton', but Triton cannot run on {tensor.device}: {obstacle}")
        return "triton"
    if tensor.is_cpu:
        return "numba"
    return "triton" if tensor.is_cuda and not forced and not _against_triton(tensor.device) else "torch"


@functools.cache
def _against_triton(device: torch.device) -> str | None:
    """What keeps the Triton kernels from running on this device, if anything does."""
    if device.type == "cuda" and (torch.version.hip or torch.cuda.get_device_capability(device) < (8, 0)):
        return "the kernels need an NVIDIA card of compute capability 8.0 or more"
    try:
        importlib.import_module("myna.kernels.cuda.launch").try_out(device)
    except Exception as error:  # A missing module, compiler, header or library: each raises an error of its own kind.
        return f"{type(error).__name__}: {error}"
    return None


@functools.cache
def load(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"myna.kernels.{_MODULES[name]}"))
