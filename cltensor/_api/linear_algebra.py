"""The linear algebra functions of the main namespace."""

from collections.abc import Sequence

from cltensor._ops import contract
from cltensor._ops.matmul import matmul as multiply_matrices
from cltensor._tensor import Tensor, check_tensor, read, wrap

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix product `x1 @ x2`. Leading axes broadcast, and a 1-D operand is a vector."""
    return wrap(multiply_matrices(read(x1), read(x2)))


def matrix_transpose(x: Tensor, /) -> Tensor:
    """A view with the last two axes swapped."""
    return check_tensor(x).mT


def tensordot(
    x1: Tensor, x2: Tensor, /, *, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Tensor:
    """The sum of products over pairs of axes; the result has `x1`'s other axes, then `x2`'s.

    `axes` lists the paired axes of each operand. A number pairs that many of the last axes of
    `x1` with the first ones of `x2`.
    """
    return wrap(contract.tensordot(read(x1), read(x2), axes))


def vecdot(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis`. The other axes broadcast."""
    return wrap(contract.vecdot(read(x1), read(x2), axis))
