"""Products of tensors."""

from typing import Literal, TypeAlias

from cltensor import linalg
from cltensor._api.arguments import store, tensors
from cltensor._api.linear_algebra import matmul, tensordot, vecdot
from cltensor._api.manipulation import moveaxis
from cltensor._core.dtypes import DType
from cltensor._numpy.common import extra
from cltensor._numpy.padding import pad, sliding_window_view
from cltensor._numpy.shapes import atleast_1d, diagonal
from cltensor._tensor import Tensor, TensorLike
from cltensor._tensor.memoise import memoised

__all__ = ["convolve", "correlate", "cross", "dot", "inner", "kron", "outer", "trace", "vdot"]

Overlap: TypeAlias = Literal["full", "same", "valid"]


@memoised
def dot(a: TensorLike, b: TensorLike, out: Tensor | None = None) -> Tensor:
    """The sum of products over `a`'s last axis and `b`'s last but one, or its only one."""
    a, b = tensors((a, b))
    if not a.ndim or not b.ndim:
        return store(a * b, out)
    return store(matmul(a, b) if b.ndim <= 2 else tensordot(a, b, ([-1], [-2])), out)


@memoised
def inner(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of products over the last axis of each."""
    a, b = tensors((a, b))
    return tensordot(a, b, ([-1], [-1])) if a.ndim and b.ndim else a * b


@memoised
def vdot(a: TensorLike, b: TensorLike, /) -> Tensor:
    """The sum of `conj(a) * b`, both flattened."""
    a, b = tensors((a, b))
    return vecdot(a.reshape(-1), b.reshape(-1))


@memoised
def outer(a: TensorLike, b: TensorLike, out: Tensor | None = None) -> Tensor:
    """The matrix of products `a[i] * b[j]`, both flattened."""
    a, b = tensors((a, b))
    return store(linalg.outer(a.reshape(-1), b.reshape(-1)), out)


@memoised
def kron(a: TensorLike, b: TensorLike) -> Tensor:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`."""
    return extra("kron", *tensors((a, b)))  # type: ignore[no-any-return]


@memoised
def cross(
    a: TensorLike,
    b: TensorLike,
    axisa: int = -1,
    axisb: int = -1,
    axisc: int = -1,
    axis: int | None = None,
) -> Tensor:
    """The cross product of vectors of length 3, along the axes given for each or for all."""
    a, b = tensors((a, b))
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis, axis, axis)
    return moveaxis(linalg.cross(moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)), -1, axisc)


@memoised
def trace(
    a: TensorLike,
    offset: int = 0,
    axis1: int = 0,
    axis2: int = 1,
    dtype: DType | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """The sum of `diagonal(a, offset, axis1, axis2)`."""
    return diagonal(a, offset, axis1, axis2).sum(-1, dtype, out)


@memoised
def correlate(a: TensorLike, v: TensorLike, mode: Overlap = "valid") -> Tensor:
    """The sums of `a[n + k] * conj(v[n])` of two vectors, for each shift `k`.

    By `mode`, the shifts are those at which the vectors overlap at all ("full") or completely
    ("valid"), or as many as the longer has elements ("same").
    """
    signal, weights = _vectors(a, v)
    count = len(weights)
    if count > len(signal):
        return _mirrored(correlate(weights, signal, mode))
    margins = {"full": count - 1, "same": (count // 2, (count - 1) // 2), "valid": 0}
    if mode not in margins:
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    padded = signal if mode == "valid" else pad(signal, margins[mode])
    return vecdot(weights, sliding_window_view(padded, count))


def convolve(a: TensorLike, v: TensorLike, mode: Overlap = "full") -> Tensor:
    """The convolution of two vectors, by direct sums. `mode` is as in `correlate`."""
    signal, weights = sorted(_vectors(a, v), key=len, reverse=True)
    return correlate(signal, _mirrored(weights), mode)


def _mirrored(x: Tensor) -> Tensor:
    return x[::-1].conj() if x.dtype.kind == "c" else x[::-1]


def _vectors(a: TensorLike, v: TensorLike) -> list[Tensor]:
    vectors = [atleast_1d(x) for x in tensors((a, v))]
    if any(x.ndim != 1 or not x.size for x in vectors):
        raise ValueError(f"expected two vectors with elements, not {[x.shape for x in vectors]}")
    return vectors
