"""Joining and splitting."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeAlias

from cltensor._api.arguments import tensor, tensors
from cltensor._api.creation import ones
from cltensor._api.manipulation import concat
from cltensor._core.dtypes import DType, bool_
from cltensor._core.shapes import as_integers, check_axis
from cltensor._core.slicing import along
from cltensor._numpy.shapes import atleast_1d, atleast_2d, atleast_3d
from cltensor._ops.ordering import restored, shared_order
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

__all__ = [
    "append",
    "array_split",
    "column_stack",
    "delete",
    "dstack",
    "hsplit",
    "hstack",
    "split",
    "vsplit",
    "vstack",
]

#: A number of pieces, or the indices to cut at.
Cuts: TypeAlias = "int | Sequence[int] | Tensor"


@memoised
def hstack(tup: Iterable[TensorLike], *, dtype: DType | None = None) -> Tensor:
    """Tensors joined along their second axis, or vectors end to end."""
    pieces = [atleast_1d(x) for x in tensors(tup)]
    return concat(pieces, int(bool(pieces) and pieces[0].ndim > 1), dtype=dtype)


@memoised
def vstack(tup: Iterable[TensorLike], *, dtype: DType | None = None) -> Tensor:
    """Tensors joined along their first axis, where a vector is one row."""
    return concat(map(atleast_2d, tensors(tup)), 0, dtype=dtype)


@memoised
def dstack(tup: Iterable[TensorLike]) -> Tensor:
    """Tensors joined along their third axis, after `atleast_3d`."""
    return concat(map(atleast_3d, tensors(tup)), 2)


@memoised
def column_stack(tup: Iterable[TensorLike]) -> Tensor:
    """Tensors joined along their second axis, where a vector is one column."""
    return concat([x if x.ndim > 1 else x.reshape(x.size, 1) for x in tensors(tup)], 1)


def append(arr: TensorLike, values: TensorLike, axis: int | None = None) -> Tensor:
    """`arr` and `values` joined along `axis`; by default, flattened first."""
    return concat((arr, values), axis)


def delete(arr: TensorLike, obj: Any, axis: int | None = None) -> Tensor:
    """`arr` without the slices that the index `obj` selects. Waits to learn how many remain."""
    x = tensor(arr).ravel() if axis is None else tensor(arr)
    axis = check_axis(axis or 0, x.ndim)
    is_kept = ones(x.shape[axis], bool_, device=x.device)
    is_kept[list(obj) if type(obj) is tuple else obj] = False
    order = shared_order([x._read()]) or tuple(range(x.ndim))
    kept = x.transpose(order)[(*[slice(None)] * order.index(axis), is_kept)]
    return wrap(restored(kept._read(), order))


def array_split(ary: TensorLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """Views of `ary` cut along `axis` at the given indices, or into that many similar parts."""
    x = tensor(ary)
    axis = check_axis(axis, x.ndim)
    cuts = as_integers(indices_or_sections)
    if _is_count(indices_or_sections):
        if cuts[0] <= 0:
            raise ValueError(f"the number of sections must be positive, not {cuts[0]}")
        each, left_over = divmod(x.shape[axis], cuts[0])
        cuts = tuple([n * each + min(n, left_over) for n in range(1, cuts[0])])
    return [x[along(axis, slice(*ends))] for ends in pairwise((0, *cuts, None))]


def split(ary: TensorLike, indices_or_sections: Cuts, axis: int = 0) -> list[Tensor]:
    """`array_split`, except that a number of sections must divide the axis."""
    pieces = array_split(ary, indices_or_sections, axis)
    if _is_count(indices_or_sections) and pieces[0].shape != pieces[-1].shape:
        length = sum(piece.shape[axis] for piece in pieces)
        raise ValueError(
            f"an axis of length {length} has no equal division into {len(pieces)}: use array_split"
        )
    return pieces


def hsplit(ary: TensorLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the second axis, or a vector's only one."""
    x = tensor(ary)
    return split(x, indices_or_sections, int(x.ndim > 1))


def vsplit(ary: TensorLike, indices_or_sections: Cuts) -> list[Tensor]:
    """`split` along the first axis."""
    return split(ary, indices_or_sections)


def _is_count(cuts: Cuts) -> bool:
    return not getattr(cuts, "ndim", isinstance(cuts, Iterable))
