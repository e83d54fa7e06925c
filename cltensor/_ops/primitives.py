"""The elementwise primitives. See `Primitive` for how a record reads."""

from math import log
from typing import Any

from cltensor._compiler.primitive import Code, Formula, Primitive

_INTEGER = ("integer_math.cl",)
_REAL = ("real_math.cl",)
_COMPLEX = ("limits.cl", "complex_arithmetic.cl")
_EXPONENTIAL = (*_COMPLEX, "complex_exponential.cl")
_INVERSE = (*_EXPONENTIAL, "complex_inverse.cl")


def _builtin(
    name: str, headers: tuple[str, ...], gradient: Formula, for_complex: str | None = None
) -> Primitive:
    """OpenCL's function of this name for reals; for complex values, ours from `headers`."""
    code = Code(for_complex or f"{name}_$T($a)", headers)
    return Primitive(name, {"f": f"{name}($a)", "c": code}, is_costly=True, gradients=(gradient,))


def _share(g: Any, a: Any, b: Any, has_lost: Any) -> Any:
    """An operand's part of the gradient of a maximum or minimum. A tie splits it."""
    return WHERE(has_lost, 0, WHERE(a == b, g * 0.5, g))


def _over_squares(a: Any, b: Any) -> Any:
    """`a / (a * a + b * b)`, without overflow."""
    length = HYPOT(a, b)
    return a / length / length


# Arithmetic. Signed overflow is undefined in C, so integers go through the unsigned `$U`.
ADD = Primitive(
    "add",
    {"b": "$a | $b", "iu": "($U)$a + ($U)$b", "fc": "$a + $b"},
    gradients=(lambda g: g, lambda g: g),
)
SUBTRACT = Primitive(
    "subtract",
    {"iu": "($U)$a - ($U)$b", "fc": "$a - $b"},
    refuses="b",
    gradients=(lambda g: g, lambda g: -g),
)
MULTIPLY = Primitive(
    "multiply",
    {
        "b": "$a & $b",
        "iu": "($U)$a * ($U)$b",
        "f": "$a * $b",
        "c": Code("multiply_$T($a, $b)", _COMPLEX),
    },
    gradients=(lambda g, b: g * b, lambda g, a: g * a),
)
DIVIDE = Primitive(
    "divide",
    {"f": "$a / $b", "c": Code("divide_$T($a, $b)", _COMPLEX)},
    divides=True,
    is_costly=True,
    gradients=(lambda g, b: g / b, lambda g, b, y: -g * y / b),
)
FLOOR_DIVIDE = Primitive(
    "floor_divide",
    {"iu": Code("floor_divide_$T($a, $b)", _INTEGER), "f": Code("floor_divide_$T($a, $b)", _REAL)},
    is_costly=True,
    gradients=(),
)
REMAINDER = Primitive(
    "remainder",
    {"iu": Code("remainder_$T($a, $b)", _INTEGER), "f": Code("remainder_$T($a, $b)", _REAL)},
    is_costly=True,
    gradients=(lambda g: g, lambda g, a, b: -g * FLOOR_DIVIDE(a, b)),
)
NEGATIVE = Primitive(
    "negative", {"iu": "-($U)$a", "fc": "-$a"}, refuses="b", gradients=(lambda g: -g,)
)
POSITIVE = Primitive("positive", {"iufc": "$a"}, refuses="b", gradients=(lambda g: g,))
ABS = Primitive(
    "abs",
    {
        "bu": "$a",
        "i": "$a < 0 ? -($U)$a : ($U)$a",
        "f": "fabs($a)",
        "c": Code("abs_$T($a)", _COMPLEX),
    },
    "real",
    gradients=(lambda g, a: g * (CONJ(SIGN(a)) if a.is_complex else SIGN(a)),),
)
SIGN: Primitive = Primitive(
    "sign",
    {
        "iu": "($a > 0) - ($a < 0)",
        "f": "$a > 0 ? 1 : $a < 0 ? -1 : fabs($a)",
        "c": Code("sign_$T($a)", _COMPLEX),
    },
    refuses="b",
    gradients=(lambda g, a, y: (g - CONJ(y) * REAL(y * g)) / ABS(a) if a.is_complex else None,),
)
MAXIMUM = Primitive(
    "maximum",
    {"biu": "max($a, $b)", "f": "$a > $b || isnan($a) ? $a : $b"},
    gradients=(lambda g, a, b: _share(g, a, b, a < b), lambda g, a, b: _share(g, a, b, b < a)),
)
MINIMUM = Primitive(
    "minimum",
    {"biu": "min($a, $b)", "f": "$a < $b || isnan($a) ? $a : $b"},
    gradients=(lambda g, a, b: _share(g, a, b, a > b), lambda g, a, b: _share(g, a, b, b > a)),
)

# Powers.
POW: Primitive = Primitive(
    "pow",
    {
        "iu": Code("pow_$T($a, $b)", _INTEGER),
        "f": "pow($a, $b)",
        "c": Code("pow_$T($a, $b)", _EXPONENTIAL),
    },
    is_costly=True,
    gradients=(
        lambda g, a, b: g * b * POW(a, WHERE((a == 0) & (b == 0), 1, b - 1)),
        lambda g, a, y: g * y * LOG(WHERE(a == 0, 1, a)),
    ),
)
SQUARE = Primitive(
    "square",
    {"iu": "($U)$a * ($U)$a", "f": "$a * $a", "c": Code("multiply_$T($a, $a)", _COMPLEX)},
    gradients=(lambda g, a: g * (a + a),),
)
CUBE = Primitive(
    "cube",
    {
        "iu": "($U)$a * ($U)$a * ($U)$a",
        "f": "$a * $a * $a",
        "c": Code("multiply_$T(multiply_$T($a, $a), $a)", _COMPLEX),
    },
    gradients=(lambda g, a: 3 * g * a * a,),
)
RECIPROCAL = Primitive(
    "reciprocal",
    {
        "iu": Code("reciprocal_$T($a)", _INTEGER),
        "f": "1 / $a",
        "c": Code("divide_$T(($T)(1, 0), $a)", _COMPLEX),
    },
    is_costly=True,
    gradients=(lambda g, y: -g * y * y,),
)
SQRT = _builtin("sqrt", _COMPLEX, lambda g, y: g / (y + y))
POW_HALF = Primitive(
    "pow_half",
    {"f": Code("sqrt(radicand_$T($a))", _REAL), "c": SQRT.code["c"]},
    is_costly=True,
    gradients=(lambda g, y: g / (y + y),),
)
POW_THREE_HALVES = Primitive(
    "pow_three_halves",
    {"f": Code("fabs($a) * sqrt(radicand_$T($a))", _REAL)},
    is_costly=True,
    gradients=(lambda g, a: 1.5 * g * SQRT(a),),
)
# Not rsqrt, which on Intel's runtime gives other bits for an operand that is broadcast.
POW_MINUS_HALF = Primitive(
    "pow_minus_half",
    {"f": Code("1 / sqrt(radicand_$T($a))", _REAL)},
    is_costly=True,
    gradients=(lambda g, y: -0.5 * g * CUBE(y),),
)
POW_MINUS_THREE_HALVES = Primitive(
    "pow_minus_three_halves",
    {"f": Code("1 / sqrt(radicand_$T($a)) / fabs($a)", _REAL)},
    is_costly=True,
    gradients=(lambda g, a, y: -1.5 * g * y / a,),
)
HYPOT = Primitive(
    "hypot",
    {"f": "hypot($a, $b)"},
    is_costly=True,
    gradients=(
        lambda g, a, y: g * a / WHERE(y == 0, 1, y),
        lambda g, b, y: g * b / WHERE(y == 0, 1, y),
    ),
)

# Exponentials and logarithms.
EXP = _builtin("exp", _EXPONENTIAL, lambda g, y: g * y)
EXPM1 = _builtin("expm1", _EXPONENTIAL, lambda g, a: g * EXP(a))
LOG: Primitive = _builtin("log", _EXPONENTIAL, lambda g, a: g / a)
LOG1P = _builtin("log1p", _EXPONENTIAL, lambda g, a: g / (1 + a))
LOG2 = _builtin("log2", _EXPONENTIAL, lambda g, a: g / (a * log(2)), "log_$T($a) * LOG2E_$R")
LOG10 = _builtin("log10", _EXPONENTIAL, lambda g, a: g / (a * log(10)), "log_$T($a) * LOG10E_$R")
LOGADDEXP = Primitive(
    "logaddexp",
    {"f": Code("logaddexp_$T($a, $b)", _REAL)},
    is_costly=True,
    gradients=(lambda g, a, y: g * EXP(a - y), lambda g, b, y: g * EXP(b - y)),
)

# Trigonometric and hyperbolic functions.
SIN = Primitive(
    "sin",
    {"f": Code("sin_$T($a)", _REAL), "c": Code("over_i_$T(sinh_$T(times_i_$T($a)))", _EXPONENTIAL)},
    is_costly=True,
    gradients=(lambda g, a: g * COS(a),),
)
COS: Primitive = Primitive(
    "cos",
    {"f": Code("cos_$T($a)", _REAL), "c": Code("cosh_$T(times_i_$T($a))", _EXPONENTIAL)},
    is_costly=True,
    gradients=(lambda g, a: -g * SIN(a),),
)
TAN = _builtin(
    "tan", _EXPONENTIAL, lambda g, y: g * (1 + y * y), "over_i_$T(tanh_$T(times_i_$T($a)))"
)
SINH = _builtin("sinh", _EXPONENTIAL, lambda g, a: g * COSH(a))
COSH: Primitive = _builtin("cosh", _EXPONENTIAL, lambda g, a: g * SINH(a))
TANH = Primitive(
    "tanh",
    {"f": Code("tanh_$T($a)", _REAL), "c": Code("tanh_$T($a)", _EXPONENTIAL)},
    is_costly=True,
    gradients=(lambda g, y: g * (1 - y * y),),
)
ASIN = _builtin("asin", _INVERSE, lambda g, a: g / SQRT((1 - a) * (1 + a)))
ACOS = _builtin("acos", _INVERSE, lambda g, a: -g / SQRT((1 - a) * (1 + a)))
ATAN = _builtin("atan", _INVERSE, lambda g, a: g / (1 + a * a))
ASINH = _builtin("asinh", _INVERSE, lambda g, y: g / COSH(y))
ACOSH = _builtin("acosh", _INVERSE, lambda g, a: g / (SQRT(a - 1) * SQRT(a + 1)))
ATANH = _builtin("atanh", _INVERSE, lambda g, a: g / ((1 - a) * (1 + a)))
ATAN2 = Primitive(
    "atan2",
    {"f": "atan2($a, $b)"},
    is_costly=True,
    gradients=(lambda g, a, b: g * _over_squares(b, a), lambda g, a, b: -g * _over_squares(a, b)),
)

# Rounding, and the parts of a floating-point number.
CEIL = Primitive("ceil", {"biu": "$a", "f": "ceil($a)"}, gradients=())
FLOOR = Primitive("floor", {"biu": "$a", "f": "floor($a)"}, gradients=())
TRUNC = Primitive("trunc", {"biu": "$a", "f": "trunc($a)"}, gradients=())
ROUND = Primitive(
    "round", {"biu": "$a", "f": "rint($a)", "c": "($T)(rint($a.x), rint($a.y))"}, gradients=()
)
COPYSIGN = Primitive(
    "copysign", {"f": "copysign($a, $b)"}, gradients=(lambda g, a, y: g * SIGN(a) * SIGN(y),)
)
NEXTAFTER = Primitive("nextafter", {"f": "nextafter($a, $b)"}, gradients=(lambda g: g,))
SIGNBIT = Primitive("signbit", {"biu": "$a < 0", "f": "signbit($a) != 0"}, "bool")
ISNAN = Primitive(
    "isnan", {"biu": "0", "f": "isnan($a)", "c": "isnan($a.x) || isnan($a.y)"}, "bool"
)
ISINF = Primitive(
    "isinf", {"biu": "0", "f": "isinf($a)", "c": "isinf($a.x) || isinf($a.y)"}, "bool"
)
ISFINITE = Primitive(
    "isfinite", {"biu": "1", "f": "isfinite($a)", "c": "isfinite($a.x) && isfinite($a.y)"}, "bool"
)

# Bits. C takes a shift count modulo the width; NumPy shifts everything out.
BITWISE_AND = Primitive("bitwise_and", {"biu": "$a & $b"})
BITWISE_OR = Primitive("bitwise_or", {"biu": "$a | $b"})
BITWISE_XOR = Primitive("bitwise_xor", {"biu": "$a ^ $b"})
BITWISE_INVERT = Primitive("bitwise_invert", {"b": "!$a", "iu": "~$a"})
BITWISE_LEFT_SHIFT = Primitive("bitwise_left_shift", {"iu": "($U)(($U)$b < $BITS) * $a << $b"})
BITWISE_RIGHT_SHIFT = Primitive(
    "bitwise_right_shift",
    {"i": "$a >> min(($U)$b, ($U)($BITS - 1))", "u": "($U)($b < $BITS) * $a >> $b"},
)

# Comparisons and logic.
EQUAL = Primitive("equal", {"biuf": "$a == $b", "c": "$a.x == $b.x && $a.y == $b.y"}, "bool")
NOT_EQUAL = Primitive(
    "not_equal", {"biuf": "$a != $b", "c": "$a.x != $b.x || $a.y != $b.y"}, "bool"
)
LESS = Primitive("less", {"biuf": "$a < $b"}, "bool")
LESS_EQUAL = Primitive("less_equal", {"biuf": "$a <= $b"}, "bool")
GREATER = Primitive("greater", {"biuf": "$a > $b"}, "bool")
GREATER_EQUAL = Primitive("greater_equal", {"biuf": "$a >= $b"}, "bool")
WHERE: Primitive = Primitive(
    "where",
    {"biufc": "$a ? $b : $c"},
    conditions=1,
    gradients=(None, lambda g, a: WHERE(a, g, 0), lambda g, a: WHERE(a, 0, g)),
)

# The parts of a complex number.
REAL: Primitive = Primitive("real", {"biuf": "$a", "c": "$a.x"}, "real", gradients=(lambda g: g,))
IMAG = Primitive("imag", {"biuf": "0", "c": "$a.y"}, "real", gradients=(lambda g: g * 1j,))
CONJ: Primitive = Primitive(
    "conj", {"iuf": "$a", "c": "($T)($a.x, -$a.y)"}, gradients=(lambda g: CONJ(g),)
)
