"""The loops for overlap sums, always across pixels. Forward adds up; backward gets the slopes to the image's sums."""

import math
from typing import Any

from myna.kernels.cpu.simd import LANES, lane_sum, load, splat, store, where, wide
from myna.kernels.cpu.softmax import add_slope, exponentiate, to_logits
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
    sheet,
    store_tile,
)
from myna.kernels.cpu.variant import INDEXED
from myna.kernels.formulas.binary import binary_cross_entropy, sigmoid
from myna.kernels.formulas.distributions import dominant
from myna.kernels.formulas.overlap import overlap, overlap_slope
from myna.kernels.formulas.primitives import log1p, times


def _slopes_to_sums(task: Any, start: int) -> Any:
    return advance(floats(task.upstream.address), start // task.segment * 2 * (task.classes + 1))


def _truth(labels: Any, ys: Any, row: int, k: int, pitch: int) -> Any:
    return where(load(labels, row) == k, 1.0, 0.0) if INDEXED else load(ys, row + k * pitch)


def softmax_overlap(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    load_tile(task, task.input, start, rows, scratch, sheet(task, scratch, INPUT), -math.inf)
    if task.upstream.address:
        _softmax_gradient(task, start, rows, scratch)
    else:
        _softmax_sums(task, start, rows, scratch, sums)


def _softmax_sums(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, ys, exps = sheet(task, scratch, INPUT), sheet(task, scratch, THIRD), sheet(task, scratch, TARGET)
    labels, masks, weights = line(task, scratch, LABELS), line(task, scratch, MASKS), class_weights(task, scratch)
    inverses, misses = line(task, scratch, VALUES), line(task, scratch, OWN_WEIGHTS)
    classes, pitch, settings, surprise = task.classes, task.pitch, settings_of(task), splat(0)
    if not INDEXED:
        load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    for row in range(0, rows, LANES):
        top, rest = exponentiate(xs, exps, row, pitch, classes, 1.0)
        log_total, pixel = log1p(rest), splat(0)
        for k in range(classes):
            log_p = (load(xs, row + k * pitch) - top) - log_total
            pixel -= times(weights[k] * _truth(labels, ys, row, k, pitch), log_p)
        surprise += times(load(masks, row), pixel)
        store(inverses, row, 1 / (1 + rest))
        store(misses, row, rest / (1 + rest))
    sums[VALUE] += lane_sum(surprise)
    for k in range(classes):
        wrong, hit = splat(0), splat(0)
        for row in range(0, rows, LANES):
            p = load(exps, row + k * pitch) * load(inverses, row)
            miss = where(dominant(p), load(misses, row), 1 - p)
            terms = overlap(p, miss, _truth(labels, ys, row, k, pitch), settings)
            wrong += times(load(masks, row), terms[0])
            hit += times(load(masks, row), terms[1])
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)


def _softmax_gradient(task: Any, start: int, rows: int, scratch: Any) -> None:
    xs, ys, exps = sheet(task, scratch, INPUT), sheet(task, scratch, THIRD), sheet(task, scratch, TARGET)
    labels, masks, weights = line(task, scratch, LABELS), line(task, scratch, MASKS), class_weights(task, scratch)
    classes, pitch, settings, slopes = task.classes, task.pitch, settings_of(task), _slopes_to_sums(task, start)
    if not INDEXED:
        load_tile(task, task.target, start, rows, scratch, ys, 0.0)
    for row in range(0, rows, LANES):
        rest = exponentiate(xs, exps, row, pitch, classes, 1.0)[1]
        inverse, slope_sums = 1 / (1 + rest), (wide(splat(0)), wide(splat(0)))
        for k in range(classes):
            p, y = load(exps, row + k * pitch) * inverse, _truth(labels, ys, row, k, pitch)
            slope = p * overlap_slope(y, slopes[2 * k], slopes[2 * k + 1], settings)
            slope -= slopes[2 * classes] * weights[k] * y
            store(xs, row + k * pitch, slope)
            slope_sums = add_slope(slope_sums, slope, p)
        to_logits(xs, exps, row, pitch, classes, (slope_sums, rest, load(masks, row), splat(1)))
    store_tile(task, task.input_grad, start, rows, scratch, xs)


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
        for row in range(0, rows, LANES):
            i = row + k * pitch
            x, y, mask = load(xs, i), load(ys, i), load(inside, row)
            mask, bad = screen(times(mask, load(given, i)) if masked else mask, y, ignore_index, 1.0)
            p, miss, _, _ = sigmoid(x)
            term, term_slopes = binary_cross_entropy((x, y), (0.0, 0.0, 0.0))
            if backward:
                slope = p * miss * overlap_slope(y, slopes[2 * k], slopes[2 * k + 1], settings)
                store(xs, i, times(mask, slope + slopes[2 * classes] * weights[k] * term_slopes[0]))
            else:
                terms = overlap(p, miss, y, settings)
                wrong += times(mask, terms[0])
                hit += times(mask, terms[1])
                surprise += times(mask * weights[k], term)
                count += mask
                faults = where(bad, 1.0, faults)
        sums[VALUE] += lane_sum(surprise)
        sums[COUNT] += lane_sum(count)
        sums[FAULTS] += lane_sum(faults)
        sums[PER_CLASS + 2 * k] += lane_sum(wrong)
        sums[PER_CLASS + 2 * k + 1] += lane_sum(hit)
    store_tile(task, task.input_grad, start, rows, scratch, xs)
