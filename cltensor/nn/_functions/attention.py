"""Attention, a few queries at a time, so that the scores of all of them never exist at once."""

from math import inf, prod

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import differentiable
from cltensor._compiler.primitive import Primitive
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import bool_
from cltensor._core.shapes import Shape, broadcast_shapes
from cltensor._ops import reduce
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, cast, device_of
from cltensor._ops.layers.attention import can_fuse, fused_attention
from cltensor._ops.matmul import matmul
from cltensor._ops.patterns import beside_diagonal
from cltensor._ops.primitives import ADD, LESS_EQUAL, MULTIPLY, WHERE
from cltensor._ops.views import broadcast, permute, reshape, select
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn._functions.activations import softmax_rule
from cltensor.nn._functions.operands import promoted, widen
from cltensor.nn._functions.randomness import check_probability, drop
from cltensor.random import Generator

_NAME = "scaled_dot_product_attention"
#: How many scores a chunk of queries may have, unless one query alone has more.
MOST_SCORES = 1 << 24

# The two halves of a softmax in which a row of -inf gives zeros rather than NaN.
_POWER = Primitive("masked_exp", {"f": "exp($a - ($b == -INFINITY ? 0 : $b))"}, is_costly=True)
_SHARE = Primitive("masked_share", {"f": "$a / ($b == 0 ? 1 : $b)"}, is_costly=True)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """`softmax(query @ key.mT * scale + mask) @ value`, where `scale` defaults to `1 / sqrt(E)`.

    The shapes are (..., L, E), (..., S, E) and (..., S, V), and the result is (..., L, V).
    `attn_mask` broadcasts to (..., L, S): it is added, or if boolean is true where a query may
    look. With `is_causal`, query `i` also sees no key past `i`. A query that sees none gives zeros.
    With `enable_gqa`, each head of `key` and `value`, on axis -3, serves a run of query heads.
    """
    check_probability(_NAME, dropout_p)
    q, k, v = promoted(_NAME, read(query), read(key), read(value))
    dtype, batch = q.dtype, _batch_shape(q.shape, k.shape, v.shape, enable_gqa)
    queries, keys, width = q.shape[-2], k.shape[-2], v.shape[-1]
    mask = None if attn_mask is None else _spread(read(attn_mask), q, (*batch, queries, keys))
    q = broadcast(widen(q), batch + q.shape[-2:])
    if enable_gqa:
        heads = k.shape[-3]
        q, k, v = (_grouped(x, heads) for x in (q, k, v))
        mask = mask and _grouped(mask, heads)
    k, v = widen(k), widen(v)
    if not dropout_p and can_fuse(q, k, v, mask):
        result = fused_attention(q, k, v, mask, _factor(scale, k), is_causal)
        return wrap(reshape(cast(result, dtype), (*batch, queries, width)))

    step = max(MOST_SCORES // max(prod(batch) * keys, 1), 1)
    pieces = []
    for start in range(0, max(queries, 1), step):
        rows = slice(start, start + step)
        seen = slice(start + step if is_causal else None)
        weights = attention_weights(
            select(q, (..., rows, slice(None))),
            select(k, (..., seen, slice(None))),
            mask and select(mask, (..., rows, seen)),
            start if is_causal else None,
            scale,
        )
        weights = drop(weights, dropout_p, generator)
        pieces.append(cast(matmul(weights, select(v, (..., seen, slice(None)))), dtype))
        del weights
        if step < queries:
            evaluate(pieces[-1:])  # Until it runs, the product keeps its weights alive.
    result = pieces[0] if len(pieces) == 1 else concatenate(pieces, -2)
    return wrap(reshape(result, (*batch, queries, width)))


def attention_weights(
    query: Node, key: Node, mask: Node | None, diagonal: int | None, scale: float | None
) -> Node:
    """How much each query takes from each key. Query `i` sees no key past `i + diagonal`."""
    *batch, last_but_one, last = range(len(key.shape))
    scores = matmul(query, permute(key, (*batch, last, last_but_one)))
    if not scores.shape[-1]:
        return scores
    scores = binary(MULTIPLY, scores, _factor(scale, key))
    if mask is not None and mask.dtype == bool_:
        scores = apply(WHERE, mask, scores, -inf)
    elif mask is not None:
        scores = binary(ADD, scores, cast(mask, scores.dtype))
    if diagonal is not None:
        is_past = beside_diagonal(LESS_EQUAL, scores.shape[-2:], diagonal, scores.device)
        scores = apply(WHERE, is_past, scores, -inf)
    return _masked_softmax(scores)


def _factor(scale: float | None, key: Node) -> float:
    return max(key.shape[-1], 1) ** -0.5 if scale is None else float(scale)


@differentiable(lambda result, scores: softmax_rule(result, scores, [-1], 1.0, is_log=False))
def _masked_softmax(scores: Node) -> Node:
    powers = apply(_POWER, scores, reduce.extreme(scores, -1, keepdims=True, is_max=True))
    return apply(_SHARE, powers, reduce.total(powers, -1, None, keepdims=True))


def _batch_shape(query: Shape, key: Shape, value: Shape, shares_heads: bool) -> Shape:
    problem = f"{_NAME}: query {query}, key {key} and value {value}"
    if min(map(len, (query, key, value))) < 2 or query[-1] != key[-1] or key[-2] != value[-2]:
        raise ValueError(f"{problem} must be (..., L, E), (..., S, E) and (..., S, V)")
    batches = [query[:-2], key[:-2], value[:-2]]
    if shares_heads:
        if not all(batches) or key[-3] != value[-3] or not key[-3] or query[-3] % key[-3]:
            raise ValueError(
                f"{problem}: with enable_gqa, key and value need one number of heads on axis -3, "
                "which divides the query's"
            )
        batches[1:] = (*key[:-3], 1), (*value[:-3], 1)
    try:
        return broadcast_shapes(*batches)
    except ValueError:
        raise ValueError(f"{problem} have leading axes that do not broadcast") from None


def _spread(mask: Node, query: Node, shape: Shape) -> Node:
    device_of(query, mask)
    if mask.dtype.kind not in "bf":
        raise TypeError(f"{_NAME}: attn_mask must be boolean or real, not {mask.dtype}")
    try:
        return broadcast(mask, shape)
    except ValueError:
        raise ValueError(
            f"{_NAME}: attn_mask has shape {mask.shape}, but must broadcast to {shape}"
        ) from None


def _grouped(x: Node, groups: int) -> Node:
    """`x` with its heads split into (groups, heads in a group)."""
    return reshape(x, (*x.shape[:-3], groups, x.shape[-3] // groups, *x.shape[-2:]))
