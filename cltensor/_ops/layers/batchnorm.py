"""Folds a batch normalisation into the weights and bias of the layer before it."""

from functools import cache, lru_cache

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import DType, compute_dtype, promote, real_dtype
from cltensor._core.shapes import check_axis
from cltensor._ops.elementwise import call
from cltensor._ops.primitives import POW_MINUS_HALF, POW_MINUS_THREE_HALVES
from cltensor._ops.views import reshape


def batchnorm_fuse(
    weight: Node,
    mean: Node,
    var: Node,
    gamma: Node | None,
    beta: Node | None,
    bias: Node | None,
    epsilon: float,
    axis: int,
) -> tuple[Node, Node]:
    """The new weight and bias, each one operation that rounds once."""
    axis = check_axis(axis, len(weight.shape))
    channels = (weight.shape[axis],)
    named = {"mean": mean, "var": var, "gamma": gamma, "beta": beta, "bias": bias}
    dtypes = {weight.dtype}
    for name, vector in named.items():
        if vector is None:
            continue
        if vector.shape != channels:
            raise ValueError(
                f"batchnorm_fuse: {name} has shape {vector.shape}, but must have {channels}: one "
                f"value for each output channel, axis {axis} of the weight {weight.shape}"
            )
        if vector.dtype.kind == "c" and name in ("var", "gamma"):
            raise TypeError(f"batchnorm_fuse: {name} must be real, not {vector.dtype}")
        dtypes.add(vector.dtype)
    if not epsilon >= 0:
        raise ValueError(f"batchnorm_fuse: epsilon must not be negative, but is {epsilon}")
    bias_dtype = weight.dtype if bias is None else bias.dtype
    scaling, shifting = _signatures(weight.dtype, bias_dtype, frozenset(dtypes))

    epsilon = float(epsilon)
    per_channel = channels + (1,) * (len(weight.shape) - 1 - axis)
    spread_gamma = reshape(gamma, per_channel) if gamma else 1.0
    return (
        call(scaling, weight, spread_gamma, reshape(var, per_channel), epsilon),
        call(shifting, bias or 0.0, mean, gamma or 1.0, var, epsilon, beta or 0.0),
    )


@lru_cache(256)
def _signatures(weight: DType, bias: DType, every: frozenset[DType]) -> tuple[Signature, Signature]:
    for name, dtype in (("the weight", weight), ("bias", bias)):
        if dtype.kind not in "fc":
            raise TypeError(f"batchnorm_fuse: {name} must be floating-point, not {dtype}")
    wide = compute_dtype(promote([t for t in every if t.kind in "fc"], real_dtype(weight)))
    if wide.kind == "c" and not weight.kind == bias.kind == "c":
        raise TypeError("batchnorm_fuse: complex statistics need a complex weight and bias")
    return _scaling(wide, weight), _shifting(wide, bias)


def _narrowed(expression: str, wide: DType, dtype: DType) -> str:
    if wide.kind == "c" and wide != dtype:
        return f"convert_float2({expression})"
    return f"narrow_to_odd({expression})" if wide.itemsize == 4 * dtype.itemsize else expression


@cache
def _scaling(wide: DType, dtype: DType) -> Signature:
    operands = (wide, *[real_dtype(wide)] * 3)
    expression = _narrowed("$a * ($b / sqrt($c + $d))", wide, dtype)
    gradients = (
        lambda g, b, c, d: g * b * POW_MINUS_HALF(c + d),
        lambda g, a, c, d: g * a * POW_MINUS_HALF(c + d),
        lambda g, a, b, c, d: -0.5 * g * a * b * POW_MINUS_THREE_HALVES(c + d),
    )
    return Signature(
        "batchnorm_weight", operands, dtype, expression, is_costly=True, gradients=gradients
    )


@cache
def _shifting(wide: DType, dtype: DType) -> Signature:
    operands = (wide, wide, *[real_dtype(wide)] * 3, wide)
    expression = _narrowed("($a - $b) * ($c / sqrt($d + $e)) + $f", wide, dtype)
    gradients = (
        lambda g, c, d, e: g * c * POW_MINUS_HALF(d + e),
        lambda g, c, d, e: -g * c * POW_MINUS_HALF(d + e),
        lambda g, a, b, d, e: g * (a - b) * POW_MINUS_HALF(d + e),
        lambda g, a, b, c, d, e: -0.5 * g * (a - b) * c * POW_MINUS_THREE_HALVES(d + e),
        None,
        lambda g: g,
    )
    return Signature(
        "batchnorm_bias", operands, dtype, expression, is_costly=True, gradients=gradients
    )
