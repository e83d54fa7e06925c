"""The linear algebra functions of the main namespace."""

from collections.abc import Sequence

from cltensor._api.arguments import deliver, node_pair, tensor
from cltensor._ops import contract
from cltensor._ops.matmul import matmul as multiply_matrices
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

__all__ = ["matmul", "matrix_transpose", "tensordot", "vecdot"]


def matmul(x1: TensorLike, x2: TensorLike, /, out: Tensor | None = None) -> Tensor:
    """The matrix product `x1 @ x2`. Leading axes broadcast, and a 1-D operand is a vector."""
    return deliver(multiply_matrices(*node_pair(x1, x2)), out)


def matrix_transpose(x: TensorLike, /) -> Tensor:
    """A view with the last two axes swapped."""
    return tensor(x).mT


@memoised
def tensordot(
    x1: TensorLike, x2: TensorLike, /, axes: int | tuple[Sequence[int], Sequence[int]] = 2
) -> Tensor:
    """The sum of products over pairs of axes; the result has `x1`'s other axes, then `x2`'s.

    `axes` lists the paired axes of each operand. A number pairs that many of the last axes of
    `x1` with the first ones of `x2`.
    """
    return wrap(contract.tensordot(*node_pair(x1, x2), axes))


@memoised
def vecdot(x1: TensorLike, x2: TensorLike, /, *, axis: int = -1) -> Tensor:
    """The sum of `conj(x1) * x2` along `axis`. The other axes broadcast."""
    return wrap(contract.vecdot(*node_pair(x1, x2), axis))
