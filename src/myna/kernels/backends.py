"""Chooses a tensor's back end, and imports it at first use."""

import functools
import importlib
import os
from typing import cast

import torch

from myna.kernels import threads  # noqa: F401  (It must see a fork that comes before the first kernel.)
from myna.kernels.job import Backend

_MODULES = {"torch": "plain", "numba": "cpu"}


def backend(tensor: torch.Tensor) -> str:
    """The name of the back end that a loss on this tensor gets: "numba", "triton" or "torch".

    The environment variable MYNA_KERNELS forces one, for the tensors that it can take. float64 always gets "torch".
    """
    forced = os.environ.get("MYNA_KERNELS")
    if forced and forced not in _MODULES:
        raise ValueError(f"MYNA_KERNELS is {forced!r}, but must be one of {', '.join(_MODULES)}")
    if forced == "torch" or tensor.dtype == torch.float64:
        return "torch"
    return "numba" if tensor.is_cpu else "torch"


@functools.cache
def load(name: str) -> Backend:
    return cast(Backend, importlib.import_module(f"myna.kernels.{_MODULES[name]}"))
