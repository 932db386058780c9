"""The loops for overlap sums, on tiles of short rows. The gradient needs the finished sums, so it has its own kernel.

A group is an image or the whole batch. Its sums are (wrong, hit) per class, then (cross-entropy, its count).
"""

import triton.language as tl

from myna.kernels.cuda.arguments import (
    class_weights,
    load,
    report,
    sample_weights,
    screen,
    settings_of,
    store,
    weigh_rows,
)
from myna.kernels.cuda.classes import dominant
from myna.kernels.cuda.language import Value, add, constexpr, exp, jit, log1p, masked, row_sum, shared, times, zeros
from myna.kernels.cuda.softmax import against_label, softmax_of, store_through_softmax, top_of
from myna.kernels.cuda.tiles import load_chunks, locate
from myna.kernels.formulas import binary, labels, overlap

_binary_cross_entropy = shared(binary.binary_cross_entropy)
_cross_entropy = shared(labels.cross_entropy)
_overlap = shared(overlap.overlap)
_overlap_slope = shared(overlap.overlap_slope)
_sigmoid = shared(binary.sigmoid)


@jit
def overlap_sums(
    sums: Value, tensors: Value, rules: Value, extent: Value, programs: Value, FAMILY: constexpr, T: constexpr
) -> None:
    """Each group has `extent.tiles` tiles and `programs` programs, each of which writes its own set of sums."""
    group = tl.program_id(0) // programs
    per_class, whole = zeros(2 * ((T.C + T.K - 1) // T.K), T.ROWS, T.K), zeros(2, T.ROWS, 1)
    for tile in range(tl.program_id(0) % programs, extent.tiles, programs):
        place, chunks = locate(group * extent.tiles + tile, extent, T)
        terms, totals = FAMILY(tensors, rules, place, chunks, T)
        per_class, whole = add(per_class, terms), add(whole, totals)
    mine = sums + tl.program_id(0).to(tl.int64) * (2 * T.C + 2)
    for k in tl.static_range(len(per_class)):
        column = k // 2 * T.K + tl.arange(0, T.K)
        tl.store(mine + 2 * column + k % 2, tl.sum(per_class[k], 0), column < T.C)
    tl.store(mine + 2 * T.C, tl.sum(whole[0]))
    tl.store(mine + 2 * T.C + 1, tl.sum(whole[1]))


@jit
def overlap_gradient(
    upstream: Value, tensors: Value, rules: Value, extent: Value, FAMILY: constexpr, T: constexpr
) -> None:
    """A program takes one tile."""
    place, chunks = locate(tl.program_id(0), extent, T)
    FAMILY(upstream + (tl.program_id(0) // extent.tiles).to(tl.int64) * (2 * T.C + 2), tensors, rules, place, chunks, T)


@jit
def _slope_to_p(upstream: Value, rules: Value, column: Value, y: Value, T: constexpr) -> Value:
    d_wrong, d_hit = (
        tl.load(upstream + 2 * column, column < T.C, 0),
        tl.load(upstream + 2 * column + 1, column < T.C, 0),
    )
    return _overlap_slope(y, d_wrong, d_hit, settings_of(rules))


@jit
def label_terms(tensors: Value, rules: Value, place: Value, chunks: Value, T: constexpr) -> Value:
    mask, label, _own_weight, count = weigh_rows(tensors, rules, place, T)
    _, others, gap, rest = against_label(load_chunks(tensors.input, chunks, float("-inf")), chunks, label, T)
    settings = settings_of(rules)
    surprise, inverse, own_slope = _cross_entropy((gap, rest, 1.0, 0.0), settings)
    own_wrong, own_hit = _overlap(exp(-gap) * inverse, -own_slope, 1.0, settings)
    per_other = mask * _overlap(inverse, 0.0, 0.0, settings)[0]  # Off the label, `wrong` is proportional to p.
    terms: Value = ()
    for j in tl.static_range(len(chunks)):
        hit = chunks[0][1] == label - j * T.K
        terms += (
            tl.where(hit, mask * own_wrong, masked(mask, per_other * others[j])),
            tl.where(hit, mask * own_hit, 0.0),
        )
    return terms, (times(count, surprise), count)


@jit
def soft_terms(tensors: Value, rules: Value, place: Value, chunks: Value, T: constexpr) -> Value:
    logits, mask = load_chunks(tensors.input, chunks, float("-inf")), sample_weights(tensors, place)
    top, rest = softmax_of(logits, T)
    inverse, log_total, surprise = 1 / (1 + rest), log1p(rest), tl.full((T.ROWS, T.K), 0, tl.float32)
    terms: Value = ()
    for j in tl.static_range(len(chunks)):
        column, p, y = chunks[j][1], exp(logits[j] - top) * inverse, load(tensors.target, chunks[j], 0.0)
        wrong, hit = _overlap(p, tl.where(dominant(p), rest * inverse, 1 - p), y, settings_of(rules))
        terms += times(mask, wrong), times(mask, hit)
        surprise -= times(class_weights(rules, column, column < T.C) * y, (logits[j] - top) - log_total)
    return terms, (times(mask, row_sum(surprise)), mask)


@jit
def softmax_slopes(upstream: Value, tensors: Value, rules: Value, place: Value, chunks: Value, T: constexpr) -> None:
    mask, label, own_weight, _ = weigh_rows(tensors, rules, place, T)
    logits, d_surprise = load_chunks(tensors.input, chunks, float("-inf")), tl.load(upstream + 2 * T.C)
    top, total = top_of(logits), tl.full((T.ROWS, T.K), 0, tl.float32)
    for j in tl.static_range(len(chunks)):
        total += exp(logits[j] - top)
    inverse = 1 / row_sum(total)
    slopes: Value = ()
    ps: Value = ()
    for j in tl.static_range(len(chunks)):
        column, p = chunks[j][1], exp(logits[j] - top) * inverse
        if T.INDEXED:
            y, weight = (column == label).to(tl.float32), own_weight
        else:
            y, weight = load(tensors.target, chunks[j], 0.0), class_weights(rules, column, column < T.C)
        slopes += (p * _slope_to_p(upstream, rules, column, y, T) - d_surprise * weight * y,)
        ps += (p,)
    store_through_softmax(tensors.input_grad, chunks, slopes, ps, (mask, mask), T)


@jit
def _sigmoid_chunk(tensors: Value, rules: Value, place: Value, T: constexpr) -> Value:
    x, y = load(tensors.input, place, 0.0), load(tensors.target, place, 0.0)
    mask, bad = screen(rules, sample_weights(tensors, place), y)
    report(rules, y, bad)
    p, miss, _, _ = _sigmoid(x)
    surprise, slopes = _binary_cross_entropy((x, y), (0.0,))
    return mask, y, p, miss, class_weights(rules, place[1], place[1] < T.C), surprise, slopes[0]


@jit
def sigmoid_terms(tensors: Value, rules: Value, place: Value, chunks: Value, T: constexpr) -> Value:
    totals = zeros(2, T.ROWS, T.K)
    terms: Value = ()
    for j in tl.static_range(len(chunks)):
        mask, y, p, miss, weight, surprise, _ = _sigmoid_chunk(tensors, rules, chunks[j], T)
        wrong, hit = _overlap(p, miss, y, settings_of(rules))
        terms += times(mask, wrong), times(mask, hit)
        totals = add(totals, (times(mask * weight, surprise), mask))
    return terms, (row_sum(totals[0]), row_sum(totals[1]))


@jit
def sigmoid_slopes(upstream: Value, tensors: Value, rules: Value, place: Value, chunks: Value, T: constexpr) -> None:
    d_surprise = tl.load(upstream + 2 * T.C)
    for j in tl.static_range(len(chunks)):
        mask, y, p, miss, weight, _, surprise_slope = _sigmoid_chunk(tensors, rules, chunks[j], T)
        slope = p * miss * _slope_to_p(upstream, rules, chunks[j][1], y, T) + d_surprise * weight * surprise_slope
        store(tensors.input_grad, chunks[j], times(mask, slope))
