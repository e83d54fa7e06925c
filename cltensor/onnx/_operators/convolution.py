"""Convolutions. One over three or more axes is a sum of two-dimensional ones."""

from functools import reduce

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.nn import functional
from cltensor.nn._functions.windows import Slide, window
from cltensor.onnx._operators.common import per_channel, rounded, widened
from cltensor.onnx._operators.registry import lowers
from cltensor.onnx._operators.windows import AutoPad, pad_axis, planes, sliding_axes, taps, volumes


@lowers("Conv")
def convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    dilations: list[int] | None = None,
    group: int,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = sliding_axes(x, _size(weight, kernel_shape), strides, dilations, pads, auto_pad)
    return _convolve(x, weight, bias, axes, group)


@lowers("ConvTranspose")
def transposed_convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: AutoPad,
    dilations: list[int] | None = None,
    group: int,
    kernel_shape: list[int] | None = None,
    output_padding: list[int] | None = None,
    output_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = sliding_axes(x, _size(weight, kernel_shape), strides, dilations, pads, auto_pad)
    extras = output_padding or [0] * len(axes)
    if not output_shape and auto_pad.startswith("SAME"):
        output_shape = [axis.length * axis.stride for axis in axes]
    if output_shape:
        lengths = output_shape[-len(axes) :]  # Some exporters include the batch and channels.
        axes = [
            _cropped(axis, _full_length(axis) + extra - length, auto_pad)
            for axis, extra, length in zip(axes, extras, lengths, strict=True)
        ]
    axes = [a._replace(after=a.after - extra) for a, extra in zip(axes, extras, strict=True)]
    return _transpose(x, weight, bias, axes, group)


def _size(weight: Tensor, kernel_shape: list[int] | None) -> tuple[int, ...]:
    if kernel_shape and tuple(kernel_shape) != weight.shape[2:]:
        raise ValueError(f"kernel_shape is {kernel_shape}, but the weight is {weight.shape}")
    return weight.shape[2:]


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor | None, axes: list[Slide], groups: int
) -> Tensor:
    if len(axes) <= 2:
        _, _, strides, dilations, before, after = zip(*axes, strict=True)
        slide = functional.conv2d if len(axes) == 2 else functional.conv1d
        return slide(
            x, weight, bias, strides, [*zip(before, after, strict=True)], dilations, groups
        )
    first, *others = axes
    depth = window("Conv", [first]).output[1]
    padded, filters = pad_axis(widened(x), 2, first.before, first.after), widened(weight)
    terms = (
        _convolve(planes(padded[:, :, tap]), filters[:, :, number], None, others, groups)
        for number, tap in enumerate(taps(first, depth))
    )
    return _biased(volumes(reduce(ct.add, terms), x.shape[0], depth), bias, x)


def _full_length(axis: Slide) -> int:
    return (axis.length - 1) * axis.stride + axis.extent


def _cropped(axis: Slide, total: int, auto_pad: AutoPad) -> Slide:
    """`axis` with `total` cut from the two ends. If that is negative, the far end grows."""
    before = max(total if auto_pad == "SAME_UPPER" else total + 1, 0) // 2
    return axis._replace(before=before, after=total - before)


def _transpose(
    x: Tensor, weight: Tensor, bias: Tensor | None, axes: list[Slide], groups: int
) -> Tensor:
    """A negative `after` adds outputs that no input reaches."""
    if len(axes) == 1:
        axes = [Slide(1, 1), *axes]
        return _transpose(x[:, :, None], weight[:, :, None], bias, axes, groups)[:, :, 0]
    if len(axes) == 2:
        _, _, strides, dilations, _, _ = zip(*axes, strict=True)
        padding = [(axis.before, max(axis.after, 0)) for axis in axes]
        extras = [max(-axis.after, 0) for axis in axes]
        if all(extra < stride for extra, stride in zip(extras, strides, strict=True)):
            return functional.conv_transpose2d(
                x, weight, bias, strides, padding, extras, groups, dilations
            )
        result = functional.conv_transpose2d(x, weight, None, strides, 0, 0, groups, dilations)
        for at, axis in enumerate(axes, 2):
            result = pad_axis(result, at, -axis.before, -axis.after)
        return _biased(result, bias, x)
    first, *others = axes
    images, filters, total = planes(widened(x)), widened(weight), None
    for number, tap in enumerate(taps(first, first.length)):
        term = _transpose(images, filters[:, :, number], None, others, groups)
        if total is None:
            shape = (x.shape[0], term.shape[1], _full_length(first), *term.shape[2:])
            total = ct.zeros(shape, dtype=term.dtype)
        total[:, :, tap] += volumes(term, x.shape[0], first.length)
    assert total is not None
    return _biased(pad_axis(total, 2, -first.before, -first.after), bias, x)


def _biased(result: Tensor, bias: Tensor | None, like: Tensor) -> Tensor:
    return rounded(result if bias is None else result + per_channel(bias, result), like)
