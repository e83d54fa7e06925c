"""Elementwise functions."""

from cltensor._compiler.primitive import Primitive
from cltensor._core.dtypes import Scalar
from cltensor._ops import primitives
from cltensor._ops.elementwise import apply
from cltensor._runtime.selection import resolve_device
from cltensor._tensor import Tensor, as_operand, read, wrap

__all__ = ["exp", "maximum", "sqrt", "tanh"]


def applied(primitive: Primitive, *operands: Tensor | Scalar) -> Tensor:
    """`primitive` of tensors and scalars, at least one of them a tensor."""
    device = next((x.device for x in operands if type(x) is Tensor), None) or resolve_device(None)
    return wrap(apply(primitive, *[as_operand(x, device) for x in operands]))


def exp(x: Tensor, /) -> Tensor:
    """e to the power of each element."""
    return wrap(apply(primitives.EXP, read(x)))


def maximum(x1: Tensor | Scalar, x2: Tensor | Scalar, /) -> Tensor:
    """The larger of each pair; NaN if either is."""
    return applied(primitives.MAXIMUM, x1, x2)


def sqrt(x: Tensor, /) -> Tensor:
    """The square root of each element."""
    return wrap(apply(primitives.SQRT, read(x)))


def tanh(x: Tensor, /) -> Tensor:
    """The hyperbolic tangent of each element."""
    return wrap(apply(primitives.TANH, read(x)))
