"""Reads at computed positions. These are elementwise operations, and fuse like any other."""

from collections.abc import Sequence
from functools import cache
from math import prod
from typing import NamedTuple

from cltensor._compiler.conversions import from_memory
from cltensor._compiler.graph import ADDRESS, Node, Operand, locate, stored
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Signature
from cltensor._compiler.schedule import record_nodes
from cltensor._core.dtypes import C_TYPES, DType, bool_, int32, int64, uint64
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape, broadcast_shapes, check_axis
from cltensor._ops.elementwise import apply, call, constant, device_of
from cltensor._ops.primitives import WHERE
from cltensor._ops.views import broadcast, positions, reshape
from cltensor._runtime.device import Device
from cltensor._runtime.faults import Fault

REQUIRE = Signature(
    "require", (bool_, int32, int32), bool_, "$a || (atomic_or($b + $c, 1), 0)", writes=True
)
_IN_RANGE = {
    "i": Signature("in_range", (int64, int64, bool_), bool_, "$c & ($a >= -$b) & ($a < $b)"),
    "u": Signature("in_range", (uint64, uint64, bool_), bool_, "$c & ($a < $b)"),
}
# Unsigned, because the arithmetic may overflow for an index that is out of range.
_STEP = Signature(
    "step", (int64,) * 4, int64, "(ulong)$a + (ulong)($b < 0 ? $b + $c : $b) * (ulong)$d"
)


class Pick(NamedTuple):
    """Integers that choose along one axis. Negative ones count from the end."""

    indices: Node
    length: int
    stride: int
    #: Whether every one is known to be in range.
    is_checked: bool = False


class Picked(NamedTuple):
    """A gradient that is zero but for `values`, added up where `gather_picks` would read them."""

    rest: Layout
    picks: Sequence[Pick]
    values: Node
    name: str


def address(base: Node) -> Node:
    """An operand that a signature's expression sees as a pointer to `base`, which is not a view."""
    return record_nodes(ADDRESS, (base,), (), base.dtype)


def _gather_rule(result: Node, base: Node, position: Node, is_valid: Operand = True) -> Pullback:
    size = prod(base.shape)

    def pullback(upstream: Node) -> list[Picked | None]:
        index = broadcast(position, upstream.shape)
        if type(is_valid) is Node:
            index, upstream = (apply(WHERE, is_valid, x, 0) for x in (index, upstream))
        picked = Picked(Layout((), ()), [Pick(index, size, 1, True)], upstream, "gradient")
        return [picked if size and is_valid else None]

    return pullback


@differentiable(_gather_rule)
def gather(base: Node, position: Node, is_valid: Operand = True) -> Node:
    """The elements of `base`, which is not a view, at flat positions; zero where not `is_valid`.

    The caller makes sure that every valid position lies inside `base`.
    """
    return call(_gathering(base.dtype), address(base), position, is_valid)


def displace(start: Operand, picks: Sequence[Pick]) -> Node:
    """`start` moved by each of `picks`, of which there is at least one."""
    for index, length, stride, _ in picks:
        start = call(_STEP, start, index, length, stride)
    assert type(start) is Node
    return start


def check_picks(picks: Sequence[Pick], name: str) -> Operand:
    """Where all of `picks` are in range. Anywhere else is an `IndexError` that says `name`."""
    is_valid: Operand = True
    for index, length, _, is_checked in picks:
        if not is_checked:
            is_valid = call(_IN_RANGE[index.dtype.kind], index, length, is_valid)
    if type(is_valid) is not Node:
        return True
    sizes = " or ".join([str(pick.length) for pick in picks if not pick.is_checked])
    return require(
        is_valid, IndexError, f"{name}: an index is out of range for an axis of size {sizes}"
    )


def selected_shape(base: Node, rest: Layout, picks: Sequence[Pick], name: str) -> Shape:
    """The shape that `rest` and `picks` broadcast to, after the checks that need no data."""
    device_of(base, *[pick.indices for pick in picks])
    shape = broadcast_shapes(rest.shape, *[pick.indices.shape for pick in picks])
    if 0 not in shape and not all(pick.length for pick in picks):
        raise IndexError(f"{name}: every index is out of range for an axis of size 0")
    return shape


def _picks_rule(_: Node, base: Node, rest: Layout, picks: Sequence[Pick], name: str) -> Pullback:
    return lambda upstream: [Picked(rest, picks, upstream, name)]


@differentiable(_picks_rule)
def gather_picks(base: Node, rest: Layout, picks: Sequence[Pick], name: str) -> Node:
    """The elements of `base` at `rest`, moved by `picks`."""
    shape = selected_shape(base, rest, picks, name)
    if 0 in shape:
        return constant(0, shape, base.dtype, base.device)
    return gather(base, displace(positions(rest, base.device), picks), check_picks(picks, name))


def take(x: Node, indices: Node, axis: int, name: str = "take", is_checked: bool = False) -> Node:
    """`x` with `axis` replaced by the axes of `indices`."""
    axis = check_axis(axis, len(x.shape))
    index = reshape(_integers(indices, name), indices.shape + (1,) * (len(x.shape) - 1 - axis))
    base, layout = locate(x)
    pick = Pick(index, x.shape[axis], layout.strides[axis], is_checked)
    return gather_picks(base, without(layout, [axis], axis, len(indices.shape)), [pick], name)


def take_along_axis(x: Node, indices: Node, axis: int, is_checked: bool = False) -> Node:
    """One element of `x` for each of `indices`. The other axes of the two broadcast."""
    name = "take_along_axis"
    axis = check_axis(axis, len(x.shape))
    if len(indices.shape) != len(x.shape):
        raise ValueError(
            f"{name}: indices of shape {indices.shape} must have as many axes as the tensor, "
            f"of shape {x.shape}"
        )
    base, layout = locate(x)
    pick = Pick(_integers(indices, name), x.shape[axis], layout.strides[axis], is_checked)
    return gather_picks(base, without(layout, [axis], axis, 1), [pick], name)


def without(layout: Layout, axes: Sequence[int], gap: int, width: int) -> Layout:
    """`layout` at index 0 of `axes`, with `width` axes of length 1 put in at `gap`."""
    shape = [n for axis, n in enumerate(layout.shape) if axis not in axes]
    strides = [step for axis, step in enumerate(layout.strides) if axis not in axes]
    shape[gap:gap], strides[gap:gap] = [1] * width, [0] * width
    return Layout(tuple(shape), tuple(strides), layout.offset)


def require(condition: Node, error: type[Exception], message: str) -> Node:
    """`condition`, marked so that reading anything computed from it raises if any is false."""
    flag, index = fault_flag(condition.device, error, message)
    return call(REQUIRE, condition, address(flag), index)


def fault_flag(device: Device, error: type[Exception], message: str) -> tuple[Node, int]:
    """A node of `int` flags and an index into it, for a kernel to set when it finds `error`."""
    fault = Fault(device, error, message)
    # Only the node's address is used. A shape that varied would need a new plan for every flag.
    return stored(fault.page, (1,), int32, device, (fault,)), fault.index


def _integers(indices: Node, name: str) -> Node:
    if indices.dtype.kind not in "iu":
        raise TypeError(f"{name}: indices must be integers, not {indices.dtype}")
    return indices


@cache
def _gathering(dtype: DType) -> Signature:
    expression = f"$c ? {from_memory('$a[$b]', dtype)} : ({C_TYPES[dtype]})(0)"
    return Signature("gather", (dtype, int64, bool_), dtype, expression, is_costly=True)
