"""Borders and sliding windows. Both are gathers, and fuse into whatever reads them."""

from typing import Any

import numpy as np

from cltensor._api.arguments import tensor
from cltensor._api.creation import zeros_like
from cltensor._compiler.graph import Node, locate
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import SCALAR_TYPES, int64
from cltensor._core.layout import Layout
from cltensor._core.shapes import Axes, ShapeLike, as_integers, check_axis, check_shape
from cltensor._ops.elementwise import apply, binary, call, cast, constant
from cltensor._ops.indexing.gather import Pick, gather, gather_picks
from cltensor._ops.primitives import LESS, SUBTRACT, WHERE
from cltensor._ops.views import coordinate, positions
from cltensor._tensor import Tensor, TensorLike, wrap

__all__ = ["pad"]


def _source(name: str, outside: str) -> Signature:
    """The element of a length `$b` that stands at the index `$a`. Only borders need to divide."""
    return Signature(name, (int64, int64), int64, f"(ulong)$a < (ulong)$b ? $a : {outside}")


_SOURCES = {
    "constant": _source("edge", "$a < 0 ? 0 : $b - 1"),
    "edge": _source("edge", "$a < 0 ? 0 : $b - 1"),
    "wrap": _source("wrap", "($a % $b + $b) % $b"),
    "reflect": _source(
        "reflect", "$b - 1 - (long)abs((long)abs($a) % max(2 * $b - 2, 1L) - ($b - 1))"
    ),
    "symmetric": _source(
        "symmetric", "$b - 1 - (long)abs((long)abs(2 * $a + 1) % (4 * $b) - 2 * $b) / 2"
    ),
}


def pad(
    array: TensorLike,
    pad_width: Any,
    mode: str = "constant",
    *,
    constant_values: Any = 0,
    reflect_type: str = "even",
) -> Tensor:
    """`array` with borders: one width, one (before, after) pair, or a pair for each axis.

    They hold `constant_values`, which is given in the same way, or by `mode` the "edge", the far
    side ("wrap"), or a mirror image without the edge ("reflect") or with it ("symmetric").
    """
    x = tensor(array)
    if mode not in _SOURCES or reflect_type != "even":
        raise ValueError(
            f"pad has the modes {', '.join(_SOURCES)} and even reflections, not {mode!r} with "
            f"{reflect_type!r} ones: to pad on the host, pass NumPy the tensor's .numpy()"
        )
    widths = [as_integers(pair) for pair in _pairs(pad_width, x.ndim, "pad_width")]
    if any(min(pair) < 0 for pair in widths):
        raise ValueError(f"pad_width must not be negative, but is {pad_width}")
    shape = check_shape([n + sum(pair) for n, pair in zip(x.shape, widths, strict=True)])
    if mode != "constant" and any(n and not old for n, old in zip(shape, x.shape, strict=True)):
        raise ValueError(f"mode {mode!r} cannot extend an empty axis of shape {x.shape}")
    indices = {
        axis: binary(SUBTRACT, coordinate(shape, axis, x.device), before)
        for axis, (before, after) in enumerate(widths)
        if before or after
    }
    if not indices:
        return x.copy("K")
    result = _sampled(x._read(), indices, mode) if x.size else constant(0, shape, x.dtype, x.device)
    if mode == "constant":
        fills = _pairs(constant_values, x.ndim, "constant_values")
        for axis, index in indices.items():  # As in NumPy, the later axis has the corners.
            before, after = (x._written(fill)._read() for fill in fills[axis])
            result = apply(WHERE, binary(LESS, index, x.shape[axis]), result, cast(after, x.dtype))
            result = apply(WHERE, binary(LESS, index, 0), cast(before, x.dtype), result)
    return wrap(result)


def sliding_window_view(x: TensorLike, window_shape: ShapeLike, axis: Axes = None) -> Tensor:
    """Every window of `window_shape` along `axis`, or all axes, with its own axes last.

    Unlike NumPy's, it is no view, but it takes no memory where it is only reduced or combined.
    """
    x, lengths = tensor(x), check_shape(window_shape)
    axes = range(x.ndim) if axis is None else [check_axis(a, x.ndim) for a in as_integers(axis)]
    if len(axes) != len(lengths):
        raise ValueError(f"window_shape {lengths} needs a length for each of {len(axes)} axes")
    base, layout = locate(x._read())
    shape = list(layout.shape)
    for one, length in zip(axes, lengths, strict=True):
        if length > shape[one]:
            raise ValueError(f"a window of shape {lengths} does not fit in a tensor of {x.shape}")
        shape[one] -= length - 1
    strides = (*layout.strides, *[layout.strides[one] for one in axes])
    windows = Layout(check_shape((*shape, *lengths)), strides, layout.offset)
    if not windows.size:
        return zeros_like(x, shape=windows.shape)
    return wrap(gather(base, positions(windows, x.device)))


def _sampled(x: Node, indices: dict[int, Node], mode: str) -> Node:
    base, (shape, strides, offset) = locate(x)
    picks = [
        Pick(call(_SOURCES[mode], index, shape[axis]), shape[axis], strides[axis], True)
        for axis, index in indices.items()
    ]
    others = tuple([1 if axis in indices else length for axis, length in enumerate(shape)])
    return gather_picks(base, Layout(others, strides, offset), picks, "pad")


def _pairs(given: Any, rank: int, name: str) -> Any:
    """A value for each side of each axis."""
    if type(given) in SCALAR_TYPES or (type(given) is Tensor and not given.ndim):
        return [(given, given)] * rank
    try:
        return np.broadcast_to(np.array(given, object), (rank, 2))
    except ValueError:
        raise ValueError(
            f"{name} must be one value, a pair, or a pair for each of {rank} axes, not {given}"
        ) from None
