"""Indexing functions."""

from cltensor._indexing import index_along
from cltensor._ops import gather
from cltensor._ops.views import reshape
from cltensor._tensor import Tensor, read, wrap

__all__ = ["take", "take_along_axis"]


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along `axis`, or its elements in C order if `axis` is None.

    Negative indices count from the end. If one is out of range, reading the result raises
    `IndexError`.
    """
    node = read(x)
    if axis is None:
        node, axis = reshape(node, (x.size,)), 0
    index, is_checked = index_along(indices, node, axis)
    return wrap(gather.take(node, index, axis, is_checked=is_checked))


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """For each row of `x` along `axis`, the elements that the same row of `indices` chooses.

    The other axes broadcast. Indices are treated as in `take`.
    """
    node = read(x)
    index, is_checked = index_along(indices, node, axis)
    return wrap(gather.take_along_axis(node, index, axis, is_checked))
