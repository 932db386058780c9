"""Converts between float32 and the bits of the two 16-bit floats, in LLVM's instructions. Ties round to even."""

from typing import Any

from llvmlite import ir

_FLOAT, _HALF, _I16, _I32 = ir.FloatType(), ir.HalfType(), ir.IntType(16), ir.IntType(32)
_DROPPED = 13  # float32's fraction has that many more bits than float16's.
_REBIAS = (127 - 15) << 23  # From float16's exponent to float32's.
_INFINITY, _HALF_INFINITY, _HALF_NAN, _HALF_LEAST_NORMAL = 0x7F800000, 0x7C00, 0x7E00, 0x0400


def from_bfloat16(builder: Any, stored: Any) -> Any:
    return builder.bitcast(builder.shl(builder.zext(stored, _I32), _I32(16)), _FLOAT)


def to_bfloat16(builder: Any, value: Any) -> Any:
    rounded = _round_off(builder, builder.bitcast(value, _I32), 16)
    return builder.trunc(builder.select(_is_nan(builder, value), _I32(0x7FC0), rounded), _I16)


def from_float16(context: Any, builder: Any, stored: Any) -> Any:
    if _converts_float16(context):
        return builder.fpext(builder.bitcast(stored, _HALF), _FLOAT)
    bits = builder.zext(stored, _I32)
    size = builder.and_(bits, _I32(0x7FFF))
    normal = builder.add(builder.shl(size, _I32(_DROPPED)), _I32(_REBIAS))
    subnormal = builder.bitcast(builder.fmul(builder.sitofp(size, _FLOAT), _FLOAT(2.0**-24)), _I32)
    result = builder.select(_below(builder, size, _HALF_INFINITY), normal, builder.or_(normal, _I32(_INFINITY)))
    result = builder.select(_below(builder, size, _HALF_LEAST_NORMAL), subnormal, result)
    sign = builder.shl(builder.xor(bits, size), _I32(16))
    return builder.bitcast(builder.or_(result, sign), _FLOAT)


def to_float16(context: Any, builder: Any, value: Any) -> Any:
    if _converts_float16(context):
        return builder.bitcast(builder.fptrunc(value, _HALF), _I16)
    bits = builder.bitcast(value, _I32)
    size = builder.and_(bits, _I32(0x7FFFFFFF))
    normal = _round_off(builder, builder.sub(size, _I32(_REBIAS)), _DROPPED)
    # The last bit of 0.5 is worth float16's smallest step, so adding it does the rounding.
    shifted = builder.bitcast(builder.fadd(builder.bitcast(size, _FLOAT), _FLOAT(0.5)), _I32)
    subnormal = builder.and_(shifted, _I32(0x7FFF))
    result = builder.select(_below(builder, normal, _HALF_INFINITY), normal, _I32(_HALF_INFINITY))
    result = builder.select(_below(builder, size, _REBIAS + (_HALF_LEAST_NORMAL << _DROPPED)), subnormal, result)
    result = builder.select(_is_nan(builder, value), _I32(_HALF_NAN), result)
    sign = builder.lshr(builder.xor(bits, size), _I32(16))
    return builder.trunc(builder.or_(result, sign), _I16)


def _converts_float16(context: Any) -> bool:
    """Whether the processor has an instruction for it. If not, LLVM calls a function that Numba does not link."""
    triple, _, features = context.codegen().magic_tuple()
    return triple.startswith(("aarch64", "arm64")) or {"+avx", "+f16c"} <= set(features.split(","))


def _round_off(builder: Any, bits: Any, dropped: int) -> Any:
    odd = builder.and_(builder.lshr(bits, _I32(dropped)), _I32(1))
    return builder.lshr(builder.add(bits, builder.add(odd, _I32((1 << dropped - 1) - 1))), _I32(dropped))


def _below(builder: Any, bits: Any, limit: int) -> Any:
    return builder.icmp_unsigned("<", bits, _I32(limit))


def _is_nan(builder: Any, value: Any) -> Any:
    return builder.fcmp_unordered("uno", value, value)
