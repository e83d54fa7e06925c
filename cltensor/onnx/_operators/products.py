"""Matrix products, and the parts of attention."""

from math import inf
from typing import Literal

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.nn import functional
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.registry import DTypeCode, lowers
from cltensor.onnx._operators.windows import pad_axis


@lowers("MatMul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@lowers("Gemm")
def general_matmul(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
) -> Tensor:
    a, b = a.mT if transA and a.ndim > 1 else a, b.mT if transB else b
    if alpha == beta == 1 and c is not None and c.shape == b.shape[-1:]:
        return a.matmul(b, bias=c)
    result = _scaled(a @ b, alpha)
    if c is not None and beta:
        result = result + _scaled(ct.broadcast_to(c, result.shape), beta)
    return rounded(result, a)


def _scaled(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    return x * int(factor) if x.dtype.kind in "iu" and factor.is_integer() else widened(x) * factor


@lowers("Einsum")
def einsum(*operands: Tensor, equation: str) -> Tensor:
    return rounded(ct.einsum(equation, *operands), operands[0])


@lowers("Attention")
def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    past_key: Tensor | None = None,
    past_value: Tensor | None = None,
    key_counts: Tensor | None = None,
    *,
    is_causal: int,
    kv_num_heads: int | None = None,
    left_window_size: int = -1,
    q_num_heads: int | None = None,
    qk_matmul_output_mode: Literal[0, 1, 2, 3],
    right_window_size: int = -1,
    scale: float | None = None,
    softcap: float,
    softmax_precision: DTypeCode | None = None,  # It is never below float32.
    outputs: int,
) -> tuple[Tensor, ...]:
    is_joined = query.ndim == 3
    if is_joined:
        query = _split_heads(query, q_num_heads)
        key, value = (_split_heads(x, kv_num_heads) for x in (key, value))
    queries = query.shape[2]
    # Where each query stands among the keys.
    places = ct.arange(queries)[:, None]
    if past_key is not None and past_value is not None:
        key, value = ct.concat([past_key, key], axis=2), ct.concat([past_value, value], axis=2)
        places = places + past_key.shape[2]
    elif past_key is not None or past_value is not None:
        raise ValueError("past_key and past_value must be given together")
    keys, limits = ct.arange(key.shape[2]), []
    if key_counts is not None:
        key_counts = key_counts[:, None, None, None]
        places = places + key_counts - queries
        limits.append(keys < key_counts)
    if is_causal or right_window_size >= 0:
        limits.append(keys <= places + (0 if is_causal else right_window_size))
    if left_window_size >= 0:
        limits.append(keys >= places - left_window_size)
    bias = _bias(mask, limits, key.shape[2], widened(query))

    if softcap <= 0 and outputs < 4:
        stages = []
        result = functional.scaled_dot_product_attention(
            query, key, value, bias, scale=scale, enable_gqa=query.shape[1] != key.shape[1]
        )
    else:
        shared = query.shape[1] // key.shape[1]
        own_key, own_value = (ct.repeat(widened(x), shared, axis=1) for x in (key, value))
        stages = _stages(widened(query), own_key, bias, scale, softcap)
        result, stages = stages[-1] @ own_value, [stages[qk_matmul_output_mode]][: outputs - 3]
    result = rounded(_join_heads(result) if is_joined else result, query)
    return result, key, value, *[rounded(stage, query) for stage in stages]


def _bias(mask: Tensor | None, limits: list[Tensor], keys: int, like: Tensor) -> Tensor | None:
    """What to add to the scores: the mask, and -inf for every key that is not to be seen."""
    bias = zero = ct.zeros((), dtype=like.dtype)
    if mask is not None:
        bias = ct.where(mask, zero, -inf) if mask.dtype == ct.bool else rounded(mask, like)
        bias = pad_axis(bias, bias.ndim - 1, 0, max(keys - bias.shape[-1], 0), -inf)
    for is_seen in limits:
        bias = ct.where(is_seen, bias, -inf)
    return None if bias is zero else bias


def _stages(
    query: Tensor, key: Tensor, bias: Tensor | None, scale: float | None, softcap: float
) -> list[Tensor]:
    """The scores as they are scaled, capped, masked and normalised."""
    scaled = query @ key.mT * (query.shape[-1] ** -0.5 if scale is None else scale)
    capped = ct.tanh(scaled / softcap) * softcap if softcap > 0 else scaled
    if bias is None:
        return [scaled, capped, capped, functional.softmax(capped)]
    masked, is_blind = capped + bias, ct.max(bias, axis=-1, keepdims=True) == -inf
    return [scaled, capped, masked, ct.where(is_blind, 0, functional.softmax(masked))]


@lowers("RotaryEmbedding")
def rotary_embedding(
    x: Tensor,
    cosines: Tensor,
    sines: Tensor,
    places: Tensor | None = None,
    *,
    interleaved: int,
    num_heads: int | None = None,
    rotary_embedding_dim: int,
) -> Tensor:
    heads = x if x.ndim == 4 else _split_heads(x, num_heads)
    cosine, sine = (
        widened(table if places is None else table[places])[:, None] for table in (cosines, sines)
    )
    width = rotary_embedding_dim or heads.shape[-1]
    if interleaved:
        real, imaginary = heads[..., 0:width:2], heads[..., 1:width:2]
    else:
        real, imaginary = heads[..., : width // 2], heads[..., width // 2 : width]
    parts = [real * cosine - imaginary * sine, real * sine + imaginary * cosine]
    if interleaved:
        parts = [ct.reshape(ct.stack(parts, axis=-1), (*heads.shape[:-1], width))]
    result = ct.concat([*[rounded(part, x) for part in parts], heads[..., width:]], axis=-1)
    return result if x.ndim == 4 else _join_heads(result)


def _split_heads(x: Tensor, heads: int | None) -> Tensor:
    """(batch, length, heads * width) as (batch, heads, length, width)."""
    batch, length, features = x.shape
    if not heads or features % heads:
        raise ValueError(f"an input of shape {x.shape} cannot be split into {heads} heads")
    return ct.moveaxis(ct.reshape(x, (batch, length, heads, features // heads)), 2, 1)


def _join_heads(x: Tensor) -> Tensor:
    batch, heads, length, width = x.shape
    return ct.reshape(ct.moveaxis(x, 1, 2), (batch, length, heads * width))
