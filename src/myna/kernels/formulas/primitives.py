"""The operations that formulas are written in, as torch does them. `rebind` swaps in a kernel compiler's own.

Autograd differentiates a formula's slopes for second derivatives, so these keep that right where two branches meet.
"""

import math
from collections.abc import Callable
from typing import Any

import torch

Number = Any  # A tensor, a SIMD vector or a Triton block: whatever the back end computes on.
Numbers = Any  # A tuple of them.
Settings = Any  # A loss's options as three floats, the same for every element.

exp: Callable[..., Number] = torch.exp
expm1: Callable[..., Number] = torch.expm1
log: Callable[..., Number] = torch.log
log1p: Callable[..., Number] = torch.log1p
where: Callable[..., Number] = torch.where
isfinite: Callable[..., Number] = torch.isfinite
detach: Callable[..., Number] = torch.detach


def magnitude(x: Number) -> Number:
    """|x|, with slope 1 at 0 to match a branch on `x >= 0`."""
    return where(x >= 0, x, -x)


def maximum(x: Number, other: Number) -> Number:
    """A NaN in `x` comes through."""
    return where(x < other, other, x)


def minimum(x: Number, other: Number) -> Number:
    """A NaN in `x` comes through."""
    return where(x > other, other, x)


def times(weight: Number, x: Number) -> Number:
    """The product, which is 0 where `weight` is, whatever `x` holds."""
    return weight * where((weight == 0) & ~isfinite(x), 0, x)


def log1p_unit(x: Number) -> Number:
    """log(1 + x) for 0 <= x <= 1."""
    return log1p(x)


def exp_tail(x: Number) -> Number:
    """exp(x) - 1 - x for |x| < 0.5."""
    series = 0.0
    for k in range(15 if x.dtype == torch.float64 else 8, 1, -1):
        series = x * (series + 1 / math.factorial(k))
    return x * series


def exp_minus(x: Number, y: Number) -> Number:
    """exp(x) - y, rounded only after the subtraction."""
    return (exp(_widen(x)) - _widen(y)).to(x.dtype)


def angle(y: Number, x: Number) -> Number:
    """atan(y / x) for x >= 0, and 0 at the origin."""
    return torch.atan2(y, where((x == 0) & (y == 0), 1, x))


def stirling(y: Number) -> Number:
    """log y! - (y log y - y) for y > 0."""
    wide = _widen(y)
    large = maximum(wide, 100.0)
    inverse = 1 / (large * large)
    series = 0.5 * log(2 * math.pi * large) + (1 / 12 - inverse * (1 / 360 - inverse / 1260)) / large
    return where(wide < 100, torch.lgamma(wide + 1) - wide * log(wide) + wide, series).to(y.dtype)


def log_factorial_slope(y: Number) -> Number:
    """The derivative of log y! for y >= 0."""
    return torch.digamma(y + 1)


def _widen(x: Number) -> Number:
    return x if x.device.type == "mps" else x.double()  # Apple's GPUs have no float64.
