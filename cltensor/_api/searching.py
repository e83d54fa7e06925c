"""Searching functions."""

from typing import Any, Literal, overload

from cltensor._api.arguments import deliver, device_for, node_of
from cltensor._core.shapes import Axes
from cltensor._ops import reduce
from cltensor._ops.elementwise import apply
from cltensor._ops.indexing import nonzero as finding
from cltensor._ops.indexing.gather import take
from cltensor._ops.primitives import WHERE
from cltensor._ops.sorting.search import comparable, search
from cltensor._tensor import Tensor, TensorLike, as_node, as_operand, as_tensor, mapped, wrap
from cltensor._tensor.indexing import index_along
from cltensor._tensor.memoise import memoised

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "searchsorted", "where"]


@memoised
def argmax(
    x: TensorLike, /, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first largest element along `axis`, or of the first NaN."""
    return deliver(reduce.extreme_index(node_of(x), axis, keepdims, is_max=True), out)


@memoised
def argmin(
    x: TensorLike, /, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """The index of the first smallest element along `axis`, or of the first NaN."""
    return deliver(reduce.extreme_index(node_of(x), axis, keepdims, is_max=False), out)


@memoised
def count_nonzero(x: TensorLike, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements along `axis` are not zero. NaN is not zero."""
    return wrap(finding.count_nonzero(node_of(x), axis, keepdims))


def nonzero(x: TensorLike, /) -> tuple[Tensor, ...]:
    """The coordinates of the nonzero elements in C order, as one vector for each axis.

    Waits for the device to learn how many there are.
    """
    node = node_of(x)
    if not node.shape:
        raise ValueError("a 0-d tensor has no coordinates: reshape it to (1,) for nonzero")
    return tuple(map(wrap, finding.unravel(finding.flat_nonzero(node), node.shape)))


def searchsorted(
    x1: TensorLike,
    x2: TensorLike,
    /,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`, which has NaN last.

    It goes to the `side` of any that equal it. With `sorter`, it is `x1[sorter]` that ascends.
    """
    x1 = x1 if type(x1) is Tensor else as_tensor(x1, device_for((x1, x2)))
    vector = x1._read()
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    if x1.ndim != 1:
        raise ValueError(f"searchsorted searches a vector, not a tensor of shape {x1.shape}")
    if sorter is not None:
        order, is_checked = index_along(sorter, vector, 0)
        if order.shape != x1.shape:
            raise ValueError(f"sorter must have the vector's shape, {x1.shape}, not {order.shape}")
        vector = take(vector, order, 0, "searchsorted", is_checked)
    return wrap(search(*comparable(vector, as_operand(x2, vector.device)), side == "right"))


@overload
def where(condition: TensorLike, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: TensorLike, x1: TensorLike, x2: TensorLike, /) -> Tensor: ...
def where(condition: TensorLike, x1: Any = None, x2: Any = None, /) -> Any:
    """`x1` where `condition` is nonzero and `x2` elsewhere, with all three broadcast together.

    Without them, it is `nonzero(condition)`.
    """
    if x1 is None or x2 is None:
        if x1 is not x2:
            raise ValueError("where needs both x1 and x2, or neither")
        return nonzero(condition)
    device = condition.device if type(condition) is Tensor else device_for((condition, x1, x2))
    chooser = as_node(condition, device)
    return mapped(apply, WHERE, chooser, as_operand(x1, device), as_operand(x2, device))
