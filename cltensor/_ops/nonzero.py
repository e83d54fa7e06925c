"""Finds the nonzero elements, reading back only how many there are; see `nonzero.cl`."""

from math import prod

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_TYPES, bool_, int64, uint8, uint32
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape, ceil_divide
from cltensor._ops.elementwise import call, cast, constant
from cltensor._ops.host import to_host
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.scan import cumulative, index_dtype, plain_group
from cltensor._ops.views import select

_COORDINATE = {
    False: Signature("coordinate", (uint32,) * 3, int64, "$a / $b % $c"),
    True: Signature("coordinate", (int64,) * 3, int64, "$a / $b % $c"),
}


def flat_nonzero(x: Node) -> Node:
    """The C-order positions of `x`'s nonzero elements, as int64."""
    device, size = x.device, prod(x.shape)
    if not size:
        return constant(0, (0,), int64, device)
    is_cpu, index = device.traits.kind == "cpu", index_dtype(size)
    pack, list_positions = (
        load_kernel(device, "nonzero.cl", name, index_type=C_TYPES[index], is_cpu=int(is_cpu))
        for name in ("pack_flags", "list_positions")
    )
    flags, count = dense(cast(x, bool_)), ceil_divide(size, 32)
    words, counts = allocate((count,), uint32, device), allocate((count,), uint8, device, [flags])
    launch(pack, (count,), (plain_group(pack),), words, counts, flags, size)
    ends = cumulative(counts, 0, index)
    positions = allocate((read_size(select(ends, (-1,))),), int64, device)
    span, lanes, group = (1024, 1, 1) if is_cpu else (8, 32, plain_group(list_positions))
    items = ceil_divide(count, span) * lanes
    launch(list_positions, (items,), (group,), positions, words, ends, count, span)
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
