"""Convolution layers."""

from math import prod
from typing import ClassVar, Literal, TypeAlias

from cltensor._core.dtypes import DType
from cltensor._ops.activations import Activation
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor, read
from cltensor.nn._functions.convolution import conv1d, conv2d, conv_transpose2d
from cltensor.nn._functions.operands import ChannelLayout, has_channels_last
from cltensor.nn._functions.resampling import pad
from cltensor.nn._functions.windows import Images, Padding, Sizes, per_axis, slides
from cltensor.nn._layers.initial import Initial
from cltensor.nn._module import Module

PaddingMode: TypeAlias = Literal["zeros", "reflect", "replicate", "circular"]


class _Convolution(Module):
    _rank: ClassVar[int] = 2
    _is_transposed: ClassVar[bool] = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: PaddingMode = "zeros",
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        layout: ChannelLayout = "NCHW",
        activation: Activation = None,
    ) -> None:
        name = type(self).__name__
        if groups < 1 or in_channels % groups or out_channels % groups:
            raise ValueError(
                f"{name}: groups is {groups}, but must be a divisor of both in_channels "
                f"{in_channels} and out_channels {out_channels}"
            )
        if padding_mode not in ("zeros", "reflect", "replicate", "circular"):
            raise ValueError(
                f"{name}: padding_mode must be 'zeros', 'reflect', 'replicate' or 'circular', "
                f"not {padding_mode!r}"
            )
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_axis(name, "kernel_size", kernel_size, self._rank)
        self.stride, self.padding, self.dilation = stride, padding, dilation
        self.padding_mode, self.layout, self.activation = padding_mode, layout, activation
        # Bad arguments are reported where they were written, not at the first call.
        has_channels_last(layout)
        slides(name, self.kernel_size, self.kernel_size, stride, dilation, padding)

        first, second = (out_channels, in_channels)[:: -1 if self._is_transposed else 1]
        shape, initial = (first, second // groups, *self.kernel_size), Initial(device, dtype)
        self.weight = initial.uniform(shape, prod(shape[1:]))
        self.bias = initial.uniform(out_channels, prod(shape[1:])) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._borders(input), self.padding_mode), 0
        return (conv1d if self._rank == 1 else conv2d)(
            input,
            self.weight,
            self.bias,
            self.stride,
            padding,
            self.dilation,
            self.groups,
            layout=self.layout,
            activation=self.activation,
        )

    def _borders(self, input: Tensor) -> list[int]:
        """The padding as `pad` takes it."""
        name = type(self).__name__
        lengths = Images(name, read(input), self.layout, self._rank).lengths
        axes = slides(name, lengths, self.kernel_size, self.stride, self.dilation, self.padding)
        widths = [width for axis in reversed(axes) for width in (axis.before, axis.after)]
        return [0, 0, *widths] if has_channels_last(self.layout) else widths


class Conv1d(_Convolution):
    """`functional.conv1d` with a `weight` of (out_channels, in_channels / groups, k)."""

    _rank = 1


class Conv2d(_Convolution):
    """`functional.conv2d` with a `weight` of (out_channels, in_channels / groups, kh, kw).

    It and `bias` start uniform within `1 / sqrt(n)` of zero, where a filter has `n` values.
    """


class ConvTranspose2d(_Convolution):
    """`functional.conv_transpose2d`, whose `weight` starts with the axis of `in_channels`."""

    _is_transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        layout: ChannelLayout = "NCHW",
        activation: Activation = None,
    ) -> None:
        geometry = (kernel_size, stride, padding, dilation)
        super().__init__(
            in_channels,
            out_channels,
            *geometry,
            groups,
            bias,
            device=device,
            dtype=dtype,
            layout=layout,
            activation=activation,
        )
        self.output_padding = output_padding

    def forward(self, input: Tensor) -> Tensor:
        return conv_transpose2d(
            input,
            self.weight,
            self.bias,
            self.stride,
            self.padding,
            self.output_padding,
            self.groups,
            self.dilation,
            layout=self.layout,
            activation=self.activation,
        )
