"""Manipulation functions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import product
from math import prod

from cltensor._api.arguments import deliver, is_fortran, node_of, tensor, tensors
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import (
    Axes,
    Shape,
    ShapeLike,
    as_integers,
    check_axes,
    check_axis,
    check_shape,
    resolve_reshape,
)
from cltensor._core.shapes import broadcast_shapes as common_shape
from cltensor._core.slicing import along, slice_layout
from cltensor._ops import elementwise, rearrange, views
from cltensor._ops.concatenate import concatenate, concatenate_in_memory_order
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

__all__ = [
    "broadcast_arrays",
    "broadcast_shapes",
    "broadcast_to",
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "permute_dims",
    "reshape",
    "roll",
    "squeeze",
    "stack",
    "tile",
    "unstack",
]


def broadcast_arrays(*arrays: TensorLike) -> tuple[Tensor, ...]:
    """`arrays` under the shape that they broadcast to; as read-only views, where that is new."""
    given = tensors(arrays)
    shape = common_shape(*[x.shape for x in given])
    return tuple([x if x.shape == shape else broadcast_to(x, shape) for x in given])


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that tensors of these shapes broadcast to."""
    return common_shape(*map(check_shape, shapes))


def broadcast_to(x: TensorLike, /, shape: ShapeLike) -> Tensor:
    """A read-only view of `x` repeated to fill `shape`."""
    x = tensor(x)
    return x._viewed(x._layout.broadcast(check_shape(shape)), is_writable=False)


@memoised
def concat(
    arrays: Iterable[TensorLike],
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`arrays` joined along `axis`; with `None`, flattened first."""
    pieces = _pieces(arrays, dtype)
    if axis is None:
        return deliver(concatenate([views.reshape(x, (prod(x.shape),)) for x in pieces], 0), out)
    return deliver(concatenate_in_memory_order(pieces, axis), out)


def expand_dims(x: TensorLike, /, axis: int | Sequence[int] = 0) -> Tensor:
    """A view with an axis of length 1 at each position in `axis`, counted in the result."""
    x = tensor(x)
    old_shape, old_strides, offset = x._layout
    shape, strides, added = list(old_shape), list(old_strides), as_integers(axis)
    for position in sorted(check_axes(added, len(shape) + len(added))):
        shape.insert(position, 1)
        strides.insert(position, 0)
    return x._viewed(Layout(check_shape(shape), tuple(strides), offset))


def flip(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """A view with the order of the elements reversed along `axis`, or along every axis."""
    x = tensor(x)
    shape, old_strides, offset = x._layout
    strides = list(old_strides)
    for flipped in check_axes(axis, len(shape)):
        offset += (shape[flipped] - 1) * strides[flipped]
        strides[flipped] *= -1
    return x._viewed(Layout(shape, tuple(strides), 0 if 0 in shape else offset))


def moveaxis(
    x: TensorLike, /, source: int | Sequence[int], destination: int | Sequence[int]
) -> Tensor:
    """A view with each axis in `source` moved to `destination`, and the others still in order."""
    x = tensor(x)
    rank = x.ndim
    moved = check_axes(source, rank, "source")
    places = check_axes(destination, rank, "destination")
    if len(moved) != len(places):
        raise ValueError(f"source {source} and destination {destination} must have the same length")
    order = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x._viewed(_with_axes(x._layout, order))


def permute_dims(x: TensorLike, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis `i` is `x`'s axis `axes[i]`."""
    x = tensor(x)
    return x._viewed(x._layout.permute(axes))


def reshape(
    x: TensorLike, /, shape: ShapeLike, order: str = "C", *, copy: bool | None = None
) -> Tensor:
    """`x`'s elements under `shape`: a view if strides allow, unless `copy` is true.

    Elements are counted in C order or, if `order` is "F", with the first axis fastest.
    """
    x = tensor(x)
    shape = resolve_reshape(x.shape, shape)
    if order != "C" and is_fortran(order, x):
        return reshape(x.T, shape[::-1], copy=copy).T
    layout = None if copy else x._layout.reshape(shape)
    if layout is not None:
        return x._viewed(layout)
    if copy is False:
        raise ValueError(
            f"this view of shape {x.shape} cannot be reshaped to {shape} without a copy"
        )
    return wrap(elementwise.copy(x._read()))._viewed(contiguous(shape))


@memoised
def roll(x: TensorLike, /, shift: int | Sequence[int], axis: Axes = None) -> Tensor:
    """`x` with its elements moved `shift` places along `axis`; those that fall off come back round.

    With no axis, they move through the whole tensor in C order.
    """
    x = tensor(x)
    node = x._read()
    if axis is None:
        flat = rearrange.roll(views.reshape(node, (x.size,)), {0: sum(as_integers(shift))})
        return wrap(views.reshape(flat, x.shape))
    amounts, axes = as_integers(shift), as_integers(axis)
    if len(amounts) != len(axes) and 1 not in (len(amounts), len(axes)):
        raise ValueError(f"shift {shift} must be one number, or one for each of the axes {axis}")
    totals: defaultdict[int, int] = defaultdict(int)
    for amount, rolled in (
        product(amounts, axes) if len(amounts) != len(axes) else zip(amounts, axes, strict=True)
    ):
        totals[check_axis(rolled, x.ndim)] += amount
    return wrap(rearrange.roll(node, totals))


def squeeze(x: TensorLike, /, axis: Axes = None) -> Tensor:
    """A view without `axis`, each of which must have length 1; by default, all such axes."""
    x = tensor(x)
    layout = x._layout
    if axis is None:
        axis = [one for one, length in enumerate(layout.shape) if length == 1]
    dropped = check_axes(as_integers(axis), len(layout.shape))
    for one in dropped:
        if layout.shape[one] != 1:
            raise ValueError(f"cannot squeeze axis {one} of shape {x.shape}: its length is not 1")
    return x._viewed(_with_axes(layout, [a for a in range(len(layout.shape)) if a not in dropped]))


@memoised
def stack(
    arrays: Iterable[TensorLike],
    /,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """`arrays`, which have one shape, joined along a new axis."""
    return deliver(rearrange.stack(_pieces(arrays, dtype), axis), out)


@memoised
def tile(x: TensorLike, repetitions: ShapeLike, /) -> Tensor:
    """`x` repeated whole along each axis. The shape and `repetitions` are matched from the end."""
    return wrap(rearrange.tile(node_of(x), check_shape(repetitions)))


def unstack(x: TensorLike, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each index along `axis`, without that axis."""
    x = tensor(x)
    layout = x._layout
    axis = check_axis(axis, x.ndim)
    return tuple([x._viewed(slice_layout(layout, along(axis, i))) for i in range(x.shape[axis])])


def _pieces(arrays: Iterable[TensorLike], dtype: DType | None) -> list[Node]:
    given = tensors(arrays)
    return [(x if dtype is None else x.astype(dtype, casting="same_kind"))._read() for x in given]


def _with_axes(layout: Layout, axes: Sequence[int]) -> Layout:
    """`layout` with only `axes`, in that order."""
    shape, strides, offset = layout
    return Layout(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), offset)
