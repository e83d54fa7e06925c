"""Evaluates the gradient formulas that stand in the records of elementwise primitives."""

from collections.abc import Callable
from functools import cache
from math import prod
from string import ascii_lowercase
from typing import Any

from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.journal import Pullback, missing
from cltensor._compiler.primitive import Formula, Primitive, Signature
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._ops import primitives
from cltensor._ops.elementwise import apply, cast, constant, copy
from cltensor._runtime.device import Device


def _operators(primitive: Primitive) -> tuple[Callable[..., "Value"], Callable[..., "Value"]]:
    return (
        lambda self, other: self.apply(primitive, other),
        lambda self, other: Value(apply(primitive, other, self.node)),
    )


class Value:
    """A node with operators, so that formulas read as mathematics."""

    __slots__ = ("node",)
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def is_complex(self) -> bool:
        return self.node.dtype.kind == "c"

    def apply(self, primitive: Primitive, *others: Any) -> "Value":
        operands = [x.node if type(x) is Value else x for x in others]
        return Value(apply(primitive, self.node, *operands))

    def __neg__(self) -> "Value":
        return self.apply(primitives.NEGATIVE)

    __add__, __radd__ = _operators(primitives.ADD)
    __sub__, __rsub__ = _operators(primitives.SUBTRACT)
    __mul__, __rmul__ = _operators(primitives.MULTIPLY)
    __truediv__, __rtruediv__ = _operators(primitives.DIVIDE)
    __and__ = _operators(primitives.BITWISE_AND)[0]
    __or__ = _operators(primitives.BITWISE_OR)[0]
    __eq__ = _operators(primitives.EQUAL)[0]  # type: ignore[assignment]
    __ne__ = _operators(primitives.NOT_EQUAL)[0]  # type: ignore[assignment]
    __lt__ = _operators(primitives.LESS)[0]
    __le__ = _operators(primitives.LESS_EQUAL)[0]
    __gt__ = _operators(primitives.GREATER)[0]
    __ge__ = _operators(primitives.GREATER_EQUAL)[0]


def elementwise_pullback(
    signature: Signature, operands: tuple[Operand, ...], result: Node, is_wanted: list[bool]
) -> Pullback | None:
    if signature.gradients is None:
        return missing(signature.name)
    formulas = [f if w else None for f, w in zip(signature.gradients, is_wanted, strict=False)]
    if not any(formulas):
        return None
    known = dict(zip(ascii_lowercase, zip(operands, signature.operands, strict=True), strict=False))
    known["y"] = result, result.dtype
    names = {name for formula in formulas if formula for name in _names(formula)}
    saved = {name: (_kept(known[name][0]), known[name][1]) for name in sorted(names)}

    def pullback(upstream: Node) -> list[Node | None]:
        values = {name: _value(*each, upstream.device) for name, each in saved.items()}
        g = Value(cast(upstream, compute_dtype(upstream.dtype)))
        found = [f and f(g, *[values[name] for name in _names(f)]) for f in formulas]
        return [None if each is None else each.node for each in found]

    return pullback


@cache
def _names(formula: Formula) -> tuple[str, ...]:
    return formula.__code__.co_varnames[1 : formula.__code__.co_argcount]


def _kept(x: Operand) -> Operand:
    """A small view is kept as a copy, so that a write to the rest need not copy all of it."""
    is_small = type(x) is Node and 8 * prod(x.shape) <= prod(locate(x)[0].shape)
    return copy(x) if is_small else x  # type: ignore[arg-type]


def _value(x: Operand, dtype: DType, device: Device) -> Value:
    dtype = compute_dtype(dtype)
    node = cast(x, dtype) if isinstance(x, Node) else constant(x, (), dtype, device)
    # The pullback of an analytic function multiplies by the conjugate of its derivative.
    return Value(apply(primitives.CONJ, node) if dtype.kind == "c" else node)
