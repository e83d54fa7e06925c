"""NumPy's names for what the standard calls something else, and its tools that take no array."""

from numpy import (
    complexfloating,
    dtype,
    errstate,
    floating,
    inexact,
    integer,
    isscalar,
    issubdtype,
    ndindex,
    number,
    printoptions,
    promote_types,
    s_,
    set_printoptions,
    signedinteger,
    unsignedinteger,
)

from cltensor._api import elementwise, manipulation, statistics
from cltensor._core.dtypes import bool_, int64
from cltensor._tensor import Tensor

__all__ = [
    "absolute",
    "amax",
    "amin",
    "arccos",
    "arccosh",
    "arcsin",
    "arcsinh",
    "arctan",
    "arctan2",
    "arctanh",
    "around",
    "bitwise_not",
    "bool_",
    "complexfloating",
    "concatenate",
    "conjugate",
    "dtype",
    "errstate",
    "fix",
    "floating",
    "inexact",
    "int_",
    "integer",
    "intp",
    "invert",
    "isscalar",
    "issubdtype",
    "left_shift",
    "mod",
    "ndarray",
    "ndindex",
    "number",
    "power",
    "printoptions",
    "promote_types",
    "right_shift",
    "s_",
    "set_printoptions",
    "signedinteger",
    "true_divide",
    "unsignedinteger",
]

ndarray = Tensor
int_ = intp = int64

absolute = elementwise.abs
amax = statistics.max
amin = statistics.min
arccos = elementwise.acos
arccosh = elementwise.acosh
arcsin = elementwise.asin
arcsinh = elementwise.asinh
arctan = elementwise.atan
arctan2 = elementwise.atan2
arctanh = elementwise.atanh
around = elementwise.round
bitwise_not = invert = elementwise.bitwise_invert
concatenate = manipulation.concat
conjugate = elementwise.conj
fix = elementwise.trunc
left_shift = elementwise.bitwise_left_shift
mod = elementwise.remainder
power = elementwise.pow
right_shift = elementwise.bitwise_right_shift
true_divide = elementwise.divide
