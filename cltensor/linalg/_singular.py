"""The singular value decomposition, in the dtype that it is computed in.

Its iterations run on the host. A matrix that is far from square is first reduced on the device, so
that only a small square travels. There are two reductions:

- Householder QR, which suits any matrix.
- The Gram matrix `A^H A`, whose eigenvectors are the right singular vectors. It takes one product,
  but squares the condition number. So it is formed in double precision, for single-precision input,
  and its result is kept only if the eigenvalues show that no single-precision digit was lost.
"""

from collections.abc import Iterator
from functools import reduce
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DOUBLE_PRECISION, compute_dtype, float64, real_dtype
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import binary, cast, copy
from cltensor._ops.host import from_host
from cltensor._ops.matmul import matmul
from cltensor._ops.matrices import adjoint, as_stack, transpose
from cltensor._ops.primitives import ADD, GREATER, MULTIPLY
from cltensor._ops.qr import qr
from cltensor._ops.views import reshape, select
from cltensor.linalg._host import for_lapack, on_host

#: Smaller matrices go to the host as they are, however tall.
_SMALLEST_REDUCED = 1 << 12
#: The Gram matrix's errors are a few 2**-53 of its largest eigenvalue. Against eigenvalues above
#: this share of that, they are within a single-precision rounding.
_LEAST_EIGENVALUE = 2.0**-27
#: How many elements to hold in double precision at a time.
_WIDENED_ELEMENTS = 1 << 25
#: NVIDIA's data-centre GPUs. Most others do double precision at a thirtieth of the speed or less.
_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}


def singular_values(a: Node) -> Node:
    dtype = real_dtype(compute_dtype(a.dtype))
    if _is_worth_reducing(a):
        tall = a if a.shape[-2] > a.shape[-1] else transpose(a)
        if (gram := _gram_matrix(tall)) is not None:
            squares = np.linalg.eigvalsh(gram)
            if _is_resolved(squares):
                return from_host(np.sqrt(squares[..., ::-1]), dtype, a.device)
        _, r = qr(as_stack(tall, a.dtype), 0)
        a = reshape(r, a.shape[:-2] + r.shape[1:])
    return on_host(np.linalg.svdvals, a, dtype)[0]


def decompose(a: Node, is_full: bool) -> list[Node]:
    """U, S and Vh."""
    dtype = compute_dtype(a.dtype)
    if not _is_worth_reducing(a):
        return on_host(lambda x: np.linalg.svd(x, is_full), a, dtype, real_dtype(dtype), dtype)
    if a.shape[-2] < a.shape[-1]:
        u, values, vh = decompose(transpose(a), is_full)
        return [copy(transpose(vh)), values, copy(transpose(u))]
    return (None if is_full else _by_gram_matrix(a)) or _by_qr(a, is_full)


def is_significant(values: Node, share: Operand) -> Node:
    """Which singular `values` exceed `share` of the largest."""
    return binary(GREATER, values, binary(MULTIPLY, select(values, (..., slice(1))), share))


def _is_worth_reducing(a: Node) -> bool:
    shorter, longer = sorted(a.shape[-2:])
    return longer >= 2 * shorter and longer * shorter >= _SMALLEST_REDUCED


def _by_qr(a: Node, is_full: bool) -> list[Node]:
    *batch, rows, columns = a.shape
    q, r = (
        reshape(factor, (*batch, *factor.shape[1:]))
        for factor in qr(as_stack(a, a.dtype), rows if is_full else columns)
    )
    u, values, vh = decompose(select(r, (..., slice(columns), slice(None))), is_full)
    u = matmul(select(q, (..., slice(columns))), u)
    if is_full:
        u = concatenate([u, select(q, (..., slice(columns, None)))], -1)
    return [u, values, vh]


def _by_gram_matrix(a: Node) -> list[Node] | None:
    if (gram := _gram_matrix(a)) is None:
        return None
    squares, vectors = np.linalg.eigh(gram)
    if not _is_resolved(squares):
        return None
    values, v = np.sqrt(squares[..., ::-1]), vectors[..., ::-1]
    dtype, device = compute_dtype(a.dtype), a.device
    # In single precision, U would lose orthogonality in proportion to the condition number.
    weights = from_host(v / values[..., None, :], v.dtype, device)
    u = concatenate([_evaluated(cast(matmul(rows, weights), dtype)) for rows in _widened(a)], -2)
    return [u, from_host(values, real_dtype(dtype), device), from_host(v.conj().mT, dtype, device)]


def _gram_matrix(a: Node) -> NDArray[Any] | None:
    """The Gram matrices of tall ones, on the host, if they are worth trying."""
    traits = a.device.traits
    is_fast = traits.kind == "cpu" or traits.compute_capability in _FAST_FLOAT64
    if a.dtype in DOUBLE_PRECISION or not (traits.has_float64 and is_fast) or 0 in a.shape:
        return None
    products = (_evaluated(matmul(adjoint(rows), rows)) for rows in _widened(a))
    gram = for_lapack(reduce(lambda x, y: binary(ADD, x, y), products))
    return gram if np.isfinite(gram).all() else None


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


def _is_resolved(squares: NDArray[Any]) -> bool:
    return bool((squares[..., 0] > _LEAST_EIGENVALUE * squares[..., -1]).all())
