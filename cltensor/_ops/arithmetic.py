"""The elementwise operations that take more than looking up one primitive.

Those of two operands take the same arguments as `elementwise.binary`, and stand in for it.
"""

from functools import cache
from typing import Any

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Primitive, Signature, type_names
from cltensor._core.dtypes import (
    C_TYPES,
    DType,
    bool_,
    canonical,
    exact_range,
    float16,
    int8,
    int64,
    uint64,
)
from cltensor._ops import primitives
from cltensor._ops.elementwise import apply, binary, call, cast, copy, device_of
from cltensor._runtime.programs import fill_source, read_source
from cltensor._runtime.selection import default_real

#: The exponents that are part of a kernel's structure, since `pow` costs ten times as much.
CHEAP_POWERS: dict[float, Primitive] = {
    2: primitives.SQUARE,
    3: primitives.CUBE,
    -1: primitives.RECIPROCAL,
    0.5: primitives.POW_HALF,
    1.5: primitives.POW_THREE_HALVES,
    -0.5: primitives.POW_MINUS_HALF,
    -1.5: primitives.POW_MINUS_THREE_HALVES,
}

#: -1, 0 or 1 as `$a` is below, at or above `$b`. No dtype holds both exactly.
_ORDER = Signature("order", (int64, uint64), int8, "$a < 0 || (ulong)$a < $b ? -1 : (ulong)$a > $b")
_NEXT_HALF = Signature(
    "nextafter",
    (float16,) * 2,
    float16,
    "nextafter_half($a, $b)",
    (read_source("half_math.cl"),),
    gradients=(lambda g: g,),
)


def power(primitive: Primitive, base: Any, exponent: Any) -> Node:
    if type(exponent) is int or type(exponent) is float:
        dtype = _result_dtype(primitive, base, exponent)
        if exponent < 0 and dtype.kind in "iu":
            raise ValueError(
                f"integers cannot be raised to the negative power {exponent}: "
                f"write it as {exponent}.0 for a floating-point result"
            )
        cheap = CHEAP_POWERS.get(exponent)
        if cheap is not None and cheap.code_for(dtype.kind):
            return apply(cheap, cast(base, dtype))
    return binary(primitive, base, exponent)


def floor_division(primitive: Primitive, a: Any, b: Any) -> Node:
    """`//` or `%`. Dividing integers is slow, so by a Python integer it is a multiplication."""
    if type(b) is not int or abs(b) < 2 or a.dtype.kind not in "iu" or _is_out_of_range(b, a.dtype):
        return binary(primitive, a, b)
    signature = _by_constant(primitive, a.dtype)
    bits, length = 8 * signature.operands[2].itemsize, (abs(b) - 1).bit_length()
    multiplier = 2 ** (bits + length) // abs(b) + 1 - 2**bits
    if a.dtype.itemsize == 1:
        multiplier = 2**bits // abs(b) + 1
    return call(signature, a, b, multiplier, length - 1)


def compare(primitive: Primitive, a: Any, b: Any) -> Node:
    """A comparison that is exact for any two integers, whatever their types."""
    if type(a) is not Node:
        if type(a) is int and _is_out_of_range(a, b.dtype):
            return binary(primitive, 2 if a > 0 else -1, cast(b, bool_))
    elif type(b) is Node:
        if a.dtype.kind == "i" and b.dtype == uint64:
            return binary(primitive, call(_ORDER, a, b), 0)
        if b.dtype.kind == "i" and a.dtype == uint64:
            return binary(primitive, 0, call(_ORDER, b, a))
    elif type(b) is int and _is_out_of_range(b, a.dtype):
        # The answer is the same for every element, but must still carry any error in `a`.
        return binary(primitive, cast(a, bool_), 2 if b > 0 else -1)
    return binary(primitive, a, b)


def logical(primitive: Primitive, a: Any, b: Any) -> Node:
    """A bitwise primitive, on whether each element is nonzero."""
    return binary(primitive, *[cast(x, bool_) if type(x) is Node else bool(x) for x in (a, b)])


def step_toward(primitive: Primitive, a: Any, b: Any) -> Node:
    """`nextafter`, whose step in float16 is not that of the float it is computed in."""
    is_half = _result_dtype(primitive, a, b) == float16
    return call(_NEXT_HALF, a, b) if is_half else binary(primitive, a, b)


def clip(x: Node, lowest: Operand | None, highest: Operand | None) -> Node:
    """`x` limited to the bounds. It keeps its dtype unless a bound is of a higher kind."""
    if x.dtype.kind in "iu":  # A bound that no element can reach need not fit the dtype.
        floor, ceiling = exact_range(x.dtype)
        lowest = None if type(lowest) is int and lowest <= floor else lowest
        highest = None if type(highest) is int and highest >= ceiling else highest
    result = x
    if lowest is not None:
        result = binary(primitives.MAXIMUM, result, lowest)
    if highest is not None:
        result = binary(primitives.MINIMUM, result, highest)
    if result is x:
        return copy(x)
    return cast(result, x.dtype) if result.dtype.kind == x.dtype.kind else result


@cache
def _by_constant(primitive: Primitive, dtype: DType) -> Signature:
    names, word = type_names(dtype), canonical(f"u{max(dtype.itemsize, 2)}")
    expression = f"divide_by_constant_{names['T']}($a, $b, $c, $d)"
    if primitive is primitives.REMAINDER:
        expression = f"$a - ({names['U']})$b * {expression}"
    header = fill_source("constant_division.cl", word=C_TYPES[word], **names)
    return Signature(primitive.name, (dtype, dtype, word, word), dtype, expression, (header,))


def _result_dtype(primitive: Primitive, a: Any, b: Any) -> DType:
    types = (a.dtype if type(a) is Node else type(a), b.dtype if type(b) is Node else type(b))
    known = primitive.known.get(types)
    return (known or primitive.resolve(types, default_real(device_of(a, b)))).dtype


def _is_out_of_range(value: int, dtype: DType) -> bool:
    if dtype.kind not in "biu" or 0 <= value <= 1:
        return False
    bits = 8 * dtype.itemsize
    if dtype.kind == "i":
        return value >> (bits - 1) not in (0, -1)
    return dtype.kind == "b" or value >> bits != 0
