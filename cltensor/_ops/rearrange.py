"""Rearrangements that strides alone cannot express."""

from collections.abc import Mapping, Sequence
from math import prod

from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import int64
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, check_axis, check_shape
from cltensor._core.slicing import along
from cltensor._ops.concatenate import concatenate, concatenate_in_memory_order
from cltensor._ops.elementwise import call, copy
from cltensor._ops.indexing.gather import gather
from cltensor._ops.ordering import arranged, restored, shared_order
from cltensor._ops.views import coordinate, positions, reshape, select

#: Moves the position `$a` by `$d` if the index `$b` is below the shift `$c`, and otherwise by `$e`.
_SHIFTED = Signature("shifted", (int64,) * 5, int64, "$a + ($b < $c ? $d : $e)")


def _roll_rule(result: Node, x: Node, shifts: Mapping[int, int]) -> Pullback:
    return lambda upstream: [roll(upstream, {axis: -shift for axis, shift in shifts.items()})]


@differentiable(_roll_rule)
def roll(x: Node, shifts: Mapping[int, int]) -> Node:
    """`x` rotated along each axis in `shifts`. As a gather, it fuses into whatever reads it."""
    base, layout = locate(x)
    if not layout.size or not shifts:
        return copy(x)
    if order := shared_order([x]):
        moved = {order.index(axis): shift for axis, shift in shifts.items()}
        return restored(roll(arranged(x, order), moved), order)
    last = len(x.shape) - 1
    # Without AVX-512 whole words gather well, while a copy to a place just beyond can stall.
    gathers_well = x.dtype.itemsize >= 4 and x.device.traits.vector_bytes < 64
    if last in shifts and copies_rather_than_gathers(x) and not gathers_well:
        cut = -shifts[last] % x.shape[last]
        pieces = [select(x, along(last, part)) for part in (slice(cut, None), slice(cut))]
        others = {axis: shift for axis, shift in shifts.items() if axis != last}
        joined = concatenate(pieces, last)
        return roll(joined, others) if others else joined
    position = positions(layout, x.device)
    for axis, shift in shifts.items():
        length, stride = x.shape[axis], layout.strides[axis]
        shift %= length
        index = coordinate(x.shape, axis, x.device)
        position = call(
            _SHIFTED, position, index, shift, (length - shift) * stride, -shift * stride
        )
    return gather(base, position)


def copies_rather_than_gathers(x: Node) -> bool:
    """Whether gathering along the rows of `x` would be several times slower than an extra copy."""
    return x.device.traits.kind == "cpu" and x.shape[-1] >= 64 and prod(x.shape) >= 1 << 16


def tile(x: Node, repetitions: Shape) -> Node:
    """A broadcast along a new axis before each of `x`'s, which is then merged with it."""
    rank = max(len(x.shape), len(repetitions))
    counts = (1,) * (rank - len(repetitions)) + repetitions
    base, (shape, strides, offset) = locate(reshape(x, (1,) * (rank - len(x.shape)) + x.shape))
    tiled = check_shape([count * length for count, length in zip(counts, shape, strict=True)])
    if 0 in tiled:
        return copy(view(base, contiguous(tiled)))
    axes = [
        axis
        for count, length, stride in zip(counts, shape, strides, strict=True)
        for axis in ((count, 0), (length, stride))
        if axis[0] > 1  # Or twice the rank could pass the limit.
    ]
    repeated = Layout(tuple([n for n, _ in axes]), tuple([stride for _, stride in axes]), offset)
    return reshape(copy(view(base, repeated)), tiled)


def stack(pieces: Sequence[Node], axis: int) -> Node:
    """`pieces`, which have one shape, joined along a new axis."""
    if not pieces:
        raise ValueError("stack needs at least one tensor")
    shape = pieces[0].shape
    for number, piece in enumerate(pieces):
        if piece.shape != shape:
            raise ValueError(
                f"stack: tensor {number} has shape {piece.shape}, but tensor 0 has shape {shape}"
            )
    axis = check_axis(axis, len(shape) + 1)
    widened = (*shape[:axis], 1, *shape[axis:])
    return concatenate_in_memory_order([reshape(piece, widened) for piece in pieces], axis)
