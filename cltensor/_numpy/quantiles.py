"""Medians and quantiles, which sort each row and read two elements of it."""

from collections.abc import Callable
from math import nan, prod
from typing import Any

import numpy as np

from cltensor._api.arguments import device_for, store
from cltensor._api.creation import asarray, full_like
from cltensor._api.data_types import result_type
from cltensor._api.elementwise import isinf, isnan
from cltensor._api.indexing import take_along_axis
from cltensor._api.searching import where
from cltensor._core.dtypes import SCALAR_TYPES, DType, float32, float64, int64
from cltensor._core.shapes import Axes
from cltensor._numpy.common import floating, guarded, widened
from cltensor._ops.reduce import Rows
from cltensor._ops.sorting.sort import sort_rows
from cltensor._ops.views import reshape
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap
from cltensor._tensor.memoise import memoised

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

#: The methods that take one element, and how they round its position.
_ROUNDINGS: dict[str, Callable[[Any], Any]] = {
    "lower": np.floor,
    "higher": np.ceil,
    "nearest": np.rint,
}
_METHODS = ("linear", "midpoint", *_ROUNDINGS)


def median(
    a: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """The middle element along `axis`, or the mean of the middle two; NaN if there is one."""
    return store(_quantiles(a, 0.5, 1, axis, "midpoint", keepdims, skips_nan=False), out)


def nanmedian(
    a: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Tensor:
    """`median` of the elements that are not NaN; NaN if there are none."""
    return store(_quantiles(a, 0.5, 1, axis, "midpoint", keepdims, skips_nan=True), out)


def quantile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The values below which the shares `q` of the elements along `axis` lie; NaN if there is one.

    The result has the axes of `q` first. Between two elements, `method` interpolates ("linear"),
    or takes the "lower", "higher" or "nearest" one, or their "midpoint".
    """
    return store(_quantiles(a, q, 1, axis, method, keepdims, skips_nan=False), out)


def nanquantile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """`quantile` of the elements that are not NaN; NaN if there are none."""
    return store(_quantiles(a, q, 1, axis, method, keepdims, skips_nan=True), out)


def percentile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return store(_quantiles(a, q, 100, axis, method, keepdims, skips_nan=False), out)


def nanpercentile(
    a: TensorLike,
    q: TensorLike,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """`nanquantile`, with `q` from 0 to 100."""
    return store(_quantiles(a, q, 100, axis, method, keepdims, skips_nan=True), out)


def _quantiles(
    a: TensorLike, q: Any, whole: int, axis: Axes, method: str, keepdims: bool, skips_nan: bool
) -> Tensor:
    """`q` is out of `whole`."""
    x = as_tensor(a, device_for((a, q)))
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(_METHODS)}, not {method!r}")
    if x.dtype.kind == "c":
        raise TypeError(f"quantiles are not defined for complex values, but got {x.dtype}")
    dtype = x.dtype if method in _ROUNDINGS and x.size else floating(x).dtype
    if method not in _ROUNDINGS and type(q) not in SCALAR_TYPES:
        dtype = result_type(dtype, q if type(q) is Tensor else default_real(x.device))
    shares = _shares(q, whole, x)
    rows = Rows(x._read(), axis, keepdims)
    shape = (*shares.shape, *rows.shape)
    if not x.size:
        return full_like(x, nan, dtype, shape=shape)

    ordered = wrap(sort_rows(reshape(rows.x, (prod(rows.shape), rows.length)), False, False).values)
    given = shares if type(q) is Tensor or shares.ndim else float(shares)
    return _read_sorted(ordered, given, method, dtype, skips_nan).reshape(shape)


@memoised
def _read_sorted(ordered: Tensor, given: Any, method: str, dtype: DType, skips_nan: bool) -> Tensor:
    """A row for each share. Positions are NumPy arrays for as long as the host knows them."""
    shares = given if type(given) is Tensor else np.asarray(given)
    last: Any = ordered.shape[1] - 1
    if skips_nan and ordered.dtype.kind == "f":
        last = (last - isnan(ordered).sum(1, keepdims=True)).clip(0)
        shares = asarray(shares, _widest(ordered), device=ordered.device)
    position = shares.reshape(1, -1) * last

    def element(rounding: Callable[[Any], Any]) -> Tensor:
        index = np.minimum(rounding(position).astype(int64), last)
        return take_along_axis(ordered, index, 1).astype(dtype, copy=False)

    if method in _ROUNDINGS:
        result = element(_ROUNDINGS[method])
    else:
        below, above = widened(element(np.floor)), widened(element(np.ceil))
        result = _between(below, above, position - np.floor(position), method).astype(dtype)
    if ordered.dtype.kind == "f" and not skips_nan:  # NaN is sorted last.
        result = where(isnan(ordered[:, -1:]), nan, result)
    return result.T


def _shares(q: Any, whole: int, x: Tensor) -> Any:
    """`q / whole`, checked, and precise enough to count many elements with."""
    message = f"q must be from 0 to {whole}"
    if type(q) is Tensor:
        return guarded(q, (q >= 0) & (q <= whole), ValueError, message).astype(_widest(x)) / whole
    shares = np.asarray(np.asarray(q, float64) / whole)
    if not ((shares >= 0) & (shares <= 1)).all():
        raise ValueError(f"{message}, not {q}")
    return shares


def _widest(x: Tensor) -> DType:
    return float64 if x.device.traits.has_float64 else float32


def _between(below: Tensor, above: Tensor, fraction: Any, method: str) -> Tensor:
    if method == "midpoint":
        total = below + above
        return where(isinf(total), below / 2 + above / 2, total / 2)
    share, gap = asarray(fraction, below.dtype, device=below.device), above - below
    # From the nearer end, so that the results rise with `q` and meet both elements exactly.
    between = where(share < 0.5, below + gap * share, above - gap * (1 - share))
    return where(isinf(below) & (below == above), below, between)
