"""Maxima and sums over windows of (batch, height, width, channels) images, and their gradients."""

from math import prod
from typing import Literal

from cltensor._compiler.graph import Matmul, Node, Window
from cltensor._compiler.journal import Pullback, differentiable, paused
from cltensor._compiler.matmul.sliding import tap_dtype
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import compute_dtype, int64
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import binary, call, cast, constant, copy
from cltensor._ops.indexing.gather import gather
from cltensor._ops.launch import dense
from cltensor._ops.layers.windows import adjoint, channels_last, output_shape, record_sliding
from cltensor._ops.primitives import LESS
from cltensor._ops.views import positions, reshape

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
        shape, method = output_shape(x, window, x.shape[3]), Matmul("find_winners", window=window)
        sizes = prod(shape[:3]), shape[3]
        return reshape(record_sliding(method, (channels_last(x),), sizes, tap_dtype(window)), shape)


def _unpool_rule(
    result: Node, upstream: Node, winners: Node | None, window: Window, shape: Shape
) -> Pullback:
    if winners is None:
        return lambda gradient: [pool(gradient, window, "sum")]
    return lambda gradient: [_at_winners(gradient, winners, window)]


@differentiable(_unpool_rule)
def _unpool(upstream: Node, winners: Node | None, window: Window, shape: Shape) -> Node:
    """Images of `shape` that get each window's `upstream` at its winner, or else at every tap."""
    operands = tuple([reshape(dense(x), upstream.shape) for x in (upstream, winners) if x])
    method = Matmul("unpool", window=adjoint(window, shape))
    return reshape(record_sliding(method, operands, (prod(shape[:3]), shape[3])), shape)


def _at_winners(x: Node, winners: Node, window: Window) -> Node:
    """The element of `x` under the winning tap of each window."""
    image, row, column, _ = contiguous(x.shape).strides
    steps = (image, row * window.stride[0], column * window.stride[1], 1)
    corners = positions(Layout(winners.shape, steps), x.device)
    shift = -row * window.before[0] - column * window.before[1]
    tap_steps = (row * window.dilation[0], column * window.dilation[1])
    position = call(_AT_TAP, corners, winners, window.size[1], *tap_steps, shift)
    return gather(copy(x), position, binary(LESS, winners, prod(window.size)))
