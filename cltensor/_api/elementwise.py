"""Elementwise functions. Those of two operands broadcast them, and promote them to one dtype."""

import operator
from typing import Any

from cltensor._api.arguments import deliver, device_for, node_of, store, tensor
from cltensor._api.data_types import astype
from cltensor._api.ufunc import Binary, Unary
from cltensor._compiler.primitive import Primitive
from cltensor._core.dtypes import compute_dtype
from cltensor._ops import arithmetic, primitives
from cltensor._ops.elementwise import apply, binary
from cltensor._ops.ordering import in_memory_order
from cltensor._tensor import Recorder, Tensor, TensorLike, as_node, as_operand, mapped

__all__ = [
    "abs",
    "acos",
    "acosh",
    "add",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "bitwise_and",
    "bitwise_invert",
    "bitwise_left_shift",
    "bitwise_or",
    "bitwise_right_shift",
    "bitwise_xor",
    "ceil",
    "clip",
    "conj",
    "copysign",
    "cos",
    "cosh",
    "divide",
    "equal",
    "exp",
    "expm1",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "hypot",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "log",
    "log1p",
    "log2",
    "log10",
    "logaddexp",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "multiply",
    "negative",
    "nextafter",
    "not_equal",
    "positive",
    "pow",
    "real",
    "reciprocal",
    "remainder",
    "round",
    "sign",
    "signbit",
    "sin",
    "sinh",
    "sqrt",
    "square",
    "subtract",
    "tan",
    "tanh",
    "trunc",
]


def pairwise(primitive: Primitive, x1: Any, x2: Any, record: Recorder = binary) -> Tensor:
    """`primitive` of two operands, at least one of which is a tensor."""
    if type(x1) is Tensor:
        node = x1._read()
        return mapped(record, primitive, node, as_operand(x2, node.device))
    node = x2._read()
    return mapped(record, primitive, as_operand(x1, node.device), node)


@Unary
def abs(x: Tensor, /) -> Tensor:
    """The magnitude of each element. That of a complex number is real."""
    return mapped(apply, primitives.ABS, x._read())


@Unary
def acos(x: Tensor, /) -> Tensor:
    """The inverse cosine of each element, in radians; for real elements, from 0 to pi."""
    return mapped(apply, primitives.ACOS, x._read())


@Unary
def acosh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic cosine of each element; NaN for real elements below 1."""
    return mapped(apply, primitives.ACOSH, x._read())


@Binary
def add(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 + x2`. Integers wrap on overflow."""
    return pairwise(primitives.ADD, x1, x2)


@Unary
def asin(x: Tensor, /) -> Tensor:
    """The inverse sine of each element, in radians; for real elements, from -pi/2 to pi/2."""
    return mapped(apply, primitives.ASIN, x._read())


@Unary
def asinh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return mapped(apply, primitives.ASINH, x._read())


@Unary
def atan(x: Tensor, /) -> Tensor:
    """The inverse tangent of each element, in radians; for real elements, from -pi/2 to pi/2."""
    return mapped(apply, primitives.ATAN, x._read())


@Binary
def atan2(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """The angle of each point whose y is `x1` and whose x is `x2`, from -pi to pi."""
    return pairwise(primitives.ATAN2, x1, x2)


@Unary
def atanh(x: Tensor, /) -> Tensor:
    """The inverse hyperbolic tangent of each element; NaN for real elements beyond -1 and 1."""
    return mapped(apply, primitives.ATANH, x._read())


@Binary
def bitwise_and(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """`x1 & x2`, for integers or booleans."""
    return pairwise(primitives.BITWISE_AND, x1, x2)


@Unary
def bitwise_invert(x: Tensor, /) -> Tensor:
    """`~x`: each integer with its bits flipped, or each boolean negated."""
    return mapped(apply, primitives.BITWISE_INVERT, x._read())


@Binary
def bitwise_left_shift(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """`x1 << x2`. A count that is negative, or the width or more, shifts every bit out."""
    return pairwise(primitives.BITWISE_LEFT_SHIFT, x1, x2)


@Binary
def bitwise_or(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """`x1 | x2`, for integers or booleans."""
    return pairwise(primitives.BITWISE_OR, x1, x2)


@Binary
def bitwise_right_shift(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """`x1 >> x2`, keeping the sign. A negative or oversized count shifts every bit out."""
    return pairwise(primitives.BITWISE_RIGHT_SHIFT, x1, x2)


@Binary
def bitwise_xor(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """`x1 ^ x2`, for integers or booleans."""
    return pairwise(primitives.BITWISE_XOR, x1, x2)


@Unary
def ceil(x: Tensor, /) -> Tensor:
    """Each element rounded up to a whole number, in the same dtype."""
    return mapped(apply, primitives.CEIL, x._read())


def clip(
    x: TensorLike,
    /,
    min: "TensorLike | None" = None,
    max: "TensorLike | None" = None,
    out: Tensor | None = None,
    *,
    a_min: "TensorLike | None" = None,
    a_max: "TensorLike | None" = None,
) -> Tensor:
    """`x` limited to the range from `min` to `max`; NaN where any of the three is.

    The result has `x`'s dtype, except that integers are promoted by bounds of another kind.
    `a_min` and `a_max` are NumPy's names for the bounds.
    """
    limits = (a_min if min is None else min, a_max if max is None else max)
    node = x._read() if type(x) is Tensor else as_node(x, device_for((x, *limits)))
    bounds = [None if bound is None else as_operand(bound, node.device) for bound in limits]
    return deliver(in_memory_order(arithmetic.clip, node, *bounds), out)


@Unary
def conj(x: Tensor, /) -> Tensor:
    """Each element with the sign of its imaginary part flipped."""
    return mapped(apply, primitives.CONJ, x._read())


@Binary
def copysign(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """The magnitude of `x1` with the sign bit of `x2`."""
    return pairwise(primitives.COPYSIGN, x1, x2)


@Unary
def cos(x: Tensor, /) -> Tensor:
    """The cosine of each element, an angle in radians."""
    return mapped(apply, primitives.COS, x._read())


@Unary
def cosh(x: Tensor, /) -> Tensor:
    """The hyperbolic cosine of each element."""
    return mapped(apply, primitives.COSH, x._read())


@Binary
def divide(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 / x2`. Integers give the default real dtype."""
    return pairwise(primitives.DIVIDE, x1, x2)


@Binary
def equal(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 == x2`. NaN equals nothing."""
    return pairwise(primitives.EQUAL, x1, x2, arithmetic.compare)


@Unary
def exp(x: Tensor, /) -> Tensor:
    """e to the power of each element."""
    return mapped(apply, primitives.EXP, x._read())


@Unary
def expm1(x: Tensor, /) -> Tensor:
    """`exp(x) - 1`, without the loss of accuracy near zero."""
    return mapped(apply, primitives.EXPM1, x._read())


@Unary
def floor(x: Tensor, /) -> Tensor:
    """Each element rounded down to a whole number, in the same dtype."""
    return mapped(apply, primitives.FLOOR, x._read())


@Binary
def floor_divide(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 // x2`, the quotient rounded down. An integer divided by zero gives 0.

    With an infinite operand it is `x1 / x2`, as the standard says; NumPy gives NaN or -1 there.
    """
    return pairwise(primitives.FLOOR_DIVIDE, x1, x2, arithmetic.floor_division)


@Binary
def greater(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 > x2`."""
    return pairwise(primitives.GREATER, x1, x2, arithmetic.compare)


@Binary
def greater_equal(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 >= x2`."""
    return pairwise(primitives.GREATER_EQUAL, x1, x2, arithmetic.compare)


@Binary
def hypot(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`sqrt(x1**2 + x2**2)`, without overflow or underflow in the squares."""
    return pairwise(primitives.HYPOT, x1, x2)


def imag(x: TensorLike, /) -> Tensor:
    """The imaginary part of each element, as a new real tensor."""
    return mapped(apply, primitives.IMAG, node_of(x))


@Unary
def isfinite(x: Tensor, /) -> Tensor:
    """Whether each element is free of infinities and NaNs."""
    return mapped(apply, primitives.ISFINITE, x._read())


@Unary
def isinf(x: Tensor, /) -> Tensor:
    """Whether each element is infinite, in either part if it is complex."""
    return mapped(apply, primitives.ISINF, x._read())


@Unary
def isnan(x: Tensor, /) -> Tensor:
    """Whether each element is NaN, in either part if it is complex."""
    return mapped(apply, primitives.ISNAN, x._read())


@Binary
def less(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 < x2`."""
    return pairwise(primitives.LESS, x1, x2, arithmetic.compare)


@Binary
def less_equal(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 <= x2`."""
    return pairwise(primitives.LESS_EQUAL, x1, x2, arithmetic.compare)


@Unary
def log(x: Tensor, /) -> Tensor:
    """The natural logarithm of each element; NaN for negative real elements."""
    return mapped(apply, primitives.LOG, x._read())


@Unary
def log10(x: Tensor, /) -> Tensor:
    """The logarithm of each element to base 10."""
    return mapped(apply, primitives.LOG10, x._read())


@Unary
def log1p(x: Tensor, /) -> Tensor:
    """`log(1 + x)`, without the loss of accuracy near zero."""
    return mapped(apply, primitives.LOG1P, x._read())


@Unary
def log2(x: Tensor, /) -> Tensor:
    """The logarithm of each element to base 2."""
    return mapped(apply, primitives.LOG2, x._read())


@Binary
def logaddexp(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow or underflow in the exponentials."""
    return pairwise(primitives.LOGADDEXP, x1, x2)


@Binary
def logical_and(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """Whether both of each pair are nonzero."""
    return pairwise(primitives.BITWISE_AND, x1, x2, arithmetic.logical)


@Unary
def logical_not(x: Tensor, /) -> Tensor:
    """Whether each element is zero."""
    return mapped(binary, primitives.EQUAL, x._read(), False)


@Binary
def logical_or(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """Whether either of each pair is nonzero."""
    return pairwise(primitives.BITWISE_OR, x1, x2, arithmetic.logical)


@Binary
def logical_xor(x1: Tensor | int, x2: Tensor | int, /) -> Tensor:
    """Whether exactly one of each pair is nonzero."""
    return pairwise(primitives.BITWISE_XOR, x1, x2, arithmetic.logical)


@Binary
def maximum(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """The larger of each pair; NaN if either is."""
    return pairwise(primitives.MAXIMUM, x1, x2)


@Binary
def minimum(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """The smaller of each pair; NaN if either is."""
    return pairwise(primitives.MINIMUM, x1, x2)


@Binary
def multiply(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 * x2`. Integers wrap on overflow."""
    return pairwise(primitives.MULTIPLY, x1, x2)


@Unary
def negative(x: Tensor, /) -> Tensor:
    """`-x`."""
    return mapped(apply, primitives.NEGATIVE, x._read())


@Binary
def nextafter(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """The neighbour of `x1`, among the values of its dtype, in the direction of `x2`."""
    return pairwise(primitives.NEXTAFTER, x1, x2, arithmetic.step_toward)


@Binary
def not_equal(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 != x2`. NaN differs from everything."""
    return pairwise(primitives.NOT_EQUAL, x1, x2, arithmetic.compare)


@Unary
def positive(x: Tensor, /) -> Tensor:
    """`+x`: a copy."""
    return mapped(apply, primitives.POSITIVE, x._read())


@Binary
def pow(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 ** x2`. The Python scalars 2, 3, -1, 0.5, 1.5, -0.5 and -1.5 are cheap exponents.

    For integers, a negative Python exponent raises `ValueError`, and one held in a tensor gives
    the true power rounded toward zero.
    """
    return pairwise(primitives.POW, x1, x2, arithmetic.power)


def real(x: TensorLike, /) -> Tensor:
    """The real part of each element, as a new real tensor."""
    return mapped(apply, primitives.REAL, node_of(x))


@Unary
def reciprocal(x: Tensor, /) -> Tensor:
    """`1 / x`. As in NumPy, integers stay integers, and so round toward zero."""
    return mapped(apply, primitives.RECIPROCAL, x._read())


@Binary
def remainder(x1: Tensor | float, x2: Tensor | float, /) -> Tensor:
    """`x1 % x2`, which has the sign of `x2`. An integer divided by zero leaves 0."""
    return pairwise(primitives.REMAINDER, x1, x2, arithmetic.floor_division)


def round(x: TensorLike, /, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element rounded to `decimals` places, and to an even last digit in a tie."""
    x = tensor(x)
    if not decimals or (operator.index(decimals) > 0 and x.dtype.kind in "biu"):
        return store(mapped(apply, primitives.ROUND, x._read()), out)
    scale = 10.0 ** max(decimals, -decimals)
    wide = astype(x, compute_dtype(x.dtype), copy=False)
    rounded = round(wide * scale) / scale if decimals > 0 else round(wide / scale) * scale
    return store(astype(rounded, x.dtype, copy=False), out)


@Unary
def sign(x: Tensor, /) -> Tensor:
    """`x / abs(x)`, or 0 where `x` is 0: for real elements -1, 0, 1 or NaN."""
    return mapped(apply, primitives.SIGN, x._read())


@Unary
def signbit(x: Tensor, /) -> Tensor:
    """Whether each element has its sign bit set, as -0.0 does."""
    return mapped(apply, primitives.SIGNBIT, x._read())


@Unary
def sin(x: Tensor, /) -> Tensor:
    """The sine of each element, an angle in radians."""
    return mapped(apply, primitives.SIN, x._read())


@Unary
def sinh(x: Tensor, /) -> Tensor:
    """The hyperbolic sine of each element."""
    return mapped(apply, primitives.SINH, x._read())


@Unary
def sqrt(x: Tensor, /) -> Tensor:
    """The square root of each element; NaN for negative real elements."""
    return mapped(apply, primitives.SQRT, x._read())


@Unary
def square(x: Tensor, /) -> Tensor:
    """`x * x`."""
    return mapped(apply, primitives.SQUARE, x._read())


@Binary
def subtract(x1: Tensor | complex, x2: Tensor | complex, /) -> Tensor:
    """`x1 - x2`. Integers wrap on overflow."""
    return pairwise(primitives.SUBTRACT, x1, x2)


@Unary
def tan(x: Tensor, /) -> Tensor:
    """The tangent of each element, an angle in radians."""
    return mapped(apply, primitives.TAN, x._read())


@Unary
def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent of each element."""
    return mapped(apply, primitives.TANH, x._read())


@Unary
def trunc(x: Tensor, /) -> Tensor:
    """Each element rounded toward zero to a whole number, in the same dtype."""
    return mapped(apply, primitives.TRUNC, x._read())
