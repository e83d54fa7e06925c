"""Writes to a part of a cell, in a way that gradients can follow."""

from collections.abc import Sequence
from functools import partial
from math import prod

from cltensor._compiler import journal, writes
from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.schedule import SHARED, evaluate
from cltensor._compiler.writes import Cell
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import apply, binary, constant, copy
from cltensor._ops.indexing.accumulate import add_picks
from cltensor._ops.indexing.gather import Pick, gather_picks
from cltensor._ops.indexing.scatter import scatter_picks
from cltensor._ops.launch import allocate
from cltensor._ops.primitives import EQUAL, WHERE
from cltensor._ops.scan import index_dtype
from cltensor._ops.views import positions
from cltensor._runtime.device import lock


def write(cell: Cell, layout: Layout, value: Node) -> None:
    """Store `value` at `layout`. Here and below it has the cell's dtype and the part's shape."""
    with lock:
        value = _claim(cell, value)
        with journal.overwriting(cell._node, value, partial(_take_back, layout)):
            writes.overwrite(cell, layout, value)


def write_at(
    cell: Cell, rest: Layout, picks: Sequence[Pick], value: Node, may_repeat: bool, name: str
) -> None:
    """Store `value` where `gather_picks` would read it. The last write to an element wins."""
    with lock:
        value = _claim(cell, value)
        with journal.overwriting(cell._node, value, partial(_take_back_at, rest, picks, name)):
            scatter_picks(cell._node, rest, picks, value, may_repeat, name)


def add_at(cell: Cell, rest: Layout, picks: Sequence[Pick], value: Node, name: str) -> None:
    """Add `value` where `gather_picks` would read it, once for each time that it is picked."""

    def pullback(gradient: Cell) -> list[Node]:
        return [gather_picks(_base(gradient), rest, picks, name)]

    if 0 not in value.shape:
        with lock:
            value = _claim(cell, value)
            with journal.overwriting(cell._node, value, pullback):
                add_picks(cell._node, rest, picks, value, name)


def _claim(cell: Cell, value: Node) -> Node:
    """Make the cell exclusive, and return `value` in a form that is safe to write into it."""
    # Two of pyopencl's arrays may be over the same memory.
    if locate(value)[0] is cell._node or min(value.weight, cell._node.weight) >= SHARED:
        value = copy(value)  # As a recorded copy, it is read first.
    writes.make_exclusive(cell, copy)
    return value


def _base(gradient: Cell) -> Node:
    if type(gradient._node.op) is Layout:
        gradient._node = copy(gradient._node)
    return gradient._node


def _take_back(layout: Layout, gradient: Cell) -> list[Node]:
    part = copy(view(_base(gradient), layout))
    evaluate([part])
    write(gradient, layout, constant(0, part.shape, part.dtype, part.device))
    return [part]


def _take_back_at(rest: Layout, picks: Sequence[Pick], name: str, gradient: Cell) -> list[Node]:
    part = gather_picks(_base(gradient), rest, picks, name)
    part = apply(WHERE, _winners(gradient._node, rest, picks, part.shape, name), part, 0)
    evaluate([part])
    write_at(gradient, rest, picks, constant(0, part.shape, part.dtype, part.device), False, name)
    return [part]


def _winners(like: Node, rest: Layout, picks: Sequence[Pick], shape: Shape, name: str) -> Node:
    """Which writes stayed: found by writing each one's number, and reading the numbers back."""
    numbers = copy(positions(contiguous(shape), like.device), index_dtype(prod(shape)))
    written = allocate(like.shape, numbers.dtype, like.device)
    scatter_picks(written, rest, picks, numbers, True, name)
    return binary(EQUAL, gather_picks(written, rest, picks, name), numbers)
