"""Manipulation functions."""

from collections.abc import Sequence

from cltensor._core.layout import contiguous
from cltensor._core.shapes import ShapeLike, check_shape, resolve_reshape
from cltensor._ops import elementwise, views
from cltensor._ops.concatenate import concatenate
from cltensor._tensor import Tensor, check_tensor, read, wrap

__all__ = ["broadcast_to", "concat", "permute_dims", "reshape"]


def broadcast_to(x: Tensor, /, shape: ShapeLike) -> Tensor:
    """A read-only view of `x` repeated to fill `shape`."""
    return check_tensor(x)._viewed(x._layout.broadcast(check_shape(shape)), is_writable=False)


def concat(arrays: Sequence[Tensor], /, *, axis: int | None = 0) -> Tensor:
    """`arrays` joined along `axis`; with `None`, flattened first."""
    if axis is None:
        return wrap(concatenate([views.reshape(read(x), (x.size,)) for x in arrays], 0))
    return wrap(concatenate([read(x) for x in arrays], axis))


def permute_dims(x: Tensor, /, axes: Sequence[int]) -> Tensor:
    """A view whose axis `i` is `x`'s axis `axes[i]`."""
    return check_tensor(x)._viewed(x._layout.permute(axes))


def reshape(x: Tensor, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """`x`'s elements, in C order, under `shape`: a view where strides allow one and `copy` is not true."""
    shape = resolve_reshape(check_tensor(x).shape, shape)
    layout = None if copy else x._layout.reshape(shape)
    if layout is not None:
        return x._viewed(layout)
    if copy is False:
        raise ValueError(
            f"this view of shape {x.shape} cannot be reshaped to {shape} without a copy"
        )
    return wrap(elementwise.copy(x._read()))._viewed(contiguous(shape))
