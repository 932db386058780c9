"""The loops for losses without a softmax: per element, per box, and on picked log-probabilities."""

from typing import Any

from myna.kernels.cpu.simd import LANES, lane_sum, load, prefetch, splat, store, where
from myna.kernels.cpu.sweep import finish, read_scales, settings_of
from myna.kernels.cpu.task import VALUE, call_move
from myna.kernels.cpu.tiles import (
    FOURTH,
    INPUT,
    LABELS,
    MASKS,
    OWN_WEIGHTS,
    SPARE,
    TARGET,
    THIRD,
    VALUES,
    destination,
    flush,
    in_place,
    line,
    load_tile,
    lookahead,
    read,
    sheet,
    store_tile,
)
from myna.kernels.cpu.variant import FORMULA, THREE_INPUTS
from myna.kernels.formulas.primitives import times


def pointwise(task: Any, start: int, count: int, scratch: Any, sums: Any) -> None:
    first, second, third = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    xs, ys = read(task.input, start, count, first), read(task.target, start, count, second)
    extras = read(task.extra, start, count, third)
    weights = read(task.element_weight, start, count, sheet(task, scratch, FOURTH))
    masks, scales, settings = line(task, scratch, MASKS), read_scales(task, start, count, scratch), settings_of(task)
    values = destination(task.values, start, count, sheet(task, scratch, SPARE))
    x_grads = destination(task.input_grad, start, count, first)
    y_grads = destination(task.target_grad, start, count, second)
    extra_grads = destination(task.extra_grad, start, count, third)
    weighted, to_input = task.element_weight.address != 0, task.input_grad.address != 0
    to_target, to_extra = task.target_grad.address != 0, task.extra_grad.address != 0
    total, x_size, y_size = splat(0), task.input.itemsize, task.target.itemsize
    xs_ahead, ys_ahead = lookahead(task, task.input, start + task.tile), lookahead(task, task.target, start + task.tile)
    grads_ahead = lookahead(task, task.input_grad, start + task.tile) if in_place(task.input_grad, count) else xs_ahead
    for i in range(0, count, LANES):
        prefetch(xs_ahead + i * x_size)
        prefetch(ys_ahead + i * y_size)
        prefetch(grads_ahead + i * x_size)
        mask = times(load(masks, i), load(weights, i)) if weighted else load(masks, i)
        if THREE_INPUTS:
            value, slopes = FORMULA((load(xs, i), load(ys, i), load(extras, i)), settings)
        else:
            value, slopes = FORMULA((load(xs, i), load(ys, i)), settings)
        value, scale = times(mask, value), mask * load(scales, i)
        total += value
        store(values, i, value)
        if to_input:
            store(x_grads, i, where(mask == 0, 0.0, scale * slopes[0]))
        if to_target:
            store(y_grads, i, where(mask == 0, 0.0, scale * slopes[1]))
        if to_extra:
            store(extra_grads, i, where(mask == 0, 0.0, scale * slopes[-1]))
    sums[VALUE] += lane_sum(total)
    flush(task.values, start, count, values)
    flush(task.input_grad, start, count, x_grads)
    flush(task.target_grad, start, count, y_grads)
    flush(task.extra_grad, start, count, extra_grads)


def _coordinates(tile: Any, row: int, pitch: int) -> Any:
    return load(tile, row), load(tile, row + pitch), load(tile, row + 2 * pitch), load(tile, row + 3 * pitch)


def boxes(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    first, second, pitch = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), task.pitch
    load_tile(task, task.input, start, rows, scratch, first, 0.0)
    load_tile(task, task.target, start, rows, scratch, second, 0.0)
    masks, values = line(task, scratch, MASKS), line(task, scratch, VALUES)
    scales, settings = read_scales(task, start, rows, scratch), settings_of(task)
    for row in range(0, rows, LANES):
        value, slopes = FORMULA(_coordinates(first, row, pitch) + _coordinates(second, row, pitch), settings)
        mask = load(masks, row)
        scale = mask * load(scales, row)
        store(values, row, value)
        for k in range(4):
            store(first, row + k * pitch, where(mask == 0, 0.0, scale * slopes[k]))
            store(second, row + k * pitch, where(mask == 0, 0.0, scale * slopes[k + 4]))
    finish(task, start, rows, scratch, sums)
    store_tile(task, task.input_grad, start, rows, scratch, first)
    store_tile(task, task.target_grad, start, rows, scratch, second)


def picks(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    """Touches one element of each row. The gradient comes zeroed."""
    labels, values, slopes = line(task, scratch, LABELS), line(task, scratch, VALUES), sheet(task, scratch, SPARE)
    masks, own_weights = line(task, scratch, MASKS), line(task, scratch, OWN_WEIGHTS)
    scales = read_scales(task, start, rows, scratch)
    call_move(task.input.move, task.input, 0, start, rows, values, labels)
    for row in range(0, rows, LANES):
        weight = -load(own_weights, row)
        store(values, row, times(weight, load(values, row)))
        store(slopes, row, times(times(load(masks, row), weight), load(scales, row)))
    finish(task, start, rows, scratch, sums)
    if task.input_grad.address:
        call_move(task.input_grad.move, task.input_grad, 0, start, rows, slopes, labels)
