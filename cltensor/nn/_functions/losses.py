"""Losses. Each has the dtype of its input, and rounds to it once."""

from functools import cache
from typing import Literal, TypeAlias

from cltensor._api import statistics
from cltensor._api.data_types import astype
from cltensor._api.searching import where
from cltensor._compiler.graph import Node
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Reducer, Signature
from cltensor._core.dtypes import C_TYPES, DType, bool_, int64
from cltensor._core.shapes import Shape, broadcast_shapes
from cltensor._ops.elementwise import apply, binary, call, cast
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.indexing.gather import require
from cltensor._ops.primitives import EQUAL, WHERE
from cltensor._ops.reduce import Rows, total
from cltensor._ops.views import coordinate, reshape
from cltensor._tensor import Tensor, check_tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.activations import log_softmax, logsigmoid, softmax
from cltensor.nn._functions.operands import read_real, read_shaped, widen

Reduction: TypeAlias = Literal["mean", "sum", "none"]

#: Whether the target `$a` is one of `$b` classes, or is `$c` and so to be ignored.
_IS_CLASS = Signature("is_class", (int64,) * 3, bool_, "((ulong)$a < (ulong)$b) | ($a == $c)")
_COUNTS = Signature("counts", (int64, bool_, int64), bool_, "$b & ($a != $c)")


@memoised
def mse_loss(input: Tensor, target: Tensor, *, reduction: Reduction = "mean") -> Tensor:
    """`(input - target) ** 2`. The shapes must be equal, since broadcasting them is a mistake.

    Here and in the other losses, `reduction` is "mean", "sum" or "none".
    """
    x, dtype = _widened("mse_loss", input)
    return _reduced((x - _matching("mse_loss", x, target)) ** 2, reduction, dtype)


@memoised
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


@memoised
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
    if weight is not None:
        factors = read_shaped(name, "weight", weight, (classes,), "one value for each class")
        weight = wrap(reshape(cast(factors, x.dtype), spread))

    def expected(shares: Tensor | float) -> Tensor:
        weighted = shares if weight is None else shares * weight
        return -statistics.sum(log_softmax(x, axis) * weighted, axis=axis)

    even = label_smoothing / max(classes, 1)
    if check_tensor(target).dtype.kind == "f":
        shares = _matching(name, x, target) * (1 - label_smoothing) + even
        return _reduced(expected(shares), reduction, dtype)

    places = x.shape[:axis] + x.shape[axis + 1 :]
    if target.dtype.kind not in "iu":
        raise TypeError(f"{name}: targets must be integers or probabilities, not {target.dtype}")
    labels = read_shaped(
        name, "target", target, places, f"one class for each place in the input {x.shape}"
    )
    message = f"{name}: a target is not one of the {classes} classes"
    is_valid = require(call(_IS_CLASS, labels, classes, ignore_index), IndexError, message)
    sizes = counts = wrap(call(_COUNTS, labels, is_valid, ignore_index))
    losses = wrap(_surprise(read(x), labels, axis))
    if weight is not None:
        each = apply(WHERE, _is_target(x.shape, labels, axis), read(weight), 0)
        sizes = where(counts, wrap(total(each, axis, None, keepdims=False)), 0)
        losses = losses * sizes
    if label_smoothing:
        losses = losses * (1 - label_smoothing) + expected(even)
    losses = where(counts, losses, 0)
    if reduction != "mean":
        return _reduced(losses, reduction, dtype)
    return astype(statistics.sum(losses) / statistics.sum(sizes, dtype=x.dtype), dtype, copy=False)


def _is_target(shape: Shape, labels: Node, axis: int) -> Node:
    """A comparison, which unlike a gather needs no scatter backward."""
    return binary(EQUAL, coordinate(shape, axis, labels.device), _across(labels, axis))


def _across(x: Node, axis: int) -> Node:
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def _surprise_rule(result: Node, x: Node, labels: Node, axis: int) -> Pullback:
    def pullback(upstream: Node) -> list[Node]:
        odds = Value(read(softmax(wrap(x), axis)))
        misses = odds - Value(_is_target(x.shape, labels, axis))
        return [(misses * Value(_across(upstream, axis))).node]

    return pullback


@differentiable(_surprise_rule)
def _surprise(x: Node, labels: Node, axis: int) -> Node:
    """`-log_softmax(x)` at `labels`, in one pass over `x`."""
    rows = Rows(x, axis, keepdims=False)
    is_target = _is_target(rows.x.shape, labels, len(labels.shape))
    return rows.fold(_surprise_reducer(x.dtype), rows.x, is_target, empty=0)


@cache
def _surprise_reducer(dtype: DType) -> Reducer:
    """The state is (peak, sum of `exp(x - peak)` less 1, the target's logit, the loss).

    The peak's own 1 stays out of the sum, where it would round a near certainty's loss to 0.
    """
    rebase = f"const {C_TYPES[dtype]} gap = b0 == a0 ? 0 : b0 - a0, scale = exp(-fabs(gap));"
    rise = " a0 = gap > 0 ? b0 : a0;"
    absorb = f"{rebase} a1 = gap > 0 ? (a1 + 1) * scale : a1 + scale;{rise} a2 += b1 != 0 ? b0 : 0;"
    close = "a3 = (a0 - a2) + log1p(a1);"
    merge = (
        f"{rebase} a1 = gap > 0 ? b1 + (a1 + 1) * scale : a1 + (b1 + 1) * scale;{rise}"
        f" a2 += b2; {close}"
    )
    identity = ("-INFINITY", "-1", "0", "0")
    return Reducer("surprise", (dtype,) * 4, identity, merge, 3, absorb=absorb, close=close)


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
