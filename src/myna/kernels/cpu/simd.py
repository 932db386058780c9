"""Teaches Numba a vector of 32 numbers, so that loops and formulas are vectorised by construction.

LLVM splits it into whatever the processor has: two AVX-512 registers, four of AVX2 or eight of NEON. More than one
keeps the processor busy through a formula's long chains. A number beside a vector takes the vector's type, and there
is no fast-math, so float32 stays float32 and NaN stays NaN.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 32
SQUARE = 16  # The side of a transposition.


class Vector(types.Type):
    def __init__(self, element: types.Type) -> None:
        self.element = element
        super().__init__(f"Vector({element})")


FLOATS, DOUBLES, MASK = Vector(types.float32), Vector(types.float64), Vector(types.boolean)
_I32 = ir.IntType(32)
_LLVM = {
    FLOATS: ir.VectorType(ir.FloatType(), LANES),
    DOUBLES: ir.VectorType(ir.DoubleType(), LANES),
    MASK: ir.VectorType(ir.IntType(1), LANES),
}
register_model(Vector)(lambda manager, vector: models.PrimitiveModel(manager, vector, _LLVM[vector]))


def _common(*kinds: Any) -> Vector:
    return next((kind for kind in kinds if isinstance(kind, Vector)), FLOATS)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, vector: Vector) -> Any:
    if kind == vector:
        return value
    first = builder.insert_element(_LLVM[vector](None), context.cast(builder, value, kind, vector.element), _I32(0))
    return _shuffle(builder, first, first, [0] * LANES)


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(order))(order))


def _operator(functions: tuple[Any, ...], emit: Callable[..., Any], result: Vector | None = None) -> None:
    def typer(left: Any, right: Any) -> Vector | None:
        return (result or _common(left, right)) if Vector in (type(left), type(right)) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs, vector = zip(values, signature.args, strict=True), _common(*signature.args)
        return emit(builder, *(_as_vector(context, builder, value, kind, vector) for value, kind in pairs))

    for function in functions:
        type_callable(function)(lambda context: typer)
        for kinds in ((Vector, Vector), (Vector, types.Number), (types.Number, Vector)):
            lower_builtin(function, *kinds)(lower)


_FUSE = ("contract",)  # Lets a product and a sum become one instruction.
_operator((operator.add, operator.iadd), lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_operator((operator.sub, operator.isub), lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_operator((operator.mul, operator.imul), lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_operator((operator.truediv,), lambda builder, a, b: builder.fdiv(a, b))
_operator((operator.and_,), lambda builder, a, b: builder.and_(a, b))
_operator((operator.or_,), lambda builder, a, b: builder.or_(a, b))
_operator((operator.lt,), lambda builder, a, b: builder.fcmp_ordered("<", a, b), MASK)
_operator((operator.le,), lambda builder, a, b: builder.fcmp_ordered("<=", a, b), MASK)
_operator((operator.gt,), lambda builder, a, b: builder.fcmp_ordered(">", a, b), MASK)
_operator((operator.ge,), lambda builder, a, b: builder.fcmp_ordered(">=", a, b), MASK)
_operator((operator.eq,), lambda builder, a, b: builder.fcmp_ordered("==", a, b), MASK)
_operator((operator.ne,), lambda builder, a, b: builder.fcmp_unordered("!=", a, b), MASK)
type_callable(operator.neg)(lambda context: lambda x: x if isinstance(x, Vector) else None)
lower_builtin(operator.neg, Vector)(lambda context, builder, signature, values: builder.fneg(values[0]))


@intrinsic
def where(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    vector = _common(yes, no)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = (_as_vector(context, builder, values[k], signature.args[k], vector) for k in (1, 2))
        return builder.select(values[0], *choices)

    return vector(condition, yes, no), emit


@intrinsic
def splat(typing: Any, number: Any) -> Any:
    return FLOATS(number), lambda context, builder, _, values: _as_vector(context, builder, values[0], number, FLOATS)


@intrinsic
def lane_numbers(typing: Any) -> Any:
    return FLOATS(), lambda *_: _LLVM[FLOATS]([float(lane) for lane in range(LANES)])


@intrinsic
def magnitude(typing: Any, x: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_LLVM[FLOATS], [_LLVM[FLOATS]])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.fabs.v{LANES}f32"), values)

    return FLOATS(FLOATS), emit


@intrinsic
def wide(typing: Any, x: Any) -> Any:
    return DOUBLES(FLOATS), lambda context, builder, signature, values: builder.fpext(values[0], _LLVM[DOUBLES])


@intrinsic
def narrow(typing: Any, x: Any) -> Any:
    return FLOATS(DOUBLES), lambda context, builder, signature, values: builder.fptrunc(values[0], _LLVM[FLOATS])


@intrinsic
def to_exponent(typing: Any, x: Any) -> Any:
    """The float whose exponent field holds the lowest bits of `x`: a power of two."""
    bits, fraction = (32, 23) if x == FLOATS else (64, 52)
    integers = ir.VectorType(ir.IntType(bits), LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        shifted = builder.shl(builder.bitcast(values[0], integers), integers([fraction] * LANES))
        return builder.bitcast(shifted, _LLVM[x])

    return x(x), emit


@intrinsic
def split_exponent(typing: Any, x: Any) -> Any:
    """(m, n) with x = m 2**n and m between sqrt(1/2) and sqrt(2)."""
    integers = ir.VectorType(_I32, LANES)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, fraction = builder.bitcast(values[0], integers), integers([23] * LANES)
        n = builder.ashr(builder.sub(bits, integers([0x3F3504F3] * LANES)), fraction)
        m = builder.bitcast(builder.sub(bits, builder.shl(n, fraction)), _LLVM[FLOATS])
        return context.make_tuple(builder, signature.return_type, (m, builder.sitofp(n, _LLVM[FLOATS])))

    return types.UniTuple(FLOATS, 2)(FLOATS), emit


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def fold(typing: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            value = values[0]
            for distance in (LANES >> k for k in range(1, LANES.bit_length())):
                partner = _shuffle(builder, value, value, [lane ^ distance for lane in range(LANES)])
                value = combine(builder, value, partner)
            return builder.extract_element(value, _I32(0))

        return x.element(x), emit

    return intrinsic(fold)


lane_sum = _across_lanes(lambda builder, a, b: builder.fadd(a, b))
lane_max = _across_lanes(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _load(builder: Any, pointer: Any, vector: Any = _LLVM[FLOATS]) -> Any:
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)


def _store(builder: Any, pointer: Any, value: Any) -> None:
    builder.store(value, builder.bitcast(pointer, value.type.as_pointer()), align=4)


@intrinsic
def load(typing: Any, floats: Any, index: Any) -> Any:
    return FLOATS(floats, types.intp), lambda context, builder, _, v: _load(builder, builder.gep(v[0], [v[1]]))


@intrinsic
def store(typing: Any, floats: Any, index: Any, x: Any) -> Any:
    signature = types.void(floats, types.intp, FLOATS)
    return signature, lambda context, builder, _, v: _store(builder, builder.gep(v[0], [v[1]]), v[2])


@intrinsic
def stream_line(typing: Any, address: Any, floats: Any) -> Any:
    """Writes one aligned cache line past the caches, which spares reading it first."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        line = _load(builder, values[1], ir.VectorType(ir.FloatType(), SQUARE))
        written = builder.store(line, builder.inttoptr(values[0], line.type.as_pointer()), align=64)
        written.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return types.void(types.int64, floats), emit


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Asks for a vector's worth of memory in the second-level cache. No address can make it fail."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for offset in range(0, 4 * LANES, 64):
            pointer = builder.inttoptr(builder.add(values[0], values[0].type(offset)), cgutils.voidptr_t)
            builder.call(function, [pointer, _I32(0), _I32(2), _I32(1)])

    return types.void(types.int64), emit


@intrinsic
def gather(typing: Any, floats: Any, indices: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result, whole = _LLVM[FLOATS](None), builder.fptosi(values[1], ir.VectorType(_I32, LANES))
        for lane in map(_I32, range(LANES)):
            element = builder.load(builder.gep(values[0], [builder.extract_element(whole, lane)]))
            result = builder.insert_element(result, element, lane)
        return result

    return FLOATS(floats, FLOATS), emit


@intrinsic
def transpose(typing: Any, source: Any, source_pitch: Any, rows: Any, result: Any, pitch: Any, columns: Any) -> Any:
    """Turns up to 16 `rows` of 16 floats into up to 16 `columns`, written whole and in order."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), SQUARE)
        spare = builder.bitcast(cgutils.alloca_once(builder, vector), values[0].type)

        def line(k: int, start: Any, step: Any, count: Any) -> Any:
            inside = builder.icmp_signed(">", count, count.type(k))
            return builder.select(inside, builder.gep(start, [builder.mul(step, step.type(k))]), spare)

        _store(builder, spare, vector(None))
        lines, half = [_load(builder, line(k, *values[:3]), vector) for k in range(SQUARE)], SQUARE // 2
        zips = [[start + lane // 2 + lane % 2 * SQUARE for lane in range(SQUARE)] for start in (0, half)]
        for _ in range(4):  # Four perfect shuffles make a transposition.
            lines = [_shuffle(builder, lines[k], lines[k + half], order) for k in range(half) for order in zips]
        for k in range(SQUARE):
            _store(builder, line(k, *values[3:]), lines[k])

    return types.void(source, types.intp, types.intp, result, types.intp, types.intp), emit
