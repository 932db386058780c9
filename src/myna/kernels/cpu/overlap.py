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
    TARGET,
    THIRD,
    VALUES,
    class_weights,
    line,
    load_tile,
    lookahead,
    read_tile,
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
    load_tile(task, task.input, start, rows, scratch, sheet(task, scratch, INPUT), -math.inf)
    if task.upstream.address:
        _label_gradient(task, start, rows, scratch)
    else:
        _label_sums(task, start, rows, scratch, sums)


def _label_softmax(task: Any, start: int, row: int, tile: Any, label: Any) -> Any:
    """Leaves the other classes' exp in the tile. Gives `gap`, `rest`, the label's own exp and 1 / their total."""
    top, wanted = top_of(tile, row, task.pitch, task.classes), coming(task, start, row, task.input, task.input_grad)
    gap, rest = split_off_label(tile, row, task.pitch, task.classes, top, label, wanted)
    own = exp(-gap)
    return gap, rest, own, 1 / (own + rest)


def _label_sums(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    tile, labels, masks = sheet(task, scratch, INPUT), line(task, scratch, LABELS), line(task, scratch, MASKS)
    weights, inverses = line(task, scratch, OWN_WEIGHTS), line(task, scratch, VALUES)
    hits, misses = sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    pitch, settings, surprise = task.pitch, settings_of(task), splat(0)
    for row in range(0, rows, LANES):
        gap, rest, own, inverse = _label_softmax(task, start, row, tile, load(labels, row))
        mask = load(masks, row)
        if settings[2]:
            surprise += times(mask * load(weights, row), cross_entropy((gap, rest, splat(1), splat(0)), settings)[0])
        store(inverses, row, times(mask, inverse))
        store(hits, row, mask * inverse * own)
        store(misses, row, mask * inverse * rest)
    sums[VALUE] += lane_sum(surprise)
    for k in range(task.classes):
        elsewhere, hit, miss = splat(0), splat(0), splat(0)
        for row in range(0, rows, LANES):
            here = load(labels, row) == k
            elsewhere += times(load(inverses, row), load(tile, row + k * pitch))
            hit, miss = where(here, hit + load(hits, row), hit), where(here, miss + load(misses, row), miss)
        wrong = overlap(elsewhere, 0.0, 0.0, settings)[0] + overlap(hit, miss, 1.0, settings)[0]  # They are linear.
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)


def _label_gradient(task: Any, start: int, rows: int, scratch: Any) -> None:
    tile, labels, masks = sheet(task, scratch, INPUT), line(task, scratch, LABELS), line(task, scratch, MASKS)
    classes, pitch, settings, slopes = task.classes, task.pitch, settings_of(task), _slopes_to_sums(task, start)
    weights, on, off = line(task, scratch, OWN_WEIGHTS), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    for k in range(classes):  # The slope to a class's probability, on its own pixels and off them.
        on[k] = overlap_slope(1.0, slopes[2 * k], slopes[2 * k + 1], settings)
        off[k] = overlap_slope(0.0, slopes[2 * k], slopes[2 * k + 1], settings)
    for row in range(0, rows, LANES):
        label, mask = load(labels, row), load(masks, row)
        _, rest, own, inverse = _label_softmax(task, start, row, tile, label)
        chosen, minor, column = splat(0), splat(0), splat(0)
        for k in range(classes):
            chosen, column = where(label == column, on[k], chosen), column + 1
            minor += load(tile, row + k * pitch) * off[k]
        own_slope, minor = own * inverse * chosen - slopes[2 * classes] * load(weights, row), minor * inverse
        scale, total, column = mask * inverse, own_slope + minor, splat(0)
        at_label = scale * (own_slope * rest - own * minor)
        for k in range(classes):
            slope = where(label == column, at_label, scale * load(tile, row + k * pitch) * (off[k] - total))
            store(tile, row + k * pitch, where(mask == 0, 0.0, slope))
            column += 1
    store_tile(task, task.input_grad, start, rows, scratch, tile)


def soft_overlap(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ys, exps = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    masks, weights = line(task, scratch, MASKS), class_weights(task, scratch)
    classes, pitch, settings, slopes = task.classes, task.pitch, settings_of(task), _slopes_to_sums(task, start)
    load_tile(task, task.input, start, rows, scratch, xs, -math.inf)
    load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    surprise = splat(0)
    for row in range(0, rows, LANES):
        wanted = coming(task, start, row, task.input, task.input_grad)
        top, rest = exponentiate(xs, exps, row, pitch, classes, 1.0, wanted)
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
    tile, given = sheet(task, scratch, INPUT), sheet(task, scratch, THIRD)
    xs = read_tile(task, task.input, start, rows, scratch, tile)
    ys = read_tile(task, task.target, start, rows, scratch, sheet(task, scratch, TARGET))
    masked, backward = task.sample_weight.address != 0, task.upstream.address != 0
    if masked:
        load_tile(task, task.sample_weight, start, rows, scratch, given, 0.0)
    inside, weights, slopes = line(task, scratch, MASKS), class_weights(task, scratch), _slopes_to_sums(task, start)
    classes, pitch, settings, ignore_index = task.classes, task.pitch, settings_of(task), task.ignore_index
    x_size, y_size = task.input.itemsize, task.target.itemsize
    sums[COUNT] -= rows  # They were counted as rows, but here each element counts.
    for k in range(classes):
        wrong, hit, surprise, count, faults = splat(0), splat(0), splat(0), splat(0), splat(0)
        xs_ahead = lookahead(task, task.input, start + task.tile) + k * step_bytes(task, task.input)
        ys_ahead = lookahead(task, task.target, start + task.tile) + k * step_bytes(task, task.target)
        d_wrong, d_hit, d_surprise, weight = 0.0, 0.0, 0.0, weights[k]
        if backward:
            d_wrong, d_hit, d_surprise = slopes[2 * k], slopes[2 * k + 1], slopes[2 * classes] * weight
        for row in range(0, rows, LANES):
            prefetch(xs_ahead + row * x_size)
            prefetch(ys_ahead + row * y_size)
            i = row + k * pitch
            x, y, mask = load(xs, i), load(ys, i), load(inside, row)
            mask, bad = screen(times(mask, load(given, i)) if masked else mask, y, ignore_index, 1.0)
            p, miss, _, _ = sigmoid(x)
            if backward:
                slope = p * miss * overlap_slope(y, d_wrong, d_hit, settings)
                if settings[2]:
                    slope += d_surprise * binary_cross_entropy((x, y), (0.0, 0.0, 0.0))[1][0]
                store(tile, i, times(mask, slope))
                continue
            terms = overlap(p, miss, y, settings)
            wrong += times(mask, terms[0])
            hit += times(mask, terms[1])
            count += mask
            faults = where(bad, 1.0, faults)
            if settings[2]:
                surprise += times(mask * weight, binary_cross_entropy((x, y), (0.0, 0.0, 0.0))[0])
        sums[VALUE] += lane_sum(surprise)
        sums[COUNT] += lane_sum(count)
        sums[FAULTS] += lane_sum(faults)
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)
    store_tile(task, task.input_grad, start, rows, scratch, tile)
