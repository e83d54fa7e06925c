"""Stable sorting along an axis. NaN goes last in either direction, and the two zeros are equal."""

from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from cltensor._compiler import journal
from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_TYPES, DType, int64, uint8
from cltensor._core.shapes import Shape, ceil_divide, check_axis
from cltensor._ops.elementwise import apply, call, cast, constant, copy
from cltensor._ops.indexing.gather import take_along_axis
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.primitives import IMAG, REAL
from cltensor._ops.scan import GROUP, cumulative, has_teams, index_dtype
from cltensor._ops.views import permute
from cltensor._runtime.device import Device
from cltensor._runtime.programs import Kernel

_RADIX = 256
_LONGEST_RUN = 17
#: On a CPU, rows up to these lengths are sorted by comparing all pairs, and by one core.
_SHORT_ROW, _CACHED_ROW = 320, 1 << 16


class Sorted(NamedTuple):
    values: Node
    #: Where each value was along the axis, as int32 or int64.
    order: Node


class _Kernels(NamedTuple):
    sort_rows: Kernel
    count_digits: Kernel
    move_digits: Kernel
    #: Only where work-items work alone.
    partition_rows: Kernel | None
    group: int
    tile: int


def sort(x: Node, axis: int, descending: bool) -> Node:
    return _along(x, axis, descending, with_order=False)


def argsort(x: Node, axis: int, descending: bool) -> Node:
    return cast(_along(x, axis, descending, with_order=True), int64)


def partition(x: Node, kth: int, axis: int) -> Node:
    """`x`, not empty, with element `kth`, counted from the front, where sorting would put it."""
    length, traits = x.shape[axis], x.device.traits
    can_select = traits.kind == "cpu" and x.dtype.kind != "c" and not journal.is_watched(x)
    if not can_select or not _SHORT_ROW < length < 2**31:
        return sort(x, axis, False)
    kernel = _kernels(x.device, x.dtype, index_dtype(length), False).partition_rows
    assert kernel is not None
    axes = _swapped_with_last(x, axis)
    moved = permute(x, axes)
    source, rows = dense(moved), prod(moved.shape[:-1])
    batch = ceil_divide(rows, 8 * traits.compute_units)
    items = ceil_divide(rows, batch)
    result = allocate(moved.shape, x.dtype, x.device, [source])
    spare = allocate((items, length), x.dtype, x.device)
    sizes = (rows, length, batch, _flip(x.dtype, False), kth)
    launch(kernel, (items,), (1,), result, source, spare, *sizes)
    return _swapped_back(result, axes)


def sort_rows(x: Node, descending: bool = False, with_order: bool = True) -> Sorted:
    """`x` sorted along its last axis. Without `with_order`, the order is meaningless."""
    index = index_dtype(x.shape[-1])
    if 0 in x.shape:
        return Sorted(x, constant(0, x.shape, index, x.device))
    if journal.is_watched(x):  # As a gather, the values have a gradient.
        with journal.paused():
            order = sort_rows(x, descending).order
        return Sorted(take_along_axis(x, order, -1, is_checked=True), order)
    if x.dtype.kind == "c":
        return _sort_complex(x, descending)
    traits, length = x.device.traits, x.shape[-1]
    rows, flip = prod(x.shape[:-1]), _flip(x.dtype, descending)
    # A work-group takes several short rows only if it keeps track of where elements came from.
    is_tagged = with_order or (has_teams(traits) and length <= _LONGEST_RUN * GROUP // 2)
    kernels = _kernels(x.device, x.dtype, index, is_tagged)
    source = dense(x)
    if length > kernels.tile:
        return _sort_in_passes(kernels, source, x.shape, flip, is_tagged)

    values, order = result = _allocate(x.shape, source, with_order)
    spare: tuple[Node, ...] = ()
    if has_teams(traits):
        batch = min(kernels.tile // length, rows) if is_tagged else 1
    else:
        batch = ceil_divide(rows, traits.compute_units * (8 if traits.kind == "cpu" else 64))
        spare = _allocate((ceil_divide(rows, batch), length), source, with_order)
    items = ceil_divide(rows, batch) * kernels.group
    arguments = (values, order if with_order or spare else None, source, rows, length, batch, flip)
    launch(kernels.sort_rows, (items,), (kernels.group,), *arguments, *spare)
    return result


def _along(x: Node, axis: int, descending: bool, with_order: bool) -> Node:
    axes = _swapped_with_last(x, axis)
    values, order = sort_rows(permute(x, axes), descending, with_order)
    return _swapped_back(order if with_order else values, axes)


def _swapped_with_last(x: Node, axis: int) -> list[int]:
    axes = list(range(len(x.shape)))
    axis = check_axis(axis, len(axes))
    axes[axis], axes[-1] = axes[-1], axes[axis]
    return axes


def _swapped_back(x: Node, axes: list[int]) -> Node:
    return x if axes[-1] == len(axes) - 1 else copy(permute(x, axes))


def _sort_in_passes(
    kernels: _Kernels, source: Node, shape: Shape, flip: int, with_order: bool
) -> Sorted:
    rows, length = prod(shape[:-1]), shape[-1]
    tiles, index = ceil_divide(length, kernels.tile), index_dtype(length)
    grid = (rows * tiles * kernels.group,), (kernels.group,)
    present = Sorted(source, source)
    for shift in range(0, 8 * source.dtype.itemsize, 8):
        sizes = (length, kernels.tile, tiles, flip, shift)
        counts = allocate((rows, tiles, _RADIX), index, source.device)
        launch(kernels.count_digits, *grid, counts, present.values, *sizes)
        ends = cumulative(counts, 1, index)
        moved = _allocate(shape, source, with_order)
        launch(kernels.move_digits, *grid, *moved, *present, ends, *sizes)
        present = moved
    return present


def _sort_complex(x: Node, descending: bool) -> Sorted:
    """NumPy's order: by which parts are NaN, then by the real part, then by the imaginary one."""
    order = sort_rows(apply(IMAG, x), descending).order
    nan_class = call(_nan_class(x.dtype), x)
    for key, is_descending in ((apply(REAL, x), descending), (nan_class, False)):
        step = sort_rows(take_along_axis(key, order, -1, is_checked=True), is_descending).order
        order = take_along_axis(order, step, -1, is_checked=True)
    return Sorted(take_along_axis(x, order, -1, is_checked=True), order)


def _allocate(shape: Shape, source: Node, with_order: bool) -> Sorted:
    """Without `with_order`, the values stand in for an order that the kernels do not touch."""
    values = allocate(shape, source.dtype, source.device, [source])
    if not with_order:
        return Sorted(values, values)
    return Sorted(values, allocate(shape, index_dtype(shape[-1]), source.device, [source]))


def _flip(dtype: DType, descending: bool) -> int:
    """The `flip` of `sort_key.cl`, as a signed integer of the dtype's size."""
    sign = -(1 << 8 * dtype.itemsize - 1)
    if dtype.kind == "f":
        return sign if descending else 0
    return (sign if dtype.kind == "i" else 0) ^ -bool(descending)


@cache
def _kernels(device: Device, dtype: DType, index: DType, with_order: bool) -> _Kernels:
    bits = np.dtype(f"u{dtype.itemsize}")
    slots = {
        "bits_type": C_TYPES[bits],
        "key_type": "long" if dtype.itemsize == 8 else "int",
        "index_type": "u" + C_TYPES[index],
        "bits": 8 * dtype.itemsize,
        "infinity_bits": f"{np.array(np.inf, dtype).view(bits):#x}" if dtype.kind == "f" else 0,
        "with_order": int(with_order),
    }
    if has_teams(device.traits):
        # Besides the tile, a work-item needs three indices of local memory; a fourth is to spare.
        room = device.traits.local_bytes // GROUP - 4 * index.itemsize
        run = min((room // (dtype.itemsize + with_order * index.itemsize) - 1) | 1, _LONGEST_RUN)
        file, group, tile = "sort_tiles.cl", GROUP, GROUP * run
        slots["run"] = run
    else:
        file, group, tile = "sort_serial.cl", 1, _CACHED_ROW
        slots["short_row"] = _SHORT_ROW
    rows, count, move = (load_kernel(device, file, name, **slots) for name in _Kernels._fields[:3])
    partition = load_kernel(device, file, "partition_rows", **slots) if group == 1 else None
    return _Kernels(rows, count, move, partition, group, tile)


@cache
def _nan_class(dtype: DType) -> Signature:
    return Signature("nan_class", (dtype,), uint8, "2 * ($a.x != $a.x) + ($a.y != $a.y)")
