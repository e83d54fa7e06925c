"""Statistical functions."""

from cltensor._core.dtypes import DType
from cltensor._core.shapes import Axes
from cltensor._ops import reduce, scan
from cltensor._ops.elementwise import apply, cast
from cltensor._ops.primitives import SQRT
from cltensor._ops.views import reshape
from cltensor._runtime.selection import check_dtype
from cltensor._tensor import Tensor, read, wrap

__all__ = ["cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "std", "sum", "var"]


def cumulative_prod(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running product along `axis`, after a one if `include_initial`. See `cumulative_sum`."""
    return _cumulative(x, axis, dtype, include_initial, is_product=True)


def cumulative_sum(
    x: Tensor,
    /,
    *,
    axis: int | None = None,
    dtype: DType | None = None,
    include_initial: bool = False,
) -> Tensor:
    """The running sum along `axis`, after a zero if `include_initial`.

    Only a vector can do without `axis`. `dtype` is as in `sum`.
    """
    return _cumulative(x, axis, dtype, include_initial, is_product=False)


def max(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The largest element along `axis`; NaN if there is one."""
    return wrap(reduce.extreme(read(x), axis, keepdims, is_max=True))


def mean(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean along `axis`."""
    return wrap(reduce.mean(read(x), axis, keepdims))


def min(x: Tensor, /, *, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The smallest element along `axis`; NaN if there is one."""
    return wrap(reduce.extreme(read(x), axis, keepdims, is_max=False))


def prod(
    x: Tensor, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The product along `axis`. Integers multiply in 64 bits unless `dtype` says otherwise."""
    return wrap(reduce.total(read(x), axis, _checked(dtype, x), keepdims, is_product=True))


def std(
    x: Tensor, /, *, axis: Axes = None, correction: int | float = 0.0, keepdims: bool = False
) -> Tensor:
    """The standard deviation along `axis`: the square root of `var`."""
    root = apply(SQRT, reduce.variance(read(x), axis, correction, keepdims))
    return wrap(cast(root, reduce.statistic_dtype(read(x))))


def sum(
    x: Tensor, /, *, axis: Axes = None, dtype: DType | None = None, keepdims: bool = False
) -> Tensor:
    """The sum along `axis`. Integers are added in 64 bits unless `dtype` says otherwise."""
    return wrap(reduce.total(read(x), axis, _checked(dtype, x), keepdims))


def var(
    x: Tensor, /, *, axis: Axes = None, correction: int | float = 0.0, keepdims: bool = False
) -> Tensor:
    """The variance along `axis`: the sum of squared deviations over `n - correction`."""
    node = read(x)
    return wrap(
        cast(reduce.variance(node, axis, correction, keepdims), reduce.statistic_dtype(node))
    )


def _checked(dtype: DType | None, x: Tensor) -> DType | None:
    return None if dtype is None else check_dtype(dtype, x.device)


def _cumulative(
    x: Tensor, axis: int | None, dtype: DType | None, include_initial: bool, is_product: bool
) -> Tensor:
    node = read(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"a running total over a tensor of shape {x.shape} needs an axis")
    node = reshape(node, node.shape or (1,))
    axis = 0 if axis is None else axis
    return wrap(scan.cumulative(node, axis, _checked(dtype, x), bool(include_initial), is_product))
