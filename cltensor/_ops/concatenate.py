"""Joins nodes along an axis."""

from collections.abc import Sequence

from cltensor._compiler.graph import Concatenate, Node
from cltensor._compiler.schedule import record_nodes
from cltensor._core.dtypes import promote
from cltensor._core.shapes import check_axis, check_shape
from cltensor._ops.elementwise import cast, device_of
from cltensor._ops.ordering import arranged, restored, shared_order
from cltensor._runtime.selection import default_real


def concatenate(pieces: Sequence[Node], axis: int) -> Node:
    """Each piece's expression is computed straight into its part of the result."""
    axis = _check_shapes(pieces, axis)
    before, after = pieces[0].shape[:axis], pieces[0].shape[axis + 1 :]
    device = device_of(*pieces)
    dtypes = {piece.dtype for piece in pieces}
    dtype = promote(dtypes, default_real(device)) if len(dtypes) > 1 else dtypes.pop()
    shape = check_shape((*before, sum(piece.shape[axis] for piece in pieces), *after))
    return record_nodes(Concatenate(axis), tuple([cast(p, dtype) for p in pieces]), shape, dtype)


def concatenate_in_memory_order(pieces: Sequence[Node], axis: int) -> Node:
    """`concatenate`, laid out in the order that the pieces share."""
    order = shared_order(pieces)
    if order is None:
        return concatenate(pieces, axis)
    axis = _check_shapes(pieces, axis)
    return restored(concatenate([arranged(p, order) for p in pieces], order.index(axis)), order)


def _check_shapes(pieces: Sequence[Node], axis: int) -> int:
    """`axis` counted from the front, if the pieces can be joined along it."""
    if not pieces:
        raise ValueError("concatenate needs at least one tensor")
    first = pieces[0].shape
    if not first:
        raise ValueError("0-d tensors cannot be concatenated: give them an axis, or use stack")
    axis = check_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for number, piece in enumerate(pieces):
        shape = piece.shape
        if len(shape) != len(first) or shape[:axis] != before or shape[axis + 1 :] != after:
            raise _mismatch(number, shape, first, axis)
    return axis


def _mismatch(number: int, shape: tuple[int, ...], first: tuple[int, ...], axis: int) -> ValueError:
    if len(shape) != len(first):
        rule = f"it must have {len(first)} axes"
    else:
        wrong = next(a for a in range(len(first)) if a != axis and shape[a] != first[a])
        rule = f"axis {wrong} must be {first[wrong]}"
    return ValueError(
        f"concatenate along axis {axis}: tensor {number} has shape {shape}, "
        f"but {rule} as in tensor 0 {first}"
    )
