"""Pools. Maxima and sums are separable, so a third axis is pooled after the last two."""

from functools import reduce
from itertools import product
from math import prod
from typing import Literal

import numpy as np

import cltensor as ct
from cltensor._ops.layers.pooling import pool
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn._functions.windows import Images, Slide, window
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.indexing import positions
from cltensor.onnx._operators.registry import lowers
from cltensor.onnx._operators.windows import AutoPad, pad_axis, planes, sliding_axes, taps, volumes


@lowers("MaxPool")
def max_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    storage_order: Literal[0, 1],
    strides: list[int] | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    axes = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    real = x if x.dtype.kind == "f" else ct.astype(x, ct.float32)  # Exact: integers are bytes.
    largest = rounded(_pool(real, axes, "max", _is_ceiling(ceil_mode, auto_pad)), x)
    return (largest,) if outputs == 1 else (largest, _winners(x, largest, axes, storage_order))


@lowers("AveragePool")
def average_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    ceil_mode: int = 0,
    count_include_pad: int,
    dilations: list[int] | None = None,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    total = _pool(x, axes, "sum", _is_ceiling(ceil_mode, auto_pad))
    # Where `ceil_mode` lets a window hang past the padding, PyTorch does not count that part. It
    # has no dilated pool, and there the standard's node tests do count it.
    if count_include_pad and max(axis.dilation for axis in axes) > 1:
        return rounded(total / prod(kernel_shape), x)
    counts = []
    for axis, length in zip(axes, total.shape[2:], strict=True):
        cells = np.add.outer(np.arange(length) * axis.stride, range(0, axis.extent, axis.dilation))
        start, end = axis.before, axis.before + axis.length
        if count_include_pad:
            start, end = 0, end + axis.after
        counts.append(np.sum((start <= cells) & (cells < end), axis=1))
    divisors = reduce(np.multiply.outer, counts).astype(total.dtype)
    is_even = divisors.min() == divisors.max()
    return rounded(total / (divisors.item(0) if is_even else ct.asarray(divisors)), x)


@lowers("LpPool")
def lp_pool(
    x: Tensor,
    *,
    auto_pad: AutoPad,
    ceil_mode: int = 0,
    dilations: list[int] | None = None,
    kernel_shape: list[int],
    p: int,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    axes = sliding_axes(x, kernel_shape, strides, dilations, pads, auto_pad)
    total = _pool(abs(widened(x)) ** p, axes, "sum", _is_ceiling(ceil_mode, auto_pad))
    return rounded(total ** (1 / p), x)


@lowers("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    return ct.mean(x, axis=tuple(range(2, x.ndim)), keepdims=True)


@lowers("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return ct.max(x, axis=tuple(range(2, x.ndim)), keepdims=True)


@lowers("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return ct.linalg.vector_norm(x, axis=tuple(range(2, x.ndim)), keepdims=True, ord=p)


def _is_ceiling(ceil_mode: int, auto_pad: AutoPad) -> bool:
    return bool(ceil_mode) and auto_pad == "NOTSET"  # The named paddings fix the output's size.


def _pool(x: Tensor, axes: list[Slide], kind: Literal["max", "sum"], is_ceiling: bool) -> Tensor:
    """Unlike `nn`'s pools, this takes dilated sums and any padding."""
    if len(axes) <= 2:
        images = Images("pool", read(x), "NCHW", len(axes))
        return wrap(images.restore(pool(images.x, window("pool", axes, is_ceiling), kind)))
    first, *others = axes
    pooled = volumes(_pool(planes(x), others, kind, is_ceiling), x.shape[0], first.length)
    rest = pooled.shape[3:]
    rows = ct.reshape(pooled, (*pooled.shape[:3], prod(rest)))
    rows = _pool(rows, [first, Slide(prod(rest), 1)], kind, is_ceiling)
    return ct.reshape(rows, rows.shape[:3] + rest)


def _winners(x: Tensor, largest: Tensor, axes: list[Slide], is_column_major: int) -> Tensor:
    """Where in the flattened `x` each window has its first maximum."""
    order = (0, 1, *range(x.ndim - 1, 1, -1)) if is_column_major else tuple(range(x.ndim))
    places = ct.permute_dims(positions(ct.permute_dims(x, order)), order)
    for at, axis in enumerate(axes, 2):
        margins = axis.before, axis.after + axis.stride  # A last window may hang over the end.
        x, places = pad_axis(x, at, *margins), pad_axis(places, at, *margins, value=-1)
    winners = ct.full_like(largest, -1, dtype=ct.int64)
    for tap in product(*map(taps, axes, largest.shape[2:])):
        value, place = x[(..., *tap)], places[(..., *tap)]
        winners = ct.where((winners < 0) & ((value == largest) | ct.isnan(value)), place, winners)
    return winners
