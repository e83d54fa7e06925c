"""`Tensor`: the operators and methods, each a line or two over `_ops`."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from pickle import UnpicklingError
from types import ModuleType
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Primitive
from cltensor._core.dtypes import SCALAR_TYPES, DType, Scalar, bool_
from cltensor._ops import primitives
from cltensor._ops.activations import Activation, activate
from cltensor._ops.arithmetic import compare, floor_division, power
from cltensor._ops.concatenate import concatenate_in_memory_order
from cltensor._ops.elementwise import apply, binary, constant, copy
from cltensor._ops.layers.batchnorm import batchnorm_fuse
from cltensor._ops.matmul import matmul
from cltensor._ops.ordering import in_memory_order, in_order, shared_order
from cltensor._ops.reduce import every
from cltensor._runtime.device import Device
from cltensor._runtime.selection import DeviceLike, resolve_device
from cltensor._tensor.conversion import check_keeps_imaginary, from_data, from_pickle
from cltensor._tensor.indexing import get_item, set_item
from cltensor._tensor.memoise import memoised
from cltensor._tensor.methods import NumPyMethods
from cltensor._tensor.readout import check_no_stream

#: What an operator or method takes where it takes a tensor.
TensorLike: TypeAlias = "Tensor | Scalar | np.generic | NDArray[Any] | list[Any] | tuple[Any, ...]"

PICKLE_FORMAT = 1

_HOST_TYPES = (np.ndarray, np.generic, list, tuple, int, float, complex)
_new = object.__new__

#: `binary`, or one of its stand-ins from `arithmetic`.
Recorder: TypeAlias = Callable[[Primitive, Any, Any], Node]
_Operator: TypeAlias = Callable[["Tensor", TensorLike], "Tensor"]


def _operators(
    name: str, primitive: Primitive, record: Recorder = binary
) -> tuple[_Operator, _Operator, _Operator]:
    """The methods `__name__`, `__rname__` and `__iname__`."""

    def plain(self: "Tensor", other: Any, /) -> Any:
        node = self._node
        second = other._node if type(other) is Tensor else other
        if node is None or (type(second) is not Node and type(second) not in SCALAR_TYPES):
            if not isinstance(other, _OPERAND_TYPES):
                return NotImplemented
            return mapped(record, primitive, self._read(), as_operand(other, self.device))
        result = _new(Tensor)  # Neither is a view, which is the case to make quick.
        result._node = record(primitive, node, second)
        result._view = None
        return result

    def reflected(self: "Tensor", other: Any, /) -> Any:
        node = self._node
        if node is None or type(other) not in SCALAR_TYPES:
            if not isinstance(other, _OPERAND_TYPES):
                return NotImplemented
            return mapped(record, primitive, as_operand(other, self.device), self._read())
        result = _new(Tensor)
        result._node = record(primitive, other, node)
        result._view = None
        return result

    def in_place(self: "Tensor", other: Any, /) -> Any:
        if type(other) in SCALAR_TYPES:
            # `record` must see the scalar itself, so the tensor to combine with is a placeholder.
            unused = wrap(constant(False, (), bool_, self.device))
            self._assign(unused, lambda target, _: combine(target, other))
        elif isinstance(other, _OPERAND_TYPES):
            self._assign(as_tensor(other, self.device), combine)
        else:
            return NotImplemented
        return self

    def combine(target: Node, operand: Operand) -> Node:
        result = record(primitive, target, operand)
        _check_cast(result.dtype, target.dtype)
        return result

    for method, prefix, summary in (
        (plain, "", "`cltensor.{}(self, other)`."),
        (reflected, "r", "`cltensor.{}(other, self)`."),
        (in_place, "i", "Overwrite this tensor with `cltensor.{}(self, other)`."),
    ):
        method.__name__ = f"__{prefix}{name}__"
        method.__qualname__ = f"Tensor.{method.__name__}"
        method.__doc__ = summary.format(primitive.name)
    return plain, reflected, in_place


def _check_cast(result: DType, target: DType) -> None:
    if result != target and not np.can_cast(result, target, "same_kind"):
        raise TypeError(f"an in-place result of dtype {result} cannot be stored as {target}")


class Tensor(NumPyMethods):
    """An n-dimensional array on an OpenCL device. Make one with `asarray`, `zeros` and the like.

    It behaves as a NumPy array does. Operations check their arguments at once, but are recorded,
    and run fused when a value is needed.
    """

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        raise TypeError("make a Tensor with cltensor.asarray, cltensor.zeros and the like")

    @property
    def T(self) -> "Tensor":
        """A view with the axes reversed."""
        return self._viewed(self._layout.permute(range(self.ndim)[::-1]))

    @property
    def mT(self) -> "Tensor":
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise ValueError(f"mT needs at least two axes, but the shape is {self.shape}")
        return self._viewed(self._layout.permute((*range(self.ndim - 2), -1, -2)))

    def add(self, *others: TensorLike, activation: Activation = None) -> "Tensor":
        """`activation(self + others[0] + others[1] + ...)`, broadcast, in one pass over memory.

        `activation` is None, "relu", "relu1" (clip to -1..1), "relu6", "sigmoid", "tanh", "gelu"
        or "silu".
        """

        def total(*operands: Any) -> Node:
            return activate(reduce(partial(binary, primitives.ADD), operands), activation)

        device = self.device
        return wrap(in_memory_order(total, self._read(), *[as_operand(x, device) for x in others]))

    @memoised
    def concatenate(self, *others: TensorLike, axis: int = 0) -> "Tensor":
        """This tensor and `others` joined along `axis`. Their other axes must match."""
        device = self.device
        return wrap(
            concatenate_in_memory_order([as_node(x, device) for x in (self, *others)], axis)
        )

    def matmul(
        self, other: TensorLike, *, bias: "TensorLike | None" = None, activation: Activation = None
    ) -> "Tensor":
        """`activation(self @ other + bias)`, finished in the kernel that computes the product.

        Shapes follow `numpy.matmul`. `bias` has one value for each column of `other`, and
        `activation` is as in `add`.
        """
        node = self._read()
        offsets = None if bias is None else as_node(bias, node.device)
        return wrap(matmul(node, as_node(other, node.device), offsets, activation))

    def batchnorm_fuse(
        self,
        mean: TensorLike,
        var: TensorLike,
        *,
        gamma: "TensorLike | None" = None,
        beta: "TensorLike | None" = None,
        bias: "TensorLike | None" = None,
        epsilon: float = 1e-5,
        axis: int = 0,
        inplace: bool = False,
    ) -> tuple["Tensor", "Tensor"]:
        """The (weight, bias) of one layer that equals this layer followed by a batch norm.

        With `s = gamma / sqrt(var + epsilon)`, they are `self * s` along `axis`, the output
        channels, and `(bias - mean) * s + beta`. A missing `gamma` is 1; a missing `beta` or
        `bias` is 0. Each result keeps its input's dtype, and float16 is computed in float32.
        With `inplace`, this tensor and any given `bias` are overwritten and returned.
        """
        if inplace:
            if not isinstance(bias, Tensor | None):
                raise TypeError(
                    f"inplace=True needs bias to be a Tensor, not {type(bias).__name__}"
                )
            for target in (self, bias):
                if target is not None:
                    target._check_writable()
        device = self.device
        weight, offsets = batchnorm_fuse(
            self._read(),
            as_node(mean, device),
            as_node(var, device),
            None if gamma is None else as_node(gamma, device),
            None if beta is None else as_node(beta, device),
            None if bias is None else as_node(bias, device),
            epsilon,
            axis,
        )
        if not inplace:
            return wrap(weight), wrap(offsets)
        self._assign(wrap(weight))
        if not isinstance(bias, Tensor):
            return self, wrap(offsets)
        bias._assign(wrap(offsets))
        return self, bias

    def to_device(self, device: DeviceLike, /, *, stream: Any = None) -> "Tensor":
        """A copy on `device`, or this tensor if it is there already."""
        check_no_stream(stream)
        target = resolve_device(device)
        if target is self.device:
            return self
        return wrap(from_data(self, None, target))

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        """The `cltensor` module."""
        import cltensor

        if api_version not in (None, "2021.12", "2022.12", "2023.12", "2024.12", "2025.12"):
            raise ValueError(
                f"api_version must be from '2021.12' to '2025.12', not {api_version!r}"
            )
        return cltensor

    def __copy__(self) -> "Tensor":
        return wrap(in_memory_order(copy, self._read()))

    def __deepcopy__(self, memo: object) -> "Tensor":
        return self.__copy__()

    def __reduce__(self) -> Any:
        return unpickle, (PICKLE_FORMAT, self.numpy())

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d tensor has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: TensorLike, /) -> bool:
        """Whether any element equals `value`."""
        if not isinstance(value, _OPERAND_TYPES):
            return False
        return bool(wrap(every(read(self == value), None, keepdims=False, is_all=False)))

    def __getitem__(self, key: Any, /) -> "Tensor":
        """The elements that `key` selects, by NumPy's rules; a view if it holds no arrays."""
        return get_item(self, key)

    def __setitem__(self, key: Any, value: TensorLike, /) -> None:
        """Overwrite the elements that `key` selects with `value`, broadcast and converted."""
        set_item(self, key, self._written(value))

    __add__, __radd__, __iadd__ = _operators("add", primitives.ADD)
    __sub__, __rsub__, __isub__ = _operators("sub", primitives.SUBTRACT)
    __mul__, __rmul__, __imul__ = _operators("mul", primitives.MULTIPLY)
    __truediv__, __rtruediv__, __itruediv__ = _operators("truediv", primitives.DIVIDE)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(
        "floordiv", primitives.FLOOR_DIVIDE, floor_division
    )
    __mod__, __rmod__, __imod__ = _operators("mod", primitives.REMAINDER, floor_division)
    __pow__, __rpow__, __ipow__ = _operators("pow", primitives.POW, power)
    __and__, __rand__, __iand__ = _operators("and", primitives.BITWISE_AND)
    __or__, __ror__, __ior__ = _operators("or", primitives.BITWISE_OR)
    __xor__, __rxor__, __ixor__ = _operators("xor", primitives.BITWISE_XOR)
    __lshift__, __rlshift__, __ilshift__ = _operators("lshift", primitives.BITWISE_LEFT_SHIFT)
    __rshift__, __rrshift__, __irshift__ = _operators("rshift", primitives.BITWISE_RIGHT_SHIFT)
    __eq__ = _operators("eq", primitives.EQUAL, compare)[0]  # type: ignore[assignment]
    __ne__ = _operators("ne", primitives.NOT_EQUAL, compare)[0]  # type: ignore[assignment]
    __lt__ = _operators("lt", primitives.LESS, compare)[0]
    __le__ = _operators("le", primitives.LESS_EQUAL, compare)[0]
    __gt__ = _operators("gt", primitives.GREATER, compare)[0]
    __ge__ = _operators("ge", primitives.GREATER_EQUAL, compare)[0]

    def __neg__(self, /) -> "Tensor":
        """`cltensor.negative(self)`."""
        return mapped(apply, primitives.NEGATIVE, self._read())

    def __pos__(self, /) -> "Tensor":
        """`cltensor.positive(self)`."""
        return mapped(apply, primitives.POSITIVE, self._read())

    def __abs__(self, /) -> "Tensor":
        """`cltensor.abs(self)`."""
        return mapped(apply, primitives.ABS, self._read())

    def __invert__(self, /) -> "Tensor":
        """`cltensor.bitwise_invert(self)`."""
        return mapped(apply, primitives.BITWISE_INVERT, self._read())

    def __divmod__(self, other: TensorLike, /) -> tuple["Tensor", "Tensor"]:
        """`(self // other, self % other)`."""
        return self // other, self % other

    def __rdivmod__(self, other: TensorLike, /) -> tuple["Tensor", "Tensor"]:
        """`(other // self, other % self)`."""
        quotient = self.__rfloordiv__(other)
        return NotImplemented if quotient is NotImplemented else (quotient, self.__rmod__(other))

    def __matmul__(self, other: TensorLike, /) -> "Tensor":
        """`cltensor.matmul(self, other)`."""
        return self.matmul(other) if isinstance(other, _OPERAND_TYPES) else NotImplemented

    def __rmatmul__(self, other: TensorLike, /) -> "Tensor":
        """`cltensor.matmul(other, self)`."""
        return (
            as_tensor(other, self.device).matmul(self)
            if isinstance(other, _HOST_TYPES)
            else NotImplemented
        )

    def __imatmul__(self, other: TensorLike, /) -> Self:
        """Overwrite this tensor with `cltensor.matmul(self, other)`."""
        product = self.matmul(other)
        if product.shape != self.shape:
            raise ValueError(f"@= cannot change the shape from {self.shape} to {product.shape}")
        _check_cast(product.dtype, self.dtype)
        self._assign(product)
        return self

    def _written(self, value: TensorLike) -> "Tensor":
        """`value` as something to store in this tensor."""
        if not isinstance(value, Tensor):
            if isinstance(value, int | float | complex):
                return wrap(constant(value, (), self.dtype, self.device))
            return wrap(from_data(value, self.dtype, self.device))
        check_keeps_imaginary(value.dtype, self.dtype)
        return value


wrap = Tensor._wrap
_OPERAND_TYPES = (Tensor, *_HOST_TYPES)


def unpickle(version: int, *contents: Any) -> Tensor:
    """A pickled tensor, on the default device. Stored pickles name this function: never move it."""
    if version != PICKLE_FORMAT:
        raise UnpicklingError(
            f"this tensor was pickled in format {version}, but this version of cltensor reads "
            f"format {PICKLE_FORMAT}: upgrade it"
        )
    (array,) = contents
    return wrap(from_pickle(array, resolve_device(None)))


def mapped(record: Callable[..., Node], primitive: Primitive, *operands: Operand) -> Tensor:
    """`record(primitive, *operands)`, an elementwise operation, in the operands' memory order."""
    if (order := shared_order(operands)) is None:
        return wrap(record(primitive, *operands))
    return wrap(in_order(order, partial(record, primitive), operands))


def read(x: Tensor) -> Node:
    """The present value of `x`, which must be a tensor."""
    return check_tensor(x)._read()


def check_tensor(x: Tensor) -> Tensor:
    if type(x) is not Tensor:
        raise TypeError(f"expected a Tensor, not {type(x).__name__}: convert it with asarray")
    return x


def as_node(x: TensorLike, device: Device) -> Node:
    """The value of a tensor, or of host data put on `device`."""
    return x._node or x._read() if type(x) is Tensor else from_data(x, None, device)


def as_operand(x: Any, device: Device) -> Operand:
    """`as_node`, except that a Python scalar stays one, and so takes the other operands' dtype."""
    return x if type(x) in SCALAR_TYPES else as_node(x, device)


def as_tensor(x: TensorLike, device: Device) -> Tensor:
    return x if type(x) is Tensor else wrap(from_data(x, None, device))
