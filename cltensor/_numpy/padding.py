"""Borders and sliding windows. Both fuse into whatever reads them."""

from typing import Any

import numpy as np

from cltensor._api.arguments import tensor
from cltensor._api.creation import zeros_like
from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.journal import journals
from cltensor._compiler.primitive import Signature
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import SCALAR_TYPES, int64
from cltensor._core.layout import Layout
from cltensor._core.shapes import Axes, ShapeLike, as_integers, check_axis, check_shape
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, call, cast, constant, copy
from cltensor._ops.indexing.gather import Pick, gather, gather_picks
from cltensor._ops.ordering import arranged, restored, shared_order
from cltensor._ops.primitives import ADD, LESS, WHERE
from cltensor._ops.rearrange import copies_rather_than_gathers
from cltensor._ops.views import coordinate, positions
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.memoise import memoised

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


@memoised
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
    if shape == x.shape:
        return x.copy("K")
    order = shared_order([x._read()]) or tuple(range(x.ndim))
    node, spans, fills = arranged(x._read(), order), {}, {}
    given = _pairs(constant_values, x.ndim, "constant_values") if mode == "constant" else None
    for axis, (before, after) in enumerate(widths):
        if before or after:
            spans[order.index(axis)] = range(-before, x.shape[axis] + after)
            if given is not None:
                fills[order.index(axis)] = [x._written(fill)._read() for fill in given[axis]]
    last, length = x.ndim - 1, node.shape[-1]
    if last not in spans or not copies_rather_than_gathers(node):
        return wrap(restored(_region(node, spans, fills, mode), order))
    ends = range(spans[last].start, 0), range(length, spans[last].stop)
    left, right = (_region(node, spans | {last: end}, fills, mode) for end in ends)
    middle = _region(node, {a: span for a, span in spans.items() if a != last}, fills, mode)
    return wrap(restored(concatenate([left, middle, right], last), order))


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
    if journals:  # A view's gradient would not add up where windows overlap.
        return wrap(gather(base, positions(windows, x.device)))
    evaluate([base])
    return wrap(copy(view(base, windows)))


def _region(x: Node, spans: dict[int, range], fills: dict[int, list[Node]], mode: str) -> Node:
    """The elements of `x`, continued without end, that have indices in `spans` along some axes."""
    if not spans:
        return x
    shape = tuple([len(spans[axis]) if axis in spans else n for axis, n in enumerate(x.shape)])
    indices = {
        axis: binary(ADD, coordinate(shape, axis, x.device), span.start)
        for axis, span in spans.items()
    }
    result = constant(0, shape, x.dtype, x.device) if 0 in x.shape else _sampled(x, indices, mode)
    if mode == "constant":
        for axis, index in indices.items():  # As in NumPy, the later axis has the corners.
            before, after = (cast(fill, x.dtype) for fill in fills[axis])
            result = apply(WHERE, binary(LESS, index, x.shape[axis]), result, after)
            result = apply(WHERE, binary(LESS, index, 0), before, result)
    return result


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
