"""Primitives that kernel compilers lack, built from the others to float32's precision.

Each stands in for its namesake in `primitives`, which says what it computes.
"""

from myna.kernels.formulas.primitives import Number, exp, log, magnitude, maximum, minimum, where


def detach(x: Number) -> Number:
    return x


def isfinite(x: Number) -> Number:
    return magnitude(x) <= 3.4028234663852886e38


def times(weight: Number, x: Number) -> Number:
    return where(weight == 0, 0.0, weight * x)


def log1p_unit(x: Number) -> Number:
    s = x / (2 + x)  # log(1 + x) is twice atanh(s).
    z = s * s
    return s * (2 + z * (2 / 3 + z * (2 / 5 + z * (2 / 7 + z * (2 / 9 + z * (2 / 11))))))


def log1p(x: Number) -> Number:
    u = 1 + x
    return where(u == 1, x, log(u) * (x / (u - 1)))  # The quotient undoes the rounding of 1 + x.


def exp_tail(x: Number) -> Number:
    return x * x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720 + x * (1 / 5040))))))


def expm1(x: Number) -> Number:
    return where(magnitude(x) < 0.5, x + exp_tail(x), exp(x) - 1)


def angle(y: Number, x: Number) -> Number:
    size = magnitude(y)
    low, high = minimum(size, x), maximum(size, x)
    turned = low > 0.41421356 * high  # Past a sixteenth of a turn, measure from the diagonal.
    t = where(turned, low - high, low) / where(turned, low + high, where(high == 0, 1.0, high))
    z = t * t
    series = 1 / 7 - z * (1 / 9 - z * (1 / 11 - z * (1 / 13 - z * (1 / 15))))
    acute = t * (1 - z * (1 / 3 - z * (1 / 5 - z * series))) + where(turned, 0.7853981633974483, 0.0)
    positive = where(size > x, 1.5707963267948966 - acute, acute)
    return where(y < 0, -positive, positive)


def stirling(y: Number) -> Number:
    # Stirling's series holds at y + 4; `climb` steps back down through the four factors between.
    r = 1 / (y + 4)
    climb = ((y + 1) * r) * ((y + 2) * r) * ((y + 3) * r)
    series = r * (1 / 12 - r * r * (1 / 360 - r * r * (1 / 1260)))
    return 0.5 * log(6.283185307179586 / (r * climb * climb)) + series + (y * log1p(4 / maximum(y, 1e-30)) - 4)


def log_factorial_slope(y: Number) -> Number:
    r = 1 / (y + 4)
    series = r * r * (1 / 12 - r * r * (1 / 120 - r * r * (1 / 252)))
    return log(y + 4) - 0.5 * r - series - (1 / (y + 1) + 1 / (y + 2) + 1 / (y + 3))
