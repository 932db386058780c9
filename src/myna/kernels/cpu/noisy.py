"""The loop for cross-entropy under noise, always across rows. It holds one draw at a time."""

from typing import Any

from myna.kernels.cpu.simd import LANES, load, splat, store, where
from myna.kernels.cpu.softmax import top_of
from myna.kernels.cpu.sweep import finish, read_scales, settings_of
from myna.kernels.cpu.task import advance, floats
from myna.kernels.cpu.tiles import INPUT, LABELS, MASKS, TARGET, THIRD, VALUES, line, load_tile, sheet, store_tile
from myna.kernels.formulas.labels import cross_entropy
from myna.kernels.formulas.noisy import add_draw, surprise_of_mean
from myna.kernels.formulas.primitives import exp, maximum

COLUMNS = 6  # Vectors that a group needs per class.
_LOGIT, _STD, _SHAKE, _DRAWN, _SLOPE, _SPREAD_SLOPE = range(0, COLUMNS * LANES, LANES)
_STEP = COLUMNS * LANES


def noisy(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    xs, spreads, work = sheet(task, scratch, INPUT), sheet(task, scratch, TARGET), sheet(task, scratch, THIRD)
    load_tile(task, task.input, start, rows, scratch, xs, 0.0)
    load_tile(task, task.extra, start, rows, scratch, spreads, 0.0)
    labels, masks, values = line(task, scratch, LABELS), line(task, scratch, MASKS), line(task, scratch, VALUES)
    scales, classes, pitch = read_scales(task, start, rows, scratch), task.classes, task.pitch
    for row in range(0, rows, LANES):
        top = top_of(xs, row, pitch, classes)  # Noise added to a large common offset would be rounded.
        for k in range(classes):
            store(work, k * _STEP + _LOGIT, load(xs, row + k * pitch) - top)
            store(work, k * _STEP + _STD, exp(0.5 * load(spreads, row + k * pitch)))
            store(work, k * _STEP + _SLOPE, splat(0))
            store(work, k * _STEP + _SPREAD_SLOPE, splat(0))
        pool = advance(floats(task.element_weight.address), (start + row) % int(task.setting1))
        value, total = _draw(work, classes, pool, load(labels, row), settings_of(task))
        store(values, row, value)
        mask = load(masks, row)
        scale = mask * load(scales, row) / total
        for k in range(classes):
            store(xs, row + k * pitch, where(mask == 0, 0.0, scale * load(work, k * _STEP + _SLOPE)))
            store(spreads, row + k * pitch, where(mask == 0, 0.0, 0.5 * scale * load(work, k * _STEP + _SPREAD_SLOPE)))
    finish(task, start, rows, scratch, sums)
    store_tile(task, task.input_grad, start, rows, scratch, xs)
    store_tile(task, task.extra_grad, start, rows, scratch, spreads)


def _draw(work: Any, classes: int, pool: Any, label: Any, settings: Any) -> Any:
    """A group's loss, and the total probability by which the slopes that it leaves in `work` must be divided."""
    samples, wrap = settings[0], int(settings[2])
    stride, position = int(settings[1]) % wrap, 0
    least, total, missed = splat(3e38), splat(0), splat(0)
    for draw in range(int(samples)):
        top, own, rest = splat(-3e38), splat(0), splat(0)
        for i in range(0, classes * _STEP, _STEP):
            if draw % 2:
                shake = -load(work, i + _SHAKE)
            else:
                shake = load(work, i + _STD) * load(pool, position)
                position += stride - (wrap if position + stride >= wrap else 0)
            store(work, i + _SHAKE, shake)
            top = maximum(top, load(work, i + _LOGIT) + shake)
        for k in range(classes):
            shifted = (load(work, k * _STEP + _LOGIT) + load(work, k * _STEP + _SHAKE)) - top
            other = where(label == k, 0.0, exp(shifted))
            store(work, k * _STEP + _DRAWN, other)
            own = where(label == k, shifted, own)
            rest += other
        surprise, factor, own_slope = cross_entropy((-own, rest, splat(1), splat(0)), settings)
        least, kept, p = add_draw(least, surprise)
        total, missed = total * kept + p, missed - own_slope
        for k in range(classes):
            i = k * _STEP
            slope = p * where(label == k, own_slope, factor * load(work, i + _DRAWN))
            store(work, i + _SLOPE, load(work, i + _SLOPE) * kept + slope)
            store(work, i + _SPREAD_SLOPE, load(work, i + _SPREAD_SLOPE) * kept + slope * load(work, i + _SHAKE))
    return surprise_of_mean(least, total, missed, samples), total
