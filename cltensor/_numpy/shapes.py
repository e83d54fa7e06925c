"""Copies, views and attributes."""

from collections.abc import Sequence
from math import prod
from typing import Any

from cltensor._api.arguments import (
    check_casting,
    check_out,
    is_fortran,
    ordered,
    store_where,
    tensor,
    tensors,
)
from cltensor._api.creation import asarray
from cltensor._api.data_types import result_type
from cltensor._api.manipulation import flip, moveaxis, permute_dims, reshape
from cltensor._core.dtypes import SCALAR_TYPES, DType
from cltensor._core.shapes import Axes, Shape, check_axes, check_axis
from cltensor._ops import elementwise
from cltensor._ops.ordering import in_memory_order, shared_order
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap
from cltensor.linalg import diagonal as last_diagonal

__all__ = [
    "array",
    "asanyarray",
    "ascontiguousarray",
    "asfortranarray",
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "copy",
    "copyto",
    "diagonal",
    "fliplr",
    "flipud",
    "iscomplexobj",
    "isrealobj",
    "may_share_memory",
    "ndim",
    "ravel",
    "rot90",
    "shape",
    "size",
    "swapaxes",
    "transpose",
]

asanyarray = asarray


def array(
    object: Any,
    dtype: DType | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    device: DeviceLike | None = None,
) -> Tensor:
    """`asarray`, except that it copies by default, and gives at least `ndmin` axes."""
    x = asarray(object, dtype, order, device=device, copy=copy)
    return x if x.ndim >= ndmin else x[(None,) * (ndmin - x.ndim)]


def ascontiguousarray(a: Any, dtype: DType | None = None) -> Tensor:
    """`a` in C order, with at least one axis."""
    return array(a, dtype, copy=None, order="C", ndmin=1)


def asfortranarray(a: Any, dtype: DType | None = None) -> Tensor:
    """`a` in Fortran order, with at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1)


def copy(a: TensorLike, order: str = "K") -> Tensor:
    """A tensor with the same values that shares no writes with `a`. "K" keeps the memory order."""
    x = tensor(a)
    if order == "K":
        return wrap(in_memory_order(elementwise.copy, x._read()))
    if is_fortran(order, x):
        return wrap(elementwise.copy(x.T._read())).T
    return wrap(elementwise.copy(x._read()))


def copyto(dst: Tensor, src: Any, casting: str = "same_kind", where: TensorLike = True) -> None:
    """Overwrite `dst` with `src`, broadcast, where `where` is true."""
    check_out(dst)
    if type(src) in SCALAR_TYPES:
        check_casting(result_type(dst, src), dst.dtype, casting)
        src = dst._written(src)
    store_where(as_tensor(src, dst.device), dst, where, casting)


def ravel(a: TensorLike, order: str = "C") -> Tensor:
    """The elements as a vector: a view if they already follow one another in that `order`."""
    x = tensor(a)
    if order == "K":
        x = permute_dims(x, shared_order([x._read()]) or range(x.ndim))
    return reshape(ordered(x.T if is_fortran(order, x) else x, "C"), (x.size,))


def transpose(a: TensorLike, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the order `axes`; by default, reversed."""
    return tensor(a).T if axes is None else permute_dims(a, axes)


def swapaxes(a: TensorLike, axis1: int, axis2: int) -> Tensor:
    """A view with two axes exchanged."""
    x = tensor(a)
    first, second, axes = check_axis(axis1, x.ndim), check_axis(axis2, x.ndim), list(range(x.ndim))
    axes[first], axes[second] = second, first
    return permute_dims(x, axes)


def diagonal(a: TensorLike, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A read-only view of the diagonals of two axes, which make way for a new last one."""
    return last_diagonal(moveaxis(a, (axis1, axis2), (-2, -1)), offset=offset)


def fliplr(m: TensorLike) -> Tensor:
    """A view with the columns reversed."""
    return flip(m, 1)


def flipud(m: TensorLike) -> Tensor:
    """A view with the rows reversed."""
    return flip(m, 0)


def rot90(m: TensorLike, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned `k` quarters from the first of `axes` toward the second."""
    x = tensor(m)[...]
    if len(axes) != 2:
        raise ValueError(f"rot90 turns in the plane of two axes, not {axes}")
    first, second = check_axes(axes, x.ndim)
    for _ in range(k % 4):
        x = swapaxes(flip(x, second), first, second)
    return x


def atleast_1d(*arys: TensorLike) -> Any:
    """Each argument with at least one axis: a tensor, or a tuple for several."""
    return _with_rank(arys, [(None,)])


def atleast_2d(*arys: TensorLike) -> Any:
    """Each argument with at least two axes, where a vector becomes a row."""
    return _with_rank(arys, [(None, None), (None,)])


def atleast_3d(*arys: TensorLike) -> Any:
    """Each argument with at least three axes: (n,) becomes (1, n, 1), and (m, n) (m, n, 1)."""
    return _with_rank(arys, [(None, None, None), (None, ..., None), (..., None)])


def shape(a: TensorLike) -> Shape:
    """The length of each axis."""
    return tensor(a).shape


def ndim(a: TensorLike) -> int:
    """The number of axes."""
    return len(shape(a))


def size(a: TensorLike, axis: Axes = None) -> int:
    """The number of elements, in all or along `axis`."""
    lengths = shape(a)
    return prod(lengths[one] for one in check_axes(axis, len(lengths)))


def iscomplexobj(x: TensorLike) -> bool:
    """Whether the dtype is complex."""
    return tensor(x).dtype.kind == "c"


def isrealobj(x: TensorLike) -> bool:
    """Whether the dtype is other than complex."""
    return not iscomplexobj(x)


def may_share_memory(a: TensorLike, b: TensorLike, /) -> bool:
    """Whether the two are views of one tensor, so that a write to one might show in the other."""
    return type(a) is Tensor and type(b) is Tensor and a._cell is b._cell


def _with_rank(items: Sequence[TensorLike], keys: Sequence[Any]) -> Any:
    """`keys` has the index that adds the missing axes for each rank that is too low."""
    results = [x[keys[x.ndim]] if x.ndim < len(keys) else x for x in tensors(items)]
    return results[0] if len(results) == 1 else tuple(results)
