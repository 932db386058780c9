"""Losses on one logit per element. Each maps (inputs, settings) to its value and a slope per input."""

from myna.kernels.formulas.primitives import (
    Number,
    Numbers,
    Settings,
    exp,
    exp_tail,
    log,
    log1p_unit,
    magnitude,
    maximum,
    times,
    where,
)


def sigmoid(x: Number) -> Numbers:
    """The probabilities of yes and no, and their surprises, none of them found by subtracting from 1."""
    positive, size = x >= 0, magnitude(x)
    small = exp(-size)
    likely = 1 / (1 + small)
    unlikely = small * likely
    least = log1p_unit(small)
    return (
        where(positive, likely, unlikely),
        where(positive, unlikely, likely),
        least + where(positive, 0.0, size),
        least + where(positive, size, 0.0),
    )


def power(base: Number, gamma: Number) -> Numbers:
    """base ** gamma and its slope, which is kept finite at 0."""
    if gamma == 2:
        raised, slope = base * base, 2 * base
    else:
        floored = maximum(base, 1e-37)
        raised = exp(gamma * log(floored))
        slope = gamma * raised / floored
    return raised, slope


def _cross_entropy(x: Number, y: Number, pos_weight: Number, smoothing: Number) -> Numbers:
    p, q, yes_surprise, no_surprise = sigmoid(x)
    yes = pos_weight * (y * (1 - smoothing) + 0.5 * smoothing)
    no = (1 - y) * (1 - smoothing) + 0.5 * smoothing
    value = times(yes, yes_surprise) + times(no, no_surprise)
    # Near 0, p and q are both a half, and with a target of a half their difference would be only rounding.
    near = magnitude(x) < 0.5
    small = where(near, x, 0.0)
    slope = where(near, 0.5 * ((no - yes) + (no + yes) * q * (small + exp_tail(small))), no * p - yes * q)
    return value, (slope, (1 - smoothing) * (pos_weight * yes_surprise - no_surprise))


def binary_cross_entropy(inputs: Numbers, settings: Settings) -> Numbers:
    return _cross_entropy(inputs[0], inputs[1], 1.0, settings[0])


def weighted_binary_cross_entropy(inputs: Numbers, settings: Settings) -> Numbers:
    return _cross_entropy(inputs[0], inputs[1], inputs[2], settings[0])


def binary_focal(inputs: Numbers, settings: Settings) -> Numbers:
    x, y = inputs
    gamma, yes_weight, no_weight = settings
    p, q, yes_surprise, no_surprise = sigmoid(x)
    surprise = times(y, yes_surprise) + times(1 - y, no_surprise)
    focus, focus_slope = power(y * q + (1 - y) * p, gamma)
    pull = focus_slope * surprise
    balance = yes_weight * y + no_weight * (1 - y)
    slope = focus * ((1 - y) * p - y * q) + times(p * q, pull * (1 - 2 * y))
    target_slope = balance * (pull * (q - p) - focus * x) + (yes_weight - no_weight) * focus * surprise
    return balance * focus * surprise, (balance * slope, target_slope)
