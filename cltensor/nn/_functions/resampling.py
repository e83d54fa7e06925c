"""Padding and resizing. Both are loads at computed positions, which fuse into what reads them."""

from collections.abc import Mapping, Sequence
from math import floor, inf
from typing import Literal, TypeAlias

from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.primitive import Primitive, Signature
from cltensor._core.dtypes import Scalar, bool_, compute_dtype, float32, int64
from cltensor._core.layout import Layout
from cltensor._core.shapes import as_integers, check_shape
from cltensor._core.slicing import along
from cltensor._ops.elementwise import apply, binary, call, cast, constant, copy
from cltensor._ops.gather import gather
from cltensor._ops.primitives import FLOOR, SUBTRACT, WHERE
from cltensor._ops.views import coordinate, positions, select
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn._functions.operands import (
    ChannelLayout,
    MemoryOrder,
    as_real,
    has_channels_last,
)
from cltensor.nn._functions.windows import Sizes, per_axis

PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]
ResizeMode: TypeAlias = Literal["nearest", "nearest-exact", "linear", "bilinear"]

#: For each mode, the element of a length `$b` that stands at the index `$a`, which may lie outside.
_SOURCES = {
    mode: Signature(mode, (int64, int64), int64, expression)
    for mode, expression in {
        "constant": "$a",
        "reflect": "$a < 0 ? -$a : $a < $b ? $a : 2 * ($b - 1) - $a",
        "replicate": "$a < 0 ? 0 : $a < $b ? $a : $b - 1",
        "circular": "$a < 0 ? $a + $b : $a < $b ? $a : $a - $b",
    }.items()
}
_IS_INSIDE = Signature("is_inside", (int64, int64, bool_), bool_, "$c & ($a >= 0) & ($a < $b)")
_MOVE = Signature("move", (int64,) * 3, int64, "$a + $b * $c")
#: Where output pixel `$a` lies in the input, with a step of `$b` and pixel centres at `$c`.
_POINT = Primitive("source_point", {"f": "fmax(($a + $c) * $b - $c, 0)"})
#: In float32 whatever the dtype, because trained networks depend on how PyTorch breaks the ties.
_NEAREST = Signature(
    "nearest", (float32,) * 3 + (int64,), int64, "min((long)(($a + $c) * $b), $d - 1)"
)
#: The pixel before the point `$a`, or with `$b` the one after it, in a length of `$c`.
_NEIGHBOUR = Signature("neighbour", (int64,) * 3, int64, "min($a + $b, $c - 1)")
#: Between the pixels `$a` and `$b`, which are before and after the point `$c`.
_BLEND = Primitive(
    "blend",
    {"f": "$a * (1 - ($c - floor($c))) + $b * ($c - floor($c))"},
    gradients=(lambda g, c: g * (1 - (c - FLOOR(c))), lambda g, c: g * (c - FLOOR(c))),
)


def pad(
    input: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: Scalar | None = None
) -> Tensor:
    """`input` with borders. `pad` is (before, after) for the last axis, then the one before...

    A negative width crops. The borders hold `value` (zero by default) in "constant" mode, a mirror
    image without the edge in "reflect", the edge in "replicate" and the far side in "circular".
    """
    x, widths = read(input), as_integers(pad)
    if mode not in _SOURCES:
        raise ValueError(f"pad: mode must be one of {tuple(_SOURCES)}, not {mode!r}")
    if value and mode != "constant":
        raise ValueError(f"pad: mode {mode!r} takes no value, but got {value}")
    if len(widths) % 2 or len(widths) > 2 * len(x.shape):
        raise ValueError(f"pad: {widths} must be pairs, for at most all the axes of {x.shape}")
    order = MemoryOrder(x)
    x = order.enter(x)
    shape, starts = list(x.shape), {}
    axes = order.places(reversed(range(len(shape))))
    for axis, before, after in zip(axes, widths[::2], widths[1::2], strict=False):
        length = shape[axis]
        shape[axis] += before + after
        if mode == "circular" and min(before, after) < 0:  # What wraps around is what is left.
            x = select(x, along(axis, slice(max(-before, 0), max(length + min(after, 0), 0))))
            before, after = max(before, 0), max(after, 0)
        widest = _widest_border(mode, x.shape[axis])
        if shape[axis] < 0 or max(before, after) > widest:
            raise ValueError(
                f"pad: {widths} does not fit the shape {input.shape} in mode {mode!r}: an axis of "
                f"length {length} takes widths up to {widest}, and cannot lose more than it has"
            )
        if before or after:
            starts[axis] = before
    fill = constant(0 if value is None else value, (), x.dtype, x.device)
    if 0 in check_shape(shape) or 0 in x.shape:
        return wrap(order.leave(copy(fill, shape=tuple(shape))))
    indices = {}
    is_inside: Operand = True
    for axis, before in starts.items():
        index = binary(SUBTRACT, coordinate(tuple(shape), axis, x.device), before)
        indices[axis] = call(_SOURCES[mode], index, x.shape[axis])
        if mode == "constant":
            is_inside = call(_IS_INSIDE, index, x.shape[axis], is_inside)
    x = _sample(x, indices, is_inside) if indices else copy(x)
    return wrap(order.leave(x if value is None else apply(WHERE, is_inside, x, fill)))


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: ResizeMode = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    *,
    layout: ChannelLayout = "NCHW",
) -> Tensor:
    """A batch with its spatial axes resized to `size`, or by `scale_factor`, rounding down.

    "nearest" takes the pixel under each new pixel's first corner, and "nearest-exact" the one under
    its centre. "bilinear" ("linear" in 1-D) blends the neighbours of the centre; with
    `align_corners` the first and last centres stay where they are. `scale_factor` is also the
    spacing of the samples, unless `recompute_scale_factor` derives that from the rounded size.
    """
    x = read(input)
    first, rank = 1 if has_channels_last(layout) else 2, len(x.shape) - 2
    lengths = x.shape[first : first + rank]
    if rank < 1 or 0 in lengths:
        raise ValueError(
            f"interpolate needs a batch, channels and at least one pixel, not the shape {x.shape}"
        )
    is_nearest = mode in ("nearest", "nearest-exact")
    if not is_nearest and (mode, rank) not in (("linear", 1), ("bilinear", 2)):
        raise ValueError(
            "interpolate: mode must be 'nearest', 'nearest-exact', 'linear' for three axes or "
            f"'bilinear' for four, not {mode!r} for the shape {x.shape}"
        )
    if is_nearest and align_corners is not None:
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    outputs, factors = _output_sizes(lengths, size, scale_factor)
    order = MemoryOrder(x)
    x = order.enter(x if is_nearest else as_real("interpolate", x))
    pixels = {}
    for at, axis in enumerate(order.places(range(first, first + rank))):
        length, output = lengths[at], outputs[at]
        step = 1 / factors[at] if factors and not recompute_scale_factor else length / output
        if align_corners:
            step = (length - 1) / max(output - 1, 1)
        if output != length:
            shape = (output,) + (1,) * (len(x.shape) - 1 - axis)
            pixels[axis] = (coordinate(shape, 0, x.device), step)
    if not pixels:
        return wrap(order.leave(copy(x)))
    centre = 0.0 if mode == "nearest" or align_corners else 0.5
    return wrap(order.leave((_nearest if is_nearest else _blended)(x, pixels, centre)))


def _widest_border(mode: PadMode, length: int) -> float:
    limits = {"reflect": max(length - 1, 0), "circular": length, "replicate": length and inf}
    return limits.get(mode, inf)


def _output_sizes(
    lengths: Sequence[int], size: Sizes | None, scale_factor: float | Sequence[float] | None
) -> tuple[Sequence[int], list[float]]:
    rank, factors = len(lengths), []
    if size is None and scale_factor is not None:
        each = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * rank
        factors = [float(factor) for factor in each]
        if len(factors) != rank or not all(0 < factor < inf for factor in factors):
            raise ValueError(
                f"interpolate: scale_factor must be one or {rank} positive numbers, not {each}"
            )
        size = [floor(n * factor) for n, factor in zip(lengths, factors, strict=True)]
    elif size is None or scale_factor is not None:
        raise ValueError("interpolate needs either size or scale_factor, and not both")
    return per_axis("interpolate", "the output size", size, rank), factors


def _nearest(x: Node, pixels: Mapping[int, tuple[Node, float]], centre: float) -> Node:
    indices = {
        axis: call(_NEAREST, index, step, centre, x.shape[axis])
        for axis, (index, step) in pixels.items()
    }
    return _sample(x, indices)


def _blended(x: Node, pixels: Mapping[int, tuple[Node, float]], centre: float) -> Node:
    """One pass for each axis. The fastest axis needs scattered loads, and is done while small."""
    dtype = x.dtype
    for axis, (index, step) in sorted(pixels.items(), reverse=True):
        # Recorded once for each use, since a value that has several gets a launch of its own.
        *points, point = (
            apply(_POINT, cast(index, compute_dtype(dtype)), step, centre) for _ in range(3)
        )
        before, after = (
            _sample(x, {axis: call(_NEIGHBOUR, points[side], side, x.shape[axis])})
            for side in (0, 1)
        )
        x = apply(_BLEND, before, after, point)
    return cast(x, dtype)


def _sample(x: Node, indices: Mapping[int, Node], is_inside: Operand = True) -> Node:
    """`x` read at `indices` along those axes, and zero where not `is_inside`."""
    base, (shape, strides, offset) = locate(x)
    others = tuple([1 if axis in indices else length for axis, length in enumerate(shape)])
    position = positions(Layout(others, strides, offset), x.device)
    for axis, index in indices.items():
        position = call(_MOVE, position, index, strides[axis])
    return gather(base, position, is_inside)
