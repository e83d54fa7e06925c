"""Makes a node of whatever a user has: host data of any kind, or lists that hold tensors."""

from typing import Any

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType
from cltensor._core.shapes import MAX_RANK
from cltensor._dlpack import import_to_host
from cltensor._handle import Handle
from cltensor._ops.elementwise import cast
from cltensor._ops.host import from_object
from cltensor._ops.rearrange import stack
from cltensor._runtime.device import Device


def from_data(data: Any, dtype: DType | None, device: Device) -> Node:
    """A node on `device` with the values of `data`. Tensors that are there already stay there."""
    if isinstance(data, Handle):
        node = data._read()
        if node.device is device:
            if dtype is None:
                return node
            check_keeps_imaginary(node.dtype, dtype)
            return cast(node, dtype)
    elif isinstance(data, list | tuple):
        if device_within(data) is not None:
            return stack([from_data(item, dtype, device) for item in data], 0)
    elif isinstance(data, bytes):
        data = memoryview(data)  # NumPy would take it for a string.
    elif hasattr(data, "__dlpack__") and not hasattr(data, "__array__"):
        data = import_to_host(data)
    return from_object(data, dtype, device)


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


def check_keeps_imaginary(source: DType, target: DType) -> None:
    if source.kind == "c" and target.kind not in "bc":
        raise TypeError(
            f"converting {source} to {target} would drop the imaginary part: take real or abs first"
        )
