"""Reductions, searches for extremes, and running totals. Unlike NumPy's, they keep the dtype."""

from collections.abc import Callable
from functools import partial
from math import inf, prod
from typing import Any

import numpy as np

import cltensor as ct
from cltensor._core.shapes import check_axes, check_axis
from cltensor._core.slicing import along
from cltensor._tensor import Tensor
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.elementwise import divide
from cltensor.onnx._operators.registry import Integer, Integers, Namespace, Value, lowers

Axes = tuple[int, ...]
#: Takes `xp`, the array and the axes, which it keeps with length 1.
Reducer = Callable[[Namespace, Any, Axes], Any]


def _sum(xp: Namespace, x: Value, axes: Axes) -> Value:
    return xp.sum(x, axis=axes, keepdims=True)


def _mean(xp: Namespace, x: Value, axes: Axes) -> Value:
    if x.dtype.kind == "f" and x.size:
        return xp.mean(x, axis=axes, keepdims=True)
    total = xp.asarray(_sum(xp, x, axes))
    count = prod(x.shape[axis] for axis in axes)
    return divide(total, xp.asarray(count, dtype=total.dtype), xp=xp)


def _extreme(xp: Namespace, x: Value, axes: Axes, is_max: bool) -> Value:
    if x.size:
        return (xp.max if is_max else xp.min)(x, axis=axes, keepdims=True)
    least, greatest = (False, True) if x.dtype.kind == "b" else (-inf, inf)
    if x.dtype.kind in "iu":
        least, greatest = np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    shape = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
    return xp.full(shape, least if is_max else greatest, dtype=x.dtype)


def _log_sum_exp(xp: Namespace, x: Value, axes: Axes) -> Value:
    peak = _extreme(xp, x, axes, is_max=True)
    peak = xp.where(xp.isfinite(peak), peak, xp.zeros_like(peak))
    return xp.log(_sum(xp, xp.exp(x - peak), axes)) + peak


_REDUCERS: dict[str, Reducer] = {
    "ReduceL1": lambda xp, x, axes: _sum(xp, abs(x), axes),
    "ReduceL2": lambda xp, x, axes: xp.sqrt(_sum(xp, x * x, axes)),
    "ReduceLogSum": lambda xp, x, axes: xp.log(_sum(xp, x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": partial(_extreme, is_max=True),
    "ReduceMean": _mean,
    "ReduceMin": partial(_extreme, is_max=False),
    "ReduceProd": lambda xp, x, axes: xp.prod(x, axis=axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda xp, x, axes: _sum(xp, x * x, axes),
}


def _reducing(reducer: Reducer) -> Callable[..., Any]:
    def lower(
        x: Value,
        axes: Integers | None = None,
        *,
        keepdims: int,
        noop_with_empty_axes: int = 0,
        xp: Namespace,
    ) -> Value:
        chosen = check_axes(tuple(axes or (() if noop_with_empty_axes else range(x.ndim))), x.ndim)
        result = rounded(reducer(xp, widened(x, xp), chosen), x, xp)
        return result if keepdims else xp.squeeze(result, chosen)

    return lower


def _locating(find: Callable[..., Tensor]) -> Callable[..., Any]:
    def lower(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        if not select_last_index:
            return find(x, axis=axis, keepdims=bool(keepdims))
        from_end = find(ct.flip(x, axis=axis), axis=axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - from_end

    return lower


def _accumulating(accumulate: Callable[..., Tensor]) -> Callable[..., Any]:
    def lower(x: Tensor, axis: Integer, *, exclusive: int, reverse: int) -> Tensor:
        axis = check_axis(axis, x.ndim)
        order = along(axis, slice(None, None, -1 if reverse else 1))
        totals = accumulate(x[order], axis=axis, dtype=x.dtype, include_initial=bool(exclusive))
        return totals[along(axis, slice(x.shape[axis]))][order]

    return lower


for _operator, _reducer in _REDUCERS.items():
    lowers(_operator)(_reducing(_reducer))
lowers("ArgMax")(_locating(ct.argmax))
lowers("ArgMin")(_locating(ct.argmin))
lowers("CumProd")(_accumulating(ct.cumulative_prod))
lowers("CumSum")(_accumulating(ct.cumulative_sum))
