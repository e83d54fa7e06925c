"""Counts of values, and of the values in ranges."""

import operator
from math import isfinite
from typing import Any

from cltensor._api import elementwise
from cltensor._api.arguments import device_for, tensors
from cltensor._api.creation import arange, check_fits, linspace
from cltensor._api.data_types import result_type
from cltensor._api.searching import searchsorted, where
from cltensor._api.utility import diff
from cltensor._core.dtypes import int64, uint64
from cltensor._numpy.common import floating, guarded, widened
from cltensor._ops.indexing.accumulate import summed_at
from cltensor._ops.indexing.nonzero import read_size
from cltensor._ops.indexing.tally import tally
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap
from cltensor._tensor.memoise import memoised

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges"]


def bincount(x: TensorLike, /, weights: "TensorLike | None" = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... is in the vector `x`, or the sum of its `weights`.

    Waits for the device to learn the largest.
    """
    x = as_tensor(x, device_for((x, weights)))
    if x.ndim != 1:
        raise ValueError(f"bincount takes a vector, not a tensor of shape {x.shape}")
    if x.size and x.dtype.kind not in "biu":
        raise TypeError(f"bincount takes integers, not {x.dtype}")
    if operator.index(minlength) < 0:
        raise ValueError(f"minlength must not be negative, but is {minlength}")
    # A negative number becomes the largest, so that one pass finds both.
    length = read_size(x.astype(uint64).max()._read()) + 1 if x.size else 0
    if length > 2**63 and x.dtype.kind == "i":
        raise ValueError("bincount takes no negative numbers")
    length = max(length, minlength)
    if weights is None:
        return _totals(x, length, None)
    weights = _weights(weights, x)
    dtype = result_type(weights, default_real(x.device))
    return _totals(x, length, weights.astype(dtype, copy=False))


@memoised
def histogram_bin_edges(
    a: TensorLike, bins: TensorLike = 10, range: tuple[float, float] | None = None
) -> Tensor:
    """The edges that `histogram` would use."""
    x = as_tensor(a, device_for((a, bins)))
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges: there is no rule {bins!r}")
    if getattr(bins, "ndim", isinstance(bins, list | tuple)):
        edges = as_tensor(bins, x.device)
        if edges.ndim != 1 or not edges.size:
            raise ValueError(f"the edges of bins must be a vector, not of shape {edges.shape}")
        return guarded(edges, (edges[:-1] <= edges[1:]).all(), ValueError, "bins must ascend")
    count, x = operator.index(bins), floating(x)  # type: ignore[arg-type]
    if count < 1:
        raise ValueError(f"the number of bins must be positive, not {count}")
    if range is not None or not x.size:
        first, last = map(float, (0, 1) if range is None else range)
        if not (first <= last and isfinite(first) and isfinite(last)):
            raise ValueError(f"range must be finite and ascend, but is {range}")
        margin = 0.5 * (first == last)
        return linspace(first - margin, last + margin, count + 1, dtype=x.dtype, device=x.device)
    low, high = x.min(), x.max()
    low, high = where(low == high, low - 0.5, low), where(low == high, high + 0.5, high)
    numbers, span = arange(count + 1, device=x.device), widened(high) - low
    edges = where(numbers == count, high, numbers.astype(span.dtype) * (span / count) + low)
    message = "the values of a histogram are not all finite: pass a range"
    return guarded(edges.astype(x.dtype), elementwise.isfinite(span), ValueError, message)


def histogram(
    a: TensorLike,
    bins: TensorLike = 10,
    range: tuple[float, float] | None = None,
    density: bool | None = None,
    weights: "TensorLike | None" = None,
) -> tuple[Tensor, Tensor]:
    """How many elements, or how much of their `weights`, each bin has; and the bins' edges.

    `bins` is the edges, or a number of equal bins over `range`, by default that of the values.
    Only the last bin includes its upper edge. With `density`, the result integrates to 1.
    """
    x = as_tensor(a, device_for((a, bins, weights)))
    edges = histogram_bin_edges(x, bins, range)
    totals = _totals(_bins(x, edges), len(edges) - 1, _weights(weights, x))
    if density:
        totals = (
            totals / diff(edges).astype(result_type(edges, default_real(x.device))) / totals.sum()
        )
    return totals, edges


def histogram2d(
    x: TensorLike,
    y: TensorLike,
    bins: Any = 10,
    range: Any = None,
    density: bool | None = None,
    weights: "TensorLike | None" = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """`histogram` of the points `(x, y)`, in the real dtype, and the edges along each axis.

    `bins` may be a pair, and `range` is one.
    """
    x, y = tensors((x, y))
    if x.ndim != 1 or x.shape != y.shape:
        raise ValueError(f"x and y must be vectors of one length, not {x.shape} and {y.shape}")
    is_pair = getattr(bins, "ndim", isinstance(bins, list | tuple)) and len(bins) == 2
    axes = zip(
        (x, y),
        bins if is_pair else (bins, bins),
        (None, None) if range is None else range,
        strict=True,
    )
    down, across = (histogram_bin_edges(*axis) for axis in axes)
    shape, row, column = (len(down) - 1, len(across) - 1), _bins(x, down), _bins(y, across)
    flat = where((row < 0) | (column < 0), -1, row * shape[1] + column)
    totals = _totals(flat, shape[0] * shape[1], _weights(weights, x)).reshape(shape)
    totals = totals.astype(result_type(totals, default_real(x.device)))
    if density:
        totals = totals / diff(down)[:, None] / diff(across) / totals.sum()
    return totals, down, across


def _weights(weights: Any, x: Tensor) -> Any:
    weights = None if weights is None else as_tensor(weights, x.device)
    if weights is not None and weights.shape != x.shape:
        raise ValueError(f"weights of shape {weights.shape} do not fit values of shape {x.shape}")
    return weights


def _bins(x: Tensor, edges: Tensor) -> Tensor:
    """The number of each element's bin, or -1."""
    number = searchsorted(edges[:-1], x, "right") - 1
    return where(x <= edges[-1], number, -1)


def _totals(numbers: Tensor, length: int, weights: Tensor | None) -> Tensor:
    """For each number below `length`, its count or the sum of its weights. -1 counts for none."""
    check_fits(length, int64, numbers.device)
    if weights is None:
        return wrap(tally(numbers._read(), length))
    return wrap(summed_at(length, numbers._read(), weights._read(), (numbers >= 0)._read()))
