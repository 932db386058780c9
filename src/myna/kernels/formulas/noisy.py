"""Cross-entropy under Gaussian noise on the logits: minus the log of the label's mean probability over draws.

The extra operand is the log-variance. The weight operand is a pool of standard normal numbers, and the settings are
(samples, period, wrap). Draw s of class c in row r is

    (-1) ** s * pool[((s // 2 * classes + c) * period) % wrap + r % period]

`period` is a power of two of at least 64, and `wrap` is odd, so no row meets a number twice. Each draw's statistics and
slopes are those of `labels.cross_entropy`, and its share of the gradient is its share of the probability.
"""

from myna.kernels.formulas.primitives import Number, Numbers, exp, log, log1p, minimum, where


def add_draw(least: Number, surprise: Number) -> Numbers:
    """Probabilities are summed relative to the `least` surprise so far, which starts at the largest float.

    Gives its new value, the factor on the sums so far, and this draw's probability.
    """
    new_least = minimum(least, surprise)
    return new_least, exp(new_least - least), exp(new_least - surprise)


def surprise_of_mean(least: Number, total: Number, missed: Number, samples: Number) -> Number:
    """`total` sums those probabilities, and `missed` sums 1 - p, which keeps a confident row's digits."""
    miss = missed / samples
    return where(miss < 0.5, -log1p(-minimum(miss, 0.5)), least - log(total / samples))
