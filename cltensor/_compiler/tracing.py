"""Watches a function run, to learn which outside tensors it reads and writes and what it queues."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple
from weakref import ref

import numpy as np

from cltensor._compiler.graph import Node, stored
from cltensor._compiler.schedule import evaluate
from cltensor._compiler.writes import Cell
from cltensor._core.dtypes import DType, Scalar
from cltensor._runtime import faults, tape, transfers
from cltensor._runtime.device import Device, lock

#: Changes whenever something that traces may have frozen does.
epoch = 0


def invalidate() -> None:
    """Make every compiled function trace again."""
    global epoch
    epoch += 1


def is_tracing() -> bool:
    with lock:  # Only the thread that traces can take it meanwhile.
        return tape.current is not None


def refreshed(make: Callable[[], Scalar], dtype: DType, device: Device) -> Scalar | Node:
    """`make()` as an operand. In a trace it is a 0-d node, and `make` is called at each replay."""
    if not is_tracing():
        return make()
    buffer = device.allocate(dtype.itemsize)
    transfers.fill(device, buffer, dtype.itemsize, lambda: np.array([make()], dtype))
    return stored(buffer, (), dtype, device)


class Captured(NamedTuple):
    """A cell from outside, with the value that it had when the function first looked."""

    cell: Cell
    node: Node
    slot: int


class Trace:
    def __init__(self, copy: Callable[[Node], Node]) -> None:
        self.tape = tape.Tape()
        #: By the cell's `id`. Holding the nodes turns every write to them into a new node.
        self.captured: dict[int, Captured] = {}
        self.created: dict[int, ref[Cell]] = {}
        self._copy = copy
        self._buffers: set[int] = set()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Trace this block.

        The slot in which every cell keeps its node is swapped for a property meanwhile, so that
        code which is not being traced pays nothing.
        """
        slot: Any = vars(Cell)["_node"]
        thread = threading.get_ident()

        def get(cell: Cell) -> Any:
            node = slot.__get__(cell)
            if node is not None and threading.get_ident() == thread and not self._knows(cell):
                node = self._capture(cell, node)
                slot.__set__(cell, node)
            return node

        def put(cell: Cell, node: Node | None) -> None:
            if threading.get_ident() == thread and not hasattr(cell, "_node"):
                self.created[id(cell)] = ref(cell)
            slot.__set__(cell, node)

        with lock, tape.writing(self.tape), faults.own_pages():
            Cell._node = property(get, put)  # type: ignore[assignment, misc]
            try:
                yield
            finally:
                Cell._node = slot  # type: ignore[misc]

    def _knows(self, cell: Cell) -> bool:
        created = self.created.get(id(cell))
        return id(cell) in self.captured or (created is not None and created() is cell)

    def _capture(self, cell: Cell, node: Node) -> Node:
        with tape.writing(None):
            evaluate([node])
            if id(node.buffer) in self._buffers:  # Two cells share it now, but may not at a replay.
                node = self._copy(node)
                evaluate([node])
        self._buffers.add(id(node.buffer))
        self.captured[id(cell)] = Captured(cell, node, self.tape.add_buffer(node.buffer))
        return node
