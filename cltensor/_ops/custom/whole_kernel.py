"""Checks a call against the declaration of a user's whole kernel, and launches it."""

import re
from collections.abc import Sequence
from functools import cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._core import c_source
from cltensor._core.c_source import GENERIC, Parameter
from cltensor._core.dtypes import C_TYPES, DType, compute_dtype, convert_scalar
from cltensor._core.shapes import Shape, round_up
from cltensor._ops.custom.expression import build_custom, check_kind, generic_dtype, operand_types
from cltensor._ops.elementwise import cast
from cltensor._ops.launch import allocate, dense
from cltensor._runtime import transfers
from cltensor._runtime.device import Device, lock
from cltensor._runtime.programs import Kernel, local_argument
from cltensor._runtime.selection import check_dtype, default_real

#: A parameter that is filled in from the tensor that it names: `x_size`, or `x_shape1`.
_MEASURE = re.compile(r"(\w+)_(?:size|shape(\d+))")


class WholeKernel(NamedTuple):
    name: str
    source: str
    header: str
    #: All the kernel's parameters; those that a call supplies; and those that it returns.
    parameters: tuple[Parameter, ...]
    inputs: tuple[Parameter, ...]
    outputs: tuple[Parameter, ...]
    #: For each output, its dtype, or `None` for the generic one.
    dtypes: tuple[DType | None, ...]
    is_zeroed: bool


class Sizes(NamedTuple):
    """What changes from call to call: each output's shape, and the launch."""

    shapes: Sequence[Shape]
    items: Shape
    group: Shape | None


def declare_kernel(
    source: str, header: str, name: str | None, dtypes: Sequence[DType], is_zeroed: bool
) -> WholeKernel:
    """The kernel `name` of `source`. `dtypes` is empty, one for all outputs, or one for each."""
    kernels = c_source.find_kernels(c_source.without_comments(source))
    if name is None and len(kernels) == 1:
        (name,) = kernels
    if name not in kernels:
        raise ValueError(
            f"name must choose among the source's kernels, {list(kernels)}, but is {name!r}"
        )
    parameters = c_source.parse_parameters(kernels[name])
    outputs = tuple(parameter for parameter in parameters if parameter.is_output)
    if not outputs:
        raise ValueError(f"{name} has no output: that is a global pointer that is not const")
    tensors = {p.name for p in parameters if p.space in ("global", "constant")}
    inputs = tuple(p for p in parameters if not (p.is_output or _is_measure(p, tensors)))
    for parameter in parameters:
        if not parameter.space and parameter.width > 1:
            raise ValueError(f"{name} takes the vector {parameter.name!r}: pass its parts apart")

    if len(dtypes) not in (0, 1, len(outputs)):
        raise ValueError(f"{name} has {len(outputs)} outputs, but {len(dtypes)} dtypes are given")
    chosen = [*dtypes] * (len(outputs) if len(dtypes) == 1 else 1)
    for output, dtype in zip(outputs, chosen, strict=False):
        if output.dtype is None or not output.can_point_to(dtype):
            raise TypeError(f"{name} declares '{output.c_type} *{output.name}', not of {dtype}")
    results = tuple(chosen or [output.dtype for output in outputs])
    return WholeKernel(name, source, header, parameters, inputs, outputs, results, is_zeroed)


def run_kernel(
    declared: WholeKernel, sizes: Sizes, device: Device, *operands: Operand
) -> tuple[Node, ...]:
    """The outputs of `declared`, given one node or Python scalar for each of its inputs."""
    kernel, generic, room = _prepare(
        declared, operand_types(operands), default_real(device), device
    )
    items, group = _launch_size(kernel, sizes)
    working = compute_dtype(generic)

    shapes: dict[str, Shape] = {}
    arguments: dict[str, Any] = {}
    sources = []
    for parameter, x in zip(declared.inputs, operands, strict=True):
        if isinstance(x, Node):
            sources.append(dense(cast(x, working) if parameter.dtype is None else x))
            arguments[parameter.name], shapes[parameter.name] = sources[-1].buffer, x.shape
        elif parameter.space == "local":
            size = (parameter.dtype or working).itemsize * parameter.width * int(x.real)
            if not 0 < size <= room:
                raise ValueError(
                    f"{declared.name} asks for {size:,} bytes of local memory for "
                    f"{parameter.name!r}, but it must be from 1 to {room:,} on {device}"
                )
            arguments[parameter.name], room = local_argument(size), room - size
        else:
            arguments[parameter.name] = _scalar(x, parameter, working)

    outputs = []
    for parameter, shape, dtype in zip(
        declared.outputs, sizes.shapes, declared.dtypes, strict=True
    ):
        output = allocate(shape, working if dtype is None else dtype, device, sources)
        size = prod(shape) * output.dtype.itemsize
        if declared.is_zeroed and size:
            transfers.clear(device, output.buffer, size)
        outputs.append(output)
        arguments[parameter.name], shapes[parameter.name] = output.buffer, shape
    passed = [
        arguments[p.name] if p.name in arguments else _scalar(_measure(p, shapes), p, working)
        for p in declared.parameters
    ]
    if all(items):
        with lock:
            kernel.launch(items, group, *passed)
    return tuple(
        cast(output, generic) if dtype is None else output
        for output, dtype in zip(outputs, declared.dtypes, strict=True)
    )


@cache
def _prepare(
    declared: WholeKernel, types: tuple[DType | type, ...], real: DType, device: Device
) -> tuple[Kernel, DType, int]:
    """The built kernel, what `T` stands for, and the local memory that is left for arguments."""
    name = declared.name
    values = [(p, t) for p, t in zip(declared.inputs, types, strict=True) if p.space != "local"]
    generic = generic_dtype([p for p, _ in values], [t for _, t in values], real)
    for parameter, given in zip(declared.inputs, types, strict=True):
        _check_argument(name, parameter, given, generic)
    for dtype in declared.dtypes:
        check_dtype(generic if dtype is None else dtype, device)

    texts = {"header": declared.header, "source": declared.source}
    source = "".join(c_source.numbered(k, c_source.without_comments(v)) for k, v in texts.items())
    if any(parameter.dtype is None for parameter in declared.parameters):
        source = f"typedef {C_TYPES[generic]} {GENERIC};{source}"
        name = f"{name} for T = {C_TYPES[generic]}"
    kernel = build_custom(device, source, declared.name, name, texts)
    return kernel, generic, device.handle.local_mem_size - _demands(kernel)[1]


def _check_argument(name: str, parameter: Parameter, given: DType | type, generic: DType) -> None:
    is_tensor = parameter.space in ("global", "constant")
    if parameter.space == "local" and given is not int:
        raise TypeError(f"{name} takes a number of elements for its local {parameter.name!r}")
    if is_tensor == isinstance(given, type):
        wanted, other = ("tensor", "number") if is_tensor else ("Python number", "tensor")
        raise TypeError(f"{name} takes a {wanted} for {parameter.name!r}, but got a {other}")
    if not parameter.space:
        check_kind(name, parameter, given, generic if parameter.dtype is None else parameter.dtype)
    elif is_tensor and parameter.dtype is not None and not parameter.can_point_to(np.dtype(given)):
        raise TypeError(
            f"{name} declares '{parameter.c_type} *{parameter.name}', but got a tensor of "
            f"{given}: convert it with astype, or declare it as T"
        )


#: Asked once, before any launch, after which a driver counts the last arguments too.
_demands = cache(Kernel.demands)


def _launch_size(kernel: Kernel, sizes: Sizes) -> tuple[Shape, Shape | None]:
    items, group = sizes.items, sizes.group
    if not 1 <= len(items) <= 3:
        raise ValueError(f"items must have one to three axes, but is {items}")
    required = _demands(kernel)[0]
    if group is None and required is None:
        return items, None
    group = required[: len(items)] if required and group is None else group or ()
    if len(group) != len(items) or 0 in group:
        raise ValueError(f"group must have a positive size for each of items {items}, not {group}")
    if required and (*group, 1, 1)[:3] != required:
        raise ValueError(f"{kernel.name} requires a group of {required}, not {group}")
    widest = tuple(kernel.device.handle.max_work_item_sizes)
    if prod(group) > kernel.max_group_size or any(map(int.__gt__, group, widest)):
        raise ValueError(
            f"a group of {group} is too large: {kernel.name} allows {kernel.max_group_size} "
            f"work-items on {kernel.device}, and {widest} along the axes"
        )
    return tuple(map(round_up, items, group)), group


def _is_measure(parameter: Parameter, tensors: set[str]) -> bool:
    match = _MEASURE.fullmatch(parameter.name)
    return not parameter.space and match is not None and match[1] in tensors


def _measure(parameter: Parameter, shapes: dict[str, Shape]) -> int:
    match = _MEASURE.fullmatch(parameter.name)
    assert match is not None
    shape = shapes[match[1]]
    if match[2] is None:
        return prod(shape)
    if int(match[2]) >= len(shape):
        raise ValueError(f"the kernel takes {parameter.name}, but {match[1]} has shape {shape}")
    return shape[int(match[2])]


def _scalar(value: Any, parameter: Parameter, generic: DType) -> np.generic:
    dtype = generic if parameter.dtype is None else parameter.dtype
    scalar: np.generic = dtype.type(convert_scalar(value, dtype))
    return scalar.view(np.uint8) if dtype.kind == "b" else scalar
