"""One traced call: its replay, and how tensors go into it and come out."""

import gc
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, cast
from weakref import ref

from cltensor._compiler.evaluation import bounded, joined
from cltensor._compiler.graph import Node, stored
from cltensor._compiler.replay import Replay
from cltensor._compiler.schedule import SHARED, evaluate
from cltensor._compiler.tracing import Trace
from cltensor._compiler.writes import Cell, replace
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import copy
from cltensor._runtime.device import Device
from cltensor._runtime.faults import Fault
from cltensor._tensor import Tensor, wrap
from cltensor._transforms.trees import flatten, unflatten


class _Stored(NamedTuple):
    """A value that a replay leaves in a slot."""

    slot: int
    shape: Shape
    dtype: DType
    device: Device
    #: The faults that the trace itself raises.
    faults: tuple[Fault, ...]


class _Returned(NamedTuple):
    """A tensor among the results: a cell, by its number, or a view of one."""

    cell: int
    view: tuple[Layout, bool] | None


class Program:
    """Cells are numbered: the arguments', then the captured ones, then those that a run creates."""

    def __init__(
        self, trace: Trace, arguments: list[Cell], structure: Hashable, results: list[Any]
    ) -> None:
        tape = trace.tape
        order = [id(cell) for cell in arguments]
        inputs = [trace.captured[key] for key in dict.fromkeys([*order, *trace.captured])]
        numbers = {id(each.cell): number for number, each in enumerate(inputs)}
        created = {
            id(x._cell): x._cell
            for x in results
            if type(x) is Tensor and id(x._cell) not in numbers
        }
        numbers |= {key: number for number, key in enumerate(created, len(inputs))}

        def describe(node: Node) -> _Stored:
            own = tuple([x for x in node.faults if tape.slot_of(x.page) in tape.allocations])
            return _Stored(tape.slot_of(node.buffer), node.shape, node.dtype, node.device, own)

        self._written = {
            n: describe(x.cell._node) for n, x in enumerate(inputs) if x.cell._node is not x.node
        }
        self._created = [describe(cell._node) for cell in created.values()]
        self._structure = structure
        self._results = [
            _Returned(numbers[id(x._cell)], x._view and x._view[1:]) if type(x) is Tensor else x
            for x in results
        ]
        self._slots = [each.slot for each in inputs]
        self._captured = [ref(each.cell) for each in inputs[len(arguments) :]]
        kept = [*self._written.values(), *self._created]
        #: The slot of each one's page.
        self._faults = {fault: tape.slot_of(fault.page) for value in kept for fault in value.faults}
        self._fault_sets = {value.faults for value in kept}
        self._replay = Replay(
            tape,
            varying=[
                x.slot for n, x in enumerate(inputs) if n < len(arguments) or n in self._written
            ],
            results=[*[value.slot for value in kept], *self._faults.values()],
        )
        self._weights = [
            n for n, slot in enumerate(self._slots) if slot in self._replay.prepared_from
        ]
        # Holding the weights' nodes makes any write replace them, which is then easy to see.
        self._prepared_from: list[Node] | None = None
        self._prepared: list[Any] = []

    def fits(self) -> bool:
        """Whether the captured tensors all still exist. One that is gone has been replaced."""
        return all(link() is not None for link in self._captured)

    def release(self) -> None:
        """Free what was prepared from the weights. The next run prepares it again."""
        self._prepared_from, self._prepared = None, []

    def run(self, arguments: list[Cell]) -> Any:
        cells: list[Any] = [*arguments, *[link() for link in self._captured]]
        if self._written:
            _check_distinct(cells, len(arguments), self._written)
        nodes = [cell._node for cell in cells]
        evaluate(nodes)
        weights = [nodes[number] for number in self._weights]
        if weights != self._prepared_from or any(x.weight >= SHARED for x in weights):
            self.release()  # Frees the old before making the new.
            self._prepared = self._replay.prepare(
                (self._slots[n], nodes[n].buffer) for n in self._weights
            )
            self._prepared_from = weights
        slots = self._replay.run(
            self._prepared, zip(self._slots, [node.buffer for node in nodes], strict=True)
        )

        # A training step hands its faults on through every parameter. Unless those share them,
        # they multiply, and each has to be settled by a read.
        inherited = bounded(joined({id(node.faults): node.faults for node in nodes}.values()))
        moved = {fault: fault.on(slots[at]) for fault, at in self._faults.items()}
        made: dict[int, Node] = {}
        faults = {own: (*inherited, *map(moved.__getitem__, own)) for own in self._fault_sets}

        def node_of(value: _Stored) -> Node:
            if value.slot not in made:
                made[value.slot] = stored(slots[value.slot], *value[1:4], faults[value.faults])
            return made[value.slot]

        for number, value in self._written.items():
            replace(cells[number], nodes[number], node_of(value))
        cells += [wrap(node_of(value)) for value in self._created]
        results = (
            _tensor(cells[x.cell], x.view) if type(x) is _Returned else x for x in self._results
        )
        return unflatten(self._structure, results)


def trace_call(
    function: Callable[..., Any], structure: Hashable, leaves: list[Any], cells: list[Cell]
) -> tuple[Any, Program | None]:
    """Call `function`. The program is `None` if it left behind tensors that it did not return."""
    # Copies stand in for the arguments, to tell them from the same tensors reached another way.
    stand_ins: dict[int, Cell] = {id(cell): wrap(copy(cell._node)) for cell in cells}
    given = [
        _tensor(stand_ins[id(x._cell)], x._view and x._view[1:]) if type(x) is Tensor else x
        for x in leaves
    ]
    args, kwargs = unflatten(structure, iter(given))
    trace = Trace(copy)
    results: list[Any] = []
    with trace.watching():
        before = [cell._node for cell in stand_ins.values()]
        shape = flatten(function(*args, **kwargs), results)
        returned = _finish(trace, results)

    written = [
        n
        for n, (cell, old) in enumerate(zip(stand_ins.values(), before, strict=True))
        if cell._node is not old
    ]
    others = [
        x for x in trace.captured.values() if not any(x.cell is c for c in stand_ins.values())
    ]
    written += [n for n, x in enumerate(others, len(cells)) if x.cell._node is not x.node]
    _check_distinct([*cells, *(x.cell for x in others)], len(cells), written)
    program = (
        None
        if _leaks(trace, returned)
        else Program(trace, list(stand_ins.values()), shape, results)
    )

    originals = {id(stand_ins[id(cell)]): cell for cell in cells}
    for number, cell in enumerate(cells):
        if number in written:
            replace(cell, cell._node, stand_ins[id(cell)]._node)
    for x in others:
        if x.cell._node is not x.node:
            replace(x.cell, x.node, x.cell._node)
    results = [
        _tensor(originals[id(x._cell)], x._view and x._view[1:])
        if type(x) is Tensor and id(x._cell) in originals
        else x
        for x in results
    ]
    return unflatten(shape, iter(results)), program


def _finish(trace: Trace, results: list[Any]) -> set[int]:
    """Evaluate all that the call leaves behind. Returns the `id` of each result and its cell."""
    tensors = [x for x in results if type(x) is Tensor]
    changed = [x.cell for x in trace.captured.values() if x.cell._node is not x.node]
    cells = [
        x._cell for x in tensors if x._cell._node and id(x._cell) not in trace.captured
    ] + changed
    for cell in cells:
        # An input's buffer, or an uploaded one, cannot also belong to each replay's new result.
        node = cell._node
        if node.op is None and trace.tape.slot_of(node.buffer) not in trace.tape.allocations:
            cell._node = copy(node)
    evaluate([cell._node for cell in cells])
    return {id(x) for x in tensors} | {id(x._cell) for x in tensors}


def _leaks(trace: Trace, returned: set[int]) -> bool:
    def is_leaking() -> bool:
        return any(
            link() is not None and key not in returned for key, link in trace.created.items()
        )

    if is_leaking():
        gc.collect()  # Perhaps they are only waiting in a reference cycle.
    return is_leaking()


def _check_distinct(cells: list[Cell], argument_count: int, written: Any) -> None:
    captured = {id(cell): number for number, cell in enumerate(cells) if number >= argument_count}
    for number, cell in enumerate(cells[:argument_count]):
        if id(cell) in captured and (number in written or captured[id(cell)] in written):
            raise ValueError(
                "a compiled function writes to a tensor that it both captures and takes as an "
                "argument: reach it in one way only"
            )


def _tensor(cell: Cell, view: tuple[Layout, bool] | None) -> Tensor:
    """A view of `cell`, or the cell itself: only a tensor can be reached without a view."""
    return cast(Tensor, cell) if view is None else Tensor._view_of(cell, *view)
