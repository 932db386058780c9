"""What every kernel does around its family's loop: claim chunks, weigh rows, and add up their values."""

from typing import Any

from myna.kernels.cpu.simd import LANES, gather, lane_numbers, lane_sum, load, splat, store, where
from myna.kernels.cpu.task import COUNT, FAULTS, VALUE, advance, claim_chunk, claim_scratch, doubles, floats
from myna.kernels.cpu.tiles import LABELS, MASKS, OWN_WEIGHTS, SCALES, VALUES, class_weights, line, move, read
from myna.kernels.cpu.variant import INDEXED, SCREENED, SIGMOID, WORK
from myna.kernels.formulas.primitives import maximum, times


def sweep(task: Any) -> None:
    """One thread's share of a task."""
    chunk = claim_chunk(task)
    if chunk >= task.chunks:
        return
    scratch = advance(floats(task.scratch), claim_scratch(task) * task.scratch_size)
    _prepare(task, scratch)
    weighed = 0
    while chunk < task.chunks:
        sums = advance(doubles(task.sums), chunk * task.sums_size)
        segment = chunk // task.chunks_per_segment
        start = segment * task.segment + chunk % task.chunks_per_segment * task.chunk
        end = min(start + task.chunk, (segment + 1) * task.segment)
        while start < end:
            rows = min(task.tile, end - start)
            if SCREENED or task.sample_weight.address or rows != weighed:
                _weigh(task, start, rows, scratch, sums)
                weighed = rows
            else:  # The last tile's masks still hold.
                sums[COUNT] += rows
            if not task.counting:
                WORK(task, start, rows, scratch, sums)
            start += rows
        chunk = claim_chunk(task)


def _prepare(task: Any, scratch: Any) -> None:
    weights, scales = class_weights(task, scratch), line(task, scratch, SCALES)
    for k in range(0, task.classes, LANES):
        store(weights, k, where(lane_numbers() < task.classes - k, 1.0, 0.0))
    if task.weight.address:
        move(task.weight, 0, 0, task.classes, weights)
    for row in range(0, task.tile, LANES):
        store(scales, row, splat(task.scale))


def screen(mask: Any, target: Any, ignore_index: float, limit: float) -> Any:
    """The mask without what is ignored, and where the target is out of range."""
    mask = where(target == ignore_index, 0.0, mask)
    return mask, (mask != 0) & ((target < 0) | (target > limit))


def _weigh(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    """Fills the lines of masks and, for class indices, of labels (-1 where there is none) and their weights."""
    masks, labels = line(task, scratch, MASKS), line(task, scratch, LABELS)
    own_weights, weights = line(task, scratch, OWN_WEIGHTS), class_weights(task, scratch)
    masked, weighted = task.sample_weight.address != 0, task.weight.address != 0
    if SIGMOID:  # It has a weight per element, which its own loop reads.
        masked = False
    given = read(task.sample_weight, start, rows, masks) if masked else masks
    targets = read(task.target, start, rows, labels) if SCREENED else labels
    ignore_index, limit = task.ignore_index, task.limit
    count, faults, position = splat(0), splat(0), lane_numbers()
    for row in range(0, rows, LANES):
        mask = where(position < rows, load(given, row) if masked else splat(1), 0.0)
        position += LANES
        if SCREENED:
            target = load(targets, row)
            mask, bad = screen(mask, target, ignore_index, limit)
            faults = where(bad, 1.0, faults)
        store(masks, row, mask)
        if INDEXED:
            label = where(bad | (mask == 0), -1.0, target)
            own_weight = gather(weights, maximum(label, 0.0)) if weighted else splat(1)
            store(labels, row, label)
            store(own_weights, row, own_weight)
            mask = times(mask, own_weight)
        count += mask
    sums[COUNT] += lane_sum(count)
    sums[FAULTS] += lane_sum(faults)


def settings_of(task: Any) -> tuple[float, float, float]:
    return task.setting0, task.setting1, task.setting2


def read_scales(task: Any, start: int, rows: int, scratch: Any) -> Any:
    """Each row's upstream gradient: the task's one scale, unless the loss was not reduced."""
    return read(task.upstream, start, rows, line(task, scratch, SCALES))


def finish(task: Any, start: int, rows: int, scratch: Any, sums: Any) -> None:
    """Masks the line of values, adds it up, and writes it out if it is wanted."""
    values, masks = line(task, scratch, VALUES), line(task, scratch, MASKS)
    total = splat(0)
    for row in range(0, rows, LANES):
        value = times(load(masks, row), load(values, row))
        store(values, row, value)
        total += value
    sums[VALUE] += lane_sum(total)
    if task.values.address:
        move(task.values, 0, start, rows, values)
