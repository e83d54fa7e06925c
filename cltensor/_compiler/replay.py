"""Queues a tape's commands again. Those that only prepare weights run when the weights change."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from cltensor._compiler.plan import picker
from cltensor._runtime.tape import Command, Tape


class _Step(NamedTuple):
    run: Callable[..., None]
    pick: Callable[[list[Any]], Sequence[Any]]
    allocated: list[tuple[int, Callable[[], Any]]]
    freed: list[int]


class Replay:
    def __init__(self, tape: Tape, varying: Collection[int], results: Collection[int]) -> None:
        """`varying` are the input slots that change at every run, and `results` those to keep."""
        commands = _needed(tape.commands, results)
        is_dynamic = _dynamic(commands, {*varying, *results})
        each_run = [c for c, dynamic in zip(commands, is_dynamic, strict=True) if dynamic]
        once = [c for c, dynamic in zip(commands, is_dynamic, strict=True) if not dynamic]
        read_each_run = _buffers(each_run)
        #: The slots that `prepare` reads or makes.
        self.prepared_from = _buffers(once)
        self._constants = tape.constants
        self._prepare = _schedule(tape, once, keep=read_each_run, given=set())
        self._run = _schedule(tape, each_run, keep=results, given=self.prepared_from)
        unwritten = tape.allocations.keys() & set(results) - read_each_run  # Empty results.
        self._empty = [(slot, tape.allocations[slot]) for slot in unwritten]

    def prepare(self, inputs: Iterable[tuple[int, Any]]) -> list[Any]:
        """What every run starts from, until one of `prepared_from` changes."""
        return _execute(self._prepare, self._constants, inputs)

    def run(self, prepared: list[Any], inputs: Iterable[tuple[int, Any]]) -> list[Any]:
        """Queue everything. Returns what is in each slot."""
        slots = _execute(self._run, prepared, inputs)
        for slot, allocate in self._empty:
            slots[slot] = allocate()
        return slots


def _execute(steps: list[_Step], start: list[Any], inputs: Iterable[tuple[int, Any]]) -> list[Any]:
    slots = start.copy()
    for slot, buffer in inputs:
        slots[slot] = buffer
    for run, pick, allocated, freed in steps:
        for slot, allocate in allocated:
            slots[slot] = allocate()
        run(*pick(slots))
        for slot in freed:
            slots[slot] = None
    return slots


def _buffers(commands: Iterable[Command]) -> set[int]:
    return {slot for command in commands for slot in command.buffers}


def _needed(commands: list[Command], results: Collection[int]) -> list[Command]:
    """The commands that the results depend on, and those that advance something on the host."""
    live, needed = set(results), []
    for command in reversed(commands):
        if command.is_volatile or command.written & live:
            live |= command.buffers
            needed.append(command)
    return needed[::-1]


def _dynamic(commands: list[Command], changing: set[int]) -> list[bool]:
    """For each command, whether it must run every time."""
    while True:
        count, read = len(changing), set[int]()
        is_dynamic = []
        for command in commands:
            # Moving a write ahead of a command that reads the older contents would change those.
            is_dynamic.append(
                command.is_volatile or bool(command.buffers & changing or command.written & read)
            )
            if is_dynamic[-1]:
                changing |= command.written
                read |= command.buffers
        if len(changing) == count:
            return is_dynamic


def _schedule(
    tape: Tape, commands: list[Command], keep: Collection[int], given: set[int]
) -> list[_Step]:
    """Steps that allocate each buffer at its first use, and free it after its last."""
    steps = [_Step(command.run, picker(command.arguments), [], []) for command in commands]
    users: dict[int, list[_Step]] = {}
    for command, step in zip(commands, steps, strict=True):
        for slot in command.buffers & tape.allocations.keys() - given:
            users.setdefault(slot, []).append(step)
    for slot, using in users.items():
        using[0].allocated.append((slot, tape.allocations[slot]))
        if slot not in keep:
            using[-1].freed.append(slot)
    return steps
