"""Softmax losses that add up a term per class.

Each maps (inputs, settings) to the term and its slopes: to log p, and then to the target's probability (soft labels) or
to log q (divergences). `through_softmax` carries a slope from a log-probability back to its logit.
"""

from myna.kernels.formulas.binary import power
from myna.kernels.formulas.primitives import (
    Number,
    Numbers,
    Settings,
    exp_tail,
    expm1,
    isfinite,
    log,
    log1p,
    magnitude,
    maximum,
    times,
    where,
)


def dominant(p: Number) -> Number:
    """Whether this is the one class of its row where 1 - p would lose digits."""
    return p > 0.75


def through_softmax(slope: Number, p: Number, miss: Number, total: Number, minor: Number) -> Number:
    """`total` sums the row's slopes, `minor` all but the dominant class's, and `miss` is 1 - p of that class."""
    return where(dominant(p), slope * miss - p * minor, slope - p * total)


def entropy(inputs: Numbers, settings: Settings) -> Numbers:
    log_p, p = inputs
    term = -times(p, log_p)
    return term, (term,)  # The slope's other part, -p, cancels in the softmax.


# Soft labels. The inputs are (log p, p, y, class weight), and the settings are those of `labels`.


def soft_cross_entropy(inputs: Numbers, settings: Settings) -> Numbers:
    log_p, y, weight = inputs[0], inputs[2], inputs[3]
    mass = weight * (y * settings[0] + settings[1])
    return -times(mass, log_p), (-mass, -settings[0] * times(weight, log_p))


def soft_focal(inputs: Numbers, settings: Settings) -> Numbers:
    log_p, p, y, weight = inputs
    focus, focus_slope = power(-expm1(log_p), settings[2])
    mass = weight * y
    slope = mass * (focus_slope * times(p, log_p) - focus)
    return -focus * times(mass, log_p), (slope, -focus * times(weight, log_p))


# Divergences. The inputs are (p, q, log p - log q), and the first setting is 1 / temperature.


def _difference(x: Number, t: Number) -> Numbers:
    """x - t, and what rounding took from it."""
    high = x - t
    back = high - x
    return high, (x - (high - back)) - (t + back)


def logit_difference(x: Number, t: Number, x_top: Number, t_top: Number) -> Number:
    """(x - x_top) - (t - t_top) to its last digit, however nearly they cancel. 0 where both mask the class."""
    high, low = _difference(x, t)
    top_high, top_low = _difference(x_top, t_top)
    exact = (high - top_high) + (low - top_low)
    return where(isfinite(exact), exact, where(x == t, 0.0, high))


def excess(p: Number, q: Number, d: Number) -> Number:
    """p - q, given d = log(p / q)."""
    near = magnitude(d) < 0.5
    small = where(near, d, 0.0)
    return where(near, q * (small + exp_tail(small)), p - q)


def log_ratio(x_total: Number, t_total: Number, difference: Number) -> Number:
    """log(x_total / t_total), given their difference as the sum of each class's `excess`."""
    share = difference / t_total
    return where(share > -0.5, log1p(maximum(share, -0.5)), log(x_total / t_total))


def kl(inputs: Numbers, settings: Settings) -> Numbers:
    """Each term q (exp(d) - 1 - d) is at least 0, and they add up to KL(q || p)."""
    p, q, d = inputs
    near = magnitude(d) < 0.5
    slope, target_slope = excess(p, q, d), -times(q, d)
    return where(near, q * exp_tail(where(near, d, 0.0)), slope + target_slope), (slope, target_slope)


def js(inputs: Numbers, settings: Settings) -> Numbers:
    p, q, d = inputs
    mixture, size = 0.5 * (p + q), magnitude(d)
    to_larger = log1p(0.5 * expm1(-size))  # log(mixture / the larger of p and q)
    from_p, p_slopes = kl((mixture, p, to_larger + where(d >= 0, 0.0, size)), settings)
    from_q, q_slopes = kl((mixture, q, to_larger + where(d >= 0, size, 0.0)), settings)
    return 0.5 * (from_p + from_q), (0.5 * p_slopes[1], 0.5 * q_slopes[1])
