"""The loops for overlap sums, always across pixels. Forward adds up; backward gets the slopes to the image's sums."""

import math
from typing import Any

from myna.kernels.cpu.simd import LANES, lane_sum, load, prefetch, splat, store, where
from myna.kernels.cpu.softmax import add_slope, coming, exponentiate, split_off_label, summand, to_logits, top_of
from myna.kernels.cpu.sweep import screen, settings_of
from myna.kernels.cpu.task import COUNT, FAULTS, PER_CLASS, VALUE, advance, floats
from myna.kernels.cpu.tiles import (
    INPUT,
    LABELS,
    MASKS,
    OWN_WEIGHTS,
    SCALES,
    TARGET,
    THIRD,
    VALUES,
    class_weights,
    line,
    load_tile,
    lookahead,
    sheet,
    step_bytes,
    store_tile,
)
from myna.kernels.formulas.binary import binary_cross_entropy, sigmoid
from myna.kernels.formulas.distributions import dominant
from myna.kernels.formulas.labels import cross_entropy
from myna.kernels.formulas.overlap import overlap, overlap_slope
from myna.kernels.formulas.primitives import exp, log1p, times


def _slopes_to_sums(task: Any, start: int) -> Any:
    return advance(floats(task.upstream.address), start // task.segment * 2 * (task.classes + 1))


def label_overlap(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    tile, labels, masks = sheet(task, scratch, INPUT), line(task, scratch, LABELS), line(task, scratch, MASKS)
    classes, pitch, settings, slopes = task.classes, task.pitch, settings_of(task), _slopes_to_sums(task, start)
    own_weights, inverses, owns = (
        line(task, scratch, OWN_WEIGHTS),
        line(task, scratch, VALUES),
        line(task, scratch, SCALES),
    )
    load_tile(task, task.input, start, rows, scratch, tile, -math.inf)
    surprise = splat(0)
    for row in range(0, rows, LANES):
        label, mask, weight = load(labels, row), load(masks, row), load(own_weights, row)
        wanted = coming(task, start, row, task.input, task.input_grad)
        gap, rest = split_off_label(tile, row, pitch, classes, top_of(tile, row, pitch, classes), label, wanted)
        own = exp(-gap)
        inverse = 1 / (own + rest)
        if task.upstream.address:
            _label_gradient(
                advance(tile, row), task, slopes, (label, mask, weight, own * inverse, rest * inverse, inverse)
            )
            continue
        if settings[2]:
            surprise += times(mask * weight, cross_entropy((gap, rest, splat(1), splat(0)), settings)[0])
        store(inverses, row, times(mask, inverse))
        store(owns, row, own)
        store(own_weights, row, rest)
    if task.upstream.address:
        store_tile(task, task.input_grad, start, rows, scratch, tile)
        return
    sums[VALUE] += lane_sum(surprise)
    for k in range(classes):
        elsewhere, hit, miss = splat(0), splat(0), splat(0)
        for row in range(0, rows, LANES):
            inverse, here = load(inverses, row), load(labels, row) == k
            elsewhere += times(inverse, load(tile, row + k * pitch))
            hit = where(here, hit + inverse * load(owns, row), hit)
            miss = where(here, miss + inverse * load(own_weights, row), miss)
        wrong = overlap(elsewhere, 0.0, 0.0, settings)[0] + overlap(hit, miss, 1.0, settings)[0]  # They are linear.
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)


def _label_gradient(others: Any, task: Any, slopes: Any, group: Any) -> None:
    label, mask, weight, own, miss, inverse = group
    classes, pitch, settings = task.classes, task.pitch, settings_of(task)
    on, leak = splat(0), splat(0)
    for k in range(classes):
        on = where(label == k, overlap_slope(1.0, slopes[2 * k], slopes[2 * k + 1], settings), on)
        leak += load(others, k * pitch) * overlap_slope(0.0, slopes[2 * k], slopes[2 * k + 1], settings)
    own_slope, minor = own * on - slopes[2 * classes] * weight, leak * inverse
    at_label, total, scale = mask * (own_slope * miss - own * minor), own_slope + minor, mask * inverse
    for k in range(classes):
        off = overlap_slope(0.0, slopes[2 * k], slopes[2 * k + 1], settings)
        slope = where(label == k, at_label, scale * load(others, k * pitch) * (off - total))
        store(others, k * pitch, where(mask == 0, 0.0, slope))


def soft_overlap(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ys, exps = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    masks, weights = line(task, scratch, MASKS), class_weights(task, scratch)
    classes, pitch, settings, slopes = task.classes, task.pitch, settings_of(task), _slopes_to_sums(task, start)
    load_tile(task, task.input, start, rows, scratch, xs, -math.inf)
    load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    surprise = splat(0)
    for row in range(0, rows, LANES):
        top, rest = exponentiate(
            xs, exps, row, pitch, classes, 1.0, coming(task, start, row, task.input, task.input_grad)
        )
        inverse, mask = 1 / (1 + rest), load(masks, row)
        if task.upstream.address:
            slope_sums = summand(splat(0)), summand(splat(0))
            for k in range(classes):
                p, y = load(exps, row + k * pitch) * inverse, load(ys, row + k * pitch)
                slope = p * overlap_slope(y, slopes[2 * k], slopes[2 * k + 1], settings)
                slope -= slopes[2 * classes] * weights[k] * y
                store(xs, row + k * pitch, slope)
                slope_sums = add_slope(slope_sums, slope, p)
            to_logits(xs, exps, row, pitch, classes, (slope_sums, rest, mask, splat(1)))
            continue
        log_total, pixel = log1p(rest), splat(0)
        for k in range(classes):
            i = row + k * pitch
            p, y = load(exps, i) * inverse, load(ys, i)
            pixel -= times(weights[k] * y, (load(xs, i) - top) - log_total)
            wrong, hit = overlap(p, where(dominant(p), rest * inverse, 1 - p), y, settings)
            store(xs, i, times(mask, wrong))
            store(ys, i, times(mask, hit))
        surprise += times(mask, pixel)
    if task.upstream.address:
        store_tile(task, task.input_grad, start, rows, scratch, xs)
        return
    sums[VALUE] += lane_sum(surprise)
    for k in range(classes):
        wrong, hit = splat(0), splat(0)
        for row in range(0, rows, LANES):
            wrong, hit = wrong + load(xs, row + k * pitch), hit + load(ys, row + k * pitch)
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)


def sigmoid_overlap(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ys, given = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    load_tile(task, task.input, start, rows, scratch, xs, 0.0)
    load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    masked, backward = task.sample_weight.address != 0, task.upstream.address != 0
    if masked:
        load_tile(task, task.sample_weight, start, rows, scratch, given, 0.0)
    inside, weights, slopes = line(task, scratch, MASKS), class_weights(task, scratch), _slopes_to_sums(task, start)
    classes, pitch, settings, ignore_index = task.classes, task.pitch, settings_of(task), task.ignore_index
    sums[COUNT] -= rows  # They were counted as rows, but here each element counts.
    for k in range(classes):
        wrong, hit, surprise, count, faults = splat(0), splat(0), splat(0), splat(0), splat(0)
        xs_ahead = lookahead(task, task.input, start + task.tile) + k * step_bytes(task, task.input)
        ys_ahead = lookahead(task, task.target, start + task.tile) + k * step_bytes(task, task.target)
        d_wrong, d_hit, d_surprise = 0.0, 0.0, 0.0
        if backward:
            d_wrong, d_hit, d_surprise = slopes[2 * k], slopes[2 * k + 1], slopes[2 * classes] * weights[k]
        for row in range(0, rows, LANES):
            prefetch(xs_ahead + row * task.input.itemsize)
            prefetch(ys_ahead + row * task.target.itemsize)
            i = row + k * pitch
            x, y, mask = load(xs, i), load(ys, i), load(inside, row)
            mask, bad = screen(times(mask, load(given, i)) if masked else mask, y, ignore_index, 1.0)
            p, miss, _, _ = sigmoid(x)
            if backward:
                slope = p * miss * overlap_slope(y, d_wrong, d_hit, settings)
                if settings[2]:
                    slope += d_surprise * binary_cross_entropy((x, y), (0.0, 0.0, 0.0))[1][0]
                store(xs, i, times(mask, slope))
                continue
            terms = overlap(p, miss, y, settings)
            wrong += times(mask, terms[0])
            hit += times(mask, terms[1])
            count += mask
            faults = where(bad, 1.0, faults)
            if settings[2]:
                surprise += times(mask * weights[k], binary_cross_entropy((x, y), (0.0, 0.0, 0.0))[0])
        sums[VALUE] += lane_sum(surprise)
        sums[COUNT] += lane_sum(count)
        sums[FAULTS] += lane_sum(faults)
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)
    store_tile(task, task.input_grad, start, rows, scratch, xs)
