"""exp and log for vectors. Numba's own call the C library one number at a time."""

import math

from myna.kernels.cpu.simd import narrow, split_exponent, to_exponent, where, wide
from myna.kernels.formulas.primitives import Number, log1p_unit, maximum, minimum


def exp(x: Number) -> Number:
    return exp_below_overflow(minimum(x, 89.0))


def exp_below_overflow(x: Number) -> Number:
    """2**n 2**r, with r within a half. Below -87.7 it is 0, and from 88.4 to 89 infinite."""
    twos = maximum(x, -88.0) * 1.4426950408889634
    biased = twos + 12583039.0  # 1.5 * 2**23 + 127: rounds, and leaves n + 127 in the lowest bits.
    r = twos - (biased - 12583039.0)
    series = 0.0555073375 + r * (0.00967151297 + r * 0.00132647274)  # A minimax fit, within 1e-7.
    return (1 + r * (0.693146978 + r * (0.240222421 + r * series))) * to_exponent(biased)


def exp_minus(x: Number, y: Number) -> Number:
    clamped = wide(minimum(maximum(x, -700.0), 700.0))
    biased = clamped * 1.4426950408889634 + 6755399441056767.0  # 1.5 * 2**52 + 1023
    r = clamped - (biased - 6755399441056767.0) * 0.6931471805599453
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800)))))
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    return narrow(series * to_exponent(biased) - wide(y))


def log(x: Number) -> Number:
    m, n = split_exponent(x)
    special = where(x == 0, -math.inf, where(x < 0, math.nan, x))
    return where((x > 0) & (x < math.inf), log1p_unit(m - 1) + n * 0.6931471805599453, special)
