"""Makes a node of whatever a user has: host data of any kind, or lists that hold tensors."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._core.dtypes import DOUBLE_PRECISION, DType, canonical, complex64, float32
from cltensor._core.shapes import MAX_RANK
from cltensor._ops.elementwise import apply, cast
from cltensor._ops.host import NO_MASK, from_host, from_object, to_host
from cltensor._ops.primitives import REAL
from cltensor._ops.rearrange import stack
from cltensor._runtime.device import Device
from cltensor._runtime.selection import check_dtype
from cltensor._runtime.transfers import check_download_allowed
from cltensor._tensor.dlpack import import_to_host
from cltensor._tensor.handle import Handle


def from_data(data: Any, dtype: DType | None, device: Device) -> Node:
    """A node on `device` with the values of `data`. Tensors that are there already stay there."""
    if isinstance(data, Handle):
        node = data._read()
        dtype = node.dtype if dtype is None else dtype
        check_keeps_imaginary(node.dtype, dtype)
        if node.device is device:
            return cast(node, dtype)
        return _moved(node, check_dtype(dtype, device), device)
    if isinstance(data, list | tuple):
        if device_within(data) is not None:
            return stack([from_data(item, dtype, device) for item in data], 0)
        _check_items(data)
    elif isinstance(data, bytes):
        data = memoryview(data)  # NumPy would take it for a string.
    elif hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        data = import_to_host(data)
    return from_object(data, dtype, device)


def _moved_rule(result: Node, x: Node, dtype: DType, device: Device) -> Pullback:
    own_dtype, home = x.dtype, x.device

    def pullback(upstream: Node) -> list[Node]:
        return [
            _moved(upstream if own_dtype.kind == "c" else apply(REAL, upstream), own_dtype, home)
        ]

    return pullback


@differentiable(_moved_rule)
def _moved(x: Node, dtype: DType, device: Device) -> Node:
    """`x` on another device, by way of the host."""
    check_download_allowed()
    return from_host(to_host(x), dtype, device)


def from_pickle(array: NDArray[Any], device: Device) -> Node:
    """`array` on `device`. Whoever loads a pickle cannot pass a dtype, so this one narrows."""
    dtype = canonical(array.dtype)
    if dtype in DOUBLE_PRECISION and not device.traits.has_float64:
        stored, dtype = dtype, float32 if dtype.kind == "f" else complex64
        message = f"{device} has no {stored}, so a pickled tensor was rounded to {dtype}"
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return from_object(array, dtype, device)


def device_within(data: Any, depth: int = 0) -> Device | None:
    """The device of the first tensor in nested lists and tuples, if they hold any."""
    if isinstance(data, Handle):
        return data._cell._node.device
    if not isinstance(data, list | tuple):
        return None
    if depth == MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} axes, but these lists nest deeper")
    # Collecting the types first passes over a long list of numbers at C speed.
    if any(issubclass(kind, (Handle, list, tuple)) for kind in set(map(type, data))):
        for item in data:
            if (device := device_within(item, depth + 1)) is not None:
                return device
    return None


def _check_items(data: Sequence[Any]) -> None:
    """NumPy would parse strings, take `None` for NaN, and drop masks."""
    kinds = set(map(type, data))
    for kind in kinds:
        if issubclass(kind, np.ma.MaskedArray):
            raise TypeError(NO_MASK)
        if issubclass(kind, str | bytes | None):
            raise TypeError(f"{kind.__name__} items are not supported: tensors hold numbers")
    if any(issubclass(kind, list | tuple) for kind in kinds):
        for item in data:
            if isinstance(item, list | tuple):
                _check_items(item)


def check_keeps_imaginary(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "bc":
        raise TypeError(
            f"converting {source} to {target} would drop the imaginary part: take real or abs first"
        )
