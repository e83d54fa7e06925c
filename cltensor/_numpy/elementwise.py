"""Elementwise functions, and comparisons of whole tensors."""

from collections.abc import Sequence
from math import inf, log, pi, sqrt

from cltensor._api.arguments import store, tensor, tensors
from cltensor._api.creation import zeros_like
from cltensor._api.data_types import astype, finfo
from cltensor._api.elementwise import (
    copysign,
    imag,
    isfinite,
    isinf,
    isnan,
    maximum,
    minimum,
    pairwise,
    real,
    trunc,
)
from cltensor._api.searching import searchsorted, where
from cltensor._api.ufunc import Binary, Unary
from cltensor._compiler.primitive import Code, Primitive
from cltensor._numpy.common import extra, floating, promoted, widened
from cltensor._ops.elementwise import apply, call, complex_from_parts
from cltensor._ops.primitives import EXP, ROUND, SIGN
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, TensorLike, as_tensor, mapped, wrap
from cltensor._tensor.memoise import memoised

__all__ = [
    "allclose",
    "angle",
    "array_equal",
    "cbrt",
    "deg2rad",
    "degrees",
    "divmod",
    "erf",
    "erfc",
    "exp2",
    "fabs",
    "fmax",
    "fmin",
    "fmod",
    "gcd",
    "heaviside",
    "interp",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "lcm",
    "modf",
    "nan_to_num",
    "polyval",
    "rad2deg",
    "radians",
    "rint",
    "select",
    "sinc",
]

_ERF = Primitive(
    "erf",
    {"f": "erf($a)"},
    divides=True,
    is_costly=True,
    gradients=(lambda g, a: g * EXP(-a * a) * (2 / sqrt(pi)),),
)
_ERFC = Primitive(
    "erfc",
    {"f": "erfc($a)"},
    divides=True,
    is_costly=True,
    gradients=(lambda g, a: g * EXP(-a * a) * (-2 / sqrt(pi)),),
)
_EXP2 = Primitive(
    "exp2", {"f": "exp2($a)"}, is_costly=True, gradients=(lambda g, y: g * y * log(2),)
)
_CBRT = Primitive(
    "cbrt", {"f": "cbrt($a)"}, is_costly=True, gradients=(lambda g, y: g / (3 * y * y),)
)
_FABS = Primitive("fabs", {"f": "fabs($a)"}, gradients=(lambda g, a: g * SIGN(a),))
_FMOD = Primitive(
    "fmod",
    {"f": "fmod($a, $b)"},
    is_costly=True,
    gradients=(lambda g: g, lambda g, a, b, y: g * ROUND((y - a) / b)),
)
_GCD = Primitive(
    "gcd", {"iu": Code("gcd_$T($a, $b)", ("divisors.cl",))}, refuses="b", is_costly=True
)
_LCM = Primitive(
    "lcm", {"iu": Code("lcm_$T($a, $b)", ("divisors.cl",))}, refuses="b", is_costly=True
)
_RINT = Primitive("rint", {kind: ROUND.code[kind] for kind in "fc"}, gradients=())


@Unary
def cbrt(x: Tensor, /) -> Tensor:
    """The real cube root of each element."""
    return mapped(apply, _CBRT, x._read())


@Unary
@memoised
def deg2rad(x: Tensor, /) -> Tensor:
    """Each angle in degrees as one in radians."""
    return _in_one_rounding("deg2rad", x)


@Unary
def erf(x: Tensor, /) -> Tensor:
    """The error function of each element. `scipy.special.erf` of a tensor calls this."""
    return mapped(apply, _ERF, x._read())


@Unary
def erfc(x: Tensor, /) -> Tensor:
    """`1 - erf(x)`, without the loss of accuracy for large `x`."""
    return mapped(apply, _ERFC, x._read())


@Unary
def exp2(x: Tensor, /) -> Tensor:
    """2 to the power of each real element."""
    return mapped(apply, _EXP2, x._read())


@Unary
def fabs(x: Tensor, /) -> Tensor:
    """The magnitude of each real element, in a floating-point dtype."""
    return mapped(apply, _FABS, x._read())


@Unary
@memoised
def rad2deg(x: Tensor, /) -> Tensor:
    """Each angle in radians as one in degrees."""
    return _in_one_rounding("rad2deg", x)


@Unary
def rint(x: Tensor, /) -> Tensor:
    """`round(x)`, in a floating-point dtype."""
    return mapped(apply, _RINT, x._read())


degrees = rad2deg
radians = deg2rad


@Binary
@memoised
def fmax(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The larger of each pair; if only one is NaN, the other."""
    return maximum(*_without_lone_nans(x1, x2))


@Binary
@memoised
def fmin(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The smaller of each pair; if only one is NaN, the other."""
    return minimum(*_without_lone_nans(x1, x2))


@Binary
@memoised
def fmod(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The remainder of `x1 / x2` that has the sign of `x1`, as in C."""
    a, b = promoted(x1, x2)
    if a.dtype.kind not in "biu":
        return pairwise(_FMOD, a, b)
    left = a % b
    return where((left != 0) & ((a < 0) != (b < 0)), left - b, left)


@Binary
def gcd(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The greatest common divisor of the magnitudes of each pair of integers."""
    return pairwise(_GCD, x1, x2)


@Binary
def lcm(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """The least common multiple of the magnitudes of each pair of integers."""
    return pairwise(_LCM, x1, x2)


@Binary
@memoised
def heaviside(x1: TensorLike, x2: TensorLike, /) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x, at_zero = promoted(x1, x2, at_least=0.0)
    return where(x == 0, at_zero, where(x < 0, 0, where(x > 0, 1, x)))


def divmod(x1: TensorLike, x2: TensorLike, /) -> tuple[Tensor, Tensor]:
    """`(x1 // x2, x1 % x2)`."""
    a, b = promoted(x1, x2)
    return a // b, a % b


def modf(x: TensorLike, /) -> tuple[Tensor, Tensor]:
    """The fraction and the whole part of each element, both with its sign."""
    x = _inexact(x)
    whole = trunc(x)
    return copysign(where(isinf(x), 0, x - whole), x), whole


@memoised
def angle(z: TensorLike, deg: bool = False) -> Tensor:
    """The argument of each complex number, from -pi to pi, or in degrees with `deg`."""
    return _in_one_rounding("angle", z, deg=deg)


@memoised
def sinc(x: TensorLike) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at 0."""
    return _in_one_rounding("sinc", floating(x))


def iscomplex(x: TensorLike) -> Tensor:
    """Whether each element has an imaginary part other than zero."""
    return imag(x) != 0


def isreal(x: TensorLike) -> Tensor:
    """Whether each element has an imaginary part of zero."""
    return imag(x) == 0


def isneginf(x: TensorLike, out: Tensor | None = None) -> Tensor:
    """Whether each real element is negative infinity."""
    return store(isinf(x) & (tensor(x) < 0), out)


def isposinf(x: TensorLike, out: Tensor | None = None) -> Tensor:
    """Whether each real element is positive infinity."""
    return store(isinf(x) & (tensor(x) > 0), out)


@memoised
def nan_to_num(
    x: TensorLike,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    """`x` with numbers for its NaNs and infinities; by default 0 and the dtype's extremes.

    Without `copy`, `x` is overwritten.
    """
    x = tensor(x)
    if x.dtype.kind == "c":
        parts = [nan_to_num(part(x), True, nan, posinf, neginf)._read() for part in (real, imag)]
        result = wrap(call(complex_from_parts(x.dtype), *parts))
    elif x.dtype.kind == "f":
        largest, result = finfo(x).max, x
        for is_special, number in (
            (isnan(x), nan),
            (x == inf, largest if posinf is None else posinf),
            (x == -inf, -largest if neginf is None else neginf),
        ):
            result = where(is_special, astype(as_tensor(number, x.device), x.dtype), result)
    else:
        result = x.copy("K")
    return store(result, None if copy else x)


@memoised
def isclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
) -> Tensor:
    """Where `abs(a - b) <= atol + rtol * abs(b)`. An infinity is close only to itself."""
    a, b = promoted(a, b, at_least=0.0)
    is_close = ((abs(a - b) <= abs(b) * rtol + atol) & isfinite(b)) | (a == b)
    return is_close | (isnan(a) & isnan(b)) if equal_nan else is_close


def allclose(
    a: TensorLike,
    b: TensorLike,
    rtol: TensorLike = 1e-05,
    atol: TensorLike = 1e-08,
    equal_nan: bool = False,
) -> bool:
    """Whether `isclose` holds everywhere. Waits for the device."""
    return bool(isclose(a, b, rtol, atol, equal_nan).all())


def array_equal(a1: TensorLike, a2: TensorLike, equal_nan: bool = False) -> bool:
    """Whether the two have the same shape and values. Waits for the device."""
    a, b = tensors((a1, a2))
    if a.shape != b.shape:
        return False
    return bool(((a == b) | (isnan(a) & isnan(b)) if equal_nan else a == b).all())


@memoised
def select(
    condlist: Sequence[TensorLike], choicelist: Sequence[TensorLike], default: TensorLike = 0
) -> Tensor:
    """For each element, the choice whose condition is the first to hold, or else `default`."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(
            f"select needs a choice for each of its conditions, and at least one, but got "
            f"{len(choicelist)} for {len(condlist)}"
        )
    *conditions, _ = tensors([*condlist, promoted(False, *choicelist)[0]])
    if any(condition.dtype.kind != "b" for condition in conditions):
        raise TypeError("select's conditions must hold booleans")
    _, result, *choices = promoted(conditions[0], default, *choicelist)
    for condition, choice in zip(conditions[::-1], choices[::-1], strict=True):
        result = where(condition, choice, result)
    return result


def interp(
    x: TensorLike,
    xp: TensorLike,
    fp: TensorLike,
    left: complex | None = None,
    right: complex | None = None,
) -> Tensor:
    """At `x`, the broken line through the points `(xp, fp)`, where `xp` ascends.

    Beyond its ends the values are `left` and `right`, by default those at the ends.
    """
    x, knots, values = tensors((x, xp, fp))
    if knots.ndim != 1 or knots.shape != values.shape or not knots.size:
        raise ValueError(
            f"xp and fp must be vectors of one length, not {knots.shape} and {values.shape}"
        )
    dtype = default_real(x.device)
    x, knots, _ = promoted(x, knots, zeros_like(x, dtype))
    values, _ = promoted(values, x)
    return _interpolated(x, knots, values, searchsorted(knots, x, "right"), left, right)


@memoised
def _interpolated(
    x: Tensor,
    knots: Tensor,
    values: Tensor,
    passed: Tensor,
    left: complex | None,
    right: complex | None,
) -> Tensor:
    """`passed` is how many of the knots each element has reached."""
    before = (passed - 1).clip(0)
    after = (before + 1).clip(None, len(knots) - 1)
    start, first = knots[before], values[before]
    is_between = (x > start) & (after > before)
    slope = (values[after] - first) / where(is_between, knots[after] - start, 1)
    result = where(is_between, slope * (x - start) + first, where(isnan(x), x, first))
    result = result if left is None else where(x < knots[0], left, result)
    return result if right is None else where(x > knots[-1], right, result)


@memoised
def polyval(p: TensorLike, x: TensorLike) -> Tensor:
    """The polynomial with the coefficients `p`, highest power first, at `x`."""
    coefficients, x = tensors((p, x))
    result = zeros_like(x)
    for coefficient in coefficients:
        result = result * x + coefficient
    return result


def _inexact(x: TensorLike) -> Tensor:
    """`x`, with integers in the floating-point dtype that a function such as `sin` gives them."""
    x = tensor(x)
    return x if x.dtype.kind in "fc" else astype(x, fabs(x).dtype)


def _in_one_rounding(name: str, x: TensorLike, **options: bool) -> Tensor:
    x = _inexact(x)
    result: Tensor = extra(name, widened(x), **options)
    return astype(result, x.dtype, copy=False) if x.dtype.kind == "f" else result


def _without_lone_nans(x1: TensorLike, x2: TensorLike) -> tuple[Tensor, Tensor]:
    a, b = promoted(x1, x2)
    return where(isnan(a), b, a), where(isnan(b), a, b)
