"""The softmax families on a long row. `weighed` is its mask, its scale, its label and that label's weight."""

# ruff: noqa: RUF005  (Triton cannot unpack into a tuple.)

import triton.language as tl

from myna.kernels.cuda.arguments import load, settings_of, store
from myna.kernels.cuda.classes import (
    compare,
    distribution_terms,
    divergence_terms,
    excess,
    normalisers,
    slope_terms,
    smooth,
    to_logits,
    without_tops,
)
from myna.kernels.cuda.language import Value, add, constexpr, exp, jit, masked, row_sum, zeros
from myna.kernels.cuda.long_rows import first_pass, later_pass, per_lane

_LOWEST = tl.constexpr(-3.4028234663852886e38)  # A lane's first top. Minus infinity less itself would be NaN.


@jit
def _raised(tops: Value, logits: Value) -> Value:
    return tl.maximum(tops, tl.max(logits, 1, keep_dims=True))


@jit
def _write(grad: Value, place: Value, weighed: Value, slope: Value) -> None:
    store(grad, place, masked(weighed[0], weighed[1] * slope), "evict_first")


# Class indices. A lane holds its top and its sum over the other classes.


@jit
def _absorb_others(lanes: Value, part: Value, label: Value) -> Value:
    place, logits = part
    tops = _raised(lanes[0], logits)
    return tops, lanes[1] * exp(lanes[0] - tops) + row_sum(tl.where(place[3] == label, 0.0, exp(logits - tops)))


@jit
def _label_slopes(tensors: Value, rules: Value, part: Value, known: Value, FORMULA: constexpr, T: constexpr) -> Value:
    weighed, label, top, factor, own_slope = known
    place, shifted = part[0], part[1] - top
    term, slope = tl.zeros_like(shifted), tl.where(place[3] == label, own_slope, exp(shifted) * factor)
    if T.SMOOTHED:
        term, slope = smooth(rules, place[1], place[4], shifted, slope)
    _write(tensors.input_grad, place, weighed, slope)
    return (term,)


@jit
def labels(
    tensors: Value, rules: Value, cut: Value, weighed: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    label, settings = weighed[2] - cut[2], settings_of(rules)  # Counted from the body's start.
    own = load(tensors.input, (cut[0], weighed[2], cut[1], label, weighed[2] >= 0), 0.0)
    lanes = tl.full((T.ROWS, 1), _LOWEST, tl.float32), tl.full((T.ROWS, 1), 0, tl.float32)
    tops, rests = first_pass(_absorb_others, lanes, tensors, cut, label, T)
    top = tl.max(tops)
    rest = tl.sum(rests * exp(tops - top))
    value, factor, own_slope = FORMULA((top - own, rest, settings[0] * weighed[3], soft), settings)
    if tensors.input_grad is not None or T.SMOOTHED:
        known = weighed, label, top, factor, own_slope
        spread = later_pass(_label_slopes, 1, "evict_first", tensors, rules, cut, known, FORMULA, T)[0]
        if T.SMOOTHED:
            value += spread
    return value


# One distribution, with or without soft labels. A lane holds its top, and its sum less the 1 that the top adds.


@jit
def _rebase_rest(lanes: Value, tops: Value) -> Value:
    """The lanes' sums against higher tops, in the two parts that `without_tops` gives."""
    below, tied = without_tops(lanes[0] - tops)
    return lanes[1] * (below + tied) + below, tied


@jit
def _absorb_rest(lanes: Value, part: Value, known: Value) -> Value:
    tops = _raised(lanes[0], part[1])
    rest, ties = add(_rebase_rest(lanes, tops), per_lane(without_tops(part[1] - tops)))
    return tops, rest + (ties - 1)


@jit
def _distribution_at(rules: Value, part: Value, softmax: Value, FORMULA: constexpr) -> Value:
    y = part[2] if len(part) == 3 else None
    return distribution_terms(rules, part[0][1], part[0][4], part[1], y, softmax, FORMULA)


@jit
def _distribution_sums(
    tensors: Value, rules: Value, part: Value, known: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    weighed, softmax = known
    term, slopes, p = _distribution_at(rules, part, softmax, FORMULA)
    if tensors.target_grad is not None:
        _write(tensors.target_grad, part[0], weighed, slopes[1])
    return slope_terms(slopes[0], p) + (term,)


@jit
def _distribution_slopes(
    tensors: Value, rules: Value, part: Value, known: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    weighed, softmax, sums = known
    term, slopes, p = _distribution_at(rules, part, softmax, FORMULA)
    _write(tensors.input_grad, part[0], weighed, to_logits(slopes[0], p, sums))
    return (term,)


@jit
def distribution(
    tensors: Value, rules: Value, cut: Value, weighed: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    lanes = tl.full((T.ROWS, 1), _LOWEST, tl.float32), tl.full((T.ROWS, 1), -1, tl.float32)
    lanes = first_pass(_absorb_rest, lanes, tensors, cut, None, T)
    top = tl.max(lanes[0])
    rests, ties = _rebase_rest(lanes, top)
    softmax = top, tl.sum(rests) + (tl.sum(ties) - 1)
    sums = later_pass(_distribution_sums, 4, None, tensors, rules, cut, (weighed, softmax), FORMULA, T)
    if tensors.input_grad is not None:
        later_pass(_distribution_slopes, 1, "evict_first", tensors, rules, cut, (weighed, softmax, sums), FORMULA, T)
    return sums[3]


# Divergences. A lane holds both tops, both totals, and the totals' difference to its last digit.


@jit
def _rebase_pair(rules: Value, lanes: Value, x_tops: Value, t_tops: Value) -> Value:
    x_factor, t_factor, d = compare(rules, lanes[0], lanes[1], x_tops, t_tops)
    difference = lanes[4] * x_factor + lanes[3] * excess(x_factor, t_factor, d)
    return lanes[2] * x_factor, lanes[3] * t_factor, difference


@jit
def _absorb_pair(lanes: Value, part: Value, rules: Value) -> Value:
    _, x, t = part
    x_tops, t_tops = _raised(lanes[0], x), _raised(lanes[1], t)
    x_exp, t_exp, d = compare(rules, x, t, x_tops, t_tops)
    sums = add(_rebase_pair(rules, lanes, x_tops, t_tops), per_lane((x_exp, t_exp, excess(x_exp, t_exp, d))))
    return (x_tops, t_tops) + sums


@jit
def _divergence_at(rules: Value, part: Value, known: Value, FORMULA: constexpr) -> Value:
    return divergence_terms(rules, compare(rules, part[1], part[2], known[1], known[2]), known[3], FORMULA)


@jit
def _divergence_sums(
    tensors: Value, rules: Value, part: Value, known: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    _, slopes, p, q = _divergence_at(rules, part, known, FORMULA)
    return slope_terms(slopes[0], p) + slope_terms(slopes[1], q)


@jit
def _divergence_slopes(
    tensors: Value, rules: Value, part: Value, known: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    term, slopes, p, q = _divergence_at(rules, part, known, FORMULA)
    if T.BALANCED:
        _write(tensors.input_grad, part[0], known[0], slopes[0])
    elif tensors.input_grad is not None or tensors.target_grad is not None:
        _write(tensors.input_grad, part[0], known[0], to_logits(slopes[0], p, known[4]))
        _write(tensors.target_grad, part[0], known[0], to_logits(slopes[1], q, known[5]))
    return (term,)


@jit
def divergence(
    tensors: Value, rules: Value, cut: Value, weighed: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    lowest = tl.full((T.ROWS, 1), _LOWEST, tl.float32)
    lanes = first_pass(_absorb_pair, (lowest, lowest) + zeros(3, T.ROWS, 1), tensors, cut, rules, T)
    x_top, t_top = tl.split(tl.max(tl.join(lanes[0], lanes[1]).reshape(T.ROWS, 2), 0))  # Joined, they share barriers.
    x_totals, t_totals, differences = _rebase_pair(rules, lanes, x_top, t_top)
    x_total, t_total = tl.split(tl.sum(tl.join(x_totals, t_totals).reshape(T.ROWS, 2), 0))
    by = normalisers(x_total, t_total, tl.sum(differences))
    known: Value = (weighed[0], weighed[1] * settings_of(rules)[0]), x_top, t_top, by
    if not T.BALANCED and (tensors.input_grad is not None or tensors.target_grad is not None):
        sums = later_pass(_divergence_sums, 6, None, tensors, rules, cut, known, FORMULA, T)
        known += (sums[0], sums[1], sums[2]), (sums[3], sums[4], sums[5])
    return later_pass(_divergence_slopes, 1, "evict_first", tensors, rules, cut, known, FORMULA, T)[0]
