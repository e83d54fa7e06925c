"""Mutation: a handle points at an immutable node, and a write points it at another.

Where nothing else can see the old node, its buffer is overwritten instead.
"""

from collections.abc import Callable
from math import prod
from sys import getrefcount

from cltensor._compiler import journal, schedule
from cltensor._compiler.evaluation import IS_EAGER, bounded, check, run
from cltensor._compiler.graph import WRITE, Node, locate, view
from cltensor._compiler.primitive import Signature
from cltensor._compiler.sketch import LIST_REFERENCES, Sketch
from cltensor._core.layout import Layout, contiguous
from cltensor._runtime import tape

#: From this many elements, a write avoids even a short-lived extra buffer.
LARGE = 1 << 16


class Cell:
    """The mutable slot that all views of one array share."""

    __slots__ = ("__weakref__", "_node")

    _node: Node


def is_exclusive(cell: Cell) -> bool:
    """Whether the cell holds the only reference to its node, so that changing it is invisible.

    Counting references covers every kind of reader: recorded work, other tensors that share the
    value, and whatever has saved it for later. A stored node with an operand is an alias of it.
    """
    return next(map(getrefcount, [cell._node])) == LIST_REFERENCES + 1 and not cell._node.operands


def make_exclusive(cell: Cell, copy: Callable[[Node], Node]) -> None:
    """Leave the cell with a stored node that nothing else reads. The caller holds the lock."""
    if cell._node.weight >= schedule.SHARED and tape.current is None and not journal.journals:
        return  # Its readers have run, and only a trace or a gradient could need the old value.
    schedule.evaluate([cell._node])
    if not is_exclusive(cell):
        _run_readers(cell._node)
    if not is_exclusive(cell):
        cell._node = copy(cell._node)
        schedule.evaluate([cell._node])


def replace(cell: Cell, old: Node, new: Node) -> None:
    """Change the cell's value from `old` to `new`: in the same buffer, if pyopencl sees that."""
    if old.weight < schedule.SHARED:
        cell._node = new
    else:
        cell._node = old
        overwrite(cell, contiguous(old.shape), new)


def overwrite(cell: Cell, layout: Layout, value: Node, passing: Node | None = None) -> None:
    """Store `value` at `layout` in the cell's node, after `make_exclusive`.

    `value` may read the node only through that same layout. `passing` is a part of it that the
    caller refers to, but probably only for the length of the call. The caller holds the lock.
    """
    base = cell._node
    sketch = Sketch(
        [Node(WRITE, (view(base, layout), value), layout.shape, base.dtype, base.device, 0)]
    )
    references = list(sketch.reference_counts())
    is_cheap = passing is not None and all(
        isinstance(op, Signature | Layout | None) for op in sketch.operations()[:-1]
    )
    for index, node in enumerate(sketch.pending):
        if node is value or (node is passing and is_cheap and layout.size >= LARGE):
            references[index] = 0
    base.faults = bounded(run(sketch, tuple(references)))
    if passing is not None and passing.op is not None and passing.weight > 1:
        passing.weight = schedule.SPENT  # If it is used after all, its chain must not grow.
    if IS_EAGER:
        check(base)


def _run_readers(base: Node) -> None:
    """Evaluate the recorded work that reads `base`, unless copying `base` is less work."""
    readers: dict[int, Node] = {}
    inner = set()
    for node in schedule.pending_nodes():
        for operand in node.operands:
            if type(operand) is Node:
                source = locate(operand)[0]
                if source is base or id(source) in readers:
                    readers[id(node)] = node
                    inner.add(id(source))
    outermost = [n for key, n in readers.items() if not (key in inner or schedule.has_effects(n))]
    # These references would pass for interest in the intermediates, and get them stored.
    readers.clear()
    node = operand = source = base
    if sum(prod(reader.shape) for reader in outermost) <= 2 * prod(base.shape):
        schedule.evaluate(outermost)
