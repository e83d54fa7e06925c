"""Linear maps and lookup tables."""

from cltensor._compiler import journal
from cltensor._core.dtypes import uint64
from cltensor._ops.activations import Activation
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.indexing.gather import take
from cltensor._ops.matmul import matmul
from cltensor._ops.primitives import EQUAL, WHERE
from cltensor._ops.views import permute, reshape
from cltensor._tensor import Tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.operands import read_shaped


@memoised
def linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *, activation: Activation = None
) -> Tensor:
    """`activation(input @ weight.T + bias)`, for an input (..., I) and a weight (O, I)."""
    x, matrix = read(input), read(weight)
    if len(matrix.shape) != 2 or x.shape[-1:] != matrix.shape[1:]:
        raise ValueError(
            f"linear: the input has shape {x.shape} and the weight {matrix.shape}, but they must "
            "be (..., inputs) and (outputs, inputs)"
        )
    offsets = None
    if bias is not None:
        offsets = read_shaped("linear", "bias", bias, matrix.shape[:1], "one for each output")
    return wrap(matmul(x, permute(matrix, (1, 0)), offsets, activation))


@memoised
def embedding(input: Tensor, weight: Tensor, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each integer in `input`. The row `padding_idx` gets no gradient.

    An index that is negative or too large is an `IndexError` when the result is read.
    """
    indices, table = read(input), read(weight)
    if len(table.shape) != 2:
        raise ValueError(f"embedding: the weight has shape {table.shape}, but must have two axes")
    check_padding_index(padding_idx, table.shape[0])
    if indices.dtype.kind == "i":
        indices = cast(indices, uint64)  # A negative index must not count from the end.
    rows = take(table, indices, 0, "embedding")
    if padding_idx is not None and journal.is_watched(table):
        is_padding = binary(EQUAL, reshape(indices, (*indices.shape, 1)), padding_idx % len(weight))
        with journal.paused():
            fixed = copy(rows)
        rows = apply(WHERE, is_padding, fixed, rows)
    return wrap(rows)


def check_padding_index(index: int | None, rows: int) -> None:
    if index is not None and not -rows <= index < rows:
        raise ValueError(f"embedding: padding_idx {index} is out of range for {rows} rows")
