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
from cltensor._core.layout import Layout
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
    formulas, needs = _chosen(signature, tuple(is_wanted))
    if not any(formulas):
        return None
    dtypes = signature.operands
    saved = {
        name: (result, result.dtype) if at is None else (_kept(operands[at]), dtypes[at])
        for name, at in needs
    }

    def pullback(upstream: Node) -> list[Node | None]:
        values = {name: _value(*each, upstream.device) for name, each in saved.items()}
        g = Value(cast(upstream, compute_dtype(upstream.dtype)))
        found = [f and f(g, *[values[name] for name in _names(f)]) for f in formulas]
        return [None if each is None else each.node for each in found]

    return pullback


@cache
def _chosen(
    signature: Signature, is_wanted: tuple[bool, ...]
) -> tuple[list[Formula | None], list[tuple[str, int | None]]]:
    """The formulas to evaluate, and each name in them with its operand, or `None` for `y`."""
    pairs = zip(signature.gradients or (), is_wanted, strict=False)
    formulas = [formula if is_wanted else None for formula, is_wanted in pairs]
    names = sorted({name for formula in formulas if formula for name in _names(formula)})
    return formulas, [(n, None if n == "y" else ascii_lowercase.index(n)) for n in names]


@cache
def _names(formula: Formula) -> tuple[str, ...]:
    return formula.__code__.co_varnames[1 : formula.__code__.co_argcount]


def _kept(x: Operand) -> Operand:
    """A small view is kept as a copy, so that a write to the rest need not copy all of it."""
    if type(x) is not Node or type(x.op) is not Layout:
        return x
    return copy(x) if 8 * prod(x.shape) <= prod(locate(x)[0].shape) else x


def _value(x: Operand, dtype: DType, device: Device) -> Value:
    dtype = compute_dtype(dtype)
    node = cast(x, dtype) if isinstance(x, Node) else constant(x, (), dtype, device)
    # The pullback of an analytic function multiplies by the conjugate of its derivative.
    return Value(apply(primitives.CONJ, node) if dtype.kind == "c" else node)
