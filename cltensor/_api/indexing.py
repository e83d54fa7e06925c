"""Indexing functions."""

import operator

import numpy as np

from cltensor._api.arguments import along_axis, deliver, device_for
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import int64
from cltensor._ops.elementwise import device_of
from cltensor._ops.indexing import gather
from cltensor._ops.indexing import repeat as repeating
from cltensor._tensor import Tensor, TensorLike, as_node, as_tensor, wrap
from cltensor._tensor.indexing import index_along
from cltensor._tensor.memoise import memoised

__all__ = ["repeat", "take", "take_along_axis"]


@memoised
def repeat(x: TensorLike, /, repeats: TensorLike, axis: int | None = None) -> Tensor:
    """`x` with each slice along `axis`, or each element if `axis` is None, `repeats` times over.

    A vector gives every slice its own count; the call then waits for the device to add them up.
    """
    node, axis = _along(x, repeats, axis)
    if not isinstance(repeats, Tensor) and not np.ndim(repeats):
        return wrap(repeating.repeat_evenly(node, operator.index(repeats), axis))  # type: ignore[arg-type]
    counts = as_node(repeats, node.device)
    device_of(node, counts)
    return wrap(repeating.repeat(node, counts, axis))


@memoised
def take(
    x: TensorLike,
    /,
    indices: TensorLike,
    axis: int | None = None,
    out: Tensor | None = None,
    mode: str = "raise",
) -> Tensor:
    """The slices of `x` at `indices` along `axis`, or its elements in C order if `axis` is None.

    Negative indices count from the end. If one is out of range, reading the result raises
    `IndexError`, unless `mode` is "wrap" or "clip".
    """
    node, axis = _along(x, indices, axis)
    if mode == "raise":
        index, is_checked = index_along(indices, node, axis)
    else:
        index = confined(as_tensor(indices, node.device), node.shape[axis], mode)._read()
        is_checked = True
    return deliver(gather.take(node, index, axis, is_checked=is_checked), out)


@memoised
def take_along_axis(x: TensorLike, indices: TensorLike, /, axis: int | None = -1) -> Tensor:
    """For each row of `x` along `axis`, the elements that the same row of `indices` chooses.

    The other axes broadcast. Indices are treated as in `take`.
    """
    node, axis = _along(x, indices, axis)
    index, is_checked = index_along(indices, node, axis)
    return wrap(gather.take_along_axis(node, index, axis, is_checked))


def confined(indices: Tensor, length: int, mode: str) -> Tensor:
    """`indices` brought into `range(length)` by NumPy's mode "wrap" or "clip"."""
    if mode not in ("wrap", "clip"):
        raise ValueError(f"mode must be 'raise', 'wrap' or 'clip', not {mode!r}")
    wide = indices.astype(int64, casting="same_kind", copy=False)
    return wide % length if mode == "wrap" else wide.clip(0, length - 1)


def _along(x: TensorLike, other: TensorLike, axis: int | None) -> tuple[Node, int]:
    node = x._read() if type(x) is Tensor else as_node(x, device_for((x, other)))
    return along_axis(node, axis)
