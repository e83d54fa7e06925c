"""The singular value decomposition, in the dtype that it is computed in.

A large matrix is first reduced to a square of its shorter side, on the device, in one of two ways:

- The Gram matrix `A^H A`, whose eigenvectors are the right singular vectors. It takes one product,
  but squares the condition number. So it is formed in double precision, for single-precision input,
  and its result is kept only if the eigenvalues show that no single-precision digit was lost.
- Householder QR, which suits any matrix that is far from square. The triangle goes to the host.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from math import prod

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DOUBLE_PRECISION, compute_dtype, float64, real_dtype
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.host import to_host
from cltensor._ops.linalg.matrices import adjoint, as_stack, transpose
from cltensor._ops.linalg.qr import qr
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import ADD, DIVIDE, GREATER, MULTIPLY, SQRT
from cltensor._ops.reduce import every
from cltensor._ops.views import reshape, select
from cltensor.linalg import _hermitian
from cltensor.linalg._host import on_host

#: Smaller matrices go to the host as they are, however tall.
_SMALLEST_REDUCED = 1 << 12
#: The Gram matrix's errors are a few 2**-53 of its largest eigenvalue. Against eigenvalues above
#: this share of that, they are within a single-precision rounding.
_LEAST_EIGENVALUE = 2.0**-27
#: How many elements to hold in double precision at a time.
_WIDENED_ELEMENTS = 1 << 25

_REVERSED = (..., slice(None, None, -1))


def singular_values(a: Node) -> Node:
    dtype = real_dtype(compute_dtype(a.dtype))
    if a.shape[-2] < a.shape[-1]:
        a = transpose(a)
    if _suits_gram_matrix(a):
        with suppress(np.linalg.LinAlgError):
            return cast(_roots(_hermitian.eigenvalues(_gram_matrix(a))), dtype)
    if _is_far_from_square(a):
        _, r = qr(as_stack(a, a.dtype), 0)
        a = reshape(r, a.shape[:-2] + r.shape[1:])
    return on_host(np.linalg.svdvals, a, dtype)[0]


def decompose(a: Node, is_full: bool) -> list[Node]:
    """U, S and Vh."""
    rows, columns = a.shape[-2:]
    if rows < columns and (_is_far_from_square(transpose(a)) or _suits_gram_matrix(transpose(a))):
        u, values, vh = decompose(transpose(a), is_full)
        return [copy(transpose(vh)), values, copy(transpose(u))]
    if _suits_gram_matrix(a) and (rows == columns or not is_full):
        with suppress(np.linalg.LinAlgError):
            return _by_gram_matrix(a)
    return (_by_qr if _is_far_from_square(a) else _by_lapack)(a, is_full)


def is_significant(values: Node, share: Operand) -> Node:
    """Which singular `values` exceed `share` of the largest."""
    return binary(GREATER, values, binary(MULTIPLY, select(values, (..., slice(1))), share))


def _is_far_from_square(a: Node) -> bool:
    """Whether `a` is tall and large enough to be worth reducing for the host."""
    rows, columns = a.shape[-2:]
    return rows >= 2 * columns and rows * columns >= _SMALLEST_REDUCED


def _suits_gram_matrix(a: Node) -> bool:
    traits = a.device.traits
    if a.dtype in DOUBLE_PRECISION or a.shape[-2] < a.shape[-1] or 0 in a.shape:
        return False
    is_fast = traits.has_float64 and (traits.kind == "cpu" or _hermitian.is_fast_gpu(a.device))
    return _hermitian.suits_device(a) or (is_fast and _is_far_from_square(a))


def _by_lapack(a: Node, is_full: bool) -> list[Node]:
    dtype = compute_dtype(a.dtype)
    return on_host(lambda x: np.linalg.svd(x, is_full), a, dtype, real_dtype(dtype), dtype)


def _by_qr(a: Node, is_full: bool) -> list[Node]:
    *batch, rows, columns = a.shape
    q, r = (
        reshape(factor, (*batch, *factor.shape[1:]))
        for factor in qr(as_stack(a, a.dtype), rows if is_full else columns)
    )
    u, values, vh = _by_lapack(select(r, (..., slice(columns), slice(None))), is_full)
    u = matmul(select(q, (..., slice(columns))), u)
    if is_full:
        u = concatenate([u, select(q, (..., slice(columns, None)))], -1)
    return [u, values, vh]


def _by_gram_matrix(a: Node) -> list[Node]:
    squares, vectors = _hermitian.eigenpairs(_gram_matrix(a))
    values, v, dtype = _roots(squares), select(vectors, _REVERSED), compute_dtype(a.dtype)
    # In single precision, U would lose orthogonality in proportion to the condition number.
    weights = binary(DIVIDE, v, select(values, (..., None, slice(None))))
    u = concatenate([_evaluated(cast(matmul(rows, weights), dtype)) for rows in _widened(a)], -2)
    return [u, cast(values, real_dtype(dtype)), copy(adjoint(v), dtype)]


def _gram_matrix(a: Node) -> Node:
    products = (_evaluated(matmul(adjoint(rows), rows)) for rows in _widened(a))
    return reduce(lambda x, y: binary(ADD, x, y), products)


def _roots(squares: Node) -> Node:
    """Singular values, from the eigenvalues of Gram matrices, if those resolve them all."""
    squares = select(squares, _REVERSED)
    is_resolved = every(is_significant(squares, _LEAST_EIGENVALUE), None, False, is_all=True)
    if not to_host(is_resolved, "status_reads"):
        raise np.linalg.LinAlgError("the matrix is too ill-conditioned for its Gram matrix")
    return apply(SQRT, squares)


def _widened(a: Node) -> Iterator[Node]:
    """Runs of rows, in double precision."""
    height, dtype = a.shape[-2], np.promote_types(a.dtype, float64)
    step = max(_WIDENED_ELEMENTS * height // prod(a.shape), 4 * a.shape[-1])
    for top in range(0, height, step):
        yield cast(select(a, (..., slice(top, top + step), slice(None))), dtype)


def _evaluated(x: Node) -> Node:
    """`x`, computed now so that the run of rows that it needs can be freed."""
    evaluate([x])
    return x
