"""Special functions of real values, under the names that `scipy.special` gives them.

SciPy looks here before it falls back to the host, so its functions of the same names, and the
statistics built on them, stay on the device. Integers give the default real dtype.
"""

from dataclasses import replace

from cltensor._api.ufunc import Unary
from cltensor._compiler.primitive import Primitive
from cltensor._numpy.elementwise import erf, erfc
from cltensor._ops.activations import ACTIVATIONS, NORMAL_SHARE
from cltensor._ops.elementwise import apply
from cltensor._ops.primitives import LOG
from cltensor._tensor import Tensor, mapped

__all__ = ["entr", "erf", "erfc", "expit", "logit", "ndtr"]

_ENTR = Primitive(
    "entr",
    {"f": "$a < 0 ? -INFINITY : $a == 0 ? 0 : -$a * log($a)"},
    divides=True,
    is_costly=True,
    gradients=(lambda g, a: -g * (LOG(a) + 1),),
)
_LOGIT = Primitive(
    "logit",
    # Around one half the quotient rounds to near 1, where `log` magnifies that error.
    {"f": "fabs($a - 0.5f) < 0.25f ? 2 * atanh(2 * $a - 1) : log($a / (1 - $a))"},
    divides=True,
    is_costly=True,
    gradients=(lambda g, a: g / (a * (1 - a)),),
)
_EXPIT = replace(ACTIVATIONS["sigmoid"], name="expit", divides=True)
_NDTR = replace(NORMAL_SHARE, name="ndtr", divides=True)


@Unary
def entr(x: Tensor, /) -> Tensor:
    """`-x * log(x)`, a term of an entropy: 0 at 0, and minus infinity below."""
    return mapped(apply, _ENTR, x._read())


@Unary
def expit(x: Tensor, /) -> Tensor:
    """`1 / (1 + exp(-x))`, the logistic function."""
    return mapped(apply, _EXPIT, x._read())


@Unary
def logit(x: Tensor, /) -> Tensor:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return mapped(apply, _LOGIT, x._read())


@Unary
def ndtr(x: Tensor, /) -> Tensor:
    """The share of a standard normal distribution that lies below each element."""
    return mapped(apply, _NDTR, x._read())
