"""exp and log for vectors. Numba's own call the C library one number at a time."""

import math

from myna.kernels.cpu.simd import narrow, split_exponent, to_exponent, where, wide
from myna.kernels.formulas.primitives import Number, log1p_unit, maximum, minimum


def exp(x: Number) -> Number:
    """2**n exp(r), with r within half of log 2. Below -87.7 it is 0, and above 88.3 infinite."""
    x = minimum(maximum(x, -88.0), 89.0)
    biased = x * 1.4426950408889634 + 12583039.0  # 1.5 * 2**23 + 127: rounds, and leaves n + 127 in the lowest bits.
    n = biased - 12583039.0
    r = (x - n * 0.693359375) + n * 2.1219444005469057e-4  # log 2 in two parts, of which the first multiplies exactly.
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * to_exponent(biased)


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
