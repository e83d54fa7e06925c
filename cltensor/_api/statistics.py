"""Statistical functions."""

from cltensor._core.dtypes import DType
from cltensor._core.shapes import Axes
from cltensor._ops import reduce
from cltensor._ops.elementwise import apply, cast
from cltensor._ops.primitives import SQRT
from cltensor._runtime.selection import check_dtype
from cltensor._tensor import Tensor, read, wrap

__all__ = ["max", "mean", "min", "prod", "std", "sum", "var"]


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
    """The product along `axis`. Integers are multiplied in 64 bits unless `dtype` says otherwise."""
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
