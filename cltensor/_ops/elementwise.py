"""Records elementwise operations, with broadcasting and promotion."""

from functools import cache
from typing import Any

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Primitive, Signature
from cltensor._compiler.schedule import record
from cltensor._core.dtypes import C_TYPES, DType, Scalar, convert_scalar, real_dtype
from cltensor._core.shapes import Shape, broadcast_shapes
from cltensor._runtime.device import Device
from cltensor._runtime.selection import default_real


def apply(primitive: Primitive, *operands: Operand) -> Node:
    """`primitive` of nodes and Python scalars, at least one of them a node."""
    x = operands[0]
    if len(operands) == 1 and type(x) is Node and (signature := primitive.known.get((x.dtype,))):
        return record(signature, operands, x.shape, signature.dtype, x.device, x.weight + 1)
    types = tuple([x.dtype if type(x) is Node else type(x) for x in operands])
    signature = primitive.known.get(types) or primitive.resolve(
        types, default_real(device_of(*operands))
    )
    return call(signature, *operands)


def binary(primitive: Primitive, a: Any, b: Any) -> Node:
    """`apply` for two operands, with the usual cases made short: every operator comes this way."""
    if type(a) is Node:
        if type(b) is Node:
            signature = primitive.known.get((a.dtype, b.dtype))
            if signature and a.shape == b.shape and a.device is b.device:
                weight = a.weight + b.weight + 1
                return record(signature, (a, b), a.shape, signature.dtype, a.device, weight)
        elif signature := primitive.known.get((a.dtype, type(b))):
            lowest, highest = signature.ranges[1]
            if lowest < highest and lowest <= b <= highest:
                return record(signature, (a, b), a.shape, signature.dtype, a.device, a.weight + 1)
    elif signature := primitive.known.get((type(a), b.dtype)):
        lowest, highest = signature.ranges[0]
        if lowest < highest and lowest <= a <= highest:
            return record(signature, (a, b), b.shape, signature.dtype, b.device, b.weight + 1)
    return apply(primitive, a, b)


def call(signature: Signature, *operands: Any) -> Node:
    """`signature` of nodes of any dtype and Python scalars, at least one of them a node."""
    device, weight = None, 1
    shape: Shape = ()
    for x, (lowest, highest) in zip(operands, signature.ranges, strict=False):
        if type(x) is Node:
            weight += x.weight
            if device is None:
                device, shape = x.device, x.shape
                continue
            if x.device is not device:
                device_of(*operands)
            if x.shape != shape:
                shape = broadcast_shapes(shape, x.shape)
        elif type(x) is complex or not (lowest < highest and lowest <= x <= highest):
            return _call_converting(signature, operands)
    device = device or device_of(*operands)
    return record(signature, operands, shape, signature.dtype, device, weight)


def _call_converting(signature: Signature, operands: tuple[Operand, ...]) -> Node:
    """`call`, where a scalar must first be checked, rounded or made a complex node."""
    device = device_of(*operands)
    checked = tuple(
        [
            x if isinstance(x, Node) else _scalar_operand(x, dtype, device)
            for x, dtype in zip(operands, signature.operands, strict=True)
        ]
    )
    nodes = [x for x in checked if type(x) is Node]
    shape, weight = broadcast_shapes(*[x.shape for x in nodes]), 1 + sum([x.weight for x in nodes])
    return record(signature, checked, shape, signature.dtype, device, weight)


def device_of(*operands: Operand) -> Device:
    """The one device that the nodes among `operands` are on."""
    device = None
    for x in operands:
        if type(x) is Node and x.device is not device:
            if device is not None:
                raise ValueError(
                    f"tensors are on different devices, {device} and {x.device}: "
                    "move one with to_device"
                )
            device = x.device
    if device is None:
        raise TypeError("at least one operand must be a tensor")
    return device


def cast(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else copy(x, dtype)


def copy(x: Node, dtype: DType | None = None, shape: Shape | None = None) -> Node:
    """A new node with `x`'s values, converted to `dtype` and broadcast to `shape`."""
    signature = conversion(x.dtype if dtype is None else dtype)
    shape = x.shape if shape is None else shape
    return record(signature, (x,), shape, signature.dtype, x.device, x.weight + 1)


def constant(value: Scalar, shape: Shape, dtype: DType, device: Device) -> Node:
    """`value` everywhere. It travels as a kernel argument, and takes no memory until it must."""
    value = convert_scalar(value, dtype)
    if isinstance(value, complex):
        return record(complex_from_parts(dtype), (value.real, value.imag), shape, dtype, device, 1)
    return record(conversion(dtype), (value,), shape, dtype, device, 1)


@cache
def complex_from_parts(dtype: DType) -> Signature:
    parts, expression = (real_dtype(dtype),) * 2, f"({C_TYPES[dtype]})($a, $b)"
    gradients = (lambda g: g, lambda g: g * -1j)  # A real operand takes the real part.
    return Signature("complex", parts, dtype, expression, gradients=gradients)


@cache
def conversion(dtype: DType) -> Signature:
    return Signature("convert", (dtype,), dtype, "$a", gradients=(lambda g: g,))


def _scalar_operand(value: Scalar, dtype: DType, device: Device) -> Operand:
    return constant(value, (), dtype, device) if dtype.kind == "c" else convert_scalar(value, dtype)
