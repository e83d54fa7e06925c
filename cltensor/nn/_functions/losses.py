"""Losses. Each has the dtype of its input, and rounds to it once."""

from typing import Literal, TypeAlias

from cltensor._api import statistics
from cltensor._api.data_types import astype
from cltensor._api.searching import where
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import DType, bool_, int64
from cltensor._core.shapes import broadcast_shapes
from cltensor._ops.elementwise import apply, binary, call, cast
from cltensor._ops.gather import require
from cltensor._ops.primitives import EQUAL, WHERE
from cltensor._ops.reduce import total
from cltensor._ops.views import coordinate, reshape
from cltensor._tensor import Tensor, check_tensor, read, wrap
from cltensor.nn._functions.activations import log_softmax, logsigmoid
from cltensor.nn._functions.operands import read_real, read_shaped, widen

Reduction: TypeAlias = Literal["mean", "sum", "none"]

#: Whether the target `$a` is one of `$b` classes, or is `$c` and so to be ignored.
_IS_CLASS = Signature("is_class", (int64,) * 3, bool_, "((ulong)$a < (ulong)$b) | ($a == $c)")
_COUNTS = Signature("counts", (int64, bool_, int64), bool_, "$b & ($a != $c)")


def mse_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """`(input - target) ** 2`. The shapes must be equal, since broadcasting them is a mistake.

    Here and in the other losses, `reduction` is "mean", "sum" or "none".
    """
    x, dtype = _widened("mse_loss", input)
    return _reduced((x - _matching("mse_loss", x, target)) ** 2, reduction, dtype)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """`-weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))`.

    `p` is the sigmoid of `input`, but large logits do not overflow. The weights broadcast to the
    shape that `input` and `target` share.
    """
    name = "binary_cross_entropy_with_logits"
    x, dtype = _widened(name, input)
    share = _matching(name, x, target)
    for role, factor in (("weight", weight), ("pos_weight", pos_weight)):
        if factor is not None and broadcast_shapes(check_tensor(factor).shape, x.shape) != x.shape:
            raise ValueError(f"{name}: {role} {factor.shape} must broadcast to the input {x.shape}")
    positive = share if pos_weight is None else share * pos_weight
    losses = (share - 1) * logsigmoid(-x) - positive * logsigmoid(x)
    return _reduced(losses if weight is None else losses * weight, reduction, dtype)


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    *,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """Minus the logarithm of the target's probability under `softmax(input)`.

    `input` is (C,), (N, C) or (N, C, ...). `target` has an integer class for each place, or
    probabilities in the shape of `input`. `weight` has a factor for each class, and with integer
    targets a mean divides by the sum of their weights. A target of `ignore_index` does not count,
    and any other that is no class is an `IndexError` when a result is read. `label_smoothing` is
    the share of each target that is spread over all the classes.
    """
    name = "cross_entropy"
    x, dtype = _widened(name, input)
    if not x.ndim or not 0 <= label_smoothing <= 1:
        raise ValueError(
            f"{name} needs an axis of classes and a label_smoothing from 0 to 1, but got the shape "
            f"{x.shape} and {label_smoothing}"
        )
    axis = min(x.ndim - 1, 1)
    classes, spread = x.shape[axis], (x.shape[axis],) + (1,) * (x.ndim - 1 - axis)
    scores = log_softmax(x, axis)
    if weight is not None:
        factors = read_shaped(name, "weight", weight, (classes,), "one value for each class")
        weight = wrap(reshape(cast(factors, x.dtype), spread))
        scores = scores * weight
    even = label_smoothing / max(classes, 1)
    if check_tensor(target).dtype.kind == "f":
        shares = _matching(name, x, target) * (1 - label_smoothing) + even
        return _reduced(-statistics.sum(scores * shares, axis=axis), reduction, dtype)

    places = x.shape[:axis] + x.shape[axis + 1 :]
    if target.dtype.kind not in "iu":
        raise TypeError(f"{name}: targets must be integers or probabilities, not {target.dtype}")
    read_shaped(name, "target", target, places, f"one class for each place in the input {x.shape}")
    chosen = reshape(read(target), (*places[:axis], 1, *places[axis:]))
    message = f"{name}: a target is not one of the {classes} classes"
    is_valid = require(call(_IS_CLASS, read(target), classes, ignore_index), IndexError, message)
    counts = wrap(call(_COUNTS, read(target), is_valid, ignore_index))

    def at_target(values: Tensor) -> Tensor:  # Unlike a gather, this needs no scatter backward.
        is_target = binary(EQUAL, coordinate(x.shape, axis, x.device), chosen)
        return wrap(total(apply(WHERE, is_target, read(values), 0), axis, None, keepdims=False))

    losses = -at_target(scores)
    if label_smoothing:
        losses = losses * (1 - label_smoothing) - statistics.sum(scores, axis=axis) * even
    losses = where(counts, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction, dtype)
    sizes = counts if weight is None else where(counts, at_target(weight), 0)
    return astype(statistics.sum(losses) / statistics.sum(sizes, dtype=x.dtype), dtype, copy=False)


def _widened(name: str, input: Tensor) -> tuple[Tensor, DType]:
    x = read_real(name, input)
    return wrap(widen(x)), x.dtype


def _matching(name: str, x: Tensor, target: Tensor) -> Tensor:
    read_shaped(name, "target", target, x.shape, "that of the input")
    return astype(wrap(read_real(name, target)), x.dtype, copy=False)


def _reduced(losses: Tensor, reduction: Reduction, dtype: DType) -> Tensor:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    if reduction != "none":
        losses = statistics.mean(losses) if reduction == "mean" else statistics.sum(losses)
    return astype(losses, dtype, copy=False)
