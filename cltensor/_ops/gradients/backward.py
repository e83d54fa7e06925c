"""Walks a journal backward, and sums the gradients that reach each variable."""

from collections.abc import Collection, Sequence
from functools import lru_cache
from math import prod
from typing import Any

from cltensor._compiler import journal as journals
from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.journal import Journal, Place, Step, Variable, differentiable
from cltensor._compiler.schedule import SHARED, evaluate
from cltensor._compiler.writes import LARGE, Cell
from cltensor._core.dtypes import compute_dtype
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, broadcast_shapes
from cltensor._ops.elementwise import apply, binary, cast, constant, copy
from cltensor._ops.gradients.derivatives import derive
from cltensor._ops.indexing.gather import Pick, Picked
from cltensor._ops.primitives import ADD, REAL
from cltensor._ops.reduce import total
from cltensor._ops.views import broadcast, permute, positions, reshape, select, through
from cltensor._ops.writing import add_at, write


def new_journal() -> Journal:
    return Journal(derive, copy)


@differentiable(lambda result, x: lambda upstream: [upstream])
def renamed(x: Node) -> Node:
    """`x` as a node of its own, with the same order in memory. It is copied only if it must be."""
    base, layout = locate(x)
    if base.weight >= SHARED or not layout.distinct_size == layout.size == prod(base.shape):
        return copy(x)
    return journals.alias(x) if base.op is None else view(copy(base), layout)


def backpropagate(journal: Journal, result: Node, leaves: Sequence[Place]) -> list[Node]:
    """The gradient of `result`, which has one element, at each leaf. Empties the journal."""
    sums = _Sums({leaf.variable for leaf in leaves})
    if start := journal.find(result):
        sums.add(start, constant(1, result.shape, result.dtype, result.device))
    while journal.steps:
        sums.pull_back(journal.steps.pop())
    return [sums.read(leaf) for leaf in leaves]


class _Sums:
    """The gradients so far. They are in cells, so that a part of one can be changed in place."""

    def __init__(self, leaves: Collection[Variable]) -> None:
        self._cells: dict[Variable, Cell] = {}
        self._leaves = leaves

    def pull_back(self, step: Step) -> None:
        outputs = [place for place in step.outputs if place and place.variable in self._cells]
        if not outputs:
            return
        inputs = step.inputs
        if step.is_in_place:
            cell = self._cells.pop(outputs[0].variable)
            if inputs[0]:
                self._cells[inputs[0].variable] = cell
            self._add_all(inputs[1:], step.pullback(cell))
        elif step.has_many_outputs:
            self._add_all(inputs, step.pullback(tuple([x and self.take(x) for x in step.outputs])))
        else:
            self._add_all(inputs, step.pullback(self.take(outputs[0])))
        # Left recorded, a weight's gradient would keep its layer's activations to the end.
        if (size := outputs[0].layout.size) >= LARGE:
            small = [x.variable for x in inputs if x and prod(x.variable.shape) < size]
            evaluate(
                [self._cells[x]._node for x in small if x in self._leaves and x in self._cells]
            )

    def take(self, place: Place) -> Node:
        gradient = self.read(place)
        self._cells.pop(place.variable, None)
        return gradient

    def read(self, place: Place) -> Node:
        variable, layout = place
        if variable in self._cells:
            return through(self._cells[variable]._node, layout)
        return constant(0, layout.shape, variable.dtype, variable.device)

    def add(self, place: Place, gradient: Node | Picked) -> None:
        variable, layout = place
        if type(gradient) is Picked:
            rest, picks, values, name = gradient
            add_at(self._changeable(variable), rest, picks, cast(values, variable.dtype), name)
            return
        assert type(gradient) is Node
        if 0 in layout.shape:
            return
        is_alike = gradient.shape == variable.shape and gradient.dtype == variable.dtype
        if is_alike and layout == contiguous(variable.shape):
            self._add_whole(variable, gradient)
            return
        gradient, layout = _in_memory_order(_fitted(gradient, layout, variable), layout)
        if layout.is_contiguous and layout.size == prod(variable.shape):
            self._add_whole(variable, reshape(gradient, variable.shape))
        elif layout.may_overlap:
            index = Pick(positions(layout, variable.device), prod(variable.shape), 1, True)
            self.add(place, Picked(Layout((), ()), [index], gradient, "gradient"))
        else:
            is_first = variable not in self._cells
            cell = self._changeable(variable)
            if not is_first:
                gradient = binary(ADD, view(cell._node, layout), gradient)
            write(cell, layout, gradient)

    def _add_whole(self, variable: Variable, gradient: Node) -> None:
        if cell := self._cells.get(variable):
            cell._node = binary(ADD, cell._node, gradient)
        else:
            self._cells[variable] = _cell(gradient)

    def _add_all(self, inputs: Sequence[Place | None], gradients: Sequence[Any]) -> None:
        for place, gradient in zip(inputs, gradients, strict=False):
            if place is not None and gradient is not None:
                self.add(place, gradient)

    def _changeable(self, variable: Variable) -> Cell:
        cell = self._cells.get(variable)
        if cell is None:
            zeros = constant(0, variable.shape, variable.dtype, variable.device)
            cell = self._cells[variable] = _cell(zeros)
        elif type(cell._node.op) is Layout:
            cell._node = copy(cell._node)
        return cell


def _cell(node: Node) -> Cell:
    cell = Cell()
    cell._node = node
    return cell


def _fitted(gradient: Node, layout: Layout, variable: Variable) -> Node:
    """`gradient` in the variable's dtype, summed along the axes that `layout` was broadcast on."""
    if gradient.dtype.kind == "c" and variable.dtype.kind != "c":
        gradient = apply(REAL, gradient)
    shape = _distinct_shape(layout)
    if gradient.shape != shape or shape != layout.shape:
        gradient = broadcast(gradient, broadcast_shapes(gradient.shape, layout.shape))
        padded = (1,) * (len(gradient.shape) - len(shape)) + shape
        if axes := tuple([a for a, n in enumerate(padded) if n != gradient.shape[a]]):
            gradient = total(gradient, axes, compute_dtype(gradient.dtype), keepdims=False)
    return reshape(cast(gradient, variable.dtype), shape)


@lru_cache(1024)
def _distinct_shape(layout: Layout) -> Shape:
    return tuple([n if step else 1 for n, step in zip(layout.shape, layout.strides, strict=True)])


def _in_memory_order(gradient: Node, layout: Layout) -> tuple[Node, Layout]:
    """The same pairs of value and position, with the strides positive and falling."""
    if layout == contiguous(gradient.shape):
        return gradient, layout
    shape, strides = gradient.shape, layout.strides
    offset = layout.offset + sum(min(s, 0) * (n - 1) for n, s in zip(shape, strides, strict=True))
    if min(strides, default=0) < 0:
        gradient = select(gradient, tuple([slice(None, None, -1 if s < 0 else 1) for s in strides]))
    order = sorted(range(len(shape)), key=lambda axis: -abs(strides[axis]))
    return permute(gradient, order), Layout(shape, tuple(map(abs, strides)), offset).permute(order)
