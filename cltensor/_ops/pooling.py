"""Maxima and sums over windows of (batch, height, width, channels) images, and their gradients."""

import struct
from math import prod
from typing import Literal

import numpy as np

from cltensor._compiler.graph import Matmul, Node, Window
from cltensor._compiler.journal import Pullback, differentiable, paused
from cltensor._compiler.matmul.operands import image_numbers, widened, window_slots
from cltensor._compiler.matmul.sliding import channel_grid, channel_lanes
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES, DType, compute_dtype, int64
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, ceil_divide
from cltensor._ops.elementwise import binary, call, cast, constant, copy
from cltensor._ops.gather import gather
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.primitives import LESS
from cltensor._ops.views import positions, reshape
from cltensor._ops.windows import adjoint, channels_last, output_shape, record_sliding

_MOST_UNROLLED_TAPS = 16
#: Leaves room for a grid that is rounded up to whole work-groups.
_LARGEST_NARROW_ARRAY = 2**30

#: `$a + $f`, moved to the tap `$b` of a window `$c` wide whose taps have the strides `$d` and `$e`.
_AT_TAP = Signature("at_tap", (int64,) * 6, int64, "$a + $f + $b / $c * $d + $b % $c * $e")


def _pool_rule(result: Node, x: Node, window: Window, kind: Literal["max", "sum"]) -> Pullback:
    shape = x.shape
    if 0 in shape or 0 in result.shape:
        return lambda upstream: [None]
    if kind == "sum":
        return lambda upstream: [_unpool(upstream, None, window, shape)]
    return lambda upstream: [_unpool(upstream, _find_winners(x, window), window, shape)]


@differentiable(_pool_rule)
def pool(x: Node, window: Window, kind: Literal["max", "sum"]) -> Node:
    """The largest element under each window, or their sum in the dtype that it is computed in."""
    shape = output_shape(x, window, x.shape[3])
    if 0 in x.shape or 0 in shape:
        result = constant(0, shape, compute_dtype(x.dtype), x.device)
    else:
        method = Matmul(kind, window=window)
        result = record_sliding(method, (channels_last(x),), (prod(shape[:3]), shape[3]))
    return reshape(cast(result, x.dtype) if kind == "max" else result, shape)


def _find_winners(x: Node, window: Window) -> Node:
    """Which tap of each window has its maximum, counted row by row."""
    with paused():
        shape, source = output_shape(x, window, x.shape[3]), dense(x)
        winners = allocate(shape, _tap_dtype(window), x.device, [source])
        _launch("find_winners", window, x.shape, True, winners, source)
    return winners


def _unpool_rule(
    result: Node, upstream: Node, winners: Node | None, window: Window, shape: Shape
) -> Pullback:
    if winners is None:
        return lambda gradient: [pool(gradient, window, "sum")]
    return lambda gradient: [_at_winners(gradient, winners, window)]


@differentiable(_unpool_rule)
def _unpool(upstream: Node, winners: Node | None, window: Window, shape: Shape) -> Node:
    """Images of `shape` that get each window's `upstream` at its winner, or else at every tap."""
    sources = [dense(upstream), winners] if winners else [dense(upstream)] * 2
    result = allocate(shape, compute_dtype(upstream.dtype), upstream.device, sources)
    _launch("unpool", adjoint(window, shape), upstream.shape, bool(winners), result, *sources)
    return result


def _at_winners(x: Node, winners: Node, window: Window) -> Node:
    """The element of `x` under the winning tap of each window."""
    image, row, column, _ = contiguous(x.shape).strides
    steps = (image, row * window.stride[0], column * window.stride[1], 1)
    corners = positions(Layout(winners.shape, steps), x.device)
    shift = -row * window.before[0] - column * window.before[1]
    tap_steps = (row * window.dilation[0], column * window.dilation[1])
    position = call(_AT_TAP, corners, winners, window.size[1], *tap_steps, shift)
    return gather(copy(x), position, binary(LESS, winners, prod(window.size)))


def _tap_dtype(window: Window) -> DType:
    return np.min_scalar_type(prod(window.size))


def _launch(
    name: str, window: Window, images: Shape, has_winners: bool, result: Node, *sources: Node
) -> None:
    """Fill `result` with a kernel of `unpool.cl`, from `sources` that have the shape `images`."""
    device, stored, dtype = result.device, sources[0].dtype, compute_dtype(sources[0].dtype)
    on_cpu, channels = device.traits.kind == "cpu", images[3]
    is_wide = max(prod(images), prod(result.shape)) > _LARGEST_NARROW_ARRAY
    lanes = channel_lanes(device.traits, dtype)
    is_aligned = channels % lanes == 0
    is_unrolled = prod(window.size) <= _MOST_UNROLLED_TAPS and (is_aligned or not on_cpu)
    kernel = load_kernel(
        device,
        "unpool.cl",
        name,
        **window_slots(window),
        attributes="__attribute__((reqd_work_group_size(1, 1, 1)))" if on_cpu else "",
        index="long" if is_wide else "int",
        T=C_TYPES[dtype],
        stored=C_STORAGE_TYPES[stored],
        widen=widened(stored, dtype),
        tap=C_TYPES[_tap_dtype(window)],
        mask="long" if dtype.itemsize == 8 else "int",
        lanes=lanes,
        aligned=int(is_aligned),
        has_winners=int(has_winners),
        unroll="UNROLL" if is_unrolled else '_Pragma("unroll 1")',
    )
    numbers = image_numbers(window, images[1:3], contiguous(images).strides[:3])
    geometry = struct.pack(f"{len(numbers)}{'q' if is_wide else 'i'}", *numbers)
    across, group = channel_grid(device.traits, ceil_divide(channels, lanes))
    pixels = prod(result.shape[:3])
    launch(kernel, (across, pixels), group, result, *sources, geometry, pixels, channels)
