"""Finds the nonzero elements, reading back only how many there are; see `nonzero.cl`."""

from math import prod

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_TYPES, bool_, int64, uint8, uint32
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Axes, Shape, ceil_divide
from cltensor._ops.elementwise import call, cast, constant
from cltensor._ops.host import to_host
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.reduce import total
from cltensor._ops.scan import cumulative, index_dtype, plain_group
from cltensor._ops.views import select
from cltensor._runtime.programs import Kernel

_COORDINATE = {
    False: Signature("coordinate", (uint32,) * 3, int64, "$a / $b % $c"),
    True: Signature("coordinate", (int64,) * 3, int64, "$a / $b % $c"),
}


def count_nonzero(x: Node, axis: Axes, keepdims: bool) -> Node:
    return cast(total(cast(x, bool_), axis, index_dtype(prod(x.shape)), keepdims), int64)


def flat_nonzero(x: Node) -> Node:
    """The C-order positions of `x`'s nonzero elements, as int64."""
    device, size = x.device, prod(x.shape)
    if not size:
        return constant(0, (0,), int64, device)
    words, counts = _pack(x)
    ends, (count,) = cumulative(counts, 0, index_dtype(size)), counts.shape
    positions = allocate((read_size(select(ends, (-1,))),), int64, device)
    kernel = _kernel(x, "list_positions")
    span, lanes, group = (
        (1024, 1, 1) if device.traits.kind == "cpu" else (8, 32, plain_group(kernel))
    )
    items = ceil_divide(count, span) * lanes
    launch(kernel, (items,), (group,), positions, words, ends, count, span)
    return positions


def unravel(positions: Node, shape: Shape) -> list[Node]:
    """For each axis of `shape`, the coordinates of C-order positions."""
    if len(shape) == 1:
        return [positions]
    signature = _COORDINATE[prod(filter(None, shape)) >= 2**32]  # Long division is slow.
    strides = contiguous(shape).strides
    return [call(signature, positions, s, max(n, 1)) for n, s in zip(shape, strides, strict=True)]


def read_size(size: Node) -> int:
    """The one integer in `size`. Waits for the device, and raises any error that it has found."""
    return int(to_host(size, "status_reads").item())


def _pack(x: Node) -> tuple[Node, Node]:
    """A bit for each element, in words of 32, and how many are set in each word."""
    flags, size, kernel = dense(cast(x, bool_)), prod(x.shape), _kernel(x, "pack_flags")
    shape = (ceil_divide(size, 32),)
    words, counts = allocate(shape, uint32, x.device), allocate(shape, uint8, x.device, [flags])
    launch(kernel, shape, (plain_group(kernel),), words, counts, flags, size)
    return words, counts


def _kernel(x: Node, name: str) -> Kernel:
    index, is_cpu = index_dtype(prod(x.shape)), x.device.traits.kind == "cpu"
    return load_kernel(x.device, "nonzero.cl", name, index_type=C_TYPES[index], is_cpu=int(is_cpu))
