"""Copies a stretch of a strided tensor to or from contiguous float32. It is compiled once per dtype and direction."""

from typing import Any

import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from myna.kernels.cpu import halves
from myna.kernels.cpu.simd import SQUARE, stream_line
from myna.kernels.cpu.task import advance, integers, is_null, pointer_to

_STORED = {
    torch.float64: types.float64,
    torch.float32: types.float32,
    torch.bfloat16: types.uint16,
    torch.float16: types.uint16,
    torch.bool: types.uint8,
    **{getattr(torch, f"{u}int{bits}"): getattr(types, f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)},
}

# `names_for` gives these their meaning.
elements: Any = None
transfer: Any = None


def move(stream: Any, offset: int, start: int, count: int, tile: Any, picks: Any) -> None:
    """Moves `count` elements from number `start` on. With `picks`, each is taken from the class named there."""
    axes, class_stride = integers(stream.axes), stream.class_stride
    size, stride, outer_size, outer_stride = axes[0], axes[1], axes[2], axes[3]
    while count > 0:
        rest, inner = (0, start) if start < size else (start // size, start % size)
        outer, position = rest, offset
        if rest >= outer_size:
            rest, outer = rest // outer_size, rest % outer_size
            for axis in range(2, stream.depth):
                position += rest % axes[2 * axis] * axes[2 * axis + 1]
                rest //= axes[2 * axis]
        while count > 0 and outer < outer_size:  # No division between short runs.
            run = min(size - inner, count)
            data = advance(elements(stream.address), position + outer * outer_stride + inner * stride)
            if not is_null(picks):
                for i in range(run):
                    transfer(data, i * stride + int(max(picks[i], 0)) * class_stride, tile, i)
                picks = advance(picks, run)
            elif stride == 1 and stream.uncached:
                address = stream.address + 4 * (position + outer * outer_stride + inner)
                head = min(-address % 64 // 4, run)
                tail = head + (run - head) // SQUARE * SQUARE
                for i in range(head):
                    transfer(data, i, tile, i)
                for i in range(head, tail, SQUARE):
                    stream_line(address + 4 * i, advance(tile, i))
                for i in range(tail, run):
                    transfer(data, i, tile, i)
            elif stride == 1:  # Its own loop, for LLVM to vectorise.
                for i in range(run):
                    transfer(data, i, tile, i)
            else:
                for i in range(run):
                    transfer(data, i * stride, tile, i)
            tile, start, count, outer, inner = advance(tile, run), start + run, count - run, outer + 1, 0


def names_for(dtype: torch.dtype, writing: bool) -> dict[str, Any]:
    def transfer(typing: Any, data: Any, position: Any, tile: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
            stored, staged = builder.gep(values[0], [values[1]]), builder.gep(values[2], [values[3]])
            if writing:
                builder.store(_from_float(context, builder, builder.load(staged), dtype), stored)
            else:
                builder.store(_to_float(context, builder, builder.load(stored), dtype), staged)

        return types.void(data, types.intp, tile, types.intp), emit

    return {"elements": pointer_to(_STORED[dtype]), "transfer": intrinsic(transfer)}


def _to_float(context: Any, builder: Any, value: Any, dtype: torch.dtype) -> Any:
    if dtype == torch.bfloat16:
        return halves.from_bfloat16(builder, value)
    if dtype == torch.float16:
        return halves.from_float16(context, builder, value)
    return context.cast(builder, value, _STORED[dtype], types.float32)


def _from_float(context: Any, builder: Any, value: Any, dtype: torch.dtype) -> Any:
    if dtype == torch.bfloat16:
        return halves.to_bfloat16(builder, value)
    if dtype == torch.float16:
        return halves.to_float16(context, builder, value)
    return builder.fpext(value, ir.DoubleType()) if dtype == torch.float64 else value
