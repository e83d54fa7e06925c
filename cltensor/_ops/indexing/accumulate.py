"""Adds values at computed positions that may repeat, in a fixed order; see `accumulate.cl`."""

from collections.abc import Sequence
from functools import cache
from math import gcd, prod

import numpy as np

from cltensor._compiler.conversions import from_memory, to_memory
from cltensor._compiler.evaluation import bounded, joined
from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import (
    C_STORAGE_TYPES,
    C_TYPES,
    DType,
    bool_,
    compute_dtype,
    float64,
    int64,
)
from cltensor._core.layout import Layout
from cltensor._core.shapes import broadcast_shapes, ceil_divide, power_of_two_above
from cltensor._ops.elementwise import call, cast, constant, copy
from cltensor._ops.indexing.gather import Pick, check_picks, displace, gather
from cltensor._ops.indexing.tally import weighted_tally
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.scan import plain_group
from cltensor._ops.sorting.sort import sort_rows
from cltensor._ops.views import broadcast, permute, positions, reshape
from cltensor._runtime.device import Device
from cltensor._runtime.interrupts import uninterrupted
from cltensor._runtime.programs import Kernel

#: How many rows a work-item sums one after another, which bounds the rounding error.
_CHUNK = 32


def _summed_rule(
    result: Node, size: int, position: Node, values: Node, is_valid: Operand = True
) -> Pullback:
    return lambda upstream: [None, gather(copy(upstream), position, is_valid)]


@differentiable(_summed_rule)
def summed_at(size: int, position: Node, values: Node, is_valid: Operand = True) -> Node:
    """A vector of the sums of the `values` that have each `position`, where `is_valid`.

    The three broadcast. The caller makes sure that every valid position is below `size`.
    """
    keys = call(_keying(size), position, is_valid)
    shape = broadcast_shapes(keys.shape, values.shape)
    if size and values.dtype == float64 and values.device.traits.kind == "cpu" and 0 not in shape:
        return weighted_tally(broadcast(keys, shape), broadcast(values, shape), size)
    base = dense(constant(0, (size,), values.dtype, values.device))
    if 0 not in shape:
        _add_rows(base, broadcast(keys, shape), 1, Layout((), ()), broadcast(values, shape))
    return base


def add_picks(base: Node, rest: Layout, picks: Sequence[Pick], values: Node, name: str) -> None:
    """Add `values` where `gather_picks` would read them, as `numpy.add.at` does.

    `base` is stored and nothing else reads it. `values` broadcasts to the selection's shape.
    """
    shape = broadcast_shapes(rest.shape, *[pick.indices.shape for pick in picks])
    if 0 in shape:
        return
    rest = rest.broadcast(shape)
    across = _row_axes(rest, picks)
    down = [axis for axis in range(len(shape)) if axis not in across]
    lengths = tuple(1 if axis in across else length for axis, length in enumerate(shape))

    # A key is a row's position, made as small as it can be, since narrow keys sort faster.
    walks = [(shape[axis], rest.strides[axis]) for axis in down]
    walks = [(n, step) for n, step in walks + [(p.length, p.stride) for p in picks] if n > 1]
    unit = gcd(*[step for _, step in walks]) or 1
    lowest = sum((n - 1) * min(step, 0) for n, step in walks)
    extent = sum((n - 1) * abs(step) for n, step in walks) // unit + 1
    starts = Layout(lengths, tuple(step // unit for step in rest.strides), -lowest // unit)
    scaled = [pick._replace(stride=pick.stride // unit) for pick in picks]
    position = displace(positions(starts, base.device), scaled)
    row = Layout(
        tuple(shape[axis] for axis in across),
        tuple(rest.strides[axis] for axis in across),
        rest.offset + lowest,
    )
    rows = permute(broadcast(cast(values, base.dtype), shape), down + across)
    _add_rows(base, call(_keying(extent), position, check_picks(picks, name)), unit, row, rows)


def _row_axes(rest: Layout, picks: Sequence[Pick]) -> list[int]:
    """The axes that no index varies along, unless rows along them could partly overlap."""
    walks = [(pick.stride, pick.length) for pick in picks]
    walks += zip(rest.strides, rest.shape, strict=True)
    reach = 0
    for step, length in sorted((abs(step), n) for step, n in walks if step and n > 1):
        if step <= reach:
            return []
        reach += step * (length - 1)
    rank = len(rest.shape)
    varying = broadcast_shapes((1,) * rank, *[pick.indices.shape for pick in picks])
    return [axis for axis in range(rank) if varying[axis] == 1 and rest.strides[axis]]


def _add_rows(base: Node, keys: Node, key_stride: int, row: Layout, rows: Node) -> None:
    """Add each of `rows` to `base` at `row`, moved by `key_stride` times its key."""
    device, count, columns = base.device, prod(keys.shape), row.size
    keys, order = sort_rows(reshape(keys, (count,)))
    sums = rows = dense(rows)
    offsets = dense(positions(row, device))
    base.faults = bounded(joined(locate(x)[0].faults for x in (base, keys, rows)))
    kernel = _kernel(device, base.dtype, keys.dtype, order.dtype)
    width = min(power_of_two_above(columns), plain_group(kernel))
    group = (width, plain_group(kernel) // width)
    launches = []
    while True:
        chunks = ceil_divide(count, _CHUNK)
        next_keys = allocate((2 * chunks,), keys.dtype, device)
        next_sums = allocate((2 * chunks, columns), compute_dtype(base.dtype), device)
        buffers = (base, next_keys, next_sums, keys, order, rows, sums, offsets)
        sizes = (key_stride, count, columns, int(sums is rows))
        launches.append(((columns, chunks), group, *buffers, *sizes))
        if chunks == 1:
            break
        keys, sums, count = next_keys, next_sums, 2 * chunks
    with uninterrupted():  # Each launch adds a part, so none starts until all have their memory.
        for arguments in launches:
            launch(kernel, *arguments)


def _keying(extent: int) -> Signature:
    """Makes keys of positions below `extent`. Those that are not valid get the largest key."""
    return _narrowing(np.min_scalar_type(extent))


@cache
def _narrowing(dtype: DType) -> Signature:
    return Signature("key", (int64, bool_), dtype, "$b ? $a : -1")


@cache
def _kernel(device: Device, dtype: DType, key: DType, order: DType) -> Kernel:
    if dtype.kind == "i":  # Unsigned sums have the same bits, and may overflow.
        dtype = np.dtype(f"u{dtype.itemsize}")
    return load_kernel(
        device,
        "accumulate.cl",
        "accumulate",
        key_type=C_TYPES[key],
        order_type=C_TYPES[order],
        element_type=C_STORAGE_TYPES[dtype],
        sum_type=C_TYPES[dtype],
        chunk=_CHUNK,
        load=from_memory("element", dtype),
        store=to_memory("value", dtype),
        plus="a | b" if dtype == bool_ else "a + b",
    )
