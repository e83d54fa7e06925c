"""Padding and resizing. Which pixels each output reads depends only on shapes: the host decides."""

from collections.abc import Callable
from functools import reduce
from math import ceil
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import cltensor as ct
from cltensor._core.shapes import check_axes
from cltensor._tensor import Tensor, read
from cltensor.nn import functional
from cltensor.nn._functions.operands import MemoryOrder
from cltensor.onnx._operators.common import rounded
from cltensor.onnx._operators.registry import Integers, Real, Reals, lowers

Coordinates = Literal[
    "align_corners",
    "asymmetric",
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_crop_and_resize",
    "tf_half_pixel_for_nn",
]
Rounding = Literal["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"]
Points = NDArray[np.float64]

#: A point this near to the middle of two pixels is a tie, as in ONNX Runtime.
_TIE = 1e-6
_ROUNDINGS: dict[Rounding, Callable[[Points], Points]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda points: np.floor(points + 0.5 + _TIE),
    "round_prefer_floor": lambda points: np.ceil(points - 0.5 - _TIE),
}


@lowers("Pad")
def pad(
    x: Tensor,
    pads: Integers,
    value: Real | None = None,
    axes: Integers | None = None,
    *,
    mode: Literal["constant", "edge", "reflect", "wrap"],
) -> Tensor:
    chosen = check_axes(tuple(range(x.ndim) if axes is None else axes), x.ndim)
    if len(pads) != 2 * len(chosen):
        raise ValueError(f"pads {pads} must have two widths for each of {len(chosen)} axes")
    widths = {axis: (pads[at], pads[len(chosen) + at]) for at, axis in enumerate(chosen)}
    if mode == "constant":
        flat = [width for axis in reversed(range(x.ndim)) for width in widths.get(axis, (0, 0))]
        return functional.pad(x, flat, value=value or None)
    for axis, (before, after) in widths.items():
        if before or after:
            kept = np.arange(max(-before, 0), x.shape[axis] + min(after, 0))
            x = _take(x, np.pad(kept, (max(before, 0), max(after, 0)), mode), axis)
    return x


class _Axis(NamedTuple):
    length: int
    output: int
    scale: float
    #: The part of the input to resize, as fractions of its length.
    start: float = 0.0
    end: float = 1.0

    def points(self, coordinates: Coordinates, dtype: type[np.floating]) -> NDArray[Any]:
        """Where each output pixel lies in the input."""
        pixels, last = np.arange(self.output, dtype=dtype), self.length - 1
        centres = (pixels + 0.5) / self.scale
        match coordinates:
            case "align_corners":
                return pixels * last / max(self.output - 1, 1)
            case "asymmetric":
                return pixels / self.scale
            case "half_pixel_symmetric":
                return centres - 0.5 + (self.length - self.output / self.scale) / 2
            case "pytorch_half_pixel" if self.output == 1:
                return pixels
            case "tf_crop_and_resize" if self.output == 1:
                return pixels + (self.start + self.end) / 2 * last
            case "tf_crop_and_resize":
                span = (self.end - self.start) * last
                return self.start * last + pixels * span / (self.output - 1)
            case "tf_half_pixel_for_nn":
                return centres
        return centres - 0.5


@lowers("Resize", since=11)
def resize(
    x: Tensor,
    roi: Reals | None = None,
    scales: Reals | None = None,
    sizes: Integers | None = None,
    *,
    antialias: int = 0,
    axes: list[int] | None = None,
    coordinate_transformation_mode: Coordinates,
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    mode: Literal["nearest", "linear", "cubic"],
    nearest_mode: Rounding,
) -> Tensor:
    chosen = check_axes(tuple(axes or range(x.ndim)), x.ndim)
    resized = _resized([x.shape[at] for at in chosen], scales, sizes, keep_aspect_ratio_policy)
    is_cropping = coordinate_transformation_mode == "tf_crop_and_resize"
    if is_cropping:
        if not roi or len(roi) != 2 * len(chosen):
            raise ValueError(f"roi {roi} must have a start and an end for each resized axis")
        resized = [
            a._replace(start=roi[n], end=roi[len(chosen) + n]) for n, a in enumerate(resized)
        ]
    result, outside = x, []
    for at, axis in zip(chosen, resized, strict=True):
        if axis == _Axis(axis.length, axis.length, 1.0):
            continue
        # A scale is a float32. In float64, 17 / 1.7 would fall just short of pixel 10.
        precision = np.float32 if mode == "nearest" else np.float64
        points = axis.points(coordinate_transformation_mode, precision).astype(np.float64)
        if mode == "nearest":
            result = _take(result, _ROUNDINGS[nearest_mode](points), at)
        else:
            spread = max(1 / axis.scale, 1.0) if antialias else 1.0
            pixels, weights = _filter(points, spread, cubic_coeff_a if mode == "cubic" else None)
            if exclude_outside:
                weights[(pixels < 0) | (pixels >= axis.length)] = 0
            result = _blend(result, pixels, weights, at)
        if is_cropping:
            outside.append(_along((points < 0) | (points > axis.length - 1), at, x))
    if x.dtype.kind in "iu" and result.dtype != x.dtype:
        limits = ct.iinfo(x.dtype)
        result = ct.clip(ct.round(result), limits.min, limits.max)
    result = rounded(result, x)
    if not outside:
        return result
    return ct.where(
        reduce(ct.logical_or, outside), x.dtype.type(extrapolation_value).item(), result
    )


@lowers("Resize", "Upsample")
def upsample(x: Tensor, scales: Reals, *, mode: Literal["nearest", "linear"]) -> Tensor:
    # The specification is silent on rounding. ONNX Runtime rounds up only where it shrinks.
    for axis, scale in zip(range(x.ndim), scales, strict=True):
        x = resize(
            x,
            scales=[scale],
            axes=[axis],
            coordinate_transformation_mode="asymmetric",
            mode=mode,
            nearest_mode="ceil" if scale < 1 else "floor",
        )
    return x


def _resized(
    lengths: list[int], scales: list[float] | None, sizes: list[int] | None, policy: str
) -> list[_Axis]:
    given = scales or sizes or []
    if (scales and sizes) or len(given) != len(lengths) or not all(0 < n < np.inf for n in given):
        raise ValueError(
            f"either scales {scales} or sizes {sizes} must have {len(lengths)} positive numbers"
        )
    if scales:
        # In float32, in which a scale such as 0.7 gives the length that its author meant.
        outputs = [int(np.float32(n) * np.float32(s)) for n, s in zip(lengths, scales, strict=True)]
        return list(map(_Axis, lengths, outputs, scales))
    ratios = [size / max(length, 1) for length, size in zip(lengths, given, strict=True)]
    if policy != "stretch":
        ratios = [(min if policy == "not_larger" else max)(ratios)] * len(ratios)
    return [_Axis(n, int(n * ratio + 0.5), ratio) for n, ratio in zip(lengths, ratios, strict=True)]


def _filter(points: Points, spread: float, cubic: float | None) -> tuple[Points, Points]:
    """The pixels around each point, a row for each tap, and their weights before normalising."""
    radius = ceil(spread * (1 if cubic is None else 2))
    pixels = np.floor(points) + np.arange(1 - radius, radius + 1, dtype=np.float64)[:, None]
    distance = np.abs(pixels - points) / spread
    if cubic is None:
        return pixels, np.maximum(1 - distance, 0)
    near = ((cubic + 2) * distance - (cubic + 3)) * distance**2 + 1
    far = cubic * (((distance - 5) * distance + 8) * distance - 4)
    return pixels, np.select([distance <= 1, distance < 2], [near, far])


def _blend(x: Tensor, pixels: Points, weights: Points, axis: int) -> Tensor:
    total = weights.sum(axis=0)
    shares = weights / np.where(total == 0, 1, total)
    shares = shares.astype(np.float64 if x.dtype == ct.float64 else np.float32)
    terms = (
        ct.astype(_take(x, row, axis), shares.dtype, copy=False) * _along(share, axis, x)
        for row, share in zip(pixels, shares, strict=True)
    )
    return reduce(ct.add, terms)


def _take(x: Tensor, pixels: NDArray[Any], axis: int) -> Tensor:
    """The slices at `pixels`, or the nearest that exist, in the memory order that `x` has."""
    order = MemoryOrder(read(x)).axes
    indices: Any = np.clip(pixels, 0, x.shape[axis] - 1).astype(np.int64)
    taken = ct.take(ct.permute_dims(x, order), indices, axis=order.index(axis))
    return ct.permute_dims(taken, np.argsort(order).tolist())


def _along(vector: NDArray[Any], axis: int, like: Tensor) -> Tensor:
    return ct.asarray(vector.reshape((vector.size,) + (1,) * (like.ndim - 1 - axis)))
