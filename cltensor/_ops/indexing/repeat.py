"""Repeats each slice along an axis."""

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import int64, uint64
from cltensor._core.shapes import MAX_SIZE, Shape, check_shape
from cltensor._core.slicing import along
from cltensor._ops.elementwise import call, constant, copy
from cltensor._ops.indexing.gather import take
from cltensor._ops.indexing.nonzero import read_size
from cltensor._ops.indexing.scatter import scattered
from cltensor._ops.reduce import extreme
from cltensor._ops.scan import cumulative, index_dtype, running_extreme
from cltensor._ops.views import coordinate, reshape, select

_LARGER = Signature("larger", (uint64, uint64), uint64, "max($a, $b)")


def repeat_evenly(x: Node, count: int, axis: int) -> Node:
    if count < 0:
        raise ValueError(f"repeats must not be negative, but got {count}")
    shape = _resized(x.shape, axis, x.shape[axis] * count)
    if 0 in shape:
        return constant(0, shape, x.dtype, x.device)
    spread = (*x.shape[: axis + 1], count, *x.shape[axis + 1 :])
    return reshape(copy(select(x, along(axis + 1, None)), shape=spread), shape)


def repeat(x: Node, counts: Node, axis: int) -> Node:
    """Slice `i` of `x`, `counts[i]` times. Reads back the length of the result."""
    length = x.shape[axis]
    if counts.dtype.kind not in "biu":
        raise TypeError(f"repeats must be integers, not {counts.dtype}")
    if counts.shape not in ((), (1,), (length,)):
        raise ValueError(
            f"repeats must have one count, or {length} for axis {axis} of shape {x.shape}, "
            f"but has shape {counts.shape}"
        )
    if counts.shape != (length,):
        return repeat_evenly(x, read_size(counts), axis)
    if not length:
        return copy(x)

    starts = cumulative(counts, 0, int64, include_initial=True)
    # As unsigned numbers, a negative count and a sum on its way to overflow are both too large.
    # Otherwise the last sum is the largest of all.
    total = read_size(
        extreme(call(_LARGER, counts, select(starts, (slice(1, None),))), 0, False, True)
    )
    if total > MAX_SIZE:
        raise ValueError("repeats must not be negative, nor add up to more than 2**56")
    shape = _resized(x.shape, axis, total)
    if 0 in shape:
        return constant(0, shape, x.dtype, x.device)
    # Each slice's number goes where its copies start, and is carried forward from there.
    numbers = scattered(
        0,
        total,
        index_dtype(length),
        select(starts, (slice(-1),)),
        coordinate((length,), 0, x.device),
        counts,
    )
    return take(x, running_extreme(numbers, 0, is_max=True), axis, is_checked=True)


def _resized(shape: Shape, axis: int, length: int) -> Shape:
    return check_shape((*shape[:axis], length, *shape[axis + 1 :]))
