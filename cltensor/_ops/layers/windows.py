"""The geometry of windows over (batch, height, width, channels) images, and of their filters."""

from collections.abc import Iterator
from itertools import product
from math import gcd

from cltensor._compiler.graph import Matmul, Node, Window, locate, view
from cltensor._compiler.schedule import evaluate, record_nodes
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, check_shape
from cltensor._core.slicing import BasicIndex
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import constant, copy
from cltensor._ops.views import permute, reshape, select

#: With fewer channels than this, a GPU reads the images in whatever order they are stored, and a
#: CPU widens their pixels.
FEW_CHANNELS = 8

_Key = tuple[BasicIndex, ...]


def output_shape(x: Node, window: Window, channels: int) -> Shape:
    extents = zip(x.shape[1:3], *window, strict=True)
    for length, size, output, stride, dilation, before, spacing in extents:
        if max(length * spacing, output * stride + size * dilation) + abs(before) >= 2**30:
            raise ValueError(
                f"a padded image has at most 2**30 pixels a side, not {x.shape}, {window}"
            )
    return check_shape((x.shape[0], *window.output, channels))


def adjoint(window: Window, images: Shape) -> Window:
    """The window that leads from the output back to `images`, with its taps in reverse order."""
    size, _, stride, dilation, before, spacing = window
    top, left = ((n - 1) * d - b for n, d, b in zip(size, dilation, before, strict=True))
    return Window(size, (images[1], images[2]), spacing, dilation, (top, left), stride)


def adjoint_filters(filters: Node, groups: int) -> Node:
    """The filters that go with the `adjoint` window."""
    backward = slice(None, None, -1)
    return select(swap_channels(filters, groups), (..., backward, backward))


def swap_channels(filters: Node, groups: int) -> Node:
    """Filters of shape (A, B / groups, ...) as (B, A / groups, ...): each group is transposed."""
    first, second, *size = filters.shape
    grouped = reshape(filters, (groups, first // groups, second, *size))
    swapped = permute(grouped, (0, 2, 1, *range(3, len(grouped.shape))))
    return reshape(swapped, (groups * second, first // groups, *size))


def phases(window: Window) -> Iterator[tuple[_Key, _Key, Window]]:
    """A window with spacing, as windows without: every `spacing`th output has the same taps.

    Yields the outputs, the taps and the window of each phase that has any taps.
    """
    for down, across in product(*map(_phases_along, *window)):
        fields = zip(down[2], across[2], strict=True)
        yield (down[0], across[0]), (down[1], across[1]), Window(*fields)


def _phases_along(
    size: int, output: int, stride: int, dilation: int, before: int, spacing: int
) -> Iterator[tuple[slice, slice, Shape]]:
    common = gcd(spacing, dilation)
    step = spacing // common
    for tap in range(min(step, size)):
        shift, first = divmod(before - tap * dilation, spacing)
        if first < output:
            counts = len(range(tap, size, step)), len(range(first, output, spacing))
            fields = (*counts, stride, dilation // common, shift, 1)
            yield slice(first, None, spacing), slice(tap, None, step), fields


def channels_last(x: Node) -> Node:
    """`x` with each pixel's channels side by side in memory, where the kernels need that."""
    channels = x.shape[3]
    if channels == 1 or locate(x)[1].strides[3] == 1:
        return x
    return x if channels < FEW_CHANNELS and x.device.traits.kind == "gpu" else copy(x)


def with_padding(x: Node, window: Window, axis: int) -> tuple[Node, Window]:
    """The same window over images with zeros added along `axis`, 1 or 2, for the absent taps."""
    size, output, stride, dilation, before, _ = (pair[axis - 1] for pair in window)
    after = (output - 1) * stride + (size - 1) * dilation + 1 - before - x.shape[axis]
    if max(before, after) <= 0:
        return x, window
    first, last = (
        constant(0, (*x.shape[:axis], max(n, 0), *x.shape[axis + 1 :]), x.dtype, x.device)
        for n in (before, after)
    )
    top, left = (min(n, 0) if at == axis else n for at, n in enumerate(window.before, 1))
    return concatenate([first, x, last], axis), window._replace(before=(top, left))


def with_wide_pixels(x: Node, window: Window) -> tuple[Node, Window]:
    """The same convolution with each row of taps as one tap, over overlapping, wider pixels.

    A CPU looks up every tap, which is too slow if one is only the three channels of a colour.
    """
    batch, height, _, channels = x.shape
    size, output, stride, dilation, left, spacing = (pair[1] for pair in window)
    if dilation > 1 or spacing > 1 or left < 0:
        return x, window
    padded = with_padding(x, window, 2)[0]
    padded = copy(padded) if type(padded.op) is Layout else padded
    strides = (*contiguous(padded.shape).strides[:2], stride * channels, 1)
    wide = view(padded, Layout((batch, height, output, size * channels), strides))
    down = [pair[0] for pair in window]
    return wide, Window(*zip(down, (1, output, 1, 1, 0, 1), strict=True))


def record_sliding(
    method: Matmul, operands: tuple[Node, ...], shape: Shape, dtype: DType | None = None
) -> Node:
    """A product or pool of images, by default in the dtype that it is computed in."""
    evaluate(operands)
    return record_nodes(
        method, operands, shape, compute_dtype(operands[0].dtype) if dtype is None else dtype
    )
