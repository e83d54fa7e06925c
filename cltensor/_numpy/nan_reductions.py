"""Reductions that pass over NaN. Arguments are as in the functions without the prefix."""

from collections.abc import Callable
from math import inf, nan
from typing import Any

from cltensor._api import searching, statistics
from cltensor._api.arguments import mask, store, tensor
from cltensor._api.elementwise import isnan
from cltensor._core.shapes import Axes
from cltensor._numpy.common import guarded
from cltensor._numpy.statistics import cumprod, cumsum
from cltensor._ops.reduce import extreme_number
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

__all__ = [
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmin",
    "nanprod",
    "nanstd",
    "nansum",
    "nanvar",
]


@memoised
def nansum(a: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
    """`sum`, with NaN as zero."""
    return statistics.sum(_replaced(a, 0), *args, **kwargs)


@memoised
def nanprod(a: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
    """`prod`, with NaN as one."""
    return statistics.prod(_replaced(a, 1), *args, **kwargs)


def nancumsum(a: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
    """`cumsum`, with NaN as zero."""
    return cumsum(_replaced(a, 0), *args, **kwargs)


def nancumprod(a: TensorLike, *args: Any, **kwargs: Any) -> Tensor:
    """`cumprod`, with NaN as one."""
    return cumprod(_replaced(a, 1), *args, **kwargs)


@memoised
def nanmean(a: TensorLike, *args: Any, where: TensorLike = True, **kwargs: Any) -> Tensor:
    """`mean` of the elements that are not NaN; NaN if there are none."""
    x = tensor(a)
    return statistics.mean(x, *args, where=_counted(x, where), **kwargs)


@memoised
def nanvar(a: TensorLike, *args: Any, where: TensorLike = True, **kwargs: Any) -> Tensor:
    """`var` of the elements that are not NaN; NaN if there are none."""
    x = tensor(a)
    return statistics.var(x, *args, where=_counted(x, where), **kwargs)


@memoised
def nanstd(a: TensorLike, *args: Any, where: TensorLike = True, **kwargs: Any) -> Tensor:
    """`std` of the elements that are not NaN; NaN if there are none."""
    x = tensor(a)
    return statistics.std(x, *args, where=_counted(x, where), **kwargs)


@memoised
def nanmax(
    a: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """`max` of the elements that are not NaN; NaN if there are none."""
    return store(_extreme(statistics.max, -inf, tensor(a), axis, keepdims, initial, where), out)


@memoised
def nanmin(
    a: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """`min` of the elements that are not NaN; NaN if there are none."""
    return store(_extreme(statistics.min, inf, tensor(a), axis, keepdims, initial, where), out)


@memoised
def nanargmax(
    a: TensorLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """`argmax`, with NaN as -inf. If all are NaN, reading the result raises `ValueError`."""
    return store(_extreme_index(searching.argmax, -inf, tensor(a), axis, keepdims), out)


@memoised
def nanargmin(
    a: TensorLike, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False
) -> Tensor:
    """`argmin`, with NaN as inf. If all are NaN, reading the result raises `ValueError`."""
    return store(_extreme_index(searching.argmin, inf, tensor(a), axis, keepdims), out)


def _replaced(a: TensorLike, number: float) -> Tensor:
    x = tensor(a)
    return searching.where(isnan(x), number, x) if x.dtype.kind in "fc" else x


def _counted(x: Tensor, where: TensorLike) -> TensorLike:
    if x.dtype.kind not in "fc":
        return where
    return ~isnan(x) if where is True else ~isnan(x) & wrap(mask(where, x.shape, x.device))


def _extreme(
    reduce: Callable[..., Tensor],
    worst: float,
    x: Tensor,
    axis: Axes,
    keepdims: bool,
    initial: Any,
    where: TensorLike,
) -> Tensor:
    if x.dtype.kind == "f" and initial is None and where is True:
        return wrap(extreme_number(x._read(), axis, keepdims, is_max=worst < 0))
    found = reduce(_replaced(x, worst), axis, None, keepdims, initial, where)
    if x.dtype.kind != "f" or initial is not None:
        return found
    return searching.where(isnan(x).all(axis, keepdims=keepdims), nan, found)


def _extreme_index(
    reduce: Callable[..., Tensor], worst: float, x: Tensor, axis: int | None, keepdims: bool
) -> Tensor:
    found = reduce(_replaced(x, worst), axis, keepdims=keepdims)
    if x.dtype.kind != "f":
        return found
    has_number = ~isnan(x).all(axis, keepdims=keepdims)
    return guarded(found, has_number, ValueError, f"nan{reduce.__name__}: a slice is all NaN")
