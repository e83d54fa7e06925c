"""Finds attention that is spelled out in nodes, and runs it whole.

Like the `Attention` operator, it is computed in at least float32 and rounded once.
"""

from collections.abc import Callable
from math import nan

import cltensor as ct
from cltensor._core.shapes import broadcast_shapes
from cltensor._ops.layers.attention import can_fuse, fused_attention
from cltensor._tensor import Tensor, read, wrap
from cltensor.onnx._finder import Finder
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.registry import Lowering


def recognise_attention(graph: Graph) -> None:
    """`where(is_blind, 0, softmax(query @ keys * scale + mask)) @ value`.

    The `where`, the scale and the mask are optional, and there may be casts between the steps.
    """
    finder, replaced = Finder(graph), {}
    for step in graph.steps:
        if step.lowering.name != "MatMul":
            continue
        is_blind, (weights, value) = "", step.inputs
        if (where := finder.step("Where", weights)) and finder.is_zero(where.inputs[1]):
            is_blind, _, weights = where.inputs
        if not (softmax := finder.step("Softmax", finder.uncast(weights))):
            continue
        masked = finder.uncast(softmax.inputs[0])
        for scores, mask in ((masked, ""), *finder.operands("Add", masked)):
            unscaled, scale = finder.scaled(finder.uncast(scores))
            if product := finder.step("MatMul", finder.uncast(unscaled)):
                inputs = [*product.inputs, value, mask, is_blind]
                options = {"scale": scale, "softmax": softmax.lowering.function}
                label = f"the attention that ends in {step.label}"
                replaced[step] = [
                    Step(_ATTEND, inputs, step.outputs, options | softmax.attributes, label)
                ]
    graph.replace(replaced)


def _attend(
    query: Tensor,
    keys: Tensor,
    given_value: Tensor,
    mask: Tensor | None,
    is_blind: Tensor | None,
    *,
    scale: float,
    softmax: Callable[..., Tensor],
    axis: int,
) -> Tensor:
    """`keys` has one key in each column. Whatever is not plain attention runs step by step."""
    query, keys, value = widened(query), widened(keys), widened(given_value)
    mask = None if mask is None else widened(mask)
    if axis in (-1, query.ndim - 1) and _is_plain(query, keys, value, mask, is_blind):
        operands = read(query), read(keys.mT), read(value), None if mask is None else read(mask)
        if can_fuse(*operands):
            result = wrap(fused_attention(*operands, scale, blind=nan))
            return rounded(_blinded(result, is_blind), given_value)
    scores = query @ keys
    if scores.dtype.kind != "f":
        scores = ct.astype(scores, ct.float32)
    if scale != 1:
        scores = scores * scale
    weights = softmax(scores if mask is None else scores + mask, axis=axis)
    return rounded(rounded(_blinded(weights, is_blind), value) @ value, given_value)


def _blinded(rows: Tensor, is_blind: Tensor | None) -> Tensor:
    return rows if is_blind is None else ct.where(is_blind, 0, rows)


def _is_plain(
    query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None, is_blind: Tensor | None
) -> bool:
    batch, scores = query.shape[:-2], (*query.shape[:-1], *keys.shape[-1:])
    rows = (*query.shape[:-1], 1)
    return (
        query.ndim >= 2
        and keys.shape == (*batch, query.shape[-1], scores[-1])
        and value.shape[:-1] == (*batch, scores[-1])
        and (mask is None or broadcast_shapes(mask.shape, scores) == scores)
        and (is_blind is None or broadcast_shapes(is_blind.shape, rows) == rows)
    )


_ATTEND = Lowering("attend", _attend)
