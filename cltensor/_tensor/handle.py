"""The state behind a `Tensor`: which value it has now, and how writes and views change that."""

from collections.abc import Callable
from math import prod
from typing import Self

from cltensor._compiler import journal, writes
from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.schedule import SHARED
from cltensor._compiler.writes import Cell
from cltensor._core.layout import Layout, contiguous
from cltensor._ops.elementwise import copy, device_of
from cltensor._ops.ordering import shared_order
from cltensor._ops.views import permute, reshape
from cltensor._ops.writing import write
from cltensor._runtime.device import lock


class Handle(Cell):
    """Either a cell itself, holding a node, or a view: another cell and a layout in its node."""

    __slots__ = ("_view",)

    #: The cell, the layout, and whether writing is allowed. With a view, `_node` is `None`.
    _view: tuple[Cell, Layout, bool] | None

    @classmethod
    def _wrap(cls, node: Node) -> Self:
        """A handle with the value `node`, that shares writes with no other."""
        if node.weight >= SHARED:
            node = copy(node)
        elif type(node.op) is Layout:
            base, layout = locate(node)
            if layout.distinct_size == layout.size == prod(base.shape):
                cell = Cell()  # A rearrangement of a whole value need not be copied.
                cell._node = base
                return cls._view_of(cell, layout, True)
            node = copy(node)
        handle = object.__new__(cls)
        handle._node = node
        handle._view = None
        return handle

    def _read(self) -> Node:
        """The present value, which later writes do not change."""
        seen = self._view
        return self._node if seen is None else view(seen[0]._node, seen[1])

    @property
    def _layout(self) -> Layout:
        return contiguous(self._node.shape) if self._view is None else self._view[1]

    @property
    def _cell(self) -> Cell:
        return self if self._view is None else self._view[0]

    def _viewed(self, layout: Layout, is_writable: bool = True) -> Self:
        """A view with `layout`, which is derived from `_layout`."""
        cell, _, was_writable = self._view or (self, None, True)
        return self._view_of(cell, layout, is_writable and was_writable)

    @classmethod
    def _view_of(cls, cell: Cell, layout: Layout, is_writable: bool) -> Self:
        handle = object.__new__(cls)
        handle._node = None  # type: ignore[assignment]
        handle._view = (cell, layout, is_writable)
        return handle

    def _check_writable(self) -> None:
        if self._view is not None and not self._view[2]:
            raise ValueError(
                "this view is read-only, as broadcasts and diagonals are: write to a copy of it"
            )

    def _assign(
        self, source: "Handle", combine: Callable[[Node, Node], Node] | None = None
    ) -> None:
        """Overwrite every element with `source`, or with `combine` of the two present values.

        This takes handles rather than nodes, because a node that the caller holds is a reader.
        """
        self._check_writable()
        cell, layout = self._cell, self._layout
        if combine is None and source._cell is cell and source._layout == layout:
            return  # The second half of `x[i] += y`.
        with lock:
            is_shared = cell._node.weight >= SHARED
            order = None if is_shared else self._order_if_whole()
            if order is not None and (combine is None or not self._is_worth_reusing()):
                value = self._result(source._read(), combine)
                value = reshape(permute(value, order) if order else value, cell._node.shape)
                is_borrowed = type(value.op) is Layout or value.weight >= SHARED
                cell._node = copy(value) if is_borrowed else value
                return
            if (is_shared or journal.is_watched(cell._node, source._cell._node)) and layout.size:
                write(cell, layout, self._result(source._read(), combine))
                return
            self._result(source._read(), combine)  # Any error comes before any change.
            if layout.size:
                operand = source._read()
                if locate(operand)[0] is cell._node:  # Overlap: as a recorded copy, it runs first.
                    operand = copy(operand)
                writes.make_exclusive(cell, copy)
                writes.overwrite(cell, layout, self._result(operand, combine), locate(operand)[0])

    def _result(self, operand: Node, combine: Callable[[Node, Node], Node] | None) -> Node:
        """The value to write, with this handle's shape and dtype."""
        target = self._read()
        device_of(target, operand)
        value = operand if combine is None else combine(target, operand)
        extra = max(len(value.shape) - len(target.shape), 0) if combine is None else 0
        if extra and value.shape[:extra] == (1,) * extra:
            value = reshape(value, value.shape[extra:])
        if value.shape == target.shape and value.dtype == target.dtype:
            return value
        try:
            contiguous(value.shape).broadcast(target.shape)
        except ValueError:
            raise ValueError(
                f"a value of shape {value.shape} cannot be written to one of shape {target.shape}"
            ) from None
        return copy(value, target.dtype, target.shape)

    def _order_if_whole(self) -> tuple[int, ...] | None:
        """If this handle covers its cell, the permutation to the cell's order: () for none."""
        if self._view is None:
            return ()
        cell, layout, _ = self._view
        if layout.size != prod(cell._node.shape):
            return None
        order = shared_order([self._read()]) or ()
        return order if (layout.permute(order) if order else layout).is_contiguous else None

    def _is_worth_reusing(self) -> bool:
        """Whether to update the buffer now, rather than record the update and fuse it later."""
        cell = self._cell
        return (
            cell._node.op is None
            and not journal.journals
            and self._layout.size >= writes.LARGE
            and writes.is_exclusive(cell)
        )
