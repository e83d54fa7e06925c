"""Keeps the memory order of permuted operands, as NumPy does, so that nothing is transposed."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from cltensor._compiler.graph import Node, locate, view
from cltensor._core.layout import Layout


def in_memory_order(record: Callable[..., Node], *operands: Any) -> Node:
    """`record(*operands)`, which broadcasts them, laid out in the order that they share."""
    order = shared_order(operands)
    return record(*operands) if order is None else in_order(order, record, operands)


def in_order(order: tuple[int, ...], record: Callable[..., Node], operands: Sequence[Any]) -> Node:
    try:
        result = record(*[arranged(x, order) if type(x) is Node else x for x in operands])
    except ValueError:
        return record(*operands)  # Raises again, with the shapes that the caller knows.
    return restored(result, order)


def shared_order(operands: Sequence[Any]) -> tuple[int, ...] | None:
    """The axes from slowest to fastest in every operand, if they agree on other than C order."""
    for x in operands:
        if type(x) is Node and type(x.op) is Layout and len(x.shape) > 1:
            return _shared_order(tuple([locate(x)[1][:2] for x in operands if type(x) is Node]))
    return None


def arranged(x: Node, order: tuple[int, ...]) -> Node:
    """`x` with its axes in `order`, after broadcasting has added any that it lacks."""
    base, layout = locate(x)
    return view(base, _arranged(layout, order))


def restored(x: Node, order: tuple[int, ...]) -> Node:
    base, layout = locate(x)
    return view(base, _restored(layout, order))


@lru_cache(1024)
def _arranged(layout: Layout, order: tuple[int, ...]) -> Layout:
    shape, strides, offset = layout
    added = len(order) - len(shape)
    return Layout((1,) * added + shape, (0,) * added + strides, offset).permute(order)


@lru_cache(1024)
def _restored(layout: Layout, order: tuple[int, ...]) -> Layout:
    return layout.permute(sorted(range(len(order)), key=order.__getitem__))


@lru_cache(1024)
def _shared_order(layouts: tuple[tuple[tuple[int, ...], ...], ...]) -> tuple[int, ...] | None:
    rank = max(len(shape) for shape, _ in layouts)
    orders = []
    for shape, strides in layouts:
        axes = enumerate(zip(shape, strides, strict=True), rank - len(shape))
        steps = {axis: abs(stride) for axis, (length, stride) in axes if length > 1 and stride}
        orders.append(sorted(steps, key=lambda axis: -steps[axis]))
    fullest = max(orders, key=len)
    if fullest == sorted(fullest) or any(o != [a for a in fullest if a in o] for o in orders):
        return None
    moving = iter(fullest)
    return tuple(next(moving) if axis in fullest else axis for axis in range(rank))
