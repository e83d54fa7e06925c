"""Searching functions."""

from cltensor._core.dtypes import Scalar
from cltensor._ops import reduce
from cltensor._ops.elementwise import apply
from cltensor._ops.primitives import WHERE
from cltensor._tensor import Tensor, as_operand, read, wrap

__all__ = ["argmax", "argmin", "where"]


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=True))


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=False))


def where(condition: Tensor, x1: Tensor | Scalar, x2: Tensor | Scalar, /) -> Tensor:
    """`x1` where `condition` is nonzero and `x2` elsewhere, with all three broadcast together."""
    chooser = read(condition)
    device = chooser.device
    return wrap(apply(WHERE, chooser, as_operand(x1, device), as_operand(x2, device)))
