"""The loop for rows that fit in registers, whether classes lie side by side or in planes, and its simplest families.

A tile is held as a tuple of (ROWS, K) chunks of classes, so that most of each reduction stays in one thread. A family's
function gets one tile, writes its gradients and returns its rows' values.
"""

from typing import Any, NamedTuple

import triton.language as tl

from myna.kernels.cuda.arguments import load, row_place, settings_of, store, total_weight
from myna.kernels.cuda.language import Value, constexpr, jit, masked
from myna.kernels.cuda.mean import begin, close_rows, end, open_rows


class Extent(NamedTuple):
    """Rows come in slabs, which no tile straddles: images, as a rule."""

    tiles: int
    rows: int  # Of one slab.
    per_slab: Any  # Its tiles, or None if there is one slab.


@jit
def locate(tile: Value, extent: Value, T: constexpr) -> Value:
    """The place of a tile's rows, and the place of each of its chunks."""
    i, lane = tl.arange(0, T.ROWS)[:, None], tl.arange(0, T.K)[None, :]
    if extent.per_slab is None:
        slab, first = tl.cast(0, tl.int64), tl.cast(tile, tl.int64) * T.ROWS
    else:
        slab, first = tl.cast(tile // extent.per_slab, tl.int64), tl.cast(tile % extent.per_slab, tl.int64) * T.ROWS
    row, inside = slab * extent.rows + first + i, first + i < extent.rows
    if T.PLANAR:
        step = tl.cast(extent.rows, tl.int64)
        offsets = (slab * T.C + lane) * step + first + i
    else:
        step = 1
        offsets = (slab * extent.rows + first) * T.C + (i * T.C + lane)
    chunks: Value = ()
    for j in tl.static_range((T.C + T.K - 1) // T.K):
        chunks += ((row, j * T.K + lane, offsets, j * T.K * step, inside & (j * T.K + lane < T.C)),)
    return row_place(row, inside), chunks


@jit
def load_chunks(operand: Value, chunks: Value, PADDING: constexpr) -> Value:
    blocks: Value = ()
    for j in tl.static_range(len(chunks)):
        blocks += (load(operand, chunks[j], PADDING),)
    return blocks


@jit
def short_rows(
    mean: Value, tensors: Value, rules: Value, extent: Value, FAMILY: constexpr, FORMULA: constexpr, T: constexpr
) -> None:
    scale, needed = begin(mean)
    if needed:
        soft = settings_of(rules)[1] * total_weight(rules, T.C) if T.SMOOTHED else 0.0
        losses, counts = tl.full((T.ROWS, 1), 0, tl.float32), tl.full((T.ROWS, 1), 0, tl.float32)
        for tile in range(tl.program_id(0), extent.tiles, tl.num_programs(0)):
            place, chunks = locate(tile, extent, T)
            rows, count = open_rows(tensors, rules, place, scale, T)
            losses += close_rows(tensors, place, rows[0], FAMILY(tensors, rules, chunks, rows, soft, FORMULA, T))
            counts += count
        end(mean, tl.sum(losses), tl.sum(counts))


@jit
def _coordinates(boxes: Value) -> Value:
    even, odd = tl.split(tl.reshape(boxes, (boxes.shape[0], 1, 2, 2)))
    first, third = tl.split(even)
    second, fourth = tl.split(odd)
    return first, second, third, fourth


@jit
def _boxes(first: Value, second: Value, third: Value, fourth: Value) -> Value:
    return tl.reshape(tl.join(tl.join(first, third), tl.join(second, fourth)), (first.shape[0], 4))


@jit
def boxes(
    tensors: Value, rules: Value, chunks: Value, rows: Value, soft: Value, FORMULA: constexpr, T: constexpr
) -> Value:
    mask, scale, place = rows[0], rows[1], chunks[0]
    inputs = _coordinates(load(tensors.input, place, 0.0)) + _coordinates(load(tensors.target, place, 0.0))
    value, slopes = FORMULA(inputs, settings_of(rules))
    store(tensors.input_grad, place, masked(mask, scale * _boxes(slopes[0], slopes[1], slopes[2], slopes[3])))
    store(tensors.target_grad, place, masked(mask, scale * _boxes(slopes[4], slopes[5], slopes[6], slopes[7])))
    return value


@jit
def picks(mean: Value, tensors: Value, rules: Value, size: Value, T: constexpr) -> None:
    """Touches one element of each row, so the input and its gradient always have walks. The gradient comes zeroed."""
    scale, needed = begin(mean)
    if needed:
        losses, counts = tl.full((T.ROWS,), 0, tl.float32), tl.full((T.ROWS,), 0, tl.float32)
        for block in range(tl.program_id(0), (size - 1) // T.ROWS + 1, tl.num_programs(0)):
            row = tl.cast(block, tl.int64) * T.ROWS + tl.arange(0, T.ROWS)
            place = row_place(row, row < size)
            rows, count = open_rows(tensors, rules, place, scale, T)
            mask, row_scale, label, own_weight = rows
            picked = row, tl.maximum(label, 0), 0, 0, (row < size) & (mask != 0)
            store(tensors.input_grad, picked, -own_weight * row_scale)
            losses += close_rows(tensors, place, mask, -own_weight * load(tensors.input, picked, 0.0))
            counts += count
        end(mean, tl.sum(losses), tl.sum(counts))
