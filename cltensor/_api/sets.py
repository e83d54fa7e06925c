"""Set functions.

Those that find distinct elements give them in ascending order, and wait for the device to learn how
many there are. Every NaN is distinct, and the two zeros are not.
"""

from typing import NamedTuple

from cltensor._api.arguments import device_for, node_of
from cltensor._core.dtypes import SCALAR_TYPES
from cltensor._ops.elementwise import binary
from cltensor._ops.primitives import NOT_EQUAL
from cltensor._ops.sorting.sets import Runs, is_in
from cltensor._tensor import Tensor, TensorLike, as_operand, as_tensor, wrap

__all__ = ["isin", "unique_all", "unique_counts", "unique_inverse", "unique_values"]


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def isin(
    x1: TensorLike, x2: TensorLike, /, assume_unique: bool = False, invert: bool = False
) -> Tensor:
    """Whether each element of `x1` equals some element of `x2` or, with `invert`, none."""
    device = device_for((x1, x2))
    if type(x2) in SCALAR_TYPES:
        x1 = as_tensor(x1, device)
    found = is_in(as_operand(x1, device), as_operand(x2, device))
    return wrap(binary(NOT_EQUAL, found, True) if invert else found)


def unique_all(x: TensorLike, /) -> UniqueAllResult:
    """The distinct elements, where each first is in the flattened `x`, and both results below.

    `inverse_indices` is as in `unique_inverse`, and `counts` as in `unique_counts`.
    """
    runs = Runs(node_of(x), with_order=True)
    results = runs.values(), runs.first_indices(), runs.inverse(), runs.counts()
    return UniqueAllResult(*map(wrap, results))


def unique_counts(x: TensorLike, /) -> UniqueCountsResult:
    """The distinct elements, and how often each occurs."""
    runs = Runs(node_of(x), with_order=False)
    return UniqueCountsResult(wrap(runs.values()), wrap(runs.counts()))


def unique_inverse(x: TensorLike, /) -> UniqueInverseResult:
    """The distinct elements, and in the shape of `x` which of them each element is."""
    runs = Runs(node_of(x), with_order=True)
    return UniqueInverseResult(wrap(runs.values()), wrap(runs.inverse()))


def unique_values(x: TensorLike, /) -> Tensor:
    """The distinct elements, in ascending order. Every NaN is distinct."""
    return wrap(Runs(node_of(x), with_order=False).values())
