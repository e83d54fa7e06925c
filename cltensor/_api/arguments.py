"""The arguments that NumPy's functions share: host data, `out`, `where` and `order`."""

from collections.abc import Iterable
from math import prod
from typing import Any

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._core.dtypes import DType
from cltensor._core.shapes import Shape, broadcast_shapes, check_axis
from cltensor._ops.elementwise import apply, cast, copy
from cltensor._ops.primitives import WHERE
from cltensor._ops.views import broadcast, reshape
from cltensor._runtime.device import Device
from cltensor._runtime.selection import resolve_device
from cltensor._tensor import Tensor, TensorLike, as_node, as_tensor, wrap
from cltensor._tensor.conversion import device_within, from_data


def tensor(x: TensorLike) -> Tensor:
    """`x` itself, or host data on the default device."""
    return x if type(x) is Tensor else wrap(from_data(x, None, device_for(x)))


def tensors(items: Iterable[TensorLike]) -> list[Tensor]:
    """`items`, with the host data among them put on the device of the first tensor."""
    given: list[Any] = list(items)
    if {Tensor}.issuperset(map(type, given)):
        return given
    device = device_for(given)
    return [as_tensor(x, device) for x in given]


def node_of(x: TensorLike) -> Node:
    return x._read() if type(x) is Tensor else from_data(x, None, device_for(x))


def node_pair(x1: TensorLike, x2: TensorLike) -> tuple[Node, Node]:
    if type(x1) is not Tensor or type(x2) is not Tensor:
        x1, x2 = tensors((x1, x2))
    return x1._read(), x2._read()


def along_axis(x: Node, axis: int | None) -> tuple[Node, int]:
    """`x` and `axis` counted from the front. `None` stands for the only axis of `x` flattened."""
    if axis is None:
        return reshape(x, (prod(x.shape),)), 0
    return x, check_axis(axis, len(x.shape))


def device_for(data: Any) -> Device:
    """The device of the first tensor in `data`, or else the default one."""
    return resolve_device(device_within(data))


def deliver(result: Node, out: Tensor | None) -> Tensor:
    """`result` as a new tensor, or written to `out`."""
    return wrap(result) if out is None else store(wrap(result), out)


def store(result: Tensor, out: Tensor | None) -> Tensor:
    """`result`, or `out` with its values. As in NumPy's reductions, any conversion is allowed."""
    if out is None:
        return result
    if check_out(out).shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has shape {result.shape}")
    return store_where(result, out, True, "unsafe")


def store_where(result: Tensor, out: Tensor, where: TensorLike, casting: str) -> Tensor:
    """`out`, overwritten with the broadcast `result` where `where` is true."""
    check_casting(result.dtype, check_out(out).dtype, casting)
    if broadcast_shapes(result.shape, out.shape) != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit out, of shape {out.shape}")
    if where is True:
        out._assign(out._written(result))
    else:
        chosen = mask(where, out.shape, out.device)
        out._assign(
            out._written(result), lambda old, new: apply(WHERE, chosen, cast(new, old.dtype), old)
        )
    return out


def check_casting(source: DType, target: DType, casting: Any) -> None:
    if not np.can_cast(source, target, casting):
        raise TypeError(f"{source} cannot be converted to {target} with casting={casting!r}")


def mask(where: TensorLike, shape: Shape, device: Device) -> Node:
    """The argument `where`, broadcast to `shape`."""
    chosen = as_node(where, device)
    if chosen.dtype.kind != "b":
        raise TypeError(f"where must hold booleans, not {chosen.dtype}")
    return broadcast(chosen, shape)


def masked(x: Node, where: TensorLike, filler: Operand) -> Node:
    """`x`, with `filler` for the elements that a reduction's `where` leaves out."""
    return x if where is True else apply(WHERE, mask(where, x.shape, x.device), x, filler)


def is_fortran(order: str | None, x: Tensor) -> bool:
    """Whether NumPy's `order` asks for the first axis of `x` to be the fastest."""
    if order not in (None, "C", "F", "A", "K"):
        raise ValueError(f"order must be 'C', 'F', 'A' or 'K', not {order!r}")
    if order == "A":
        return x.T._layout.is_contiguous and not x._layout.is_contiguous
    return order == "F"


def ordered(x: Tensor, order: str | None) -> Tensor:
    """`x`, or a copy of it if "C" or "F" asks for another order in memory."""
    if is_fortran(order, x):
        return x if x.T._layout.is_contiguous else wrap(copy(x.T._read())).T
    return wrap(copy(x._read())) if order == "C" and not x._layout.is_contiguous else x


def check_out(out: Any) -> Tensor:
    if type(out) is not Tensor:
        raise TypeError(
            f"a result on a device cannot be written to a {type(out).__name__}: make that a "
            "tensor with asarray, or compute on the host with the tensors' .numpy()"
        )
    return out
