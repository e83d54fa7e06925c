"""Eigenvalues, singular values and what builds on them.

The iterations run on the host, in NumPy's LAPACK. A matrix that is far from square is first
reduced to a triangle on the device, so that only the triangle travels.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType, complex_dtype, compute_dtype, int64, real_dtype
from cltensor._ops import reduce
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.host import from_host, to_host
from cltensor._ops.matmul import matmul
from cltensor._ops.matrices import adjoint, as_stack, transpose
from cltensor._ops.primitives import DIVIDE, GREATER, MULTIPLY, WHERE
from cltensor._ops.qr import qr
from cltensor._ops.views import reshape, select
from cltensor._runtime import profiling
from cltensor._runtime.transfers import check_download_allowed
from cltensor._tensor import Tensor, read, wrap
from cltensor.linalg._operands import floating, read_matrices, read_squares

#: Smaller matrices go to the host as they are, however tall.
_SMALLEST_REDUCED = 1 << 12


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def eig(x: Tensor, /) -> EigResult:
    """The eigenvalues of each matrix, and unit eigenvectors as columns. Both are always complex.

    Runs on the host.
    """
    a = floating(read_squares(x, "eig"))
    dtype = complex_dtype(a.dtype)
    return EigResult(*map(wrap, _on_host(np.linalg.eig, a, dtype, dtype)))


def eigh(x: Tensor, /) -> EighResult:
    """The eigenvalues of each Hermitian matrix, ascending, and orthonormal eigenvectors as columns.

    Only the lower triangle is used. Runs on the host.
    """
    a = floating(read_squares(x, "eigh"))
    return EighResult(*map(wrap, _on_host(np.linalg.eigh, a, real_dtype(a.dtype), a.dtype)))


def eigvals(x: Tensor, /) -> Tensor:
    """The eigenvalues of each matrix, which are always complex. Runs on the host."""
    a = floating(read_squares(x, "eigvals"))
    return wrap(*_on_host(np.linalg.eigvals, a, complex_dtype(a.dtype)))


def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of each Hermitian matrix, ascending.

    Only the lower triangle is used. Runs on the host.
    """
    a = floating(read_squares(x, "eigvalsh"))
    return wrap(*_on_host(np.linalg.eigvalsh, a, real_dtype(a.dtype)))


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values of each matrix exceed `rtol` times the largest.

    The default `rtol` is the dtype's epsilon times the matrices' longer side. Uses the host.
    """
    a = floating(read_matrices(x, "matrix_rank"))
    return wrap(reduce.total(_is_significant(singular_values(a), a, rtol), -1, int64, False))


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """The Moore-Penrose pseudo-inverse of each matrix.

    Singular values that `matrix_rank` would not count are taken for zero. Uses the host.
    """
    a = floating(read_matrices(x, "pinv"))
    u, values, vh = _svd(a, is_full=False)
    weights = apply(WHERE, _is_significant(values, a, rtol), binary(DIVIDE, 1.0, values), 0.0)
    scaled = binary(MULTIPLY, adjoint(vh), select(weights, (..., None, slice(None))))
    return wrap(cast(matmul(scaled, adjoint(u)), a.dtype))


def svd(x: Tensor, /, *, full_matrices: bool = True) -> SVDResult:
    """U, the singular values S in descending order, and Vh, with `x == U @ diag(S) @ Vh`.

    With `full_matrices`, U and Vh are square. Uses the host.
    """
    a = floating(read_matrices(x, "svd"))
    u, values, vh = _svd(a, full_matrices)
    return SVDResult(
        wrap(cast(u, a.dtype)), wrap(cast(values, real_dtype(a.dtype))), wrap(cast(vh, a.dtype))
    )


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values of each matrix, in descending order. Uses the host."""
    a = floating(read_matrices(x, "svdvals"))
    return wrap(cast(singular_values(a), real_dtype(a.dtype)))


def singular_values(a: Node) -> Node:
    """In the dtype that they are computed in: the caller rounds them."""
    if _is_worth_reducing(a):
        tall = a if a.shape[-2] > a.shape[-1] else transpose(a)
        _, r = qr(as_stack(tall, a.dtype), 0)
        a = reshape(r, a.shape[:-2] + r.shape[1:])
    return _on_host(np.linalg.svdvals, a, real_dtype(compute_dtype(a.dtype)))[0]


def _svd(a: Node, is_full: bool) -> list[Node]:
    """In the dtype that it is computed in."""
    dtype = compute_dtype(a.dtype)
    if not _is_worth_reducing(a):
        return _on_host(lambda x: np.linalg.svd(x, is_full), a, dtype, real_dtype(dtype), dtype)
    *batch, rows, columns = a.shape
    if rows < columns:
        u, values, vh = _svd(transpose(a), is_full)
        return [copy(transpose(vh)), values, copy(transpose(u))]
    q, r = (
        reshape(factor, (*batch, *factor.shape[1:]))
        for factor in qr(as_stack(a, dtype), rows if is_full else columns)
    )
    u, values, vh = _svd(select(r, (..., slice(columns), slice(None))), is_full)
    u = matmul(select(q, (..., slice(columns))), u)
    if is_full:
        u = concatenate([u, select(q, (..., slice(columns, None)))], -1)
    return [u, values, vh]


def _is_worth_reducing(a: Node) -> bool:
    shorter, longer = sorted(a.shape[-2:])
    return longer >= 2 * shorter and longer * shorter >= _SMALLEST_REDUCED


def _is_significant(values: Node, a: Node, rtol: float | Tensor | None) -> Node:
    """Which of `a`'s singular `values` count as nonzero."""
    largest = select(values, (..., slice(1)))
    if isinstance(rtol, Tensor):
        return binary(GREATER, values, binary(MULTIPLY, largest, select(read(rtol), (..., None))))
    share = max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else float(rtol)
    return binary(GREATER, values, binary(MULTIPLY, largest, share))


def _on_host(function: Callable[[NDArray[Any]], Any], a: Node, *dtypes: DType) -> list[Node]:
    """The results of NumPy's `function` of `a`, as `dtypes`."""
    check_download_allowed()
    array = to_host(a).astype(compute_dtype(a.dtype), copy=False)
    profiling.note("host_calls")
    with np.errstate(over="ignore", under="ignore"):
        results = function(array)
    pairs = zip(results if len(dtypes) > 1 else [results], dtypes, strict=True)
    return [from_host(result, dtype, a.device) for result, dtype in pairs]
