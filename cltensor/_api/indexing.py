"""Indexing functions."""

import operator

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._core.shapes import check_axis
from cltensor._indexing import index_along
from cltensor._ops import gather
from cltensor._ops import repeat as repeating
from cltensor._ops.elementwise import device_of
from cltensor._ops.views import reshape
from cltensor._tensor import Tensor, as_node, read, wrap

__all__ = ["repeat", "take", "take_along_axis"]


def repeat(x: Tensor, repeats: int | Tensor, /, *, axis: int | None = None) -> Tensor:
    """`x` with each slice along `axis`, or each element if `axis` is None, `repeats` times over.

    A vector gives every slice its own count; the call then waits for the device to add them up.
    """
    node, axis = _along(x, axis)
    if not isinstance(repeats, Tensor) and not np.ndim(repeats):
        return wrap(repeating.repeat_evenly(node, operator.index(repeats), axis))
    counts = as_node(repeats, node.device)
    device_of(node, counts)
    return wrap(repeating.repeat(node, counts, axis))


def take(x: Tensor, indices: Tensor, /, *, axis: int | None = None) -> Tensor:
    """The slices of `x` at `indices` along `axis`, or its elements in C order if `axis` is None.

    Negative indices count from the end. If one is out of range, reading the result raises
    `IndexError`.
    """
    node, axis = _along(x, axis)
    index, is_checked = index_along(indices, node, axis)
    return wrap(gather.take(node, index, axis, is_checked=is_checked))


def take_along_axis(x: Tensor, indices: Tensor, /, *, axis: int = -1) -> Tensor:
    """For each row of `x` along `axis`, the elements that the same row of `indices` chooses.

    The other axes broadcast. Indices are treated as in `take`.
    """
    node = read(x)
    index, is_checked = index_along(indices, node, axis)
    return wrap(gather.take_along_axis(node, index, axis, is_checked))


def _along(x: Tensor, axis: int | None) -> tuple[Node, int]:
    node = read(x)
    return (reshape(node, (x.size,)), 0) if axis is None else (node, check_axis(axis, x.ndim))
