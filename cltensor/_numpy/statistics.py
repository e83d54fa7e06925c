"""Running totals, weighted means, correlations and finite differences."""

from typing import Any

from cltensor._api.arguments import store, tensor, tensors
from cltensor._api.creation import full_like
from cltensor._api.data_types import result_type
from cltensor._api.elementwise import sqrt
from cltensor._api.manipulation import broadcast_to, concat, moveaxis
from cltensor._api.statistics import cumulative_prod, cumulative_sum
from cltensor._api.utility import diff
from cltensor._core.dtypes import SCALAR_TYPES, DType
from cltensor._core.shapes import Axes, check_axes
from cltensor._numpy.common import floating, guarded, promoted, widened
from cltensor._numpy.shapes import atleast_2d
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, TensorLike, as_tensor
from cltensor._tensor.memoise import memoised

__all__ = ["average", "corrcoef", "cov", "cumprod", "cumsum", "gradient", "ptp", "trapezoid"]


def cumsum(
    a: TensorLike, axis: int | None = None, dtype: DType | None = None, out: Tensor | None = None
) -> Tensor:
    """The running sum along `axis`, or of all the elements in C order."""
    x = tensor(a).reshape(-1) if axis is None else a
    return cumulative_sum(x, axis=axis, dtype=dtype, out=out)


def cumprod(
    a: TensorLike, axis: int | None = None, dtype: DType | None = None, out: Tensor | None = None
) -> Tensor:
    """The running product along `axis`, or of all the elements in C order."""
    x = tensor(a).reshape(-1) if axis is None else a
    return cumulative_prod(x, axis=axis, dtype=dtype, out=out)


@memoised
def ptp(
    a: TensorLike, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False
) -> Tensor:
    """The largest element along `axis` minus the smallest."""
    x = tensor(a)
    return store(x.max(axis, keepdims=keepdims) - x.min(axis, keepdims=keepdims), out)


@memoised
def average(
    a: TensorLike,
    axis: Axes = None,
    weights: "TensorLike | None" = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean along `axis`, by `weights` of `a`'s shape or of that of the axes.

    With `returned`, the result is that and the sum of the weights. If the sum is zero, reading the
    result raises `ZeroDivisionError`.
    """
    if weights is None:
        x = tensor(a)
        result = x.mean(axis, keepdims=keepdims)
        return (result, full_like(result, x.size / max(result.size, 1))) if returned else result
    x, shares = tensors((a, weights))
    if shares.shape != x.shape:
        axes = check_axes(axis, x.ndim)
        if shares.shape != tuple([x.shape[one] for one in axes]):
            raise ValueError(f"weights of shape {shares.shape} do not fit axis {axis} of {x.shape}")
        shares = moveaxis(shares[(..., *[None] * (x.ndim - len(axes)))], range(len(axes)), axes)
    x, shares = promoted(floating(x), shares)
    total = widened(shares).sum(axis, keepdims=keepdims)
    result = (widened(x) * shares).sum(axis, keepdims=keepdims) / total
    result = guarded(result, total != 0, ZeroDivisionError, "the weights sum to zero").astype(
        x.dtype
    )
    return (result, broadcast_to(total, result.shape).astype(x.dtype)) if returned else result


def cov(
    m: TensorLike,
    y: "TensorLike | None" = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: float | None = None,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """The covariances of the rows of `m` and `y`, or of their columns without `rowvar`.

    Sums are divided by the number of observations less `ddof`, which is by default 1, or 0 with
    `bias`. They are computed in `dtype`, by default at least the default real one.
    """
    given = tensors([m] if y is None else [m, y])
    if any(x.ndim > 2 for x in given):
        raise ValueError(f"cov takes vectors and matrices, not shapes {[x.shape for x in given]}")
    rows = [atleast_2d(x) if rowvar or x.ndim < 2 else x.T for x in given]
    dtype = result_type(*rows, default_real(rows[0].device)) if dtype is None else dtype
    x = widened((rows[0] if y is None else concat(rows)).astype(dtype, copy=False))
    freedom = max(x.shape[1] - (int(not bias) if ddof is None else ddof), 0)
    gaps = x - x.mean(1, keepdims=True)
    products = gaps @ (gaps.conj() if gaps.dtype.kind == "c" else gaps).T
    return (products / freedom).astype(dtype, copy=False).squeeze()


def corrcoef(
    x: TensorLike,
    y: "TensorLike | None" = None,
    rowvar: bool = True,
    *,
    dtype: DType | None = None,
) -> Tensor:
    """Pearson's correlation coefficients of the variables that `cov` would take."""
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    deviations = sqrt(covariances.diagonal().real)
    result = covariances / deviations[:, None] / deviations
    return result if result.dtype.kind == "c" else result.clip(-1, 1)


@memoised
def trapezoid(
    y: TensorLike, x: "TensorLike | None" = None, dx: TensorLike = 1.0, axis: int = -1
) -> Tensor:
    """The trapezoidal rule's integral along `axis`, over the points `x` or in steps of `dx`."""
    if x is not None:
        y, x = tensors((y, x))
        dx = diff(x) if x.ndim == 1 else moveaxis(diff(x, axis=axis), axis, -1)
    values = moveaxis(y, axis, -1)
    return ((values[..., 1:] + values[..., :-1]) * dx / 2.0).sum(-1)


def gradient(f: TensorLike, *varargs: TensorLike, axis: Axes = None, edge_order: int = 1) -> Any:
    """The slope of the samples `f` along each axis, by central differences: a tensor or a tuple.

    `varargs` has one spacing for all the axes, or for each a spacing or the coordinates. At the
    ends, differences are one-sided and of `edge_order`, 1 or 2. To differentiate code, see `grad`.
    """
    values = floating(f)
    axes = check_axes(axis, values.ndim)
    spacings = list(varargs or [1.0])
    if len(spacings) == 1 and not getattr(spacings[0], "ndim", type(spacings[0]) in (list, tuple)):
        spacings *= len(axes)
    if len(spacings) != len(axes):
        raise TypeError(f"gradient along {len(axes)} axes cannot take {len(varargs)} spacings")
    if edge_order not in (1, 2):
        raise ValueError(f"edge_order must be 1 or 2, not {edge_order}")
    slopes = [
        moveaxis(_slope(moveaxis(widened(values), one, 0), spacing, edge_order), 0, one)
        for one, spacing in zip(axes, spacings, strict=True)
    ]
    slopes = [slope.astype(values.dtype, copy=False) for slope in slopes]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Tensor, spacing: Any, edge_order: int) -> Tensor:
    """`gradient` along the first axis."""
    if len(f) <= edge_order:
        raise ValueError(f"edge_order {edge_order} needs {edge_order + 1} samples, not {len(f)}")
    spacing = spacing if type(spacing) in SCALAR_TYPES else floating(as_tensor(spacing, f.device))
    if not getattr(spacing, "ndim", 0):
        inner = (f[2:] - f[:-2]) / (2.0 * spacing)
        first_steps = last_steps = [spacing] * 2
    elif spacing.shape == f.shape[:1]:
        steps = diff(spacing)[(..., *[None] * (f.ndim - 1))]
        behind, ahead = steps[:-1], steps[1:]
        inner = (f[1:-1] - f[:-2]) * (ahead / behind) + (f[2:] - f[1:-1]) * (behind / ahead)
        inner = inner / (behind + ahead)
        first_steps, last_steps = [steps[:1], steps[1:2]], [steps[-1:], steps[-2:-1]]
    else:
        raise ValueError(f"coordinates of shape {spacing.shape} do not fit {len(f)} samples")
    first = _slope_at_start(f, first_steps, edge_order)
    return concat([first, inner, -_slope_at_start(f[::-1], last_steps, edge_order)])


def _slope_at_start(f: Tensor, steps: list[Any], order: int) -> Tensor:
    """That of the line through the first two samples, or of the parabola through three."""
    near: Tensor = (f[1:2] - f[:1]) / steps[0]
    if order == 1:
        return near
    far = (f[2:3] - f[1:2]) / steps[1]
    return near - (far - near) * (steps[0] / (steps[0] + steps[1]))  # type: ignore[no-any-return]
