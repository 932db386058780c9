"""Compiles a kernel for one formula, or a stream's function for one dtype, and keeps it on disk."""

import functools
import hashlib
from pathlib import Path
from typing import Any

import numba
import torch

from myna.kernels import threads
from myna.kernels.cpu import functions, noisy, overlap, pointwise, simd, softmax, streams, sweep
from myna.kernels.cpu.task import MOVE, TASK
from myna.kernels.formulas import FORMULAS, INDEXED
from myna.kernels.formulas.rebind import Dialect

_WORK = {
    "pointwise": pointwise.pointwise,
    "boxes": pointwise.boxes,
    "picks": pointwise.picks,
    "labels": softmax.labels,
    "noisy": noisy.noisy,
    "distribution": softmax.distribution,
    "soft_labels": softmax.distribution,
    "divergence": softmax.divergence,
    "label_overlap": overlap.label_overlap,
    "soft_overlap": overlap.soft_overlap,
    "sigmoid_overlap": overlap.sigmoid_overlap,
}
_PRIMITIVES = {
    "where": simd.where,
    "magnitude": simd.magnitude,
    "exp": functions.exp,
    "exp_minus": functions.exp_minus,
    "log": functions.log,
}
_OPTIONS = {"error_model": "numpy", "_nrt": False}
_inline = numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)


@functools.cache
def kernel(name: str, along: bool, long: bool, three_inputs: bool) -> Any:
    family, function, limit = FORMULAS[name]
    variant = {
        "FORMULA": function,
        "WORK": _WORK[family],
        "ALONG": along,
        "LONG": long,
        "INDEXED": family in INDEXED,
        "SCREENED": family in INDEXED or (family == "pointwise" and limit is not None),
        "THREE_INPUTS": three_inputs,
        "SOFT_LABELS": family == "soft_labels",
        "SIGMOID": family == "sigmoid_overlap",
    }
    label = name + "_along" * along + "_long" * long
    return threads.Function(address_of(sweep.sweep, numba.void(TASK), _PRIMITIVES | variant, label))


@functools.cache
def mover(dtype: torch.dtype, writing: bool) -> int:
    label = ("write_" if writing else "read_") + str(dtype).removeprefix("torch.")
    return address_of(streams.move, MOVE, streams.names_for(dtype, writing), label)


_alive: list[Any] = []  # Only addresses are handed out, and the code behind them must stay.


def address_of(function: Any, signature: Any, names: dict[str, Any], label: str) -> int:
    rebound = Dialect(names, _inline).rebind(function)
    # Numba's cache tells functions apart by name, and sees neither their globals nor edits to other files.
    rebound.__qualname__ = f"{label}_{_source_digest()}"
    try:
        build = functools.partial(numba.cfunc, signature, **_OPTIONS)
        compiled = build(cache=True)(rebound)
    except (RuntimeError, OSError):  # No folder can be written to, or the disk is full.
        compiled = build()(rebound)
    _alive.append(compiled)
    return compiled.address


@functools.cache
def _source_digest() -> str:
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.with_name("formulas").glob("*.py")])
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
