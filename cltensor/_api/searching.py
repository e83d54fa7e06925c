"""Searching functions."""

from typing import Literal

from cltensor._core.dtypes import Scalar
from cltensor._core.shapes import Axes
from cltensor._indexing import index_along
from cltensor._ops import nonzero as finding
from cltensor._ops import reduce
from cltensor._ops.elementwise import apply
from cltensor._ops.gather import take
from cltensor._ops.primitives import WHERE
from cltensor._ops.search import comparable, search
from cltensor._tensor import Tensor, as_operand, mapped, read, wrap

__all__ = ["argmax", "argmin", "count_nonzero", "nonzero", "searchsorted", "where"]


def argmax(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first largest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=True))


def argmin(x: Tensor, /, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the first smallest element along `axis`, or of the first NaN."""
    return wrap(reduce.extreme_index(read(x), axis, keepdims, is_max=False))


def count_nonzero(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """How many elements along `axis` are not zero. NaN is not zero."""
    return wrap(finding.count_nonzero(read(x), axis, keepdims))


def nonzero(x: Tensor, /) -> tuple[Tensor, ...]:
    """The coordinates of the nonzero elements in C order, as one vector for each axis.

    Waits for the device to learn how many there are.
    """
    node = read(x)
    if not node.shape:
        raise ValueError("a 0-d tensor has no coordinates: reshape it to (1,) for nonzero")
    return tuple(map(wrap, finding.unravel(finding.flat_nonzero(node), node.shape)))


def searchsorted(
    x1: Tensor,
    x2: Tensor | int | float,
    /,
    *,
    side: Literal["left", "right"] = "left",
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each element of `x2` would go in the ascending vector `x1`, which has NaN last.

    It goes to the `side` of any that equal it. With `sorter`, it is `x1[sorter]` that ascends.
    """
    vector = read(x1)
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


def where(condition: Tensor, x1: Tensor | Scalar, x2: Tensor | Scalar, /) -> Tensor:
    """`x1` where `condition` is nonzero and `x2` elsewhere, with all three broadcast together."""
    chooser = read(condition)
    device = chooser.device
    return mapped(apply, WHERE, chooser, as_operand(x1, device), as_operand(x2, device))
