"""The geometry of convolutions and pools: from their many spellings to one `Window`."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from cltensor._compiler.graph import Node, Window
from cltensor._core.shapes import Shape, as_integers, ceil_divide
from cltensor._ops.views import permute, reshape
from cltensor.nn._functions.operands import ChannelLayout, has_channels_last

#: One number for every spatial axis, or one for each.
Sizes: TypeAlias = int | Sequence[int]
#: As `Sizes`, where an axis may have a (before, after) pair instead; or a rule by name.
Padding: TypeAlias = int | Sequence[int | Sequence[int]] | Literal["valid", "same"]


class Images:
    """An input with `rank` spatial axes, and perhaps no batch axis, seen as (N, H, W, C)."""

    def __init__(self, name: str, x: Node, layout: ChannelLayout, rank: int = 2) -> None:
        self._is_last = has_channels_last(layout)
        if len(x.shape) - rank not in (1, 2):
            spatial = "L" if rank == 1 else "H, W"
            axes = f"{spatial}, C" if self._is_last else f"C, {spatial}"
            raise ValueError(
                f"{name}: the input has shape {x.shape}, but must be (N, {axes}) or ({axes})"
            )
        self._batch = x.shape[: -rank - 1]
        if not self._is_last:
            first = len(self._batch)
            x = permute(x, (*range(first), *range(first + 1, len(x.shape)), first))
        self.lengths = x.shape[-rank - 1 : -1]
        self.channels = x.shape[-1]
        self.x = reshape(x, (self._batch or (1,)) + (1,) * (2 - rank) + x.shape[-rank - 1 :])

    def restore(self, result: Node) -> Node:
        """An (N, H, W, C) result with the axes that the input had."""
        result = reshape(result, self._batch + result.shape[-len(self.lengths) - 1 :])
        first, last = len(self._batch), len(result.shape) - 1
        if self._is_last:
            return result
        return permute(result, (*range(first), last, *range(first, last)))


class Slide(NamedTuple):
    """How a filter moves along one axis of the input."""

    length: int
    size: int
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    @property
    def extent(self) -> int:
        """From the filter's first tap to its last."""
        return self.dilation * (self.size - 1) + 1


def per_axis(name: str, role: str, sizes: Sizes, rank: int, least: int = 1) -> Shape:
    if type(sizes) is int and sizes >= least:
        return (sizes,) * rank
    try:
        values = as_integers(sizes)
    except TypeError:
        raise TypeError(f"{name}: {role} must be made of integers, not {sizes!r}") from None
    if len(values) not in (1, rank) or min(values) < least:
        counts = "an integer" if rank == 1 else f"one or {rank} integers"
        raise ValueError(f"{name}: {role} must be {counts} of at least {least}, not {sizes!r}")
    return values * (rank // len(values))


def slides(
    name: str,
    lengths: Shape,
    size: Sizes,
    stride: Sizes,
    dilation: Sizes,
    padding: Padding,
    is_transposed: bool = False,
) -> list[Slide]:
    """The checked arguments for each spatial axis, with the padding in numbers."""
    rank = len(lengths)
    if 0 in lengths:
        raise ValueError(f"{name}: the input's spatial size {lengths} is empty")
    sizes = per_axis(name, "the kernel size", size, rank)
    strides = per_axis(name, "stride", stride, rank)
    dilations = per_axis(name, "dilation", dilation, rank)
    bare = list(map(Slide, lengths, sizes, strides, dilations))
    if isinstance(padding, str):
        if padding not in ("valid", "same"):
            raise ValueError(f"{name}: padding must be 'valid', 'same' or numbers, not {padding!r}")
        return bare if padding == "valid" else [_same(axis, is_transposed) for axis in bare]
    has_axes = type(padding) is not int and (isinstance(padding, Sequence) or np.ndim(padding))
    margins: Any = padding if has_axes else [padding]
    if len(margins) not in (1, rank):
        raise ValueError(
            f"{name}: padding must have a number or a (before, after) pair for each of "
            f"{rank} axes, not {padding!r}"
        )
    return [
        Slide(*axis[:4], *per_axis(name, "padding", margin, 2, least=0))
        for axis, margin in zip(bare, [*margins] * (rank // len(margins)), strict=True)
    ]


def window(name: str, axes: list[Slide], ceil_mode: bool = False) -> Window:
    output = tuple([_positions(axis, ceil_mode) for axis in axes])
    if min(output) < 1:
        raise ValueError(
            f"{name}: the kernel spans {tuple(axis.extent for axis in axes)}, but the padded input "
            f"is only {tuple(axis.before + axis.length + axis.after for axis in axes)}"
        )
    if len(axes) == 1:
        axes, output = [Slide(1, 1), *axes], (1, *output)
    _, size, stride, dilation, before, _ = zip(*axes, strict=True)
    return Window(size, (output[0], output[1]), stride, dilation, before)


def transposed_window(name: str, axes: list[Slide], output_padding: Sizes) -> Window:
    """The window that slides a flipped filter over the input, spread out by the stride."""
    extras = per_axis(name, "output_padding", output_padding, 2, least=0)
    if any(n >= max(axis.stride, axis.dilation) for n, axis in zip(extras, axes, strict=True)):
        raise ValueError(
            f"{name}: output_padding {extras} must be less than the stride or the dilation"
        )
    height, width = (
        (axis.length - 1) * axis.stride + axis.extent - axis.before - axis.after + extra
        for axis, extra in zip(axes, extras, strict=True)
    )
    if min(height, width) < 1:
        raise ValueError(f"{name}: the padding leaves an output of size {(height, width)}")
    _, size, spacing, dilation, _, _ = zip(*axes, strict=True)
    top, left = (axis.extent - 1 - axis.before for axis in axes)
    return Window(size, (height, width), (1, 1), dilation, (top, left), spacing)


def _same(axis: Slide, is_transposed: bool) -> Slide:
    """Padded so that the length is divided, or else multiplied, by the stride."""
    if is_transposed:
        total = axis.extent - axis.stride
    else:
        total = max(axis.extent - 1 - (axis.length - 1) % axis.stride, 0)
    before = max(total, 0) // 2
    return axis._replace(before=before, after=total - before)


def _positions(axis: Slide, ceil_mode: bool) -> int:
    room = axis.before + axis.length + axis.after - axis.extent
    count = room // axis.stride + 1
    # A window may hang over the end of the padding, but must not start past the end of the input.
    if ceil_mode and count * axis.stride < axis.before + axis.length:
        return ceil_divide(room, axis.stride) + 1
    return count
