"""Convolution and pooling of (batch, height, width, channels) images."""

import operator
from math import prod
from typing import Literal

from cltensor._compiler.graph import Matmul, Node, Window, locate, view
from cltensor._compiler.schedule import evaluate, record_nodes
from cltensor._core.dtypes import compute_dtype
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, ceil_divide, check_shape
from cltensor._ops.activations import Activation, activate
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import binary, cast, constant, copy, device_of
from cltensor._ops.matmul import matmul
from cltensor._ops.matmul_cores import choose_method, forced_core
from cltensor._ops.primitives import ADD
from cltensor._ops.views import broadcast, permute, reshape, select

#: With fewer channels than this, a GPU reads the images in whatever order they are stored, and a
#: CPU widens their pixels.
_FEW_CHANNELS = 8


def convolve(
    x: Node,
    weight: Node,
    window: Window,
    groups: int = 1,
    bias: Node | None = None,
    activation: Activation = None,
) -> Node:
    """`x` under the filters `weight`, which is (outputs, channels / groups, height, width)."""
    device = device_of(x, weight)
    outputs, channels = weight.shape[:2]
    shape = _output_shape(x, window, outputs)
    rows, depth, dtype = prod(shape[:3]), prod(weight.shape[1:]), compute_dtype(x.dtype)
    if 0 in x.shape or 0 in shape:
        result = constant(0, shape, dtype, device)
    elif groups == 1 and window == Window((1, 1), (x.shape[1], x.shape[2])):
        filters = permute(reshape(weight, (outputs, channels)), (1, 0))
        return reshape(matmul(reshape(x, (rows, channels)), filters, bias, activation), shape)
    elif groups == 1 and _has_even_phases(window):
        return _convolve_phases(x, weight, window, bias, activation)
    elif channels == 1 and groups > 1:
        filters = copy(permute(reshape(weight, (outputs, depth)), (1, 0)))
        method = Matmul("depthwise", window=window)
        result = _record(method, (_channels_last(x), filters), (rows, outputs))
    else:
        images, share = x, outputs // groups
        if device.traits.kind == "cpu":  # Its core reads the images without converting them.
            images, weight = cast(images, dtype), cast(weight, dtype)
            if groups == 1 and channels < _FEW_CHANNELS:
                images, window = _with_wide_pixels(images, window)
        images = _channels_last(images)
        filters = permute(reshape(permute(weight, (0, 2, 3, 1)), (groups, share, depth)), (0, 2, 1))
        sizes = (groups, rows, share)
        method = choose_method(
            device, sizes, depth, images.dtype, dtype, forced_core(), True, window
        )
        result = permute(_record(method, (images, filters), sizes), (1, 0, 2))
    if bias is not None:
        result = binary(
            ADD, result, reshape(bias, result.shape[-2:] if len(result.shape) == 3 else (outputs,))
        )
    return reshape(cast(activate(result, activation), x.dtype), shape)


def pool(x: Node, window: Window, kind: Literal["max", "sum"]) -> Node:
    """The largest element under each window, or their sum in the dtype that it is computed in."""
    shape = _output_shape(x, window, x.shape[3])
    if 0 in x.shape or 0 in shape:
        result = constant(0, shape, compute_dtype(x.dtype), x.device)
    else:
        result = _record(
            Matmul(kind, window=window), (_channels_last(x),), (prod(shape[:3]), shape[3])
        )
    return reshape(cast(result, x.dtype) if kind == "max" else result, shape)


def _output_shape(x: Node, window: Window, channels: int) -> Shape:
    extents = zip(x.shape[1:3], *window, strict=True)
    for length, size, output, stride, dilation, before, spacing in extents:
        if max(length * spacing, output * stride + size * dilation) + abs(before) >= 2**30:
            raise ValueError(
                f"a padded image has at most 2**30 pixels a side, not {x.shape}, {window}"
            )
    return check_shape((x.shape[0], *window.output, channels))


def _channels_last(x: Node) -> Node:
    """`x` with each pixel's channels side by side in memory, where the kernels need that."""
    channels = x.shape[3]
    if channels == 1 or locate(x)[1].strides[3] == 1:
        return x
    return x if channels < _FEW_CHANNELS and x.device.traits.kind == "gpu" else copy(x)


def _has_even_phases(window: Window) -> bool:
    is_plain = window.stride == window.dilation == (1, 1) != window.spacing
    return is_plain and not any(map(operator.mod, window.size, window.spacing))


def _convolve_phases(
    x: Node, weight: Node, window: Window, bias: Node | None, activation: Activation
) -> Node:
    """A transposed convolution without its absent taps.

    Along an axis, the outputs take turns at every `spacing`th tap. Each such phase becomes further
    output channels of one ordinary convolution, whose results are then interleaved.
    """
    outputs, channels = weight.shape[:2]
    (down, across), taps, spans, befores, crops = window.spacing, [], [], [], []
    for size, output, _, _, before, spacing in zip(*window, strict=True):
        start = spacing - 1 - before % spacing
        taps.append(size // spacing)
        spans.append(ceil_divide(start + output, spacing))
        befores.append(before // spacing)
        crops.append(slice(start, start + output))
    by_phase = permute(
        reshape(weight, (outputs, channels, taps[0], down, taps[1], across)), (3, 5, 0, 1, 2, 4)
    )
    by_phase = select(by_phase, (slice(None, None, -1),) * 2)
    filters = reshape(by_phase, (down * across * outputs, channels, *taps))
    if bias is not None:
        bias = reshape(broadcast(bias, (down * across, outputs)), filters.shape[:1])
    plain = Window((taps[0], taps[1]), (spans[0], spans[1]), before=(befores[0], befores[1]))
    phases = reshape(
        convolve(x, filters, plain, 1, bias, activation),
        (x.shape[0], *spans, down, across, outputs),
    )
    joined = reshape(
        permute(phases, (0, 1, 3, 2, 4, 5)),
        (x.shape[0], spans[0] * down, spans[1] * across, outputs),
    )
    return select(joined, (slice(None), *crops))


def _with_wide_pixels(x: Node, window: Window) -> tuple[Node, Window]:
    """The same convolution with each row of taps as one tap, over overlapping, wider pixels.

    A CPU looks up every tap, which is too slow if one is only the three channels of a colour.
    """
    batch, height, width, channels = x.shape
    size, output, stride, dilation, left, spacing = (pair[1] for pair in window)
    if dilation > 1 or spacing > 1 or left < 0:
        return x, window
    right = max((output - 1) * stride + size - left - width, 0)
    before, after = (
        constant(0, (batch, height, n, channels), x.dtype, x.device) for n in (left, right)
    )
    padded = concatenate([before, x, after], 2)
    strides = (*contiguous(padded.shape).strides[:2], stride * channels, 1)
    wide = view(padded, Layout((batch, height, output, size * channels), strides))
    down = [pair[0] for pair in window]
    return wide, Window(*zip(down, (1, output, 1, 1, 0, 1), strict=True))


def _record(method: Matmul, operands: tuple[Node, ...], shape: Shape) -> Node:
    evaluate(operands)
    return record_nodes(method, operands, shape, compute_dtype(operands[0].dtype))
