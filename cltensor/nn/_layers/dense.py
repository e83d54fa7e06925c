"""Linear and embedding layers."""

from cltensor._core.dtypes import DType
from cltensor._ops.activations import Activation
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor
from cltensor.nn._functions.dense import check_padding_index, embedding, linear
from cltensor.nn._layers.initial import Initial
from cltensor.nn._module import Module


class Linear(Module):
    """`activation(x @ weight.T + bias)`, with a `weight` of (out_features, in_features).

    It and `bias` start uniform within `1 / sqrt(in_features)` of zero.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
        *,
        activation: Activation = None,
    ) -> None:
        self.in_features, self.out_features, self.activation = in_features, out_features, activation
        initial = Initial(device, dtype)
        self.weight = initial.uniform((out_features, in_features), in_features)
        self.bias = initial.uniform(out_features, in_features) if bias else None

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias, activation=self.activation)


class Embedding(Module):
    """Looks up rows of `weight`, which start standard normal, except for zeros at `padding_idx`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        *,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        check_padding_index(padding_idx, num_embeddings)
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self.weight = Initial(device, dtype).normal((num_embeddings, embedding_dim))
        if padding_idx is not None:
            self.weight[padding_idx] = 0

    def forward(self, input: Tensor) -> Tensor:
        return embedding(input, self.weight, self.padding_idx)
