"""Sums of products over chosen axes."""

import operator
from collections.abc import Sequence
from math import prod

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType, compute_dtype, promote
from cltensor._core.shapes import check_axes, check_axis, check_shape
from cltensor._ops.elementwise import binary, cast, device_of
from cltensor._ops.linalg.matrices import conjugate
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import MULTIPLY
from cltensor._ops.reduce import total
from cltensor._ops.views import permute, reshape
from cltensor._runtime.selection import default_real

ContractedAxes = int | tuple[Sequence[int], Sequence[int]]


def tensordot(a: Node, b: Node, axes: ContractedAxes) -> Node:
    if isinstance(axes, Sequence):
        a_axes, b_axes = (
            check_axes(own, len(x.shape)) for own, x in zip(axes, (a, b), strict=True)
        )
    elif 0 <= operator.index(axes) <= min(len(a.shape), len(b.shape)):
        a_axes, b_axes = tuple(range(len(a.shape) - axes, len(a.shape))), tuple(range(axes))
    else:
        raise ValueError(f"tensordot cannot contract {axes} axes of shapes {a.shape} and {b.shape}")
    a_sizes, b_sizes = [a.shape[axis] for axis in a_axes], [b.shape[axis] for axis in b_axes]
    if a_sizes != b_sizes:
        raise ValueError(
            f"tensordot of shapes {a.shape} and {b.shape}: the contracted axes must match, "
            f"but have sizes {a_sizes} and {b_sizes}"
        )
    a = permute(a, [*(axis for axis in range(len(a.shape)) if axis not in a_axes), *a_axes])
    b = permute(b, [*b_axes, *(axis for axis in range(len(b.shape)) if axis not in b_axes)])
    rows, columns = a.shape[: len(a.shape) - len(a_axes)], b.shape[len(b_axes) :]
    depth = prod(a_sizes)
    product = matmul(reshape(a, (prod(rows), depth)), reshape(b, (depth, prod(columns))))
    return reshape(product, check_shape(rows + columns))


def vecdot(a: Node, b: Node, axis: int) -> Node:
    a, b = move_last(a, axis), move_last(b, axis)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(
            f"vecdot along axis {axis}: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}"
        )
    dtype = common_dtype(a, b)
    wide = compute_dtype(dtype)
    products = binary(MULTIPLY, conjugate(cast(a, wide)), cast(b, wide))
    return cast(total(products, -1, wide, False), dtype)


def move_last(x: Node, axis: int) -> Node:
    axis = check_axis(axis, len(x.shape))
    return permute(x, [*range(axis), *range(axis + 1, len(x.shape)), axis])


def common_dtype(a: Node, b: Node) -> DType:
    device = device_of(a, b)
    return a.dtype if a.dtype == b.dtype else promote((a.dtype, b.dtype), default_real(device))
