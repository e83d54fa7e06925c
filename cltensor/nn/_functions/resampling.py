"""Padding and resizing."""

from collections.abc import Sequence
from functools import partial
from math import floor, inf
from typing import Literal, TypeAlias, get_args

from cltensor._core.dtypes import Scalar
from cltensor._core.shapes import as_integers, check_shape
from cltensor._core.slicing import along
from cltensor._ops.elementwise import apply, cast, constant, copy
from cltensor._ops.layers.resample import Stretch, is_inside, resample
from cltensor._ops.ordering import in_memory_order
from cltensor._ops.primitives import WHERE
from cltensor._ops.views import select
from cltensor._tensor import Tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.operands import ChannelLayout, as_real, has_channels_last
from cltensor.nn._functions.windows import Sizes, per_axis

PadMode: TypeAlias = Literal["constant", "reflect", "replicate", "circular"]
ResizeMode: TypeAlias = Literal["nearest", "nearest-exact", "linear", "bilinear"]
_PAD_MODES = get_args(PadMode)


@memoised
def pad(
    input: Tensor, pad: Sequence[int], mode: PadMode = "constant", value: Scalar | None = None
) -> Tensor:
    """`input` with borders. `pad` is (before, after) for the last axis, then the one before...

    A negative width crops. The borders hold `value` (zero by default) in "constant" mode, a mirror
    image without the edge in "reflect", the edge in "replicate" and the far side in "circular".
    """
    x, widths = read(input), as_integers(pad)
    if mode not in _PAD_MODES:
        raise ValueError(f"pad: mode must be one of {_PAD_MODES}, not {mode!r}")
    if value and mode != "constant":
        raise ValueError(f"pad: mode {mode!r} takes no value, but got {value}")
    if len(widths) % 2 or len(widths) > 2 * len(x.shape):
        raise ValueError(f"pad: {widths} must be pairs, for at most all the axes of {x.shape}")
    shape, stretches = list(x.shape), []
    axes = reversed(range(len(shape)))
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
            stretches.append(Stretch(axis, x.shape[axis], shape[axis], (before,)))
    if 0 in check_shape(shape) or 0 in x.shape:
        return wrap(constant(0 if value is None else value, tuple(shape), x.dtype, x.device))
    x = resample(x, mode, stretches) if stretches else in_memory_order(copy, x)
    if value is None or mode != "constant":
        return wrap(x)
    fill = constant(value, (), x.dtype, x.device)
    return wrap(in_memory_order(partial(apply, WHERE), is_inside(x, stretches), x, fill))


@memoised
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
    x = x if is_nearest else as_real("interpolate", x)
    centre, stretches = 0.0 if mode == "nearest" or align_corners else 0.5, []
    for at, (length, output) in enumerate(zip(lengths, outputs, strict=True)):
        step = 1 / factors[at] if factors and not recompute_scale_factor else length / output
        if align_corners:
            step = (length - 1) / max(output - 1, 1)
        if output != length:
            stretches.append(Stretch(first + at, length, output, (step, centre)))
    if not stretches:
        return wrap(in_memory_order(copy, x))
    resized = resample(x, "nearest" if is_nearest else "linear", stretches)
    return wrap(resized if resized.dtype == x.dtype else in_memory_order(cast, resized, x.dtype))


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
