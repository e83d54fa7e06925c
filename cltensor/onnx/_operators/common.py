"""What several lowerings share."""

from typing import Any

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.onnx._operators.registry import Namespace


def per_channel(vector: Tensor, like: Tensor) -> Tensor:
    """`vector` shaped to broadcast along axis 1 of `like`."""
    return ct.reshape(vector, (vector.size,) + (1,) * (like.ndim - 2))


def widened(x: Any, xp: Namespace = ct) -> Any:
    """`x` in the dtype that an operator of several steps computes in."""
    return xp.astype(x, xp.float32) if x.dtype == xp.float16 else x


def rounded(result: Any, like: Any, xp: Namespace = ct) -> Any:
    """`result` in the dtype of `like`."""
    return result if result.dtype == like.dtype else xp.astype(xp.asarray(result), like.dtype)
