"""What one pixel adds to one class's overlap sums, and the slope back from them.

`hit` sums p y, and `wrong` sums alpha times the false positives and beta times the false negatives, so that the loss,
wrong / (hit + wrong + smoothing), subtracts nothing. The settings are alpha, beta, and whether the
cross-entropy is wanted too.
"""

from myna.kernels.formulas.primitives import Number, Numbers, Settings


def overlap(p: Number, miss: Number, y: Number, settings: Settings) -> Numbers:
    """(wrong, hit), where `miss` is 1 - p."""
    return settings[0] * p * (1 - y) + settings[1] * miss * y, p * y


def overlap_slope(y: Number, d_wrong: Number, d_hit: Number, settings: Settings) -> Number:
    """The loss's slope to p, from its slopes to the class's two sums."""
    return d_wrong * (settings[0] * (1 - y) - settings[1] * y) + d_hit * y
