"""How a kernel's values become one number, and an upstream gradient the scale of its slopes.

Each program leaves a partial sum, and one small kernel adds those up in a fixed order.
"""

from typing import Any, NamedTuple

import triton.language as tl

from myna.kernels.cuda.arguments import load, row_place, sample_weights, screen, store, weigh_rows
from myna.kernels.cuda.language import Value, constexpr, jit, times

COUNT_PROGRAMS = tl.constexpr(256)


class Mean(NamedTuple):
    """A reduced loss's arguments."""

    out: Any  # The loss.
    sums: Any  # A loss and a count per program. None if no loss is wanted.
    known: float  # The denominator, or with `found` what it would be if nothing were masked.
    found: Any  # Where forward leaves a denominator that depends on the data.
    counts: Any  # That denominator's partial sums, if they were taken beforehand.
    upstream: Any  # Forward ignores its value.
    seen: Any  # Host memory in which backward leaves the next guess.
    guess: float  # The upstream gradient that forward assumes. NaN if it writes no gradient.
    forward: float  # 1 or 0. Triton does not specialise on a float, so both directions can run the very same binary.


UNREDUCED = Mean(None, None, 0.0, None, None, None, None, 0.0, 0.0)


@jit
def _ratio(total: Value, count: Value) -> Value:
    return tl.where(count == 0, 0.0, total / count)


@jit
def begin(mean: Value) -> Value:
    """The gradient's scale, and whether there is work: backward has none if forward guessed right."""
    if mean.upstream is None:
        scale, needed = 1.0, True
    else:
        forward = tl.cast(mean.forward, tl.float32) == 1
        upstream = tl.where(forward, mean.guess, tl.load(mean.upstream))
        count, right_guess = tl.cast(mean.known, tl.float32), upstream
        if mean.counts is not None:
            count = tl.sum(tl.load(mean.counts + tl.arange(0, COUNT_PROGRAMS)))
        elif mean.found is not None:  # Forward takes it that nothing is masked. If something was, no guess is right.
            count = tl.where(forward, count, tl.load(mean.found))
            right_guess = tl.where(count == mean.known, upstream, float("nan"))
        if mean.seen is not None:
            tl.store(mean.seen, right_guess, (tl.program_id(0) == 0) & ~forward)
        scale, needed = _ratio(upstream, count), forward | (right_guess != mean.guess)
    return scale, needed


@jit
def scales(tensors: Value, place: Value, mask: Value, scale: Value) -> Value:
    """What each row's slopes are multiplied by."""
    if tensors.upstream is not None:
        scale = load(tensors.upstream, place, 0.0)
    return mask * scale


@jit
def open_rows(tensors: Value, rules: Value, place: Value, scale: Value, T: constexpr) -> Value:
    """(mask, scale, label, the label's weight) of some rows, and what they add to the denominator."""
    mask, label, own_weight, count = weigh_rows(tensors, rules, place, T)
    if not T.SMOOTHED:  # Unsmoothed, a label of weight 0 masks its row.
        mask = tl.where(count == 0, 0.0, mask)
    return (mask, scales(tensors, place, mask, scale), label, own_weight), count


@jit
def close_rows(tensors: Value, place: Value, mask: Value, value: Value) -> Value:
    value = times(mask, value)
    store(tensors.unreduced, place, value)
    return value


@jit
def _conclude(out: Value, found: Value, known: Value, loss: Value, count: Value) -> None:
    if found is None:
        tl.store(out, _ratio(loss, tl.cast(known, tl.float32)))
    else:
        tl.store(out, _ratio(loss, count))
        tl.store(found, count)


@jit
def end(mean: Value, loss: Value, count: Value) -> None:
    if mean.sums is not None:
        tl.store(mean.sums + 2 * tl.program_id(0), loss)
        tl.store(mean.sums + 2 * tl.program_id(0) + 1, 0.0 if mean.found is None else count)
        if (tl.num_programs(0) == 1) & (tl.cast(mean.forward, tl.float32) == 1):  # Saves the launch of `finish`.
            _conclude(mean.out, mean.found, mean.known, loss, count)


@jit
def finish(sums: Value, out: Value, found: Value, known: Value, programs: Value, BLOCK: constexpr) -> None:
    i = tl.arange(0, BLOCK)[:, None]
    parts = tl.load(sums + 2 * i + tl.arange(0, 2)[None, :], i < programs, 0)
    loss, count = tl.split(tl.sum(parts.to(tl.float64), 0))
    _conclude(out, found, known, loss, count)


@jit
def count_ahead(counts: Value, tensors: Value, rules: Value, rows: Value, T: constexpr) -> None:
    """The denominator's partial sums, for a gradient that cannot wait for the loss."""
    totals = tl.full((4096,), 0, tl.float32)
    for block in range(tl.program_id(0), (rows - 1) // 4096 + 1, tl.num_programs(0)):
        row = tl.cast(block, tl.int64) * 4096 + tl.arange(0, 4096)
        place = row_place(row, row < rows)
        if rules.limit is None:
            totals += weigh_rows(tensors, rules, place, T)[3]
        else:
            totals += screen(rules, sample_weights(tensors, place), load(tensors.target, place, 0.0))[0]
    tl.store(counts + tl.program_id(0), tl.sum(totals))
