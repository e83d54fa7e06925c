"""Normalisations and softmax."""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any, Literal

import cltensor as ct
from cltensor._core.shapes import check_axis
from cltensor._tensor import Tensor
from cltensor.nn import functional
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.registry import lowers

#: The dtype of the statistics. They are always in float32, or in float64 for such an input.
Stash = Literal[1]


@lowers("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    var: Tensor,
    *,
    epsilon: float,
    momentum: float,
    training_mode: int | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    images = x if x.ndim > 1 else x[:, None]
    # Before opset 14, a node is training if it has further outputs.
    if not (outputs > 1 if training_mode is None else training_mode):
        result = functional.batch_norm(images, mean, var, scale, bias, eps=epsilon)
        return (ct.reshape(result, x.shape),)
    axes = (0, *range(2, images.ndim))
    observed = ct.mean(widened(images), axis=axes), ct.var(widened(images), axis=axes)
    result = functional.batch_norm(images, *observed, scale, bias, eps=epsilon)
    running = [
        rounded(widened(old) * momentum + new * (1 - momentum), old)
        for old, new in zip((mean, var), observed, strict=True)
    ]
    return ct.reshape(result, x.shape), *running, *[rounded(each, x) for each in observed]


@lowers("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return functional.group_norm(x, x.shape[1], scale, bias, epsilon)


@lowers("GroupNormalization", since=21)
def group_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    *,
    epsilon: float,
    num_groups: int,
    stash_type: Stash = 1,
) -> Tensor:
    return functional.group_norm(x, num_groups, scale, bias, epsilon)


@lowers("GroupNormalization")
def group_norm_with_shared_weights(
    x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float, num_groups: int
) -> Tensor:
    scale, bias = (ct.repeat(each, x.shape[1] // max(each.size, 1)) for each in (scale, bias))
    return functional.group_norm(x, num_groups, scale, bias, epsilon)


@lowers("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: Stash,
    outputs: int,
) -> tuple[Tensor, ...]:
    axis, wide = check_axis(axis, x.ndim), widened(x)
    result = functional.layer_norm(wide, x.shape[axis:], eps=epsilon) * scale
    result = rounded(result if bias is None else result + bias, x)
    if outputs == 1:
        return (result,)
    axes = tuple(range(axis, x.ndim))
    mean, var = (moment(wide, axis=axes, keepdims=True) for moment in (ct.mean, ct.var))
    return result, ct.astype(mean, ct.float32), ct.astype(1 / ct.sqrt(var + epsilon), ct.float32)


@lowers("RMSNormalization")
def rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float, stash_type: Stash) -> Tensor:
    shape = x.shape[check_axis(axis, x.ndim) :]
    return rounded(functional.rms_norm(widened(x), shape, eps=epsilon) * scale, scale)


@lowers("MeanVarianceNormalization")
def mean_variance_norm(x: Tensor, *, axes: list[int], epsilon: float = 1e-9) -> Tensor:
    wide, chosen = widened(x), tuple(axes) or None
    mean, deviation = (moment(wide, axis=chosen, keepdims=True) for moment in (ct.mean, ct.std))
    return rounded((wide - mean) / (deviation + epsilon), x)


@lowers("LpNormalization")
def lp_norm(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    norm = ct.linalg.vector_norm(widened(x), axis=axis, keepdims=True, ord=p)
    return rounded(x / ct.where(norm == 0, 1, norm), x)


@lowers("LRN")
def local_response_norm(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    if size < 1:
        raise ValueError(f"size must be positive, not {size}")
    wide = widened(x)
    padded = functional.pad(wide, (0, 0) * (x.ndim - 2) + ((size - 1) // 2, size // 2))
    squares = (ct.square(padded[:, start : start + x.shape[1]]) for start in range(size))
    return rounded(wide / (bias + alpha / size * reduce(ct.add, squares)) ** beta, x)


def _hardmax(x: Tensor, axis: int) -> Tensor:
    if not x.size:
        return x
    indices = ct.reshape(ct.arange(x.shape[axis]), (-1,) + (1,) * (x.ndim - 1 - axis))
    return rounded(indices == ct.argmax(x, axis=axis, keepdims=True), x)


def _along_axis(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Any]:
    def lower(x: Tensor, *, axis: int) -> Tensor:
        return function(x, check_axis(axis, x.ndim))

    return lower


def _from_axis_on(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Any]:
    def lower(x: Tensor, *, axis: int) -> Tensor:
        axis = check_axis(axis, x.ndim)
        rows = ct.reshape(x, (*x.shape[:axis], prod(x.shape[axis:])))
        return ct.reshape(function(rows, axis), x.shape)

    return lower


for _operator, _function in (
    ("Hardmax", _hardmax),
    ("LogSoftmax", functional.log_softmax),
    ("Softmax", functional.softmax),
):
    lowers(_operator)(_from_axis_on(_function))
    lowers(_operator, since=13)(_along_axis(_function))
