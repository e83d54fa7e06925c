"""Flattens the pending part of a graph into a hashable sketch and the run-time data it leaves out.

This runs at every evaluation, so it is written for speed.
"""

from collections.abc import Iterable
from sys import getrefcount
from typing import Any, TypeAlias

from cltensor._compiler.graph import Node, Subgraph
from cltensor._core.layout import Layout

#: An offset's alignment, in elements, beyond which no kernel cares.
MAX_ALIGNMENT = 16
#: Among an entry's operands: the next of the sketch's `numbers`.
NUMBER = -1

#: One node. Pending: (op, shape, dtype, positions of its operands' entries).
#: Stored: (None, shape, dtype, None). A view of something stored: (None, shape, dtype,
#: (strides, offset % MAX_ALIGNMENT)), with the offset itself as the next of the `numbers`.
Entry: TypeAlias = tuple[Any, ...]

#: What `getrefcount`, mapped over a list, says of an object that only the list holds.
LIST_REFERENCES = next(map(getrefcount, [object()]))


class Sketch:
    """The graph below `roots`, operands before their users."""

    __slots__ = ("_seen", "entries", "inputs", "numbers", "pending", "roots")

    def __init__(self, roots: Iterable[Node]) -> None:
        self.entries: list[Entry] = []
        #: The stored nodes, and the others, each in the order of their entries.
        self.inputs: list[Node] = []
        self.pending: list[Node] = []
        #: Python scalars and offsets: what can change without changing the plan.
        self.numbers: list[Any] = []
        self._seen: dict[Any, int] = {}
        self.roots = tuple([self._visit(root) for root in roots])

    def operations(self) -> list[Any]:
        """That of each entry, with the steps of a subgraph in its place. `None` is an input."""
        found = []
        for op, *_ in self.entries:
            found += [step[0] for step in op.steps] if type(op) is Subgraph else [op]
        return found

    def reference_counts(self) -> tuple[int, ...]:
        """How many references each pending node has, plus `LIST_REFERENCES`.

        Any beyond those from this graph mean that a tensor, or other recorded work, will want
        the value later. Counting them is free, where tracking them would tax every operation.
        """
        return tuple(map(getrefcount, self.pending))

    def _visit(self, node: Node) -> int:
        seen = self._seen
        key: Any = id(node)
        if key in seen:
            return seen[key]
        op = node.op
        entry: Entry
        if op is None:
            self.inputs.append(node)
            entry = (None, node.shape, node.dtype, None)
        elif type(op) is Layout and node.operands[0].op is None:
            key = (id(node.operands[0]), op)
            if key in seen:
                return seen[key]
            self.inputs.append(node.operands[0])
            self.numbers.append(op[2])
            entry = (None, op[0], node.dtype, (op[1], op[2] % MAX_ALIGNMENT))
        else:
            positions = []
            scalars: tuple[Any, ...] = ()
            for operand in node.operands:
                if type(operand) is Node:
                    known = seen.get(id(operand))
                    positions.append(self._visit(operand) if known is None else known)
                else:
                    positions.append(NUMBER)
                    scalars += (operand,)
            if scalars:
                self.numbers += scalars
            self.pending.append(node)
            entry = (op, node.shape, node.dtype, tuple(positions))
        position = seen[key] = len(self.entries)
        self.entries.append(entry)
        return position
