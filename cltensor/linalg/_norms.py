"""Norms of vectors and matrices."""

from math import inf
from typing import Literal

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import is_watched
from cltensor._core.dtypes import compute_dtype, real_dtype
from cltensor._core.shapes import Axes
from cltensor._ops import reduce
from cltensor._ops.arithmetic import power
from cltensor._ops.elementwise import apply, binary, cast
from cltensor._ops.primitives import (
    ABS,
    ADD,
    EQUAL,
    IMAG,
    NOT_EQUAL,
    POW,
    REAL,
    SQRT,
    SQUARE,
    WHERE,
)
from cltensor._tensor import Tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.linalg._operands import finished, floating, read_matrices
from cltensor.linalg._spectral_gradients import singular_values

#: Each of these matrix norms is a vector norm, of this order, of the singular values.
_SPECTRAL_ORDERS: dict[float | str, float] = {2: inf, -2: -inf, "nuc": 1}


@memoised
def matrix_norm(
    x: Tensor, /, *, keepdims: bool = False, ord: int | float | Literal["fro", "nuc"] | None = "fro"
) -> Tensor:
    """A norm of each matrix.

    `ord` is "fro" for the root of the sum of squares; 1 or -1 for the largest or smallest sum of
    moduli in a column; inf or -inf for the same in a row; 2 or -2 for the largest or smallest
    singular value; or "nuc" for their sum. The last three use the host.
    """
    a = floating(read_matrices(x, "matrix_norm"))
    if ord is None or ord == "fro":
        norm = _norm(a, (-2, -1), False, 2)
    elif ord in _SPECTRAL_ORDERS:
        norm = _norm(singular_values(a), -1, False, _SPECTRAL_ORDERS[ord])
    elif ord in (1, -1, inf, -inf):
        sums = _norm(a, -2 if ord in (1, -1) else -1, False, 1)
        norm = _norm(sums, -1, False, inf if ord in (1, inf) else -inf)
    else:
        raise ValueError(
            f"matrix_norm: ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, not {ord!r}"
        )
    return finished(norm, a.shape[:-2] + ((1, 1) if keepdims else ()), real_dtype(a.dtype))


@memoised
def vector_norm(
    x: Tensor,
    /,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    ord: int | float = 2,
) -> Tensor:
    """`sum(abs(x) ** ord) ** (1 / ord)` along `axis`.

    An `ord` of inf or -inf gives the largest or smallest modulus, and 0 counts nonzero elements.
    The gradient of a zero vector is zero.
    """
    if isinstance(ord, str):
        raise ValueError(f"vector_norm: ord must be a number, not {ord!r}")
    a = floating(read(x))
    return wrap(cast(_norm(a, axis, keepdims, float(ord)), real_dtype(a.dtype)))


def _norm(x: Node, axis: Axes, keepdims: bool, order: float) -> Node:
    """In the dtype that it is computed in: the caller rounds it."""
    x = cast(x, compute_dtype(x.dtype))
    if order == 0:
        return reduce.total(binary(NOT_EQUAL, x, 0), axis, None, keepdims)
    if order == 2:
        return _power(reduce.total(_squared_modulus(x), axis, None, keepdims), 0.5)
    sizes = apply(ABS, x)
    if order == -inf or (order == inf and 0 not in x.shape):
        return reduce.extreme(sizes, axis, keepdims, is_max=order > 0)
    if order in (1, inf):  # With no elements, the largest is 0, as the sum is.
        return reduce.total(sizes, axis, None, keepdims)
    return _power(reduce.total(_power(sizes, order), axis, None, keepdims), 1 / order)


def _power(x: Node, exponent: float) -> Node:
    """`x ** exponent` for `x >= 0`, with a gradient of zero at zero, where it may be infinite."""

    def raised(base: Node) -> Node:
        return apply(SQRT, base) if exponent == 0.5 else power(POW, base, exponent)

    if not is_watched(x):
        return raised(x)
    is_zero = binary(EQUAL, x, 0)
    elsewhere = raised(apply(WHERE, is_zero, 1.0, x))
    return apply(WHERE, is_zero, 0.0 if exponent > 0 else inf, elsewhere)


def _squared_modulus(x: Node) -> Node:
    if x.dtype.kind != "c":
        return apply(SQUARE, x)
    return binary(ADD, apply(SQUARE, apply(REAL, x)), apply(SQUARE, apply(IMAG, x)))
