"""Utility functions."""

import operator
from functools import partial

from cltensor._api.arguments import deliver, masked, node_of, tensor
from cltensor._core.shapes import Axes, check_axis
from cltensor._core.slicing import along
from cltensor._ops import reduce
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import binary
from cltensor._ops.ordering import in_memory_order
from cltensor._ops.primitives import NOT_EQUAL, SUBTRACT
from cltensor._ops.views import broadcast, select
from cltensor._tensor import Tensor, TensorLike, as_node, wrap
from cltensor._tensor.memoise import memoised

__all__ = ["all", "any", "diff"]


@memoised
def all(
    x: TensorLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """Whether every element along `axis` is nonzero; true if there are none."""
    return deliver(reduce.every(masked(node_of(x), where, True), axis, keepdims, True), out)


@memoised
def any(
    x: TensorLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """Whether some element along `axis` is nonzero; false if there are none."""
    return deliver(reduce.every(masked(node_of(x), where, False), axis, keepdims, False), out)


@memoised
def diff(
    x: TensorLike,
    /,
    n: int = 1,
    axis: int = -1,
    prepend: "TensorLike | None" = None,
    append: "TensorLike | None" = None,
) -> Tensor:
    """Each element minus the one before it along `axis`, `n` times over.

    `prepend` and `append` are joined to `x` first; a scalar stands for one slice. For booleans the
    difference is whether they differ.
    """
    x = tensor(x)
    node = x._read()
    axis = check_axis(axis, x.ndim)
    if operator.index(n) < 0:
        raise ValueError(f"diff needs n to be 0 or more, not {n}")
    if prepend is not None or append is not None:
        one_slice = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
        pieces = [as_node(piece, x.device) for piece in (prepend, x, append) if piece is not None]
        node = concatenate([p if p.shape else broadcast(p, one_slice) for p in pieces], axis)
    primitive = NOT_EQUAL if node.dtype.kind == "b" else SUBTRACT
    later, earlier = along(axis, slice(1, None)), along(axis, slice(-1))
    for _ in range(min(n, node.shape[axis])):
        node = in_memory_order(
            partial(binary, primitive), select(node, later), select(node, earlier)
        )
    return wrap(node)
