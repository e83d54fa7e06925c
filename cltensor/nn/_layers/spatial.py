"""Layers that change the size of images: pools, padding and resizing."""

from collections.abc import Sequence
from dataclasses import KW_ONLY

from cltensor._core.dtypes import Scalar
from cltensor._ops.activations import Activation
from cltensor.nn._functions import pooling, resampling
from cltensor.nn._functions.operands import ChannelLayout
from cltensor.nn._functions.windows import Padding, Sizes
from cltensor.nn._layers.settings import Settings


class MaxPool2d(Settings, function=pooling.max_pool2d):
    """The largest value in each window: see `functional.max_pool2d`."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Padding = 0
    dilation: Sizes = 1
    _: KW_ONLY
    ceil_mode: bool = False
    layout: ChannelLayout = "NCHW"
    activation: Activation = None


class AvgPool2d(Settings, function=pooling.avg_pool2d):
    """The mean of each window: see `functional.avg_pool2d`."""

    kernel_size: Sizes
    stride: Sizes | None = None
    padding: Padding = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None
    _: KW_ONLY
    layout: ChannelLayout = "NCHW"
    activation: Activation = None


class AdaptiveAvgPool2d(Settings, function=pooling.adaptive_avg_pool2d):
    """The means of `output_size` bins: see `functional.adaptive_avg_pool2d`."""

    output_size: int | Sequence[int | None]
    _: KW_ONLY
    layout: ChannelLayout = "NCHW"
    activation: Activation = None


class Pad(Settings, function=resampling.pad):
    """Borders, from the last axis backwards: see `functional.pad`."""

    pad: Sequence[int]
    mode: resampling.PadMode = "constant"
    value: Scalar | None = None


class Upsample(Settings, function=resampling.interpolate):
    """Resizes to `size` or by `scale_factor`: see `functional.interpolate`."""

    size: Sizes | None = None
    scale_factor: float | Sequence[float] | None = None
    mode: resampling.ResizeMode = "nearest"
    align_corners: bool | None = None
    recompute_scale_factor: bool | None = None
    _: KW_ONLY
    layout: ChannelLayout = "NCHW"
