"""The attributes that convolutions and pools share, and their way to more than two axes."""

from typing import Literal

import cltensor as ct
from cltensor._core.shapes import Shape
from cltensor._tensor import Tensor
from cltensor.nn import functional
from cltensor.nn._functions.windows import Slide, slides

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


def sliding_axes(
    x: Tensor,
    size: Shape | list[int],
    strides: list[int] | None,
    dilations: list[int] | None,
    pads: list[int] | None,
    auto_pad: AutoPad,
) -> list[Slide]:
    """How the window moves along each spatial axis of `x`, with the padding in numbers."""
    rank = x.ndim - 2
    for name, values, count in (
        ("the kernel's shape", size, rank),
        ("strides", strides, rank),
        ("dilations", dilations, rank),
        ("pads", pads, 2 * rank),
    ):
        if rank < 1 or (values and len(values) != count):
            raise ValueError(
                f"{name} {list(values or ())} does not fit an input of shape {x.shape}"
            )
    arguments = ("the window", x.shape[2:], size, strides or 1, dilations or 1)
    if auto_pad in ("NOTSET", "VALID"):
        pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * rank
        return slides(*arguments, list(zip(pads[:rank], pads[rank:], strict=True)))
    axes = slides(*arguments, "same")
    if auto_pad == "SAME_UPPER":
        return axes
    return [axis._replace(before=axis.after, after=axis.before) for axis in axes]


def planes(x: Tensor) -> Tensor:
    """(N, C, D, ...) as (N * D, C, ...)."""
    batch, channels, depth, *rest = x.shape
    return ct.reshape(ct.moveaxis(x, 2, 1), (batch * depth, channels, *rest))


def volumes(x: Tensor, batch: int, depth: int) -> Tensor:
    """The inverse of `planes`."""
    return ct.moveaxis(ct.reshape(x, (batch, depth, *x.shape[1:])), 1, 2)


def pad_axis(x: Tensor, axis: int, before: int, after: int, value: float = 0) -> Tensor:
    """`x` with a border along one axis, or cropped where a width is negative."""
    if not before and not after:
        return x
    return functional.pad(x, (0, 0) * (x.ndim - 1 - axis) + (before, after), value=value or None)


def taps(axis: Slide, count: int) -> list[slice]:
    """For each tap of the window, where `count` positions of it lie in the padded input."""
    starts = range(0, axis.extent, axis.dilation)
    return [slice(start, start + (count - 1) * axis.stride + 1, axis.stride) for start in starts]
