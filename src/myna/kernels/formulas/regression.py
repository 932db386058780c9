"""Losses on predicted numbers. Each maps (inputs, settings) to its value and a slope per input."""

from myna.kernels.formulas.primitives import (
    Number,
    Numbers,
    Settings,
    detach,
    exp,
    exp_minus,
    exp_tail,
    log,
    log1p,
    log_factorial_slope,
    magnitude,
    maximum,
    minimum,
    stirling,
    where,
)


def _sign(x: Number) -> Number:
    return where(x > 0, 1.0, where(x < 0, -1.0, 0 * x))  # 0 at 0, and NaN at NaN.


def mse(inputs: Numbers, settings: Settings) -> Numbers:
    error = inputs[0] - inputs[1]
    return error * error, (2 * error, -2 * error)


def l1(inputs: Numbers, settings: Settings) -> Numbers:
    error = inputs[0] - inputs[1]
    sign = _sign(error)
    return magnitude(error), (sign, -sign)


def huber(inputs: Numbers, settings: Settings) -> Numbers:
    error, delta = inputs[0] - inputs[1], settings[0]
    clipped = minimum(maximum(error, -delta), delta)
    return clipped * (error - 0.5 * clipped), (clipped, -clipped)


def gaussian(inputs: Numbers, settings: Settings) -> Numbers:
    mean, y, log_variance = inputs
    beta = settings[0]
    per_std = exp(-0.5 * log_variance)  # Overflows far later than the precision would.
    z = (mean - y) * per_std
    spread, spread_slope = 0.5 * log_variance + 0.9189385332046727, 0.5 + 0 * z
    if beta != 0:
        root = detach(exp(0.5 * beta * log_variance))  # Applied before z is squared, which could overflow.
        z, per_std, spread, spread_slope = root * z, root * per_std, root * root * spread, 0.5 * root * root
    return 0.5 * z * z + spread, (z * per_std, -z * per_std, spread_slope - 0.5 * z * z)


def laplace(inputs: Numbers, settings: Settings) -> Numbers:
    location, y, log_scale = inputs
    per_scale = exp(-log_scale)
    slope = _sign(location - y) * per_scale
    distance = slope * (location - y)
    return distance + log_scale + 0.6931471805599453, (slope, -slope, 1 - distance)


def poisson(inputs: Numbers, settings: Settings) -> Numbers:
    """y (exp(d) - 1 - d) + stirling(y) with d = log(rate / y): the textbook's three terms cancel for large counts."""
    log_rate, y = inputs
    excess = exp_minus(log_rate, y)
    count = where(y == 0, 1.0, y)
    share = excess / count
    close = magnitude(share) < 0.9
    d = where(close, log1p(where(close, share, 0.0)), log_rate - log(count))
    near = magnitude(d) < 0.5
    deviance = where(near, count * exp_tail(where(near, d, 0.0)), excess - count * d)
    return where(y == 0, excess, deviance + stirling(count)), (excess, log_factorial_slope(y) - log_rate)
