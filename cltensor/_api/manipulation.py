"""Manipulation functions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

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
from cltensor._tensor import Tensor, check_tensor, read, wrap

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


def broadcast_arrays(*arrays: Tensor) -> tuple[Tensor, ...]:
    """`arrays` under the shape that they broadcast to; as read-only views, where that is new."""
    shape = common_shape(*[check_tensor(x).shape for x in arrays])
    return tuple([x if x.shape == shape else broadcast_to(x, shape) for x in arrays])


def broadcast_shapes(*shapes: ShapeLike) -> Shape:
    """The shape that tensors of these shapes broadcast to."""
    return common_shape(*map(check_shape, shapes))


def broadcast_to(x: Tensor, /, shape: ShapeLike) -> Tensor:
    """A read-only view of `x` repeated to fill `shape`."""
    return check_tensor(x)._viewed(x._layout.broadcast(check_shape(shape)), is_writable=False)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """`arrays` joined along `axis`; with `None`, flattened first."""
    if axis is None:
        return wrap(concatenate([views.reshape(read(x), (x.size,)) for x in arrays], 0))
    return wrap(concatenate_in_memory_order([read(x) for x in arrays], axis))


def expand_dims(x: Tensor, /, axis: int | Sequence[int] = 0) -> Tensor:
    """A view with an axis of length 1 at each position in `axis`, counted in the result."""
    old_shape, old_strides, offset = check_tensor(x)._layout
    shape, strides, added = list(old_shape), list(old_strides), as_integers(axis)
    for position in sorted(check_axes(added, len(shape) + len(added))):
        shape.insert(position, 1)
        strides.insert(position, 0)
    return x._viewed(Layout(check_shape(shape), tuple(strides), offset))


def flip(x: Tensor, /, *, axis: Axes = None) -> Tensor:
    """A view with the order of the elements reversed along `axis`, or along every axis."""
    shape, old_strides, offset = check_tensor(x)._layout
    strides = list(old_strides)
    for flipped in check_axes(axis, len(shape)):
        offset += (shape[flipped] - 1) * strides[flipped]
        strides[flipped] *= -1
    return x._viewed(Layout(shape, tuple(strides), 0 if 0 in shape else offset))


def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int], /) -> Tensor:
    """A view with each axis in `source` moved to `destination`, and the others still in order."""
    rank = check_tensor(x).ndim
    moved, places = check_axes(source, rank), check_axes(destination, rank)
    if len(moved) != len(places):
        raise ValueError(f"source {source} and destination {destination} must have the same length")
    order = [axis for axis in range(rank) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x._viewed(_with_axes(x._layout, order))


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis `i` is `x`'s axis `axes[i]`."""
    return check_tensor(x)._viewed(x._layout.permute(axes))


def reshape(x: Tensor, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """`x`'s elements, in C order, under `shape`: a view if strides allow, unless `copy` is true."""
    shape = resolve_reshape(check_tensor(x).shape, shape)
    layout = None if copy else x._layout.reshape(shape)
    if layout is not None:
        return x._viewed(layout)
    if copy is False:
        raise ValueError(
            f"this view of shape {x.shape} cannot be reshaped to {shape} without a copy"
        )
    return wrap(elementwise.copy(x._read()))._viewed(contiguous(shape))


def roll(x: Tensor, /, shift: int | Sequence[int], *, axis: Axes = None) -> Tensor:
    """`x` with its elements moved `shift` places along `axis`; those that fall off come back round.

    With no axis, they move through the whole tensor in C order.
    """
    node = read(x)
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


def squeeze(x: Tensor, /, axis: int | Sequence[int]) -> Tensor:
    """A view without `axis`, each of which must have length 1."""
    layout = check_tensor(x)._layout
    dropped = check_axes(as_integers(axis), len(layout.shape))
    for one in dropped:
        if layout.shape[one] != 1:
            raise ValueError(f"cannot squeeze axis {one} of shape {x.shape}: its length is not 1")
    return x._viewed(_with_axes(layout, [a for a in range(len(layout.shape)) if a not in dropped]))


def stack(arrays: Sequence[Tensor], /, *, axis: int = 0) -> Tensor:
    """`arrays`, which have one shape, joined along a new axis."""
    return wrap(rearrange.stack([read(x) for x in arrays], axis))


def tile(x: Tensor, repetitions: Sequence[int], /) -> Tensor:
    """`x` repeated whole along each axis. The shape and `repetitions` are matched from the end."""
    return wrap(rearrange.tile(read(x), check_shape(repetitions)))


def unstack(x: Tensor, /, *, axis: int = 0) -> tuple[Tensor, ...]:
    """A view for each index along `axis`, without that axis."""
    layout = check_tensor(x)._layout
    axis = check_axis(axis, x.ndim)
    return tuple([x._viewed(slice_layout(layout, along(axis, i))) for i in range(x.shape[axis])])


def _with_axes(layout: Layout, axes: Sequence[int]) -> Layout:
    """`layout` with only `axes`, in that order."""
    shape, strides, offset = layout
    return Layout(tuple([shape[a] for a in axes]), tuple([strides[a] for a in axes]), offset)
