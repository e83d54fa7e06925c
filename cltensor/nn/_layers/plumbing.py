"""Layers without tensors of their own, which join, reshape, move or thin what passes through."""

from collections.abc import Sequence
from math import prod
from typing import Any

from cltensor._api.manipulation import permute_dims, reshape
from cltensor._core.shapes import ShapeLike, as_integers, check_axis
from cltensor._ops.activations import Activation
from cltensor._ops.concatenate import concatenate
from cltensor._runtime.selection import DeviceLike, resolve_device
from cltensor._tensor import Tensor, check_tensor, read, wrap
from cltensor.nn._functions.operands import MemoryOrder
from cltensor.nn._functions.randomness import check_probability, dropout
from cltensor.nn._module import Module
from cltensor.random import Generator


class Identity(Module):
    """Returns its input."""

    def forward(self, input: Any) -> Any:
        return input


class Dropout(Module):
    """`functional.dropout` in training mode, and nothing in eval mode."""

    def __init__(
        self, p: float = 0.5, inplace: bool = False, *, generator: Generator | None = None
    ) -> None:
        check_probability("Dropout", p)
        self.p, self.inplace, self.generator = p, inplace, generator

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p, self.training, self.inplace, generator=self.generator)


class Add(Module):
    """`activation` of the sum of its inputs, which are several tensors or one sequence of them."""

    def __init__(self, *, activation: Activation = None) -> None:
        self.activation = activation

    def forward(self, *inputs: Tensor | Sequence[Tensor]) -> Tensor:
        first, *others = _operands("Add", inputs)
        return first.add(*others, activation=self.activation)


class Concatenate(Module):
    """Joins its inputs, which are several tensors or one sequence of them, along `dim`."""

    def __init__(self, dim: int = 1) -> None:
        self.dim = dim

    def forward(self, *inputs: Tensor | Sequence[Tensor]) -> Tensor:
        pieces = [read(x) for x in _operands("Concatenate", inputs)]
        shape = pieces[0].shape
        axis = check_axis(self.dim, len(shape))
        rests = {(len(x.shape), x.shape[:axis], x.shape[axis + 1 :]) for x in pieces}
        if len(rests) > 1:
            concatenate(pieces, axis)  # Raises, with the axes as the caller knows them.
        order = MemoryOrder(pieces[0])
        return wrap(order.leave(concatenate([*map(order.enter, pieces)], *order.places([axis]))))


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`, both included."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, input: Tensor) -> Tensor:
        shape = check_tensor(input).shape
        start, end = (check_axis(axis, len(shape)) for axis in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"{self!r}: the start comes after the end in the shape {shape}")
        return reshape(input, (*shape[:start], prod(shape[start : end + 1]), *shape[end + 1 :]))


class Reshape(Module):
    """Gives its input `shape`, which includes the batch axis. One length may be -1."""

    def __init__(self, shape: ShapeLike) -> None:
        self.shape = as_integers(shape)

    def forward(self, input: Tensor) -> Tensor:
        return reshape(input, self.shape)


class Permute(Module):
    """Puts its input's axes, the batch axis included, in the order `dims`."""

    def __init__(self, dims: Sequence[int]) -> None:
        self.dims = as_integers(dims)

    def forward(self, input: Tensor) -> Tensor:
        return permute_dims(input, self.dims)


class ToDevice(Module):
    """Copies its input to `device`, through the host: the seam of a model split across devices."""

    def __init__(self, device: DeviceLike) -> None:
        self.device = resolve_device(device).index  # Unlike a `Device`, an index can be copied.

    def forward(self, input: Tensor) -> Tensor:
        return check_tensor(input).to_device(self.device)


def _operands(name: str, inputs: Sequence[Any]) -> list[Tensor]:
    tensors = inputs[0] if len(inputs) == 1 and isinstance(inputs[0], Sequence) else inputs
    if not tensors:
        raise ValueError(f"{name} needs at least one tensor")
    return [check_tensor(x) for x in tensors]
