"""The pullback of each kind of recorded operation."""

from itertools import accumulate, pairwise
from math import prod
from typing import Any

from cltensor._compiler.graph import Concatenate, Matmul, Node, Operation, Reduce, locate
from cltensor._compiler.journal import Pullback, missing
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import compute_dtype
from cltensor._core.slicing import along
from cltensor._ops.elementwise import apply, cast
from cltensor._ops.gradients.formulas import Value, elementwise_pullback
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import CONJ, EQUAL, ISNAN, WHERE
from cltensor._ops.reduce import mean, total
from cltensor._ops.scan import cumulative
from cltensor._ops.views import permute, reshape, select


def derive(
    op: Operation, operands: tuple[Any, ...], result: Node, is_wanted: list[bool]
) -> Pullback | None:
    if type(op) is Signature:
        return elementwise_pullback(op, operands, result, is_wanted)
    if type(op) is Reduce:
        return _reduction(op, operands[0], result)
    if type(op) is Concatenate:
        edges = accumulate([piece.shape[op.axis] for piece in operands], initial=0)
        keys = [along(op.axis, slice(*ends)) for ends in pairwise(edges)]
        return lambda upstream: [select(upstream, key) for key in keys]
    if type(op) is Matmul and op.window is None:
        return _product(operands[0], operands[1], is_wanted)
    return missing(type(op).__name__.lower())


def _reduction(op: Reduce, x: Node, result: Node) -> Pullback:
    axes, name = tuple(range(-op.axes, 0)), op.reducer.name
    shape = result.shape + (1,) * op.axes
    if name == "add":
        return lambda upstream: [reshape(upstream, shape)]
    if name == "multiply":
        return lambda upstream: [(Value(reshape(upstream, shape)) * _others(x, op.axes)).node]
    if name in ("max", "min", "nanmax", "nanmin"):
        extreme, nan_wins = reshape(result, shape), not name.startswith("nan")
        return lambda upstream: [_shared(reshape(upstream, shape), x, extreme, axes, nan_wins)]
    if name == "var":

        def pullback(upstream: Node) -> list[Node]:
            wide = cast(x, upstream.dtype)
            deviation = Value(wide) - Value(mean(wide, axes, keepdims=True))
            return [(deviation * (2 * Value(reshape(upstream, shape)))).node]

        return pullback
    return missing(name)


def _shared(upstream: Node, x: Node, extreme: Node, axes: tuple[int, ...], nan_wins: bool) -> Node:
    """`upstream` in equal parts for the elements that are the extreme."""

    def is_extreme() -> Node:  # Made twice, since that is cheaper than storing it.
        is_equal = Value(x).apply(EQUAL, extreme)
        return (is_equal | Value(x).apply(ISNAN) if nan_wins else is_equal).node

    count = total(is_extreme(), axes, compute_dtype(upstream.dtype), keepdims=True)
    return apply(WHERE, is_extreme(), (Value(upstream) / Value(count)).node, 0)


def _others(x: Node, axes: int) -> Value:
    """For each element, the product of the rest of its row. No division, so zeros are safe."""
    last = len(x.shape) - axes
    rows = reshape(cast(x, compute_dtype(x.dtype)), (*x.shape[:last], prod(x.shape[last:])))
    rows = apply(CONJ, rows) if x.dtype.kind == "c" else rows

    def before(rows: Node) -> Node:
        running = cumulative(rows, last, None, include_initial=True, is_product=True)
        return select(running, along(last, slice(-1)))

    backward = along(last, slice(None, None, -1))
    after = select(before(select(rows, backward)), backward)
    return Value(reshape((Value(before(rows)) * Value(after)).node, x.shape))


def _product(a: Node, b: Node, is_wanted: list[bool]) -> Pullback:
    dtype = a.dtype
    is_a_transposed, is_b_transposed = _is_transposed(a), _is_transposed(b)
    for_a, for_b = b if is_wanted[0] else None, a if is_wanted[1] else None

    def pullback(upstream: Node) -> list[Node | None]:
        g = cast(upstream, dtype)
        return [
            for_a and _multiplied(g, _transposed(for_a), is_a_transposed),
            for_b and _multiplied(_transposed(for_b), g, is_b_transposed),
        ]

    return pullback


def _multiplied(a: Node, b: Node, is_transposed: bool) -> Node:
    """`a @ b`, laid out as the operand that it is the gradient of."""
    return _transposed(matmul(_transposed(b), _transposed(a))) if is_transposed else matmul(a, b)


def _is_transposed(x: Node) -> bool:
    return min(x.shape[-2:]) > 1 and locate(x)[1].strides[-2] == 1


def _transposed(x: Node) -> Node:
    return permute(x, (*range(len(x.shape) - 2), -1, -2))
