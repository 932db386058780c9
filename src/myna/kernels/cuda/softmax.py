"""The softmax families on a tile of short rows."""

# ruff: noqa: RUF005  (Triton cannot unpack into a tuple.)

import triton.language as tl

from myna.kernels.cuda.arguments import settings_of, store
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
from myna.kernels.cuda.tiles import load_chunks


@jit
def top_of(logits: Value) -> Value:
    """It drops NaN, which comes back in the sum of exponentials."""
    top = logits[0]
    for j in tl.static_range(1, len(logits)):
        top = tl.maximum(top, logits[j])
    return tl.max(top, 1, keep_dims=True)


@jit
def against_label(logits: Value, chunks: Value, label: Value, T: constexpr) -> Value:
    """The top logit, exp(logit - top) with 0 at the label, and `gap` and `rest` as `formulas.labels` has them."""
    top = top_of(logits)
    own, rest = zeros(2, T.ROWS, T.K)
    others: Value = ()
    for j in tl.static_range(len(logits)):
        hit = chunks[0][1] == label - j * T.K
        others += (tl.where(hit, 0.0, exp(logits[j] - top)),)
        own = tl.where(hit, logits[j] - top, own)  # A gather would drag every chunk through shared memory.
        rest += others[j]
    return top, others, -row_sum(own), row_sum(rest)


@jit
def softmax_of(logits: Value, T: constexpr) -> Value:
    """The top logit, and the sum of exp(logit - top) less 1."""
    top, sums = top_of(logits), zeros(2, T.ROWS, T.K)
    for j in tl.static_range(len(logits)):
        sums = add(sums, without_tops(logits[j] - top))
    return top, row_sum(sums[0]) + (row_sum(sums[1]) - 1)


@jit
def store_through_softmax(grad: Value, chunks: Value, slopes: Value, ps: Value, rows: Value, T: constexpr) -> None:
    """Writes the gradient to the logits, given the slopes to log p. `rows` starts with the mask and the scale."""
    if grad is not None:
        sums = zeros(3, T.ROWS, T.K)
        for j in tl.static_range(len(chunks)):
            sums = add(sums, slope_terms(slopes[j], ps[j]))
        totals = row_sum(sums[0]), row_sum(sums[1]), row_sum(sums[2])
        for j in tl.static_range(len(chunks)):
            slope = slopes[j] if T.BALANCED else to_logits(slopes[j], ps[j], totals)
            store(grad, chunks[j], masked(rows[0], rows[1] * slope))


@jit
def labels(
    tensors: Value, rules: Value, chunks: Value, rows: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    mask, scale, label, own_weight = rows
    logits, settings = load_chunks(tensors.input, chunks, float("-inf")), settings_of(rules)
    top, others, gap, rest = against_label(logits, chunks, label, T)
    value, factor, own_slope = FORMULA((gap, rest, settings[0] * own_weight, soft), settings)
    spread = tl.full((T.ROWS, T.K), 0, tl.float32)
    for j in tl.static_range(len(chunks)):
        slope = tl.where(chunks[0][1] == label - j * T.K, own_slope, others[j] * factor)
        if T.SMOOTHED:
            term, slope = smooth(rules, chunks[j][1], chunks[j][1] < T.C, logits[j] - top, slope)
            spread += term
        store(tensors.input_grad, chunks[j], masked(mask, scale * slope))
    return value + row_sum(spread) if T.SMOOTHED else value


@jit
def distribution(
    tensors: Value, rules: Value, chunks: Value, rows: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    logits = load_chunks(tensors.input, chunks, float("-inf"))
    if tensors.target is not None:
        ys = load_chunks(tensors.target, chunks, 0.0)
    softmax, value = softmax_of(logits, T), tl.full((T.ROWS, T.K), 0, tl.float32)
    x_slopes: Value = ()
    ps: Value = ()
    for j in tl.static_range(len(chunks)):
        y = None if tensors.target is None else ys[j]
        term, slopes, p = distribution_terms(rules, chunks[j][1], chunks[j][1] < T.C, logits[j], y, softmax, FORMULA)
        value, x_slopes, ps = value + term, x_slopes + (slopes[0],), ps + (p,)
        if tensors.target_grad is not None:
            store(tensors.target_grad, chunks[j], masked(rows[0], rows[1] * slopes[1]))
    store_through_softmax(tensors.input_grad, chunks, x_slopes, ps, rows, T)
    return row_sum(value)


@jit
def divergence(
    tensors: Value, rules: Value, chunks: Value, rows: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    xs, ts = load_chunks(tensors.input, chunks, float("-inf")), load_chunks(tensors.target, chunks, float("-inf"))
    x_top, t_top, sums = top_of(xs), top_of(ts), zeros(3, T.ROWS, T.K)
    compared: Value = ()
    for j in tl.static_range(len(chunks)):
        x_exp, t_exp, d = compare(rules, xs[j], ts[j], x_top, t_top)
        compared += ((x_exp, t_exp, d),)
        sums = add(sums, (x_exp, t_exp, excess(x_exp, t_exp, d)))
    by, value = normalisers(row_sum(sums[0]), row_sum(sums[1]), row_sum(sums[2])), tl.zeros_like(sums[0])
    x_slopes: Value = ()
    t_slopes: Value = ()
    ps: Value = ()
    qs: Value = ()
    for j in tl.static_range(len(chunks)):
        term, slopes, p, q = divergence_terms(rules, compared[j], by, FORMULA)
        value, ps, qs = value + term, ps + (p,), qs + (q,)
        x_slopes, t_slopes = x_slopes + (slopes[0],), t_slopes + (slopes[1],)
    scaled = rows[0], rows[1] * settings_of(rules)[0]
    store_through_softmax(tensors.input_grad, chunks, x_slopes, ps, scaled, T)
    store_through_softmax(tensors.target_grad, chunks, t_slopes, qs, scaled, T)
    return row_sum(value)
