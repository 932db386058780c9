"""Works out, once per loss, shape and layout, how a kernel walks its tensors."""

import ctypes
import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from myna.kernels.cpu import compiling, noisy, tiles
from myna.kernels.cpu.simd import LANES
from myna.kernels.cpu.task import PER_CLASS, Stream, Task
from myna.kernels.formulas import ELEMENTWISE, FORMULAS, INDEXED, OVERLAPS
from myna.kernels.layout import dense_strides, merged_axes

_ALONG_FROM = 96  # Classes. With fewer, the work done once per row outweighs the transposing.
_TILE = 4096  # Floats: a few sheets of them fit in the first cache.
_ALONG_TILE, _POINTWISE_TILE = 2048, 512  # Smaller, so that reading, computing and writing overlap.
_PLANAR_TILE = 32768  # Larger, as each class is a run of its own, and short runs defeat the prefetcher.
_MAX_ROWS = 2048  # A lane adds up a tile's values in float32, which 64 terms cannot harm.
_CHUNK = 32768  # Elements that are worth a thread.
_SHORT_SUM = 128  # Terms that a lane may add up in float32.
_FETCHED_PLANES = 8  # Planes a power of two apart share cache sets, so more would evict each other.
_STREAMED_FROM = 8 << 20  # Bytes of gradient that would not stay in cache anyway.
_MAX_CHUNKS = 64

Layout = tuple[tuple[int, ...], torch.dtype] | None  # A tensor's strides and dtype.


class Plan(NamedTuple):
    kernel: Any
    task: Task  # To be copied, and given the addresses.
    axes: list[Any]  # What the task's streams point to.
    strides: tuple[int, ...]  # Of the gradients.
    value_strides: tuple[int, ...]  # Of an unreduced loss.
    rows: int
    names: tuple[str, ...]  # The streams of the operands, the gradients, the upstream gradient and the values.


@functools.lru_cache(maxsize=1024)
def plan_for(name: str, dim: int, per_image: bool, shape: tuple[int, ...], *layouts: Layout) -> Plan:
    """`layouts` are those of the operands and then of an unreduced loss's upstream gradient."""
    family, _, limit = FORMULAS[name]
    input, target, extra, weight, sample_weight, upstream = layouts
    assert input is not None
    order = sorted(range(len(shape)), key=lambda axis: -input[0][axis])
    strides = dense_strides(shape, order)
    if family == "pointwise":  # Elements are visited as they lie in memory.
        row_shape, row_order, row_axes, classes, planar = shape, order, order, 1, True
    else:
        row_shape, classes = shape[:dim] + shape[dim + 1 :], shape[dim]
        row_order, row_axes = list(range(len(row_shape))), [axis for axis in range(len(shape)) if axis != dim]
        planar = family == "picks" or classes == 1 or strides[dim] != 1
    along = not planar and classes >= _ALONG_FROM and family not in (*OVERLAPS, "noisy")
    value_strides, rows = dense_strides(row_shape, row_order), math.prod(row_shape)

    task = Task(classes=classes, planar=planar, limit=classes - 1 if family in INDEXED else limit or 0)
    _divide(task, family, along, rows, shape[0] if per_image else 1)
    task.fetch_planes = classes <= _FETCHED_PLANES
    kept: list[Any] = []

    def per_row(layout: Layout, writing: bool = False) -> Stream:
        return _stream(row_shape, row_order, layout, writing, kept)

    def per_element(layout: Layout, writing: bool = False) -> Stream:
        stream = _stream(shape, row_axes if planar else [*row_axes, dim], layout, writing, kept)
        if layout is not None and family != "pointwise":
            stream.class_stride = layout[0][dim]
        return stream

    def gradient(layout: Layout) -> Stream:
        stream = per_element((strides, layout[1]) if layout and layout[1].is_floating_point else None, True)
        if layout and layout[1] == torch.float32 and 4 * math.prod(shape) >= _STREAMED_FROM:
            stream.uncached, stream.direct = True, False
        return stream

    task.input, task.extra = per_element(input), per_element(extra)
    task.target = per_row(target) if family in INDEXED else per_element(target)
    task.sample_weight = per_element(sample_weight) if family in ELEMENTWISE else per_row(sample_weight)
    if family == "pointwise":
        task.element_weight = per_element(weight)
    elif family != "noisy":  # Whose pool is read as it lies.
        task.weight = _stream((classes,), [0], weight, False, kept)
    task.upstream, task.values = per_row(upstream), per_row((value_strides, torch.float32), True)
    task.input_grad, task.target_grad, task.extra_grad = gradient(input), gradient(target), gradient(extra)
    weight_name = "element_weight" if family in ("pointwise", "noisy") else "weight"
    names = f"input target extra {weight_name} sample_weight input_grad target_grad extra_grad upstream values".split()
    kernel = compiling.kernel(name, along, task.steps > _SHORT_SUM, extra is not None)
    return Plan(kernel, task, kept, strides, value_strides, rows, tuple(names))


def _divide(task: Task, family: str, along: bool, rows: int, segments: int) -> None:
    """Sizes the tiles, the chunks and the scratch memory."""
    width = 1 if family == "picks" else task.classes  # Floats that a tile holds of each row.
    task.segment = max(rows // max(segments, 1), 1)
    if along:
        task.pitch = _round_up(width, LANES)
        task.tile, task.steps = max(_ALONG_TILE // task.pitch, 1), task.pitch // LANES
        task.span = task.tile * task.pitch + LANES
    else:
        fitting = (_POINTWISE_TILE if family == "pointwise" else _PLANAR_TILE if task.planar else _TILE) // width
        task.tile = min(_round_up(max(min(fitting, task.segment), 1), LANES), _MAX_ROWS)
        task.pitch, task.steps = task.tile + 16, width  # An odd number of cache lines spreads over all sets.
        task.span = width * task.pitch + LANES
    sheets = {"picks": tiles.INPUT, "labels": tiles.TARGET}.get(family, tiles.FOURTH + 1)
    task.line = _round_up(task.tile, LANES) + LANES
    task.scratch_size = tiles.LINES * task.line + _round_up(task.classes + 1, LANES) + sheets * task.span
    if family == "noisy":
        task.scratch_size += noisy.COLUMNS * LANES * width
        width *= 32  # Each element is worked on once per draw.
    task.chunk = _round_up(max(_CHUNK // width, rows // _MAX_CHUNKS, 1), task.tile)
    task.chunks_per_segment = -(-task.segment // task.chunk)
    task.chunks = segments * task.chunks_per_segment if rows else 0
    # The gap keeps two threads from writing to one cache line.
    task.sums_size = PER_CLASS + (2 * task.classes if family in OVERLAPS else 0) + 8


def _stream(shape: Sequence[int], order: Sequence[int], layout: Layout, writing: bool, kept: list[Any]) -> Stream:
    if layout is None:
        return Stream()
    strides, dtype = layout
    axes = [number for axis in merged_axes(shape, order, strides) for number in axis]
    direct = dtype == torch.float32 and len(axes) == 2 and axes[1] == 1
    axes += (1, 0) * (2 - len(axes) // 2)
    kept.append((ctypes.c_int64 * len(axes))(*axes))
    move = compiling.mover(dtype, writing)
    return Stream(
        move=move, axes=ctypes.addressof(kept[-1]), depth=len(axes) // 2, itemsize=dtype.itemsize, direct=direct
    )


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
