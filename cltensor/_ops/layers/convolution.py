"""Convolution of (batch, height, width, channels) images, and its gradients.

The sums are linear in the images and in the filters. So are both gradients, of which one is again a
convolution, and so three functions give each other's derivatives of every order.
"""

import operator
from math import prod

from cltensor._compiler.graph import Matmul, Node, Window
from cltensor._compiler.journal import Pullback, differentiable, is_watched
from cltensor._compiler.matmul.selection import depthwise_splits
from cltensor._compiler.schedule import evaluate
from cltensor._compiler.writes import Cell
from cltensor._core.dtypes import compute_dtype
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape, ceil_divide
from cltensor._core.slicing import slice_layout
from cltensor._ops.activations import Activation, activate
from cltensor._ops.elementwise import binary, cast, constant, copy, device_of
from cltensor._ops.launch import allocate
from cltensor._ops.layers import windows
from cltensor._ops.layers.windows import adjoint, adjoint_filters, channels_last, record_sliding
from cltensor._ops.matmul import matmul
from cltensor._ops.matmul_cores import choose_method, forced_core
from cltensor._ops.primitives import ADD
from cltensor._ops.reduce import total
from cltensor._ops.views import broadcast, permute, reshape, select
from cltensor._ops.writing import write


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
    shape = windows.output_shape(x, window, outputs)
    rows = prod(shape[:3])
    if 0 in x.shape or 0 in shape:
        result = constant(0, (rows, outputs), compute_dtype(x.dtype), device)
    elif groups == 1 and window == Window((1, 1), (x.shape[1], x.shape[2])):
        filters = permute(reshape(weight, (outputs, channels)), (1, 0))
        return reshape(matmul(reshape(x, (rows, channels)), filters, bias, activation), shape)
    elif groups == 1 and _has_even_phases(window):
        return _convolve_even_phases(x, weight, window, bias, activation)
    else:
        result = _sums(x, weight, window, groups)
    if bias is not None:
        result = binary(ADD, result, reshape(bias, result.shape[1:]))
    return reshape(cast(activate(result, activation), x.dtype), shape)


def _sums_rule(result: Node, x: Node, weight: Node, window: Window, groups: int) -> Pullback:
    images, dtype = x.shape, x.dtype
    shape = windows.output_shape(x, window, weight.shape[0])
    for_x, for_weight = weight if is_watched(x) else None, x if is_watched(weight) else None

    def pullback(upstream: Node) -> list[Node | None]:
        gradient = channels_last(cast(reshape(upstream, shape), dtype))
        return [
            for_x and _image_gradient(gradient, for_x, window, groups, images),
            for_weight and _filter_gradient(for_weight, gradient, window, groups),
        ]

    return pullback


@differentiable(_sums_rule)
def _sums(x: Node, weight: Node, window: Window, groups: int) -> Node:
    """The unrounded convolution, as (pixels, outputs) or (pixels, groups, outputs / groups)."""
    outputs, channels = weight.shape[:2]
    rows, depth = x.shape[0] * prod(window.output), prod(weight.shape[1:])
    if channels == 1 and groups > 1:
        filters = copy(permute(reshape(weight, (outputs, depth)), (1, 0)))
        method = Matmul("depthwise", window=window)
        return record_sliding(method, (channels_last(x), filters), (rows, outputs))
    share, dtype = outputs // groups, compute_dtype(x.dtype)
    on_cpu = x.device.traits.kind == "cpu"
    if on_cpu:  # Its core reads the images without converting them.
        x, weight = cast(x, dtype), cast(weight, dtype)
    if window.spacing != (1, 1):
        return reshape(_sums_by_phase(x, weight, window, groups), (rows, outputs))
    if on_cpu and groups == 1 and channels < windows.FEW_CHANNELS:
        x, window = windows.with_wide_pixels(x, window)
    filters = permute(reshape(permute(weight, (0, 2, 3, 1)), (groups, share, depth)), (0, 2, 1))
    sizes = (groups, rows, share)
    method = choose_method(x.device, sizes, depth, x.dtype, dtype, forced_core(), True, window)
    return permute(record_sliding(method, (channels_last(x), filters), sizes), (1, 0, 2))


def _sums_by_phase(x: Node, weight: Node, window: Window, groups: int) -> Node:
    """A transposed convolution without its absent taps: each phase is stored between the others."""
    shape = (x.shape[0], *window.output, groups, weight.shape[0] // groups)
    x, dtype, phases = channels_last(x), compute_dtype(x.dtype), list(windows.phases(window))
    is_covered = sum(prod(plain.output) for _, _, plain in phases) == prod(window.output)
    result = Cell()
    result._node = (
        allocate(shape, dtype, x.device) if is_covered else constant(0, shape, dtype, x.device)
    )
    for outputs, taps, plain in phases:
        part = slice_layout(contiguous(shape), (slice(None), *outputs))
        filters = select(weight, (..., *taps))
        write(result, part, reshape(_sums(x, filters, plain, groups), part.shape))
    return result._node


def _has_even_phases(window: Window) -> bool:
    is_plain = window.stride == window.dilation == (1, 1) != window.spacing
    return is_plain and not any(map(operator.mod, window.size, window.spacing))


def _convolve_even_phases(
    x: Node, weight: Node, window: Window, bias: Node | None, activation: Activation
) -> Node:
    """A transposed convolution whose phases all have as many taps, as one product.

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


def _image_gradient(
    upstream: Node, weight: Node, window: Window, groups: int, shape: Shape
) -> Node:
    """The gradient of images of `shape`, from that of their convolution."""
    outputs, channels = weight.shape[:2]
    back = adjoint(window, shape)
    if channels == 1 and 1 < groups < outputs:  # Depthwise, with several outputs for a channel.
        each = _sums(upstream, adjoint_filters(weight, outputs), back, outputs)
        return total(reshape(each, (*shape, outputs // groups)), 4, None, keepdims=False)
    return convolve(upstream, adjoint_filters(weight, groups), back, groups)


def _filter_rule(result: Node, x: Node, upstream: Node, window: Window, groups: int) -> Pullback:
    wants_x, wants_upstream = is_watched(x), is_watched(upstream)

    def pullback(filters: Node) -> list[Node | None]:
        filters = cast(filters, x.dtype)
        return [
            _image_gradient(upstream, filters, window, groups, x.shape) if wants_x else None,
            convolve(x, filters, window, groups) if wants_upstream else None,
        ]

    return pullback


@differentiable(_filter_rule)
def _filter_gradient(x: Node, upstream: Node, window: Window, groups: int) -> Node:
    """The unrounded gradient of the filters: the patches, transposed, times `upstream`."""
    if window.spacing != (1, 1):  # With the roles exchanged, no taps fall between pixels.
        exchanged = _filter_gradient(upstream, x, adjoint(window, x.shape), groups)
        return adjoint_filters(exchanged, groups)
    device, dtype = x.device, compute_dtype(x.dtype)
    outputs, channels, taps = upstream.shape[3], x.shape[3] // groups, prod(window.size)
    pixels, share, shape = prod(upstream.shape[:3]), outputs // groups, window.size
    if channels == 1 and groups > 1:
        splits = depthwise_splits(device.traits, pixels, outputs)
        method = Matmul("depthwise", splits=splits, window=window, is_transposed=True)
        operands = (channels_last(x), reshape(upstream, (pixels, outputs)))
        sums = permute(record_sliding(method, operands, (taps, outputs)), (1, 0))
        return reshape(sums, (outputs, 1, *shape))
    if device.traits.kind == "cpu":  # Its core takes whole lines of patches as they are.
        x, upstream = cast(x, dtype), cast(upstream, dtype)
        x, window = windows.with_padding(*windows.with_padding(x, window, 1), 2)
    sizes = (groups, taps * channels, share)
    method = choose_method(
        device, sizes, pixels, x.dtype, dtype, forced_core(), False, window, True
    )
    matrices = permute(reshape(upstream, (pixels, groups, share)), (1, 0, 2))
    sums = record_sliding(method, (channels_last(x), matrices), sizes)
    # Stored thus, it is the filters plainly transposed. Fused, an optimiser's step would have to
    # follow the product's order, and scatter all its reads and writes.
    sums = copy(permute(reshape(sums, (groups, taps, channels, share)), (0, 2, 1, 3)))
    evaluate([sums])
    return reshape(permute(sums, (0, 3, 1, 2)), (outputs, channels, *shape))
