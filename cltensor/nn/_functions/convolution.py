"""Convolutions: their arguments become a `Window` over channels-last images."""

import operator

from cltensor._compiler.graph import Node, Window
from cltensor._core.shapes import Shape
from cltensor._ops.activations import Activation
from cltensor._ops.layers.convolution import convolve
from cltensor._ops.layers.windows import adjoint_filters
from cltensor._ops.views import reshape
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn._functions.operands import ChannelLayout, promoted, read_shaped
from cltensor.nn._functions.windows import Images, Padding, Sizes, slides, transposed_window, window


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: ChannelLayout = "NCHW",
    activation: Activation = None,
) -> Tensor:
    """`activation(correlation of input with weight + bias)`, rounded to its dtype once.

    `input` is (N, C, H, W), or (N, H, W, C) with `layout="NHWC"`; the batch axis may be left out.
    `weight` is (O, C / groups, kh, kw) in both layouts, and may be a view: OHWI filters are
    `permute_dims(w, (0, 3, 1, 2))`, and 1HWO depthwise filters are `permute_dims(w, (3, 0, 1, 2))`.

    `padding` is an integer, a pair, `((top, bottom), (left, right))`, "valid" or "same". With
    "same" the output is `ceil(input / stride)` long, and an odd cell of padding goes at the end.
    """
    images = Images("conv2d", read(input), layout)
    return _slide("conv2d", images, weight, bias, stride, padding, dilation, groups, activation)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
    *,
    layout: ChannelLayout = "NCL",
    activation: Activation = None,
) -> Tensor:
    """`conv2d` along one axis: `input` is (N, C, L) or (N, L, C), and `weight` (O, C / groups, k).

    Uneven padding is written `((before, after),)`.
    """
    images = Images("conv1d", read(input), layout, rank=1)
    return _slide("conv1d", images, weight, bias, stride, padding, dilation, groups, activation)


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
    *,
    layout: ChannelLayout = "NCHW",
    activation: Activation = None,
) -> Tensor:
    """The adjoint of `conv2d`: each input pixel adds its multiple of the filter to the output.

    `weight` is (C, O / groups, kh, kw). `padding` is cut from the output, and `output_padding` is
    given back at the bottom and right. With "same" the output is `input * stride` long.
    """
    name = "conv_transpose2d"
    images, filters = Images(name, read(input), layout), read(weight)
    groups = _check_groups(name, filters.shape, 2, groups)
    _check_channels(name, images, filters.shape, filters.shape[0], groups)
    axes = slides(name, images.lengths, filters.shape[2:], stride, dilation, padding, True)
    sliding = transposed_window(name, axes, output_padding)
    return _convolve(
        name, images, adjoint_filters(filters, groups), bias, sliding, groups, activation
    )


def _slide(
    name: str,
    images: Images,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Padding,
    dilation: Sizes,
    groups: int,
    activation: Activation,
) -> Tensor:
    filters = read(weight)
    groups = _check_groups(name, filters.shape, len(images.lengths), groups)
    _check_channels(name, images, filters.shape, filters.shape[1] * groups, groups)
    sliding = window(
        name, slides(name, images.lengths, filters.shape[2:], stride, dilation, padding)
    )
    filters = reshape(filters, filters.shape[:2] + sliding.size)
    return _convolve(name, images, filters, bias, sliding, groups, activation)


def _convolve(
    name: str,
    images: Images,
    filters: Node,
    bias: Tensor | None,
    sliding: Window,
    groups: int,
    activation: Activation,
) -> Tensor:
    if bias is None:
        offsets = None
        x, filters = promoted(name, images.x, filters)
    else:
        offsets = read_shaped(name, "bias", bias, filters.shape[:1], "one for each output channel")
        x, filters, offsets = promoted(name, images.x, filters, offsets)
    return wrap(images.restore(convolve(x, filters, sliding, groups, offsets, activation)))


def _check_groups(name: str, weight: Shape, rank: int, groups: int) -> int:
    groups = operator.index(groups)
    if len(weight) != rank + 2:
        raise ValueError(f"{name}: the weight has shape {weight}, but must have {rank + 2} axes")
    if groups < 1 or weight[0] % groups:
        raise ValueError(
            f"{name}: groups is {groups}, but must be a divisor of axis 0 of the weight {weight}"
        )
    return groups


def _check_channels(name: str, images: Images, weight: Shape, needed: int, groups: int) -> None:
    if images.channels != needed:
        raise ValueError(
            f"{name}: a weight of shape {weight} with groups={groups} takes {needed} channels, but "
            f"the input has {images.channels} (and size {images.lengths}): is the layout right?"
        )
