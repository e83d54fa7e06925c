"""Rearrangements of a node's elements, which record nothing unless strides cannot express them."""

from collections.abc import Sequence
from functools import lru_cache

from cltensor._compiler.graph import POSITION, Node, locate, view
from cltensor._compiler.schedule import record
from cltensor._core.dtypes import int64
from cltensor._core.layout import Layout, compose, contiguous
from cltensor._core.shapes import Shape
from cltensor._core.slicing import BasicIndex, slice_layout
from cltensor._ops.elementwise import copy
from cltensor._runtime.device import Device


def permute(x: Node, axes: Sequence[int]) -> Node:
    base, layout = locate(x)
    return view(base, layout.permute(axes))


def broadcast(x: Node, shape: Shape) -> Node:
    if x.shape == shape:
        return x
    base, layout = locate(x)
    return view(base, layout.broadcast(shape))


def reshape(x: Node, shape: Shape) -> Node:
    """`x` under `shape`, which has the same size."""
    if x.shape == shape:
        return x
    base, layout = locate(x)
    reshaped = layout.reshape(shape)
    return view(copy(x), contiguous(shape)) if reshaped is None else view(base, reshaped)


def through(x: Node, layout: Layout) -> Node:
    """`x`, which may be a view, seen through a layout that counts its elements in C order."""
    base, own = locate(x)
    composed = layout if base is x else compose(own, layout)
    return view(copy(x), layout) if composed is None else view(base, composed)


def select(x: Node, key: tuple[BasicIndex, ...]) -> Node:
    base, layout = locate(x)
    return view(base, slice_layout(layout, key))


def positions(layout: Layout, device: Device) -> Node:
    """`offset + dot(index, strides)` for every index of `layout`, as int64. Takes no memory.

    The results must not be negative.
    """
    return view(record(POSITION, (), _reached(layout), int64, device, 1), layout)


@lru_cache(4096)
def _reached(layout: Layout) -> Shape:
    return (layout.span[1] + 1 if layout.size else 0,)


def coordinate(shape: Shape, axis: int, device: Device) -> Node:
    """Each element's index along `axis`, as int64, in a shape that broadcasts to `shape`."""
    sizes = (shape[axis],) + (1,) * (len(shape) - 1 - axis)
    return positions(contiguous(sizes), device)
