"""What the gradient rules of the factorisations and spectra share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec

from cltensor._compiler import journal
from cltensor._compiler.graph import Node
from cltensor._ops.elementwise import apply, binary
from cltensor._ops.indexing.gather import require
from cltensor._ops.linalg.matrices import adjoint
from cltensor._ops.matmul import matmul
from cltensor._ops.patterns import beside_diagonal, triangle
from cltensor._ops.primitives import ADD, EQUAL, MULTIPLY, WHERE
from cltensor._ops.reduce import every
from cltensor._ops.views import select
from cltensor.linalg._operands import checked

Parameters = ParamSpec("Parameters")
Factorisation = Callable[Concatenate[Node, Parameters], Sequence[Node]]


def for_each_factor(
    *rules: Callable[..., Node],
) -> Callable[[Factorisation[Parameters]], Factorisation[Parameters]]:
    """Gives a factorisation of `a` a rule for each factor: `rule(upstream, *factors)`.

    A factor that nothing uses then costs nothing, and cannot spoil the gradient where its own
    derivative is infinite, as an eigenvector's is at a repeated eigenvalue.
    """

    def decorate(function: Factorisation[Parameters]) -> Factorisation[Parameters]:
        @functools.wraps(function)
        def decorated(
            a: Node, /, *args: Parameters.args, **kwargs: Parameters.kwargs
        ) -> Sequence[Node]:
            if not journal.is_watched(a):
                return function(a, *args, **kwargs)
            with journal.paused():
                factors = list(function(a, *args, **kwargs))
            for number, rule in enumerate(rules):

                def pullback(upstream: Node, rule: Any = rule) -> list[Node]:
                    return [rule(upstream, *factors)]

                factors[number] = journal.noted(factors[number], [a], lambda _: pullback)
            return factors

        return decorated

    return decorate


def is_diagonal(x: Node) -> Node:
    return beside_diagonal(EQUAL, x.shape[-2:], 0, x.device)


def lower_half(x: Node) -> Node:
    """The lower triangle, with half the diagonal. A Hermitian `x` is this plus its adjoint."""
    return apply(WHERE, is_diagonal(x), binary(MULTIPLY, x, 0.5), triangle(x, 0, is_lower=True))


def plus_adjoint(x: Node) -> Node:
    return binary(ADD, x, adjoint(x))


def onto_lower_triangle(gradient: Node) -> Node:
    """The gradient of a triangle, from that of the Hermitian matrix that it stands for."""
    return lower_half(plus_adjoint(gradient))


def weighted_product(left: Node, weights: Node, right: Node) -> Node:
    """`left @ diag(weights) @ right`."""
    return matmul(binary(MULTIPLY, left, select(weights, (..., None, slice(None)))), right)


def first_columns(x: Node, count: int) -> Node:
    return select(x, (..., slice(count)))


def determined_part(upstream: Node, count: int, name: str, fix: str) -> Node:
    """The first `count` columns of a basis's gradient. The rest of the basis is arbitrary."""
    if upstream.shape[-1] == count:
        return upstream
    is_zero = binary(EQUAL, select(upstream, (..., slice(count, None))), 0)
    message = f"{name}: the vectors that only complete a basis have no gradient; use {fix}"
    is_unused = require(every(is_zero, None, False, is_all=True), NotImplementedError, message)
    return apply(WHERE, checked(is_unused), first_columns(upstream, count), 0.0)
