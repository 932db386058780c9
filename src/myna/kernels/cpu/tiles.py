"""Brings a tile of rows into a thread's scratch memory as float32, and takes results back out.

A tile has one of two layouts, and the loops above this file work on either:

- ALONG: row after row, each padded to `pitch`. A vector is 32 classes of one row. For many contiguous classes.
- Across: class after class, `pitch` apart. A vector is one class of 32 rows. It is filled class by class where classes
  are planes (NCHW), and otherwise by transposing.

So a *group* is one row or 32, its vectors are `steps` in number, and what holds for a whole row is a vector too.
Scratch memory starts with a few *lines* of one float per row, followed by *sheets* that each hold a tile.
"""

from typing import Any

from myna.kernels.cpu.simd import LANES, SQUARE, lane_max, lane_numbers, lane_sum, load, splat, store, transpose
from myna.kernels.cpu.task import advance, call_move, floats, integers
from myna.kernels.cpu.variant import ALONG

LABELS, MASKS, OWN_WEIGHTS, SCALES, VALUES, LINES = range(6)
SPARE, INPUT, TARGET, THIRD, FOURTH = range(5)


def line(task: Any, scratch: Any, which: int) -> Any:
    return advance(scratch, which * task.line)


def class_weights(task: Any, scratch: Any) -> Any:
    return advance(scratch, LINES * task.line)


def sheet(task: Any, scratch: Any, which: int) -> Any:
    return advance(class_weights(task, scratch), (task.classes // LANES + 1) * LANES + which * task.span)


def move(stream: Any, offset: int, start: int, count: int, tile: Any) -> None:
    """Reads or writes, as the stream does."""
    call_move(stream.move, stream, offset, start, count, tile, floats(0))


def in_place(stream: Any, count: int) -> bool:
    """Whether whole vectors can use the tensor's own memory."""
    return (stream.direct != 0) & (stream.address != 0) & (count % LANES == 0)


def read(stream: Any, start: int, count: int, spare: Any) -> Any:
    """A pointer to the stream's next numbers."""
    if in_place(stream, count):
        return advance(floats(stream.address), start)
    if stream.address:
        move(stream, 0, start, count, spare)
    return spare


def destination(stream: Any, start: int, count: int, spare: Any) -> Any:
    """Where to put the stream's next numbers. `flush` must follow."""
    return advance(floats(stream.address), start) if in_place(stream, count) else spare


def flush(stream: Any, start: int, count: int, written: Any) -> None:
    if stream.address and not in_place(stream, count):
        move(stream, 0, start, count, written)


def load_tile(task: Any, stream: Any, start: int, rows: int, scratch: Any, tile: Any, padding: float) -> None:
    classes, pitch = task.classes, task.pitch
    if ALONG:
        for row in range(rows):
            store(tile, (row + 1) * pitch - LANES, splat(padding))
            move(stream, 0, (start + row) * classes, classes, advance(tile, row * pitch))
    elif task.planar:
        for k in range(classes):
            move(stream, k * stream.class_stride, start, rows, advance(tile, k * pitch))
    else:
        packed = sheet(task, scratch, SPARE)
        move(stream, 0, start * classes, rows * classes, packed)
        for row in range(0, rows, SQUARE):
            for k in range(0, classes, SQUARE):
                source = advance(packed, row * classes + k)
                transpose(source, classes, SQUARE, advance(tile, k * pitch + row), pitch, classes - k)


def read_tile(task: Any, stream: Any, start: int, rows: int, scratch: Any, spare: Any) -> Any:
    """A pointer to a tile across rows, for a loop that only reads it. A single class may need no copy."""
    if task.classes == 1:
        return read(stream, start, rows, spare)
    load_tile(task, stream, start, rows, scratch, spare, 0.0)
    return spare


def store_tile(task: Any, stream: Any, start: int, rows: int, scratch: Any, tile: Any) -> None:
    classes, pitch = task.classes, task.pitch
    if not stream.address:
        return
    if ALONG:
        for row in range(rows):
            move(stream, 0, (start + row) * classes, classes, advance(tile, row * pitch))
    elif task.planar:
        for k in range(classes):
            move(stream, k * stream.class_stride, start, rows, advance(tile, k * pitch))
    else:
        packed = sheet(task, scratch, SPARE)
        for row in range(0, rows, SQUARE):
            # Backwards: a row's last vector runs over into the next row, whose first vector must come after it.
            for k in range((classes - 1) // SQUARE * SQUARE, -1, -SQUARE):
                source = advance(tile, k * pitch + row)
                transpose(source, pitch, classes - k, advance(packed, row * classes + k), classes, SQUARE)
        move(stream, 0, start * classes, rows * classes, packed)


def lookahead(task: Any, stream: Any, row: int) -> int:
    """The address of a row, if the stream's rows lie evenly in each image. A group's vectors are `step_bytes` apart.

    It only guides prefetching, which lets memory work while the loops compute, so it may be wrong.
    """
    if task.planar:
        size, stride = integers(stream.axes)[0], integers(stream.axes)[3]
        return stream.address + (row // size * stride + row % size) * stream.itemsize
    return stream.address + row * task.classes * stream.itemsize


def step_bytes(task: Any, stream: Any) -> int:
    return (stream.class_stride * task.fetch_planes if task.planar else LANES) * stream.itemsize


def groups(rows: int) -> range:
    """The first row of each group."""
    return range(0, rows, 1 if ALONG else LANES)


def origin(task: Any, row: int) -> tuple[int, int]:
    """Where a group's first vector lies in a sheet, and how far apart its vectors are."""
    return (row * task.pitch, LANES) if ALONG else (row, task.pitch)


def per_row(numbers: Any, row: int) -> Any:
    return splat(numbers[row]) if ALONG else load(numbers, row)


def per_class(numbers: Any, step: int) -> Any:
    return load(numbers, step * LANES) if ALONG else splat(numbers[step])


def first_classes() -> tuple[Any, float]:
    """The class of each lane in a group's first vector, and what each step adds."""
    return (lane_numbers(), float(LANES)) if ALONG else (splat(0), 1.0)


def row_sum(x: Any) -> Any:
    return splat(lane_sum(x)) if ALONG else x


def row_max(x: Any) -> Any:
    return splat(lane_max(x)) if ALONG else x
