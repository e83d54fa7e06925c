"""Eigenvalues and singular values, with their gradients, in the dtype that they are computed in.

The gradient of a vector divides by the gaps between values, so it is not finite where two are
equal. A complex vector has an arbitrary phase, on which the rules assume that nothing depends.
"""

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.journal import Pullback, differentiable, is_watched, without_gradient
from cltensor._core.dtypes import complex_dtype
from cltensor._ops.elementwise import apply, binary, cast
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.linalg.matrices import adjoint
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import ADD, DIVIDE, SUBTRACT, WHERE
from cltensor._ops.views import select
from cltensor.linalg import _hermitian, _singular
from cltensor.linalg._host import on_host
from cltensor.linalg._rules import (
    determined_part,
    first_columns,
    for_each_factor,
    is_diagonal,
    onto_lower_triangle,
    weighted_product,
)

_ACROSS, _DOWN = (..., None, slice(None)), (..., None)


@without_gradient
def eig(a: Node) -> tuple[Node, ...]:
    dtype = complex_dtype(a.dtype)
    return tuple(on_host(np.linalg.eig, a, dtype, dtype))


@without_gradient
def eigvals(a: Node) -> Node:
    return on_host(np.linalg.eigvals, a, complex_dtype(a.dtype))[0]


def _from_eigenvalues(upstream: Node, values: Node, vectors: Node) -> Node:
    return onto_lower_triangle(weighted_product(vectors, upstream, adjoint(vectors)))


def _from_eigenvectors(upstream: Node, values: Node, vectors: Node) -> Node:
    turn = _over_gaps(_minus_adjoint(matmul(adjoint(vectors), upstream)), values)
    return onto_lower_triangle(matmul(matmul(vectors, turn), adjoint(vectors)))


eigh = for_each_factor(_from_eigenvalues, _from_eigenvectors)(_hermitian.eigenpairs)


def eigvalsh(a: Node) -> Node:
    return eigh(a)[0] if is_watched(a) else _hermitian.eigenvalues(a)


def _minus_adjoint(x: Node) -> Node:
    return binary(SUBTRACT, x, adjoint(x))


def _over_gaps(x: Node, values: Node) -> Node:
    """`x[i, j] / (2 * (values[j] - values[i]))`, and zero on the diagonal."""
    gaps = 2 * (Value(select(values, _ACROSS)) - Value(select(values, _DOWN)))
    return _divided_off_diagonal(x, gaps.node)


def _divided_off_diagonal(x: Node, divisors: Node) -> Node:
    quotients = binary(DIVIDE, x, apply(WHERE, is_diagonal(x), 1.0, divisors))
    return apply(WHERE, is_diagonal(x), 0.0, quotients)


def _from_left_vectors(upstream: Node, u: Node, values: Node, vh: Node) -> Node:
    count = values.shape[-1]
    upstream = determined_part(upstream, count, "svd", "full_matrices=False")
    u, vh = first_columns(u, count), select(vh, (..., slice(count), slice(None)))
    within = matmul(adjoint(u), upstream)
    turn = _minus_adjoint(within)
    sums = (2 * (Value(select(values, _ACROSS)) + Value(select(values, _DOWN)))).node
    # The diagonal is a change of phase, which a real matrix lacks even where a value is zero.
    shear = binary(DIVIDE, turn, sums) if u.dtype.kind == "c" else _divided_off_diagonal(turn, sums)
    left = matmul(u, binary(ADD, _over_gaps(turn, values), shear))
    if u.shape[-2] > count:
        outside = binary(SUBTRACT, upstream, matmul(u, within))
        left = binary(ADD, left, binary(DIVIDE, outside, select(values, _ACROSS)))
    return matmul(left, vh)


def _from_singular_values(upstream: Node, u: Node, values: Node, vh: Node) -> Node:
    count = values.shape[-1]
    rows = select(vh, (..., slice(count), slice(None)))
    return weighted_product(first_columns(u, count), upstream, rows)


def _from_right_vectors(upstream: Node, u: Node, values: Node, vh: Node) -> Node:
    return adjoint(_from_left_vectors(adjoint(upstream), adjoint(vh), values, adjoint(u)))


svd = for_each_factor(_from_left_vectors, _from_singular_values, _from_right_vectors)(
    _singular.decompose
)


def singular_values(a: Node) -> Node:
    return svd(a, False)[1] if is_watched(a) else _singular.singular_values(a)


def _pseudo_inverse_rule(p: Node, a: Node, share: Operand) -> Pullback:
    """Takes the rank for constant, and the values that were dropped for zeros."""

    def pullback(upstream: Node) -> list[Node | None]:
        wide = cast(a, p.dtype)
        if a.shape[-2] >= a.shape[-1]:
            return [_from_tall_inverse(upstream, wide, p), None]
        return [adjoint(_from_tall_inverse(*map(adjoint, (upstream, wide, p)))), None]

    return pullback


def _from_tall_inverse(upstream: Node, a: Node, p: Node) -> Node:
    """Grouped so that no square is made of the longer side."""
    ph, gh = adjoint(p), adjoint(upstream)
    across, down = matmul(gh, matmul(p, ph)), matmul(ph, matmul(p, gh))
    gradient = (
        (Value(across) - Value(matmul(a, matmul(p, across))))
        + (Value(down) - Value(matmul(down, matmul(p, a))))
        - Value(matmul(ph, matmul(upstream, ph)))
    )
    return gradient.node


@differentiable(_pseudo_inverse_rule)
def pseudo_inverse(a: Node, share: Operand) -> Node:
    """Singular values at or below `share` of the largest are taken for zero."""
    u, values, vh = _singular.decompose(a, is_full=False)
    is_kept = _singular.is_significant(values, share)
    weights = apply(WHERE, is_kept, binary(DIVIDE, 1.0, values), 0.0)
    return weighted_product(adjoint(vh), weights, adjoint(u))
