"""Lets `einops.rearrange` and its companions take tensors.

einops has no entry points: it finds its backends among the subclasses of `AbstractBackend`, so
defining one is all that it takes. The import is small, and loads no other array library.
"""

from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._api.creation import arange, asarray
from cltensor._api.manipulation import concat, expand_dims, stack, tile
from cltensor._tensor import Tensor

try:
    _AbstractBackend: Any = import_module("einops._backends").AbstractBackend
except (ImportError, AttributeError):  # einops is optional, and this part of it is private.
    _AbstractBackend = object


class CltensorBackend(_AbstractBackend):  # type: ignore[misc]
    """What einops asks of a backend, beyond the NumPy-style methods that it calls by default."""

    framework_name = "cltensor"

    def is_appropriate_type(self, x: object) -> bool:
        return isinstance(x, Tensor)

    def is_float_type(self, x: Tensor) -> bool:
        return x.dtype.kind in "fc"

    def from_numpy(self, x: NDArray[Any]) -> Tensor:
        return asarray(x)

    def to_numpy(self, x: Tensor) -> NDArray[Any]:
        return x.numpy()

    def arange(self, start: int, stop: int) -> Tensor:
        return arange(start, stop)

    def stack_on_zeroth_dimension(self, tensors: list[Tensor]) -> Tensor:
        return stack(tensors)

    def add_axis(self, x: Tensor, new_position: int) -> Tensor:
        return expand_dims(x, axis=new_position)

    def tile(self, x: Tensor, repeats: tuple[int, ...]) -> Tensor:
        return tile(x, repeats)

    def concat(self, tensors: list[Tensor], axis: int) -> Tensor:
        return concat(tensors, axis=axis)

    def einsum(self, pattern: str, *operands: Any) -> Any:
        return np.einsum(pattern, *operands)  # NumPy hands tensors back to `cltensor.einsum`.
