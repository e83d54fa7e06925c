"""Statistical functions.

Beyond the standard, they take NumPy's arguments in NumPy's order: `out` receives the result,
`where` chooses the elements that count, and `initial` is one more element.
"""

from math import nan
from typing import Any

from cltensor._api.arguments import deliver, mask, masked, node_of
from cltensor._compiler.graph import Node
from cltensor._core.dtypes import DType, complex_dtype, compute_dtype, real_dtype
from cltensor._core.shapes import Axes
from cltensor._ops import reduce, scan
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.primitives import (
    ABS,
    ADD,
    DIVIDE,
    GREATER,
    MAXIMUM,
    MINIMUM,
    MULTIPLY,
    SQRT,
    SQUARE,
    SUBTRACT,
    WHERE,
)
from cltensor._ops.views import reshape
from cltensor._runtime.selection import check_dtype, default_real
from cltensor._tensor import Tensor, TensorLike
from cltensor._tensor.conversion import check_keeps_imaginary, from_data
from cltensor._tensor.memoise import memoised

__all__ = ["cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var"]


def cumulative_prod(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along `axis`, after a one if `include_initial`. See `cumulative_sum`."""
    return deliver(_cumulative(node_of(x), axis, dtype, include_initial, is_product=True), out)


def cumulative_sum(
    x: TensorLike,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along `axis`, after a zero if `include_initial`.

    Only a vector can do without `axis`. `dtype` is as in `sum`.
    """
    return deliver(_cumulative(node_of(x), axis, dtype, include_initial, is_product=False), out)


@memoised
def max(
    x: TensorLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """The largest element along `axis`; NaN if there is one. `where` needs `initial`."""
    return deliver(_extreme(node_of(x), axis, keepdims, initial, where, is_max=True), out)


@memoised
def mean(
    x: TensorLike,
    /,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
) -> Tensor:
    """The arithmetic mean along `axis`."""
    node = node_of(x) if dtype is None else _converted(node_of(x), dtype)
    if where is True:
        result = reduce.mean(node, axis, keepdims)
    else:
        result = cast(_mean_where(node, axis, keepdims, where), _floating(node))
    return deliver(result if dtype is None else cast(result, node.dtype), out)


@memoised
def min(
    x: TensorLike,
    /,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """The smallest element along `axis`; NaN if there is one. `where` needs `initial`."""
    return deliver(_extreme(node_of(x), axis, keepdims, initial, where, is_max=False), out)


@memoised
def prod(
    x: TensorLike,
    /,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """The product along `axis`. Integers multiply in 64 bits unless `dtype` says otherwise."""
    return deliver(_total(node_of(x), axis, dtype, keepdims, initial, where, True), out)


@memoised
def std(
    x: TensorLike,
    /,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    correction: int | float = 0.0,
) -> Tensor:
    """The standard deviation along `axis`: the square root of `var`."""
    node = node_of(x) if dtype is None else _converted(node_of(x), dtype)
    root = apply(SQRT, _variance(node, axis, ddof, correction, keepdims, where))
    return deliver(cast(root, reduce.statistic_dtype(node)), out)


@memoised
def sum(
    x: TensorLike,
    /,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Any = None,
    where: TensorLike = True,
) -> Tensor:
    """The sum along `axis`. Integers are added in 64 bits unless `dtype` says otherwise."""
    return deliver(_total(node_of(x), axis, dtype, keepdims, initial, where, False), out)


@memoised
def var(
    x: TensorLike,
    /,
    axis: Axes = None,
    dtype: DType | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: TensorLike = True,
    correction: int | float = 0.0,
) -> Tensor:
    """The variance along `axis`: the sum of squared deviations over `n - correction`.

    `ddof` is NumPy's name for `correction`.
    """
    node = node_of(x) if dtype is None else _converted(node_of(x), dtype)
    result = _variance(node, axis, ddof, correction, keepdims, where)
    return deliver(cast(result, reduce.statistic_dtype(node)), out)


def _converted(x: Node, dtype: DType) -> Node:
    """`x` for a statistic of `dtype`. A real one sets the precision of complex values."""
    dtype = check_dtype(dtype, x.device)
    if x.dtype.kind == "c" and dtype.kind == "f":
        dtype = complex_dtype(dtype)
    check_keeps_imaginary(x.dtype, dtype)
    return cast(x, dtype)


def _floating(x: Node) -> DType:
    return x.dtype if x.dtype.kind in "fc" else default_real(x.device)


def _total(
    x: Node,
    axis: Axes,
    dtype: DType | None,
    keepdims: bool,
    initial: Any,
    where: TensorLike,
    is_product: bool,
) -> Node:
    dtype = None if dtype is None else check_dtype(dtype, x.device)
    x = x if where is True else masked(x, where, is_product)
    result = reduce.total(x, axis, dtype, keepdims, is_product)
    if initial is None:
        return result
    return binary(
        MULTIPLY if is_product else ADD, result, from_data(initial, result.dtype, x.device)
    )


def _extreme(
    x: Node, axis: Axes, keepdims: bool, initial: Any, where: TensorLike, is_max: bool
) -> Node:
    if initial is None:
        if where is not True:
            raise ValueError("an extreme with where needs initial, in case no element is chosen")
        return reduce.extreme(x, axis, keepdims, is_max)
    start, rows = from_data(initial, x.dtype, x.device), reduce.Rows(x, axis, keepdims)
    if not rows.length:
        return copy(start, shape=rows.shape)
    found = reduce.extreme(masked(x, where, start), axis, keepdims, is_max)
    return binary(MAXIMUM if is_max else MINIMUM, found, start)


def _count(x: Node, axis: Axes, keepdims: bool, where: TensorLike) -> Node:
    """How many elements `where` chooses, in the precision that `x`'s statistics are computed in."""
    dtype = real_dtype(compute_dtype(_floating(x)))
    return reduce.total(mask(where, x.shape, x.device), axis, dtype, keepdims)


def _mean_where(x: Node, axis: Axes, keepdims: bool, where: TensorLike) -> Node:
    total = reduce.total(masked(x, where, False), axis, compute_dtype(_floating(x)), keepdims)
    return binary(DIVIDE, total, _count(x, axis, keepdims, where))


def _variance(
    x: Node, axis: Axes, ddof: float, correction: float, keepdims: bool, where: TensorLike
) -> Node:
    if ddof and correction:
        raise ValueError("ddof and correction mean the same: pass only one")
    correction = float(ddof or correction)
    if where is True:
        return reduce.variance(x, axis, correction, keepdims)
    gaps = masked(binary(SUBTRACT, x, _mean_where(x, axis, True, where)), where, False)
    squares = apply(SQUARE, apply(ABS, gaps) if x.dtype.kind == "c" else gaps)
    freedom = binary(SUBTRACT, _count(x, axis, keepdims, where), correction)
    freedom = apply(WHERE, binary(GREATER, freedom, 0), freedom, nan)
    return binary(DIVIDE, reduce.total(squares, axis, None, keepdims), freedom)


def _cumulative(
    x: Node, axis: int | None, dtype: DType | None, include_initial: bool, is_product: bool
) -> Node:
    if axis is None and len(x.shape) > 1:
        raise ValueError(f"a running total over a tensor of shape {x.shape} needs an axis")
    dtype = None if dtype is None else check_dtype(dtype, x.device)
    x, axis = reshape(x, x.shape or (1,)), 0 if axis is None else axis
    return scan.cumulative(x, axis, dtype, bool(include_initial), is_product)
