"""Writes at computed positions, in place. The work follows the writes, not the target's size."""

from collections.abc import Sequence
from functools import cache
from math import prod

from cltensor._compiler.conversions import to_memory
from cltensor._compiler.evaluation import bounded, joined
from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.primitive import Signature
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import C_STORAGE_TYPES, DType, Scalar, bool_, int64, uint8, uint32
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import call, constant
from cltensor._ops.indexing.gather import Pick, address, check_picks, displace
from cltensor._ops.launch import dense, launch, load_kernel
from cltensor._ops.scan import plain_group
from cltensor._ops.views import positions
from cltensor._runtime.device import Device
from cltensor._runtime.programs import Kernel

#: A CPU writes slices shorter than this in order, which beats finding the repeated indices.
_SHORT_SLICE = 16

_POSITION = Signature("position", (int64, bool_), int64, "$b ? $a : -1")
_MOVED = Signature("moved", (int64,) * 3, int64, "$a - $b + $c")
_SURVIVES = Signature("survives", (int64, bool_), bool_, "$a >= 0 && !$b")


def scatter(base: Node, position: Node, value: Operand, is_valid: Operand = True) -> None:
    """Store `value` at flat positions in `base`, which nothing else reads, where `is_valid`.

    The caller makes sure that every valid position lies inside `base`, and gets only one value.
    """
    done = call(_scattering(base.dtype), address(base), position, is_valid, value)
    evaluate([done])
    base.faults = done.faults


def scattered(
    fill: Scalar, size: int, dtype: DType, position: Node, value: Operand, is_valid: Operand = True
) -> Node:
    """A vector that holds `fill` wherever `scatter` puts nothing."""
    base = dense(constant(fill, (size,), dtype, position.device))
    scatter(base, position, value, is_valid)
    return base


def scatter_picks(
    base: Node, rest: Layout, picks: Sequence[Pick], value: Node, may_repeat: bool, name: str
) -> None:
    """Store `value` where `gather_picks` would read it. The last write to an element wins.

    `base` is stored and nothing else reads it. `value` has its dtype and the whole shape.
    """
    device, size = base.device, prod(value.shape)
    if not may_repeat:
        scatter(base, displace(positions(rest, device), picks), value, check_picks(picks, name))
    elif (device.traits.kind == "cpu" and rest.size < _SHORT_SLICE) or size // rest.size >= 2**32:
        targets, values = dense(_targets(positions(rest, device), picks, name)), dense(value)
        kernel = _kernel(device, base.dtype, "scatter_in_order")
        launch(kernel, (1,), (1,), base, targets, values, size)
        base.faults = bounded(joined(locate(x)[0].faults for x in (base, targets, values)))
    else:
        # Slices do not overlap, so their first elements tell which of them are the same.
        firsts = _targets(rest.offset, picks, name)
        is_overwritten = _find_overwritten(firsts, prod(base.shape))
        scatter(
            base,
            call(_MOVED, positions(rest, device), rest.offset, firsts),
            value,
            call(_SURVIVES, firsts, is_overwritten),
        )


def _targets(start: Operand, picks: Sequence[Pick], name: str) -> Node:
    """The positions to write, with -1 for an index that is out of range."""
    return call(_POSITION, displace(start, picks), check_picks(picks, name))


def _find_overwritten(targets: Node, extent: int) -> Node:
    """Which of `targets`, positions below `extent`, come again later."""
    device, count = targets.device, prod(targets.shape)
    hash_bits = (2 * count - 1).bit_length()
    slots, hash_bits = (extent, 0) if extent <= 2 << hash_bits else (1 << hash_bits, hash_bits)
    marks, table = _zeros(targets.shape, bool_, device), _zeros((slots,), uint32, device)
    kernel = _kernel(device, uint8, "mark_overwritten")
    launch(kernel, (count,), (plain_group(kernel),), marks, table, dense(targets), count, hash_bits)
    return marks


def _zeros(shape: Shape, dtype: DType, device: Device) -> Node:
    return dense(constant(0, shape, dtype, device))


def _kernel(device: Device, dtype: DType, name: str) -> Kernel:
    return load_kernel(device, "scatter.cl", name, element_type=C_STORAGE_TYPES[dtype])


@cache
def _scattering(dtype: DType) -> Signature:
    expression = f"$c && ($a[$b] = {to_memory('$d', dtype)}, 0)"
    return Signature("scatter", (dtype, int64, bool_, dtype), bool_, expression, writes=True)
