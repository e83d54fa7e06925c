"""Sorting functions."""

from cltensor._api.arguments import along_axis, node_of
from cltensor._ops.sorting import sort as sorting
from cltensor._tensor import Tensor, TensorLike, wrap

__all__ = ["argsort", "sort"]


def argsort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """The indices that put `x` in the order of `sort` along `axis`."""
    return wrap(sorting.argsort(*along_axis(node_of(x), axis), descending))


def sort(
    x: TensorLike,
    /,
    axis: int | None = -1,
    kind: str | None = None,
    *,
    descending: bool = False,
    stable: bool | None = True,
) -> Tensor:
    """A copy of `x` in order along `axis`, with NaN last in either direction.

    Equal elements, such as the two zeros, keep their order whatever `stable` and `kind` say.
    Complex numbers are ordered by their real parts first. An `axis` of `None` flattens `x`.
    """
    return wrap(sorting.sort(*along_axis(node_of(x), axis), descending))
