"""The loops for softmax losses. Each works through a group of rows while it is in cache, and leaves its gradient."""

import math
from typing import Any

from myna.kernels.cpu.functions import exp_below_overflow
from myna.kernels.cpu.simd import load, narrow, prefetch, splat, store, where, wide
from myna.kernels.cpu.sweep import finish, read_scales, settings_of
from myna.kernels.cpu.tiles import (
    FOURTH,
    INPUT,
    LABELS,
    MASKS,
    OWN_WEIGHTS,
    TARGET,
    THIRD,
    VALUES,
    class_weights,
    first_classes,
    groups,
    line,
    load_tile,
    lookahead,
    origin,
    per_class,
    per_row,
    row_max,
    row_sum,
    sheet,
    step_bytes,
    store_tile,
)
from myna.kernels.cpu.variant import FORMULA, LONG, SOFT_LABELS
from myna.kernels.formulas.distributions import dominant, excess, log_ratio, logit_difference, through_softmax
from myna.kernels.formulas.primitives import log1p, maximum, times


def summand(x: Any) -> Any:
    """In a long row, a lane may add up many thousands of equal terms."""
    return wide(x) if LONG else x


def _total(x: Any) -> Any:
    return row_sum(narrow(x) if LONG else x)


def coming(task: Any, start: int, row: int, first: Any, second: Any) -> Any:
    """What a group asks memory for: its place in one stream's next tile, and in another's current one."""
    ahead = lookahead(task, first, start + row + task.tile)
    if second.uncached or not second.address:
        return ahead, step_bytes(task, first), ahead, 0
    return ahead, step_bytes(task, first), lookahead(task, second, start + row), step_bytes(task, second)


def _fetch(wanted: Any, j: int) -> None:
    prefetch(wanted[0] + j * wanted[1])
    prefetch(wanted[2] + j * wanted[3])


def top_of(logits: Any, first: int, step: int, steps: int) -> Any:
    top = splat(-math.inf)
    for j in range(steps):
        top = maximum(top, load(logits, first + j * step))
    return row_max(top)


def exponentiate(logits: Any, exps: Any, first: int, step: int, steps: int, sharpness: float, wanted: Any) -> Any:
    """Fills `exps` with exp(logit - top). Gives the top, and their sum less the 1 that the top itself adds."""
    top, rest, ties = top_of(logits, first, step, steps), summand(splat(0)), splat(0)
    for j in range(steps):
        _fetch(wanted, j)
        shifted = (load(logits, first + j * step) - top) * sharpness
        term = exp_below_overflow(shifted)
        store(exps, first + j * step, term)
        rest += summand(where(shifted == 0, 0.0, term))
        ties += where(shifted == 0, 1.0, 0.0)
    return top, _total(rest) + (row_sum(ties) - 1)


def split_off_label(tile: Any, first: int, step: int, steps: int, top: Any, label: Any, wanted: Any) -> Any:
    """Turns logits into exp(logit - top), with 0 at the label. Gives `gap` and `rest` as in `formulas.labels`."""
    own, rest = splat(0), summand(splat(0))
    column, stride = first_classes()
    for j in range(steps):
        _fetch(wanted, j)
        shifted = load(tile, first + j * step) - top
        other = where(column == label, 0.0, exp_below_overflow(shifted))
        store(tile, first + j * step, other)
        own = where(column == label, shifted, own)
        rest += summand(other)
        column += stride
    return -row_sum(own), _total(rest)


def add_slope(sums: Any, slope: Any, p: Any) -> Any:
    """Adds to the two sums of a row's slopes that `through_softmax` takes."""
    return sums[0] + summand(slope), sums[1] + summand(where(dominant(p), 0.0, slope))


def to_logits(slopes: Any, exps: Any, first: int, step: int, steps: int, row: Any) -> None:
    """Turns a group's slopes to log p into its gradient, in place."""
    sums, rest, mask, scale = row
    inverse, total, minor, factor = 1 / (1 + rest), _total(sums[0]), _total(sums[1]), mask * scale
    for j in range(steps):
        i = first + j * step
        slope = through_softmax(load(slopes, i), load(exps, i) * inverse, rest * inverse, total, minor)
        store(slopes, i, where(mask == 0, 0.0, factor * slope))


def labels(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    tile, weights, steps = sheet(task, scratch, INPUT), class_weights(task, scratch), task.steps
    load_tile(task, task.input, start, rows, scratch, tile, -math.inf)
    masks, values = line(task, scratch, MASKS), line(task, scratch, VALUES)
    row_labels, own_weights = line(task, scratch, LABELS), line(task, scratch, OWN_WEIGHTS)
    scales, settings = read_scales(task, start, rows, scratch), settings_of(task)
    smoothed, share, total_weight = settings[1] != 0, settings[1], summand(splat(0))
    for j in range(steps if smoothed else 0):
        total_weight += summand(per_class(weights, j))
    soft = share * _total(total_weight)
    for row in groups(rows):
        first, step = origin(task, row)
        label, wanted = per_row(row_labels, row), coming(task, start, row, task.input, task.input_grad)
        top, spread = top_of(tile, first, step, steps), summand(splat(0))
        for j in range(steps if smoothed else 0):
            spread += summand(times(per_class(weights, j), share * (load(tile, first + j * step) - top)))
        gap, rest = split_off_label(tile, first, step, steps, top, label, wanted)
        hard = settings[0] * per_row(own_weights, row)
        value, factor, own_slope = FORMULA((gap, rest, hard, soft), settings)
        mask = where((hard == 0) & (soft == 0), 0.0, per_row(masks, row))
        store(values, row, where(mask == 0, 0.0, value - _total(spread)))
        if task.input_grad.address:
            scale, (column, stride) = mask * per_row(scales, row), first_classes()
            for j in range(steps):
                slope = where(column == label, own_slope, factor * load(tile, first + j * step))
                if smoothed:
                    slope -= share * per_class(weights, j)
                store(tile, first + j * step, where(mask == 0, 0.0, scale * slope))
                column += stride
    finish(task, start, rows, scratch, sums)
    store_tile(task, task.input_grad, start, rows, scratch, tile)


def distribution(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ys, exps = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    load_tile(task, task.input, start, rows, scratch, xs, -math.inf)
    if SOFT_LABELS:
        load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    masks, values, weights = line(task, scratch, MASKS), line(task, scratch, VALUES), class_weights(task, scratch)
    scales, settings, steps = read_scales(task, start, rows, scratch), settings_of(task), task.steps
    to_target = task.target_grad.address != 0
    for row in groups(rows):
        first, step = origin(task, row)
        top, rest = exponentiate(
            xs, exps, first, step, steps, 1.0, coming(task, start, row, task.input, task.input_grad)
        )
        inverse, log_total, mask, scale = 1 / (1 + rest), log1p(rest), per_row(masks, row), per_row(scales, row)
        value = summand(splat(0))
        slope_sums = value, value
        if SOFT_LABELS:
            wanted = coming(task, start, row, task.target, task.target_grad)
        for j in range(steps):
            i = first + j * step
            log_p, p = (load(xs, i) - top) - log_total, load(exps, i) * inverse
            if SOFT_LABELS:
                _fetch(wanted, j)
                term, slopes = FORMULA((log_p, p, load(ys, i), per_class(weights, j)), settings)
                if to_target:
                    store(ys, i, times(mask, scale * slopes[1]))
            else:
                term, slopes = FORMULA((log_p, p), settings)
            value += summand(term)
            store(xs, i, slopes[0])
            slope_sums = add_slope(slope_sums, slopes[0], p)
        store(values, row, _total(value))
        if task.input_grad.address:
            to_logits(xs, exps, first, step, steps, (slope_sums, rest, mask, scale))
    finish(task, start, rows, scratch, sums)
    store_tile(task, task.input_grad, start, rows, scratch, xs)
    store_tile(task, task.target_grad, start, rows, scratch, ys)


def divergence(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ts = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET)
    x_exps, t_exps = sheet(task, scratch, THIRD), sheet(task, scratch, FOURTH)
    load_tile(task, task.input, start, rows, scratch, xs, -math.inf)
    load_tile(task, task.target, start, rows, scratch, ts, -math.inf)
    masks, values = line(task, scratch, MASKS), line(task, scratch, VALUES)
    scales, settings, steps = read_scales(task, start, rows, scratch), settings_of(task), task.steps
    sharpness, to_target = settings[0], task.target_grad.address != 0
    for row in groups(rows):
        first, step = origin(task, row)
        x_top, x_rest = exponentiate(
            xs, x_exps, first, step, steps, sharpness, coming(task, start, row, task.input, task.input_grad)
        )
        t_top, t_rest = exponentiate(
            ts, t_exps, first, step, steps, sharpness, coming(task, start, row, task.target, task.target_grad)
        )
        zero = summand(splat(0))
        difference, value, x_sums, t_sums = zero, zero, (zero, zero), (zero, zero)
        for j in range(steps):
            i = first + j * step
            d = logit_difference(load(xs, i), load(ts, i), x_top, t_top) * sharpness
            store(xs, i, d)
            difference += summand(excess(load(x_exps, i), load(t_exps, i), d))
        shift = log_ratio(1 + x_rest, 1 + t_rest, _total(difference))
        x_inverse, t_inverse = 1 / (1 + x_rest), 1 / (1 + t_rest)
        for j in range(steps):
            i = first + j * step
            p, q = load(x_exps, i) * x_inverse, load(t_exps, i) * t_inverse
            term, slopes = FORMULA((p, q, load(xs, i) - shift), settings)
            value += summand(term)
            store(xs, i, slopes[0])
            x_sums = add_slope(x_sums, slopes[0], p)
            if to_target:
                store(ts, i, slopes[1])
                t_sums = add_slope(t_sums, slopes[1], q)
        store(values, row, _total(value))
        mask, scale = per_row(masks, row), sharpness * per_row(scales, row)
        if task.input_grad.address:
            to_logits(xs, x_exps, first, step, steps, (x_sums, x_rest, mask, scale))
        if to_target:
            to_logits(ts, t_exps, first, step, steps, (t_sums, t_rest, mask, scale))
    finish(task, start, rows, scratch, sums)
    store_tile(task, task.input_grad, start, rows, scratch, xs)
    store_tile(task, task.target_grad, start, rows, scratch, ts)
