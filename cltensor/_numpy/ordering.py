"""Partial sorts, sorts by several keys, and sets."""

from collections.abc import Iterable
from math import prod
from typing import Any

from cltensor._api.arguments import tensor, tensors
from cltensor._api.creation import zeros_like
from cltensor._api.indexing import take, take_along_axis
from cltensor._api.manipulation import concat, moveaxis
from cltensor._api.sets import isin
from cltensor._api.sorting import argsort, sort
from cltensor._core.dtypes import int64
from cltensor._core.shapes import ShapeLike, as_integers, check_axis
from cltensor._numpy.common import promoted
from cltensor._ops.sorting import sort as sorting
from cltensor._ops.sorting.sets import Runs
from cltensor._tensor import Tensor, TensorLike, wrap

__all__ = ["argpartition", "intersect1d", "lexsort", "partition", "setdiff1d", "union1d", "unique"]


def partition(a: TensorLike, kth: ShapeLike, axis: int | None = -1) -> Tensor:
    """A copy with the `kth` elements in their sorted places, and the rest on the proper sides."""
    x, places = _check_kth(a, kth, axis), as_integers(kth)
    if len(places) != 1 or not x.size:
        return sort(x, axis)
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    return wrap(sorting.partition(x._read(), places[0] % x.shape[axis], axis))


def argpartition(a: TensorLike, kth: ShapeLike, axis: int | None = -1) -> Tensor:
    """The indices that put `a` in the order of `partition`."""
    return argsort(_check_kth(a, kth, axis), axis)


def lexsort(keys: Iterable[TensorLike], axis: int = -1) -> Tensor:
    """The indices that sort by the last key, then among its ties by the one before, and so on."""
    given = tensors(keys)
    if len({key.shape for key in given}) != 1:
        raise ValueError(f"lexsort needs keys of one shape, not {[key.shape for key in given]}")
    order = argsort(given[0], axis)
    for key in given[1:]:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis), axis)
    return order


def unique(
    ar: TensorLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, in ascending order. Waits for the device.

    The `return_` options make it a tuple that goes on with those results of `unique_all`.
    """
    x = tensor(ar)
    if axis is None or x.ndim == 1:
        runs = Runs(x._read(), return_index or return_inverse, equal_nan)
        values = wrap(runs.values())
    else:
        runs = Runs(_ranks(moveaxis(x, axis, 0))._read(), with_order=True)
        values = take(x, wrap(runs.first_indices()), axis)
    parts = (runs.first_indices, runs.inverse, runs.counts)
    wanted = zip(parts, (return_index, return_inverse, return_counts), strict=True)
    others = [wrap(part()) for part, is_wanted in wanted if is_wanted]
    return (values, *others) if others else values


def union1d(ar1: TensorLike, ar2: TensorLike) -> Tensor:
    """The distinct elements that are in either, in ascending order."""
    return unique(concat((ar1, ar2), None))  # type: ignore[no-any-return]


def intersect1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    """The distinct elements that are in both, in ascending order."""
    first, second = promoted(ar1, ar2)
    values: Tensor = unique(first)
    return values[isin(values, second)]


def setdiff1d(ar1: TensorLike, ar2: TensorLike, assume_unique: bool = False) -> Tensor:
    """The distinct elements of `ar1` that are not in `ar2`: ascending, unless `assume_unique`."""
    first, second = tensors((ar1, ar2))
    values: Tensor = first.reshape(-1) if assume_unique else unique(first)
    return values[isin(values, second, invert=True)]


def _check_kth(a: TensorLike, kth: ShapeLike, axis: int | None) -> Tensor:
    x = tensor(a)
    length = x.size if axis is None else x.shape[check_axis(axis, x.ndim)]
    if x.size and not all(-length <= k < length for k in as_integers(kth)):
        raise ValueError(f"kth is {kth}, which is out of bounds for an axis of length {length}")
    return x


def _ranks(slices: Tensor) -> Tensor:
    """For each slice along the first axis, how many distinct ones are smaller."""
    rows = slices.reshape(len(slices), prod(slices.shape[1:]))
    ranks = zeros_like(rows, int64, shape=len(rows))
    if rows.size:
        order = lexsort(rows.T[::-1])
        ordered = rows[order]
        ranks[order[1:]] = (ordered[1:] != ordered[:-1]).any(1).cumsum()
    return ranks
