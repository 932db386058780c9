"""What Python hands to a kernel: one C structure, and the few operations on raw memory that reading it takes."""

import ctypes
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Stream(ctypes.Structure):
    """A tensor of any dtype and strides, seen as a sequence of floats."""

    _fields_ = _fields(
        ctypes.c_int64,
        "address"  # 0 where there is no such tensor.
        " move"  # The address of the function in `streams` that reads or writes this dtype.
        " axes"  # The address of (size, stride) pairs, innermost first.
        " depth"  # How many pairs: at least 2.
        " class_stride"  # For tiles that are read one class at a time, and for `picks`.
        " itemsize"
        " uncached"  # Whether it is float32 that is written past the caches.
        " direct",  # Whether it is contiguous float32, which needs no copy.
    )


class Task(ctypes.Structure):
    """The rows are cut into segments (images, or all of them), those into chunks, and those into tiles.

    A thread claims one chunk at a time and leaves its totals in the chunk's own `sums`. Chunks depend on the shape
    alone, so the result does not depend on the threads.
    """

    _fields_ = (
        *_fields(Stream, "input target extra weight element_weight sample_weight upstream"),
        *_fields(Stream, "values input_grad target_grad extra_grad"),
        *_fields(ctypes.c_int64, "classes segment chunk chunks_per_segment chunks tile"),
        *_fields(ctypes.c_int64, "planar fetch_planes pitch steps line span"),  # A tile's layout: see `tiles`.
        *_fields(ctypes.c_int64, "scratch scratch_size sums sums_size next_chunk next_scratch counting"),
        *_fields(ctypes.c_double, "scale ignore_index limit setting0 setting1 setting2"),
    )


VALUE, COUNT, FAULTS, PER_CLASS = range(4)  # A chunk's sums. Overlaps go on with (wrong, hit) for each class.

STREAM, TASK = (numba.from_dtype(np.dtype(structure)) for structure in (Stream, Task))
FLOAT_POINTER = types.CPointer(types.float32)
MOVE = types.void(STREAM, types.int64, types.int64, types.int64, FLOAT_POINTER, FLOAT_POINTER)


def pointer_to(element: Any) -> Any:
    def convert(typing: Any, address: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return intrinsic(convert)


floats, doubles, integers = pointer_to(types.float32), pointer_to(types.float64), pointer_to(types.int64)


@intrinsic
def advance(typing: Any, pointer: Any, elements: Any) -> Any:
    return pointer(pointer, types.intp), lambda context, builder, _, values: builder.gep(values[0], [values[1]])


@intrinsic
def is_null(typing: Any, pointer: Any) -> Any:
    return types.boolean(pointer), lambda context, builder, _, v: builder.icmp_unsigned("==", v[0], v[0].type(None))


def _counter(field: str) -> Any:
    def take(typing: Any, task: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            word = ir.IntType(64)
            pointer = builder.gep(builder.bitcast(values[0], word.as_pointer()), [word(TASK.offset(field) // 8)])
            return builder.atomic_rmw("add", pointer, word(1), "monotonic")

        return types.int64(task), emit

    return intrinsic(take)


claim_chunk, claim_scratch = _counter("next_chunk"), _counter("next_scratch")


@intrinsic
def call_move(
    typing: Any, address: Any, stream: Any, offset: Any, start: Any, count: Any, tile: Any, picks: Any
) -> Any:
    """Calls a stream's `move`. As it is found at run time, one compiled kernel serves every dtype."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        function = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], function.as_pointer()), values[1:])

    return types.void(types.int64, *MOVE.args), emit
