"""Products of vectors, and diagonals."""

import operator

from cltensor._api import statistics
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._core.layout import Layout
from cltensor._core.shapes import check_axis
from cltensor._ops.contract import common_dtype, move_last
from cltensor._ops.elementwise import binary, cast
from cltensor._ops.primitives import MULTIPLY, SUBTRACT
from cltensor._ops.rearrange import stack
from cltensor._ops.views import select
from cltensor._tensor import Tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.linalg._operands import read_matrices


@memoised
def cross(x1: Tensor, x2: Tensor, /, *, axis: int = -1) -> Tensor:
    """The cross product of vectors of length 3 along `axis`. The other axes broadcast."""
    a, b = move_last(read(x1), axis), move_last(read(x2), axis)
    if (a.shape[-1], b.shape[-1]) != (3, 3):
        raise ValueError(
            f"cross along axis {axis} needs vectors of length 3, "
            f"but the shapes are {x1.shape} and {x2.shape}"
        )
    dtype = common_dtype(a, b)

    def product(i: int, j: int) -> Node:
        left, right = (cast(select(x, (..., k)), compute_dtype(dtype)) for x, k in ((a, i), (b, j)))
        return binary(MULTIPLY, left, right)

    components = [
        cast(binary(SUBTRACT, product(i, j), product(j, i)), dtype)
        for i, j in ((1, 2), (2, 0), (0, 1))
    ]
    return wrap(stack(components, check_axis(axis, max(x1.ndim, x2.ndim))))


def diagonal(x: Tensor, /, *, offset: int = 0) -> Tensor:
    """A read-only view of each matrix's diagonal, `offset` places above the main one."""
    *batch, rows, columns = read_matrices(x, "diagonal").shape
    top, left = max(-operator.index(offset), 0), max(operator.index(offset), 0)
    shape = (*batch, max(min(rows - top, columns - left), 0))
    _, (*strides, down, across), start = x._layout
    start = 0 if 0 in shape else start + top * down + left * across
    return x._viewed(Layout(shape, (*strides, down + across), start), is_writable=False)


@memoised
def outer(x1: Tensor, x2: Tensor, /) -> Tensor:
    """The matrix of products `x1[i] * x2[j]` of two vectors."""
    a, b = read(x1), read(x2)
    if len(a.shape) != 1 or len(b.shape) != 1:
        raise ValueError(f"outer needs two 1-D tensors, but the shapes are {a.shape} and {b.shape}")
    return wrap(binary(MULTIPLY, select(a, (..., None)), b))


@memoised
def trace(x: Tensor, /, *, offset: int = 0, dtype: DType | None = None) -> Tensor:
    """The `sum` of each matrix's diagonal, `offset` places above the main one."""
    return statistics.sum(diagonal(x, offset=offset), axis=-1, dtype=dtype)
