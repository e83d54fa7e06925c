"""Grids, diagonals and ranges."""

from collections.abc import Callable
from typing import Any

from cltensor._api.arguments import check_out, tensor, tensors
from cltensor._api.creation import arange, eye, linspace, meshgrid, ones, tril, zeros
from cltensor._api.manipulation import stack
from cltensor._api.searching import nonzero
from cltensor._core.dtypes import DType, int64
from cltensor._core.layout import Layout
from cltensor._core.shapes import ShapeLike, check_shape
from cltensor._numpy.common import extra, promoted
from cltensor._numpy.selection import cycled
from cltensor._numpy.shapes import diagonal
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor, TensorLike

__all__ = [
    "diag",
    "diag_indices",
    "fill_diagonal",
    "fromfunction",
    "identity",
    "indices",
    "ix_",
    "logspace",
    "mgrid",
    "ogrid",
    "tri",
    "tril_indices",
    "triu_indices",
]


class _Grid:
    """Indexed with a slice for each axis, gives the coordinates of a grid.

    An imaginary step, such as `5j`, is a number of points, which then include the stop.
    """

    def __init__(self, is_sparse: bool) -> None:
        self._is_sparse = is_sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            start, step = key.start or 0, 1 if key.step is None else key.step
            if isinstance(step, complex):
                return linspace(start, key.stop, int(abs(step)))
            return arange(start, key.stop, step)
        lines = promoted(*[self[one] for one in key])
        grids = meshgrid(*lines, sparse=self._is_sparse, indexing="ij")
        return grids if self._is_sparse else stack(grids)


#: Gives one tensor, whose first axis chooses the coordinate.
mgrid = _Grid(is_sparse=False)
#: Gives a tuple of tensors that broadcast to the grid.
ogrid = _Grid(is_sparse=True)


def indices(dimensions: ShapeLike, dtype: DType = int64, sparse: bool = False) -> Any:
    """The coordinates of every element of a shape, as `mgrid` or, if `sparse`, `ogrid` has them."""
    lines = [arange(length, dtype=dtype) for length in check_shape(dimensions)]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else stack(grids) if grids else zeros(0, dtype)


def fromfunction(
    function: Callable[..., Any], shape: ShapeLike, *, dtype: DType | None = None, **kwargs: Any
) -> Any:
    """`function` of one tensor of coordinates for each axis, by default in the real dtype."""
    lines = [arange(float(length), dtype=dtype) for length in check_shape(shape)]
    return function(*meshgrid(*lines, indexing="ij"), **kwargs)


def ix_(*args: TensorLike) -> tuple[Tensor, ...]:
    """An index that selects every combination of these vectors of indices or booleans."""
    lines = tensors(args)
    if any(line.ndim != 1 for line in lines):
        raise ValueError(f"ix_ takes vectors, not shapes {[line.shape for line in lines]}")
    lines = [nonzero(x)[0] if x.dtype.kind == "b" or not x.size else x for x in lines]
    return meshgrid(*lines, sparse=True, indexing="ij")


def logspace(
    start: float,
    stop: float,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """`base` to the powers `linspace(start, stop, num, endpoint)`."""
    powers: Tensor = base ** linspace(start, stop, num, endpoint, device=device)
    return powers if dtype is None else powers.astype(dtype, copy=False)


def identity(n: int, dtype: DType | None = None, *, device: DeviceLike | None = None) -> Tensor:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype, device=device)


def tri(
    N: int,
    M: int | None = None,
    k: int = 0,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on and below the diagonal `k` places above the main one."""
    return tril(ones((N, N if M is None else M), dtype, device=device), k)


def diag(v: TensorLike, k: int = 0) -> Tensor:
    """A matrix with the vector `v` on its diagonal `k`, or that diagonal of the matrix `v`."""
    x = tensor(v)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not a tensor of shape {x.shape}")
    if x.ndim == 2:
        return diagonal(x, k)
    side = len(x) + abs(k)
    flat = zeros(side * side, x.dtype, device=x.device)
    flat[k if k >= 0 else -k * side :: side + 1][: len(x)] = x
    return flat.reshape(side, side)


def fill_diagonal(a: Tensor, val: TensorLike) -> None:
    """Overwrite the elements whose indices are all equal with `val`, repeated as needed."""
    shape, strides, offset = check_out(a)._layout
    if a.ndim < 2 or (a.ndim > 2 and len(set(shape)) > 1):
        raise ValueError(f"fill_diagonal needs a matrix, or more axes of one length, not {shape}")
    line = a._viewed(Layout((min(shape),), (sum(strides),), offset))
    line[...] = cycled(a._written(val), len(line))


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """An index that selects the main diagonal of `ndim` axes of length `n`."""
    return tuple(extra("diag_indices", n, ndim=ndim))


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """An index that selects what `tril` keeps of an `n` by `m` matrix. Waits for the device."""
    return tuple(extra("tril_indices", n, offset=k, m=m))


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, ...]:
    """An index that selects what `triu` keeps of an `n` by `m` matrix. Waits for the device."""
    return tuple(extra("triu_indices", n, offset=k, m=m))
