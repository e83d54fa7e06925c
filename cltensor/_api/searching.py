"""Searching functions."""

from cltensor._ops import reduce
from cltensor._tensor import Tensor, read, wrap

__all__ = ["argmax", "argmin"]


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=True))


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=False))
