"""What the kernels are written in: Triton's view of the shared formulas, and the primitives under them."""

from types import FunctionType
from typing import Any

import triton
import triton.language as tl

from myna.kernels.formulas import series
from myna.kernels.formulas.rebind import Dialect

# Triton looks up a kernel's annotations, and accepts only its own types there.
Value: Any = tl.tensor  # A block, a scalar, None, or a tuple of them.
constexpr: Any = tl.constexpr  # The interpreter knows it by this name.
jit: Any = triton.jit

INTERPRETED: bool = triton.knobs.runtime.interpret


@jit
def exp(x: Value) -> Value:
    return tl.exp2(x * 1.4426950408889634)  # On hardware, `tl.exp` is twenty times less exact.


@jit
def _exp_minus(x: Value, y: Value) -> Value:
    return (tl.exp(x.to(tl.float64)) - y.to(tl.float64)).to(tl.float32)


# The interpreter replaces what `tl` holds while it runs, so these must be looked up at each call.


@jit
def _log(x: Value) -> Value:
    return tl.log(x)


@jit
def _magnitude(x: Value) -> Value:
    return tl.abs(x)


@jit
def _where(condition: Value, x: Value, y: Value) -> Value:
    return tl.where(condition, x, y)


def _compile(function: FunctionType) -> Any:
    function.__globals__.update(tl=tl, Number=Value, Numbers=Value, Settings=Value)
    return jit(function)


shared = Dialect({"exp": exp, "exp_minus": _exp_minus, "log": _log, "magnitude": _magnitude, "where": _where}, _compile)
log1p = shared(series.log1p)
times = shared(series.times)


@jit
def masked(mask: Value, x: Value) -> Value:
    """Exactly 0 where the mask is, whatever `x` holds."""
    return tl.where(mask == 0, 0.0, x)


@jit
def zeros(COUNT: constexpr, ROWS: constexpr, K: constexpr) -> Value:
    blocks: Value = ()
    for _ in tl.static_range(COUNT):
        blocks += (tl.full((ROWS, K), 0, tl.float32),)
    return blocks


@jit
def add(blocks: Value, others: Value) -> Value:
    sums: Value = ()
    for k in tl.static_range(len(blocks)):
        sums += (blocks[k] + others[k],)
    return sums


@jit
def row_sum(block: Value) -> Value:
    return tl.sum(block, 1, keep_dims=True)
