"""Cross-entropy under noise on a tile of short rows. It holds one draw at a time."""

import triton.language as tl

from myna.kernels.cuda.arguments import settings_of, store
from myna.kernels.cuda.language import Value, constexpr, exp, jit, masked, shared, zeros
from myna.kernels.cuda.softmax import against_label, top_of
from myna.kernels.cuda.tiles import load_chunks
from myna.kernels.formulas import labels
from myna.kernels.formulas import noisy as formulas

_add_draw = shared(formulas.add_draw)
_cross_entropy = shared(labels.cross_entropy)
_surprise_of_mean = shared(formulas.surprise_of_mean)


@jit
def _noise(rules: Value, place: Value, draw: Value, T: constexpr) -> Value:
    """Reads the pool as `formulas.noisy` says, with the remainders of the draw and of the class taken apart."""
    pool, _, period, wrap = rules.noise
    start = tl.cast(draw // 2, tl.int64) * T.C * period % wrap + place[1].to(tl.int64) * period % wrap
    start = tl.where(start >= wrap, start - wrap, start)
    return tl.load(pool + start + (place[0] & (period - 1)), place[4], 0.0) * (1 - 2 * (draw % 2))


@jit
def noisy(
    tensors: Value, rules: Value, chunks: Value, rows: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    mask, scale, label, _ = rows
    logits, log_variances = load_chunks(tensors.input, chunks, float("-inf")), load_chunks(tensors.extra, chunks, 0.0)
    top = top_of(logits)  # Noise added to a large common offset would be rounded.
    x_slopes, spread_slopes = zeros(len(chunks), T.ROWS, T.K), zeros(len(chunks), T.ROWS, T.K)
    least = tl.full((T.ROWS, 1), 3e38, tl.float32)
    total, missed = zeros(2, T.ROWS, 1)
    for draw in range(rules.noise[1]):
        shakes: Value = ()
        drawn: Value = ()
        for j in tl.static_range(len(chunks)):
            shakes += (exp(0.5 * log_variances[j]) * _noise(rules, chunks[j], draw, T),)
            drawn += ((logits[j] - top) + shakes[j],)
        _top, others, gap, rest = against_label(drawn, chunks, label, T)
        surprise, factor, own_slope = _cross_entropy((gap, rest, 1.0, 0.0), settings_of(rules))
        least, kept, p = _add_draw(least, surprise)
        total, missed = total * kept + p, missed - own_slope
        new_x: Value = ()
        new_spread: Value = ()
        for j in tl.static_range(len(chunks)):
            slope = p * tl.where(chunks[j][1] == label, own_slope, factor * others[j])
            new_x += (x_slopes[j] * kept + slope,)
            new_spread += (spread_slopes[j] * kept + slope * shakes[j],)
        x_slopes, spread_slopes = new_x, new_spread
    for k in tl.static_range(len(chunks)):
        store(tensors.input_grad, chunks[k], masked(mask, scale / total * x_slopes[k]))
        store(tensors.extra_grad, chunks[k], masked(mask, 0.5 * scale / total * spread_slopes[k]))
    return _surprise_of_mean(least, total, missed, tl.cast(rules.noise[1], tl.float32))
