"""What the softmax families do with a block of classes, whether it is a chunk of a tile or a part of a long row."""

import triton.language as tl

from myna.kernels.cuda.arguments import class_weights, settings_of
from myna.kernels.cuda.language import Value, constexpr, exp, jit, log1p, shared, times
from myna.kernels.formulas import distributions

dominant = shared(distributions.dominant)
excess = shared(distributions.excess)
log_ratio = shared(distributions.log_ratio)
logit_difference = shared(distributions.logit_difference)
_through_softmax = shared(distributions.through_softmax)


@jit
def slope_terms(slope: Value, p: Value) -> Value:
    """What a class adds to the three sums over its row that `to_logits` takes."""
    leading = dominant(p)
    return tl.where(leading, 0.0, p), slope, tl.where(leading, 0.0, slope)


@jit
def to_logits(slope: Value, p: Value, sums: Value) -> Value:
    return _through_softmax(slope, p, sums[0], sums[1], sums[2])


@jit
def without_tops(shifted: Value) -> Value:
    """exp(shifted) with 0 at the top, and where the top is. A sum without that 1 keeps a confident row's digits."""
    return tl.where(shifted == 0, 0.0, exp(shifted)), (shifted == 0).to(tl.float32)


@jit
def smooth(rules: Value, column: Value, exists: Value, shifted: Value, slope: Value) -> Value:
    """Smoothing's part of the value, which is linear in the logits, and the slope with its part."""
    share = settings_of(rules)[1] * class_weights(rules, column, exists)
    return -times(share, shifted), slope - share


@jit
def distribution_terms(
    rules: Value, column: Value, exists: Value, x: Value, y: Value, softmax: Value, FORMULA: constexpr
) -> Value:
    """The terms, their slopes and p. `softmax` is the top logit and the sum `without_tops`, and `y` may be None."""
    top, rest = softmax
    log_p, p = (x - top) - log1p(rest), exp(x - top) * (1 / (1 + rest))
    if y is None:
        term, slopes = FORMULA((log_p, p), settings_of(rules))
    else:
        term, slopes = FORMULA((log_p, p, y, class_weights(rules, column, exists)), settings_of(rules))
    return term, slopes, p


@jit
def compare(rules: Value, x: Value, t: Value, x_top: Value, t_top: Value) -> Value:
    """The two sides' unnormalised probabilities, and the log of their ratio."""
    sharpness = settings_of(rules)[0]
    difference = logit_difference(x, t, x_top, t_top) * sharpness
    return exp((x - x_top) * sharpness), exp((t - t_top) * sharpness), difference


@jit
def normalisers(x_total: Value, t_total: Value, difference: Value) -> Value:
    return 1 / x_total, 1 / t_total, log_ratio(x_total, t_total, difference)


@jit
def divergence_terms(rules: Value, compared: Value, by: Value, FORMULA: constexpr) -> Value:
    """The terms, their slopes, p and q, from what `compare` and `normalisers` give."""
    p, q = compared[0] * by[0], compared[1] * by[1]
    term, slopes = FORMULA((p, q, compared[2] - by[2]), settings_of(rules))
    return term, slopes, p, q
