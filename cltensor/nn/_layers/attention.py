"""Multi-head attention."""

from math import inf

from cltensor._api.creation import zeros_like
from cltensor._api.data_types import astype
from cltensor._api.manipulation import permute_dims, reshape
from cltensor._api.searching import where
from cltensor._api.statistics import mean
from cltensor._core.dtypes import DType, bool_, compute_dtype
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor, check_tensor, read, wrap
from cltensor.nn._functions.attention import attention_weights, scaled_dot_product_attention
from cltensor.nn._functions.dense import linear
from cltensor.nn._functions.operands import widen
from cltensor.nn._functions.randomness import check_probability, drop
from cltensor.nn._layers.dense import Linear
from cltensor.nn._layers.initial import Initial
from cltensor.nn._module import Module


class MultiheadAttention(Module):
    """Projects queries, keys and values, attends in `num_heads` heads, and projects the result.

    Inputs are (L, N, E), or (N, L, E) if `batch_first`, or (L, E). `in_proj_weight` holds the three
    projections one above the other, unless `kdim` or `vdim` gives keys or values another width.
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        dropout: float = 0.0,
        bias: bool = True,
        *,
        kdim: int | None = None,
        vdim: int | None = None,
        batch_first: bool = False,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        if min(embed_dim, num_heads) < 1 or embed_dim % num_heads:
            raise ValueError(
                f"MultiheadAttention: embed_dim {embed_dim} cannot be split into {num_heads} heads"
            )
        check_probability("MultiheadAttention", dropout)
        self.embed_dim, self.num_heads, self.dropout = embed_dim, num_heads, dropout
        self.kdim, self.vdim, self.batch_first = kdim, vdim, batch_first
        initial = Initial(device, dtype)

        def glorot(rows: int, columns: int) -> Tensor:
            return initial.uniform((rows, columns), (rows + columns) / 6)

        widths = (embed_dim, kdim or embed_dim, vdim or embed_dim)
        is_packed = len(set(widths)) == 1
        self.in_proj_weight = glorot(3 * embed_dim, embed_dim) if is_packed else None
        if not is_packed:
            weights = [glorot(embed_dim, width) for width in widths]
            self.q_proj_weight, self.k_proj_weight, self.v_proj_weight = weights
        self.in_proj_bias = initial.full(3 * embed_dim, 0) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias, device, dtype)
        if self.out_proj.bias is not None:
            self.out_proj.bias[...] = 0

    def forward(
        self,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        key_padding_mask: Tensor | None = None,
        need_weights: bool = True,
        attn_mask: Tensor | None = None,
        average_attn_weights: bool = True,
        is_causal: bool = False,
    ) -> tuple[Tensor, Tensor | None]:
        """The result, and the attention weights if `need_weights`: without them, memory is bounded.

        `key_padding_mask` is (N, S), and `attn_mask` is (L, S) or (N * num_heads, L, S). Each is
        added to the scores or, if boolean, is true where a query may *not* look. The weights are
        (N, L, S), or (N, num_heads, L, S) without `average_attn_weights`.
        """
        shapes = [check_tensor(x).shape for x in (query, key, value)]
        batch_axis = 0 if self.batch_first else 1
        if (
            {len(shape) for shape in shapes} not in ({2}, {3})
            or key.shape[:-1] != value.shape[:-1]
            or (query.ndim == 3 and query.shape[batch_axis] != key.shape[batch_axis])
        ):
            raise ValueError(
                f"MultiheadAttention: query, key and value have shapes {shapes}, but need one "
                f"batch size (batch_first={self.batch_first}), and as many values as keys"
            )
        q, k, v = map(self._heads, self._project(query, key, value))
        mask = self._mask(attn_mask, key_padding_mask, q, k)
        dropout = self.dropout if self.training else 0.0
        weights = None
        if need_weights:
            added, diagonal = None if mask is None else read(mask), 0 if is_causal else None
            weights = wrap(
                drop(
                    attention_weights(widen(read(q)), widen(read(k)), added, diagonal, None),
                    dropout,
                    None,
                )
            )
            result = astype(weights @ v, v.dtype, copy=False)
            weights = astype(mean(weights, axis=-3) if average_attn_weights else weights, v.dtype)
        else:
            result = scaled_dot_product_attention(q, k, v, mask, dropout, is_causal)
        axes = (1, 0, 2) if query.ndim == 2 else (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        result = reshape(permute_dims(result, axes), (*query.shape[:-1], self.embed_dim))
        return self.out_proj(result), weights

    def _project(self, query: Tensor, key: Tensor, value: Tensor) -> list[Tensor]:
        packed, bias = self.in_proj_weight, self.in_proj_bias
        thirds = [slice(n * self.embed_dim, (n + 1) * self.embed_dim) for n in range(3)]
        if packed is None:
            weights = [self.q_proj_weight, self.k_proj_weight, self.v_proj_weight]
        elif query is key is value:
            projected = linear(query, packed, bias)
            return [projected[..., third] for third in thirds]
        else:
            weights = [packed[third] for third in thirds]
        return [
            linear(x, weight, None if bias is None else bias[third])
            for x, weight, third in zip((query, key, value), weights, thirds, strict=True)
        ]

    def _heads(self, x: Tensor) -> Tensor:
        """A projection as (N, heads, length, width), or without N."""
        axes = (1, 0, 2) if x.ndim == 2 else (0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3)
        split = (*x.shape[:-1], self.num_heads, self.embed_dim // self.num_heads)
        return permute_dims(reshape(x, split), axes)

    def _mask(
        self, pairs: Tensor | None, padding: Tensor | None, q: Tensor, k: Tensor
    ) -> Tensor | None:
        """What the two masks together add to the scores."""
        batch, matrix = q.shape[:-3], (q.shape[-2], k.shape[-2])
        dtype = compute_dtype(q.dtype)
        if pairs is not None:
            every_head = (self.num_heads * (batch[0] if batch else 1), *matrix)
            pairs = _additive("attn_mask", pairs, [matrix, every_head], dtype)
            pairs = pairs if pairs.ndim == 2 else reshape(pairs, (*q.shape[:-2], *matrix))
        if padding is None:
            return pairs
        padding = _additive("key_padding_mask", padding, [(*batch, matrix[1])], dtype)
        padding = padding[..., None, None, :]
        return padding if pairs is None else padding + pairs


def _additive(name: str, mask: Tensor, shapes: list[tuple[int, ...]], dtype: DType) -> Tensor:
    if check_tensor(mask).shape not in shapes:
        raise ValueError(
            f"MultiheadAttention: {name} has shape {mask.shape}, but must have "
            + " or ".join(map(str, shapes))
        )
    if mask.dtype.kind not in "bf":
        raise TypeError(f"MultiheadAttention: {name} must be boolean or real, not {mask.dtype}")
    return where(mask, -inf, zeros_like(mask, dtype=dtype)) if mask.dtype == bool_ else mask
