"""Sorting functions."""

from cltensor._ops import sort as sorting
from cltensor._tensor import Tensor, read, wrap

__all__ = ["argsort", "sort"]


def argsort(
    x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True
) -> Tensor:
    """The indices that put `x` in the order of `sort` along `axis`."""
    return wrap(sorting.argsort(read(x), axis, descending))


def sort(x: Tensor, /, *, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """A copy of `x` in order along `axis`, with NaN last in either direction.

    Equal elements, such as the two zeros, keep their order whatever `stable` says. Complex numbers
    are ordered by their real parts first.
    """
    return wrap(sorting.sort(read(x), axis, descending))
