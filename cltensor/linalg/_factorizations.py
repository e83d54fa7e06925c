"""The functions that factor matrices on the device.

Those that raise `LinAlgError` cannot wait for the device inside `compile`. There, the error belongs
to the result, and is raised when that is read.
"""

import operator
from math import prod
from typing import Literal, NamedTuple

from cltensor._api.arguments import tensors
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import compute_dtype, real_dtype
from cltensor._core.shapes import broadcast_shapes
from cltensor._ops.contract import common_dtype
from cltensor._ops.elementwise import cast, constant, copy
from cltensor._ops.linalg.matrices import as_stack, identity
from cltensor._ops.matmul import matmul
from cltensor._ops.views import broadcast, permute, reshape
from cltensor._tensor import Tensor, read, wrap
from cltensor.linalg import _factor_gradients as factors
from cltensor.linalg._operands import checked, finished, floating, read_matrices, read_squares

#: Beyond this size, one matrix with a batch of right-hand sides is factored only once.
_LARGEST_REFACTORED = 8


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def cholesky(x: Tensor, /, *, upper: bool = False) -> Tensor:
    """The lower triangular L with `x == L @ L^H` or, with `upper`, the U with `x == U^H @ U`.

    Only that triangle of `x` is used. Raises `LinAlgError` if a matrix is not positive definite,
    and so waits for the device.
    """
    a = floating(read_squares(x, "cholesky"))
    return finished(checked(factors.cholesky(as_stack(a, a.dtype), upper)), a.shape, a.dtype)


def det(x: Tensor, /) -> Tensor:
    """The determinant of each matrix. It overflows only if the true value does."""
    a = floating(read_squares(x, "det"))
    return finished(factors.determinant(as_stack(a, a.dtype)), a.shape[:-2], a.dtype)


def inv(x: Tensor, /) -> Tensor:
    """The inverse of each matrix.

    Raises `LinAlgError` if a matrix is singular, and so waits for the device.
    """
    a = floating(read_squares(x, "inv"))
    return finished(checked(factors.inverse(as_stack(a, a.dtype), "inv")), a.shape, a.dtype)


def matrix_power(x: Tensor, n: int, /) -> Tensor:
    """Each matrix multiplied by itself `n` times. A negative `n` starts from `inv(x)`."""
    a, n = read_squares(x, "matrix_power"), operator.index(n)
    if not n:
        return wrap(identity(a.shape, a.dtype, a.device))
    if n < 0:
        a = floating(a)
        base = reshape(checked(factors.inverse(as_stack(a, a.dtype), "matrix_power")), a.shape)
    else:
        base = cast(a, compute_dtype(a.dtype))
    power = base
    for bit in f"{abs(n):b}"[1:]:
        power = matmul(power, power)
        if bit == "1":
            power = matmul(power, base)
    return wrap(copy(a) if n == 1 else cast(power, a.dtype))


def qr(x: Tensor, /, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """Q with orthonormal columns and an upper triangular R, such that `x == Q @ R`.

    For M x N matrices, Q has min(M, N) columns, or M if `mode` is "complete".
    """
    if mode not in ("reduced", "complete"):
        raise ValueError(f"qr: mode must be 'reduced' or 'complete', not {mode!r}")
    a = floating(read_matrices(x, "qr"))
    *batch, rows, columns = a.shape
    inner = rows if mode == "complete" else min(rows, columns)
    q, r = factors.qr(as_stack(a, a.dtype), inner)
    return QRResult(
        finished(q, (*batch, rows, inner), a.dtype), finished(r, (*batch, inner, columns), a.dtype)
    )


def slogdet(x: Tensor, /) -> SlogdetResult:
    """Each determinant as `sign * exp(logabsdet)`. A singular matrix gives 0 and -inf."""
    a = floating(read_squares(x, "slogdet"))
    sign, logarithm = factors.signed_logarithm(as_stack(a, a.dtype))
    batch = a.shape[:-2]
    return SlogdetResult(
        finished(sign, batch, a.dtype), finished(logarithm, batch, real_dtype(a.dtype))
    )


def solve(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The solution of `x1 @ solution == x2`. `x2` is a vector only if it is 1-D.

    Raises `LinAlgError` if a matrix is singular, and so waits for the device.
    """
    x1, x2 = tensors((x1, x2))
    a, b = floating(read_squares(x1, "solve")), floating(read(x2))
    size, is_vector = a.shape[-1], len(b.shape) == 1
    if not b.shape or b.shape[-1 if is_vector else -2] != size:
        raise ValueError(
            f"solve: matrices of shape {a.shape} need right-hand sides of shape ({size},) "
            f"or (..., {size}, K), not {b.shape}"
        )
    dtype = common_dtype(a, b)
    wide = compute_dtype(dtype)
    solution = _solve(cast(a, wide), cast(reshape(b, (size, 1)) if is_vector else b, wide))
    return finished(solution, solution.shape[:-1] if is_vector else solution.shape, dtype)


def _solve(a: Node, b: Node) -> Node:
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    count, (size, sides) = prod(batch), b.shape[-2:]
    shape = (*batch, size, sides)
    if not count:
        return constant(0, shape, a.dtype, a.device)
    b = as_stack(broadcast(b, shape), b.dtype)
    if count > 1 and prod(a.shape[:-2]) == 1 and size > _LARGEST_REFACTORED:
        side_by_side = reshape(permute(b, (1, 0, 2)), (1, size, count * sides))
        solution = checked(factors.solve(as_stack(a, a.dtype), side_by_side))
        return reshape(copy(permute(reshape(solution, (size, count, sides)), (1, 0, 2))), shape)
    a = as_stack(broadcast(a, (*batch, size, size)), a.dtype)
    return reshape(checked(factors.solve(a, b)), shape)
