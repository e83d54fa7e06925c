"""Eigenvalues, singular values and what builds on them.

These may download a matrix for NumPy's LAPACK: `_hermitian` and `_singular` say when.
"""

from typing import NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.journal import paused
from cltensor._core.dtypes import int64, real_dtype
from cltensor._ops import reduce
from cltensor._ops.elementwise import cast
from cltensor._ops.views import select
from cltensor._tensor import Tensor, read, wrap
from cltensor.linalg import _spectral_gradients as spectra
from cltensor.linalg._operands import floating, read_matrices, read_squares
from cltensor.linalg._singular import is_significant, singular_values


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
    return EigResult(*map(wrap, spectra.eig(a)))


def eigh(x: Tensor, /) -> EighResult:
    """The eigenvalues of each Hermitian matrix, ascending, and orthonormal eigenvectors as columns.

    Only the lower triangle is used. May use the host.
    """
    a = floating(read_squares(x, "eigh"))
    values, vectors = spectra.eigh(a)
    return EighResult(wrap(cast(values, real_dtype(a.dtype))), wrap(cast(vectors, a.dtype)))


def eigvals(x: Tensor, /) -> Tensor:
    """The eigenvalues of each matrix, which are always complex. Runs on the host."""
    a = floating(read_squares(x, "eigvals"))
    return wrap(spectra.eigvals(a))


def eigvalsh(x: Tensor, /) -> Tensor:
    """The eigenvalues of each Hermitian matrix, ascending.

    Only the lower triangle is used. May use the host.
    """
    a = floating(read_squares(x, "eigvalsh"))
    return wrap(cast(spectra.eigvalsh(a), real_dtype(a.dtype)))


def matrix_rank(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """How many singular values of each matrix exceed `rtol` times the largest.

    The default `rtol` is the dtype's epsilon times the matrices' longer side. May use the host.
    """
    a = floating(read_matrices(x, "matrix_rank"))
    with paused():  # A count has no gradient to follow.
        is_counted = is_significant(singular_values(a), _share(a, rtol))
    return wrap(reduce.total(is_counted, -1, int64, False))


def pinv(x: Tensor, /, *, rtol: float | Tensor | None = None) -> Tensor:
    """The Moore-Penrose pseudo-inverse of each matrix.

    Singular values that `matrix_rank` would not count are taken for zero. May use the host.
    """
    a = floating(read_matrices(x, "pinv"))
    return wrap(cast(spectra.pseudo_inverse(a, _share(a, rtol)), a.dtype))


def svd(x: Tensor, /, full_matrices: bool = True) -> SVDResult:
    """U, the singular values S in descending order, and Vh, with `x == U @ diag(S) @ Vh`.

    With `full_matrices`, U and Vh are square. May use the host.
    """
    a = floating(read_matrices(x, "svd"))
    u, values, vh = spectra.svd(a, full_matrices)
    return SVDResult(
        wrap(cast(u, a.dtype)), wrap(cast(values, real_dtype(a.dtype))), wrap(cast(vh, a.dtype))
    )


def svdvals(x: Tensor, /) -> Tensor:
    """The singular values of each matrix, in descending order. May use the host."""
    a = floating(read_matrices(x, "svdvals"))
    return wrap(cast(spectra.singular_values(a), real_dtype(a.dtype)))


def _share(a: Node, rtol: float | Tensor | None) -> Operand:
    """The share of the largest singular value at or below which one counts as zero."""
    if isinstance(rtol, Tensor):
        return select(read(rtol), (..., None))
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps) if rtol is None else float(rtol)
