"""Utility functions."""

from cltensor._core.shapes import Axes
from cltensor._ops import reduce
from cltensor._tensor import Tensor, read, wrap

__all__ = ["all", "any"]


def all(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether every element along `axis` is nonzero; true if there are none."""
    return wrap(reduce.every(read(x), axis, keepdims, is_all=True))


def any(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """Whether some element along `axis` is nonzero; false if there are none."""
    return wrap(reduce.every(read(x), axis, keepdims, is_all=False))
