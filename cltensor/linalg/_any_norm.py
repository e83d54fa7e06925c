"""NumPy's one function for the norms of both vectors and matrices."""

from typing import Any

from cltensor._api.arguments import tensor
from cltensor._api.manipulation import expand_dims, moveaxis
from cltensor._core.shapes import Axes, check_axes
from cltensor._tensor import Tensor, TensorLike
from cltensor.linalg._norms import matrix_norm, vector_norm


def norm(x: TensorLike, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` along one axis or `matrix_norm` along two. Without `ord`, it is Euclidean."""
    x = tensor(x)
    axes = check_axes(axis, x.ndim)
    if ord is None or len(axes) == 1:
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise ValueError(f"a norm of order {ord!r} is over one or two axes, not {len(axes)}")
    result = matrix_norm(moveaxis(x, axes, (-2, -1)), ord=ord)
    return expand_dims(result, axes) if keepdims else result
