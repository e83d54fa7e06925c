"""A user's elementwise OpenCL C as a `Signature`, which then fuses as any other does."""

import re
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from string import ascii_lowercase
from typing import Any, NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Signature
from cltensor._core import c_source
from cltensor._core.c_source import GENERIC, Parameter
from cltensor._core.dtypes import C_TYPES, DType, OperandType, promote
from cltensor._ops.elementwise import call, device_of
from cltensor._ops.ordering import in_memory_order
from cltensor._runtime.device import Device
from cltensor._runtime.errors import BuildError
from cltensor._runtime.programs import Kernel, build_kernel, fill_source
from cltensor._runtime.selection import check_dtype, default_real

_KIND_ORDER = {"b": 0, "i": 1, "u": 1, "f": 2, "c": 3}
_RETURN = re.compile(r"\breturn\b")
_WORK_ITEM_CALL = re.compile(
    r"\b(get_(?:global|local|group)_(?:id|size)|get_num_groups|barrier)\s*\("
)


class Expression(NamedTuple):
    name: str
    #: An expression, or the statements of a function's body.
    source: str
    header: str
    inputs: tuple[Parameter, ...]
    #: The result's dtype, if it is not the generic one.
    dtype: DType | None


def check_expression(expression: Expression) -> None:
    parameters = expression.inputs
    header, source = map(c_source.without_comments, (expression.header, expression.source))
    if not source.strip():
        raise ValueError("the expression is empty")
    if re.search(r";\s*[^\s;]", source) and not _RETURN.search(source):
        raise ValueError("the expression has several statements, so it needs a return")
    if found := _WORK_ITEM_CALL.search(f"{header}\n{source}"):
        raise ValueError(
            f"an expression cannot call {found[1]}, since fusion decides which work-item gets an "
            "element: pass positions from arange as an input, or write a whole kernel"
        )
    if len(parameters) > len(ascii_lowercase):
        raise ValueError(
            f"an expression has at most {len(ascii_lowercase)} inputs, not {len(parameters)}"
        )
    for parameter in parameters:
        if parameter.space or parameter.width > 1:
            raise ValueError(
                f"an expression sees one element of each input, so {parameter.name!r} cannot be "
                "a pointer or a vector: write a whole kernel instead"
            )


def apply_expression(expression: Expression, *operands: Operand) -> Node:
    """`expression` of nodes and Python scalars, broadcast together."""
    device = device_of(*operands)
    signature = _resolve(expression, operand_types(operands), default_real(device), device)
    return in_memory_order(lambda *arranged: call(signature, *arranged), *operands)


def operand_types(operands: Sequence[Operand]) -> tuple[Any, ...]:
    """The dtype of each node, and the type of each Python scalar."""
    return tuple([x.dtype if type(x) is Node else type(x) for x in operands])


def generic_dtype(
    parameters: Sequence[Parameter], types: Sequence[OperandType], real: DType
) -> DType:
    """What `T` stands for: the promotion of the arguments declared with it, or else of all."""
    generic = [t for parameter, t in zip(parameters, types, strict=True) if parameter.dtype is None]
    return promote(generic or types or [float], real)


def check_kind(name: str, parameter: Parameter, given: OperandType, declared: DType) -> None:
    """Refuse a conversion that would drop a fraction or an imaginary part without a word."""
    if _KIND_ORDER[np.dtype(given).kind] > _KIND_ORDER[declared.kind]:
        raise TypeError(
            f"{name} declares '{parameter.c_type} {parameter.name}', but got "
            f"{getattr(given, '__name__', given)}: convert it first"
        )


def build_custom(
    device: Device, source: str, entry: str, title: str, texts: dict[str, str], suffix: str = ""
) -> Kernel:
    """`build_kernel`, whose error quotes the user's `texts`, with names as they wrote them."""
    try:
        return build_kernel(device, source, entry)
    except BuildError as error:
        log = str(error.__cause__ or error).replace(suffix, "")
        explained = c_source.explain_errors(log, error.source, texts)
        if "is ambiguous" in explained:
            explained += (
                "\nOpenCL's math functions take arguments of one floating type: write a literal as "
                "(T)0.5, and convert integers first"
            )
        raise BuildError(f"{device} could not build {title}:\n{explained}", error.source) from None


@cache
def _resolve(
    expression: Expression, types: tuple[OperandType, ...], real: DType, device: Device
) -> Signature:
    name, parameters = expression.name, expression.inputs
    generic = generic_dtype(parameters, types, real)
    signature, suffix = _specialize(expression, generic)
    for parameter, given, declared in zip(parameters, types, signature.operands, strict=True):
        check_kind(name, parameter, given, check_dtype(declared, device))
    check_dtype(signature.dtype, device)

    # Fused, it would be built only by some later read. So a mistake is looked for now.
    trial = fill_source(
        "custom_trial.cl",
        definition=signature.headers[0],
        other_definition=signature.headers[0].replace(suffix, suffix * 2),
        result=C_TYPES[signature.dtype],
        function=f"custom{suffix}",
        arguments=", ".join(f"*(global const {C_TYPES[t]} *)inputs" for t in signature.operands),
    )
    texts = {"source": expression.source, "header": expression.header}
    build_custom(device, trial, "trial", f"{name} for T = {C_TYPES[generic]}", texts, suffix)
    return signature


@cache
def _specialize(expression: Expression, generic: DType) -> tuple[Signature, str]:
    """The signature, and the suffix that keeps its names from others' in a fused kernel."""
    operands = tuple(generic if p.dtype is None else p.dtype for p in expression.inputs)
    dtype = generic if expression.dtype is None else expression.dtype
    suffix = "_" + sha256(repr((expression, generic)).encode()).hexdigest()[:12]
    header, source = map(c_source.without_comments, (expression.header, expression.source))
    names = {GENERIC, *c_source.declared_names(header), *c_source.macro_names(source)}
    body = c_source.numbered("source", c_source.with_suffix(source, names, suffix))
    parameters = ", ".join(
        f"{C_TYPES[t]} {p.name}" for p, t in zip(expression.inputs, operands, strict=True)
    )
    definition = fill_source(
        "custom_expression.cl",
        generic_type=C_TYPES[generic],
        generic=GENERIC + suffix,
        header=c_source.numbered("header", c_source.with_suffix(header, names, suffix)),
        result="bool" if dtype.kind == "b" else C_TYPES[dtype],
        function=f"custom{suffix}",
        parameters=c_source.with_suffix(parameters, names, suffix),
        body=body if _RETURN.search(source) else f"return {body};",
    )
    letters = ", ".join(f"${letter}" for letter in ascii_lowercase[: len(operands)])
    code = f"custom{suffix}({letters})"
    return Signature(expression.name, operands, dtype, code, (definition,), is_costly=True), suffix
