"""The loops for softmax losses. Each works through a group of rows while it is in cache, and leaves the gradient there.

Sums over classes are kept in float64: a lane may add up many thousands of equal terms.
"""

import math
from typing import Any

from myna.kernels.cpu.simd import load, narrow, splat, store, where, wide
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
    origin,
    per_class,
    per_row,
    row_max,
    row_sum,
    sheet,
    store_tile,
)
from myna.kernels.cpu.variant import FORMULA, SOFT_LABELS
from myna.kernels.formulas.distributions import dominant, excess, log_ratio, logit_difference, through_softmax
from myna.kernels.formulas.primitives import exp, log1p, maximum, times


def _total(x: Any) -> Any:
    return row_sum(narrow(x))


def top_of(logits: Any, first: int, step: int, steps: int) -> Any:
    top = splat(-math.inf)
    for j in range(steps):
        top = maximum(top, load(logits, first + j * step))
    return row_max(top)


def exponentiate(logits: Any, exps: Any, first: int, step: int, steps: int, sharpness: float) -> Any:
    """Fills `exps` with exp(logit - top). Gives the top, and their sum less the 1 that the top itself adds."""
    top, rest, ties = top_of(logits, first, step, steps), wide(splat(0)), splat(0)
    for j in range(steps):
        shifted = (load(logits, first + j * step) - top) * sharpness
        term = exp(shifted)
        store(exps, first + j * step, term)
        rest += wide(where(shifted == 0, 0.0, term))
        ties += where(shifted == 0, 1.0, 0.0)
    return top, _total(rest) + (row_sum(ties) - 1)


def add_slope(sums: Any, slope: Any, p: Any) -> Any:
    """Adds to the two sums of a row's slopes that `through_softmax` takes."""
    return sums[0] + wide(slope), sums[1] + wide(where(dominant(p), 0.0, slope))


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
    smoothed, share, total_weight = settings[1] != 0, settings[1], wide(splat(0))
    for j in range(steps if smoothed else 0):
        total_weight += wide(per_class(weights, j))
    soft = share * _total(total_weight)
    for row in groups(rows):
        first, step = origin(task, row)
        top, label = top_of(tile, first, step, steps), per_row(row_labels, row)
        own, rest, spread = splat(0), wide(splat(0)), wide(splat(0))
        column, stride = first_classes()
        for j in range(steps):
            shifted = load(tile, first + j * step) - top
            other = where(column == label, 0.0, exp(shifted))
            store(tile, first + j * step, other)
            own = where(column == label, shifted, own)
            rest += wide(other)
            column += stride
            if smoothed:
                spread += wide(times(per_class(weights, j), share * shifted))
        hard = settings[0] * per_row(own_weights, row)
        value, factor, own_slope = FORMULA((-row_sum(own), _total(rest), hard, soft), settings)
        mask = where((hard == 0) & (soft == 0), 0.0, per_row(masks, row))
        store(values, row, where(mask == 0, 0.0, value - _total(spread)))
        if task.input_grad.address:
            scale, column = mask * per_row(scales, row), first_classes()[0]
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
        top, rest = exponentiate(xs, exps, first, step, steps, 1.0)
        inverse, log_total, mask, scale = 1 / (1 + rest), log1p(rest), per_row(masks, row), per_row(scales, row)
        value = wide(splat(0))
        slope_sums = value, value
        for j in range(steps):
            i = first + j * step
            log_p, p = (load(xs, i) - top) - log_total, load(exps, i) * inverse
            if SOFT_LABELS:
                term, slopes = FORMULA((log_p, p, load(ys, i), per_class(weights, j)), settings)
                if to_target:
                    store(ys, i, times(mask, scale * slopes[1]))
            else:
                term, slopes = FORMULA((log_p, p), settings)
            value += wide(term)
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
        x_top, x_rest = exponentiate(xs, x_exps, first, step, steps, sharpness)
        t_top, t_rest = exponentiate(ts, t_exps, first, step, steps, sharpness)
        zero = wide(splat(0))
        difference, value, x_sums, t_sums = zero, zero, (zero, zero), (zero, zero)
        for j in range(steps):
            i = first + j * step
            d = logit_difference(load(xs, i), load(ts, i), x_top, t_top) * sharpness
            store(xs, i, d)
            difference += wide(excess(load(x_exps, i), load(t_exps, i), d))
        shift = log_ratio(1 + x_rest, 1 + t_rest, _total(difference))
        x_inverse, t_inverse = 1 / (1 + x_rest), 1 / (1 + t_rest)
        for j in range(steps):
            i = first + j * step
            p, q = load(x_exps, i) * x_inverse, load(t_exps, i) * t_inverse
            term, slopes = FORMULA((p, q, load(xs, i) - shift), settings)
            value += wide(term)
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
