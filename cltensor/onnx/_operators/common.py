"""What several lowerings share."""

from typing import Any, TypeVar, cast

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.onnx._operators.registry import Namespace

Array = TypeVar("Array")


def per_channel(vector: Tensor, like: Tensor) -> Tensor:
    """`vector` shaped to broadcast along axis 1 of `like`."""
    return ct.reshape(vector, (vector.size,) + (1,) * (like.ndim - 2))


def widened(x: Any, xp: Namespace = ct) -> Any:
    """`x` in the dtype that an operator of several steps computes in."""
    return xp.astype(x, xp.float32) if x.dtype == xp.float16 else x


def rounded(result: Any, like: Array, xp: Namespace = ct) -> Array:
    """`result` in the dtype of `like`."""
    dtype = cast(Any, like).dtype
    return cast(Array, result if result.dtype == dtype else xp.astype(xp.asarray(result), dtype))
