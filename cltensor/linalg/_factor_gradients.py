"""The factorisations of stacks, with their gradients.

Each rule is written with these same functions, so it can be differentiated in turn.
"""

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import Pullback, differentiable, is_watched, paused
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, constant
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.linalg import cholesky as _cholesky
from cltensor._ops.linalg import lu
from cltensor._ops.linalg import qr as _qr
from cltensor._ops.linalg.matrices import adjoint, conjugate
from cltensor._ops.matmul import matmul
from cltensor._ops.patterns import triangle
from cltensor._ops.primitives import ABS, ADD, MULTIPLY, NEGATIVE, SUBTRACT, WHERE
from cltensor._ops.reduce import extreme
from cltensor._ops.views import select
from cltensor.linalg._rules import (
    determined_part,
    first_columns,
    is_diagonal,
    lower_half,
    onto_lower_triangle,
    plus_adjoint,
)

_FOR_EACH_MATRIX = (..., None, None)


def _solve_rule(x: Node, a: Node, b: Node, is_upper: bool = False) -> Pullback:
    solution = x if is_watched(a) else None

    def pullback(upstream: Node) -> list[Node | None]:
        if is_upper:  # Reversing its rows and columns makes the adjoint upper triangular again.
            flipped = select(adjoint(a), (..., slice(None, None, -1), slice(None, None, -1)))
            for_b = _upside_down(solve(flipped, _upside_down(upstream), is_upper))
        else:
            for_b = solve(adjoint(a), upstream)
        if solution is None:
            return [None, for_b]
        for_a = apply(NEGATIVE, matmul(for_b, adjoint(solution)))
        return [triangle(for_a, 0, is_lower=False) if is_upper else for_a, for_b]

    return pullback


@differentiable(_solve_rule)
def solve(a: Node, b: Node, is_upper: bool = False) -> Node:
    return lu.solve(a, b, "solve", is_upper)


def _upside_down(x: Node) -> Node:
    return select(x, (..., slice(None, None, -1), slice(None)))


def _inverse_rule(x: Node, a: Node, name: str) -> Pullback:
    return lambda upstream: [apply(NEGATIVE, matmul(matmul(adjoint(x), upstream), adjoint(x)))]


@differentiable(_inverse_rule)
def inverse(a: Node, name: str) -> Node:
    return lu.solve(a, None, name)


def _cholesky_rule(factor: Node, a: Node, is_upper: bool) -> Pullback:
    def pullback(upstream: Node) -> list[Node]:
        u, for_lower = (factor, adjoint(upstream)) if is_upper else (adjoint(factor), upstream)
        half_solved = solve(u, lower_half(matmul(u, for_lower)), is_upper=True)
        gradient = onto_lower_triangle(solve(u, adjoint(half_solved), is_upper=True))
        return [adjoint(gradient) if is_upper else gradient]

    return pullback


cholesky = differentiable(_cholesky_rule)(_cholesky.cholesky)


def _determinant_rule(result: Node, a: Node) -> Pullback:
    return lambda upstream: [
        binary(MULTIPLY, select(upstream, _FOR_EACH_MATRIX), adjoint(_adjugate(a)))
    ]


@differentiable(_determinant_rule)
def determinant(a: Node) -> Node:
    return lu.determinants(a)[0]


def _adjugate(a: Node) -> Node:
    """`det(a) * inv(a)`, which has a finite limit at a singular matrix.

    It is accurate there too if both come from one triangle, so that a tiny pivot cancels. A zero
    pivot is moved by a rounding error.
    """
    if 0 in a.shape:
        return a
    q, r = qr(a, a.shape[-1])
    limits = np.finfo(a.dtype)
    with paused():
        largest = Value(extreme(apply(ABS, r), (-2, -1), keepdims=True, is_max=True))
        is_moved = Value(is_diagonal(r)) & (Value(r) == 0)
        shift = apply(
            WHERE, is_moved.node, (largest * float(limits.eps) + float(limits.tiny)).node, 0
        )
    r = binary(ADD, r, shift)
    scale = binary(MULTIPLY, determinant(q), determinant(r))
    return binary(MULTIPLY, select(scale, _FOR_EACH_MATRIX), solve(r, adjoint(q), is_upper=True))


def _signed_logarithm_rule(result: tuple[Node, Node], a: Node) -> Pullback:
    sign = result[0]

    def pullback(upstream: tuple[Node, Node]) -> list[Node]:
        scale = Value(upstream[1])
        if a.dtype.kind == "c":  # The sign turns with the imaginary part of the logarithm.
            turn = binary(MULTIPLY, upstream[0], conjugate(sign))
            scale += (Value(turn) - Value(conjugate(turn))) / 2
        inverted = adjoint(inverse(a, "the gradient of slogdet"))
        return [binary(MULTIPLY, select(scale.node, _FOR_EACH_MATRIX), inverted)]

    return pullback


@differentiable(_signed_logarithm_rule)
def signed_logarithm(a: Node) -> tuple[Node, Node]:
    """The signs of the determinants, and the logarithms of their moduli."""
    return lu.determinants(a)[1:]


def _qr_rule(result: tuple[Node, Node], a: Node, q_columns: int) -> Pullback:
    count, rows, columns = a.shape
    steps, dtype, device = min(rows, columns), a.dtype, a.device

    def pullback(upstream: tuple[Node, Node]) -> list[Node]:
        if not count * steps:
            return [constant(0, (count, rows, columns), dtype, device)]
        q, for_q = first_columns(result[0], steps), upstream[0]
        for_q = determined_part(for_q, steps, "qr", "mode='reduced'")
        r, for_r = (select(x, (..., slice(steps), slice(None))) for x in (result[1], upstream[1]))
        # Past a square, R is `Q^H @ a`. Those columns add to the gradient of Q.
        for_rest = select(for_r, (..., slice(steps, None)))
        if columns > steps:
            rest = matmul(q, select(r, (..., slice(steps, None))))
            for_q = binary(ADD, for_q, matmul(rest, adjoint(for_rest)))
        r, for_r = first_columns(r, steps), first_columns(for_r, steps)
        mixing = binary(SUBTRACT, matmul(r, adjoint(for_r)), matmul(adjoint(for_q), q))
        scaled = binary(ADD, for_q, matmul(q, plus_adjoint(lower_half(mixing))))
        gradient = adjoint(solve(r, adjoint(scaled), is_upper=True))
        return [concatenate([gradient, matmul(q, for_rest)], -1) if columns > steps else gradient]

    return pullback


qr = differentiable(_qr_rule)(_qr.qr)
