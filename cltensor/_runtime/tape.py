"""Notes what is allocated and queued, so that it can be queued again with other buffers."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Command(NamedTuple):
    """`run(*arguments)` queues something. Every argument is a slot of the tape."""

    run: Callable[..., None]
    arguments: list[int]
    #: The slots that are buffers, and those of them that it may write.
    buffers: set[int]
    written: set[int]
    #: Whether it does something different each time, even with the same arguments.
    is_volatile: bool


@dataclass
class Tape:
    commands: list[Command] = field(default_factory=list)
    #: What each slot holds if that never changes; `None` for inputs and for allocated buffers.
    constants: list[Any] = field(default_factory=list)
    #: For each allocated slot, how to allocate it again.
    allocations: dict[int, Callable[[], Any]] = field(default_factory=dict)
    # By `id`, so that buffers die when they otherwise would. A reused `id` gets a new slot.
    _slots: dict[int, int] = field(default_factory=dict)

    def add_buffer(self, buffer: Any, allocate: Callable[[], Any] | None = None) -> int:
        """Give `buffer` a new slot: an input, unless `allocate` can make another like it."""
        slot = self._slots[id(buffer)] = self._add(None)
        if allocate is not None:
            self.allocations[slot] = allocate
        return slot

    def add_constant(self, buffer: Any) -> int:
        """Give `buffer` a new slot, in which it stays with its present contents."""
        slot = self._slots[id(buffer)] = self._add(buffer)
        return slot

    def slot_of(self, buffer: Any) -> int:
        slot = self._slots.get(id(buffer))
        return self.add_constant(buffer) if slot is None else slot

    def forget(self, buffer: Any) -> None:
        self._slots.pop(id(buffer), None)

    def add_command(
        self,
        run: Callable[..., None],
        arguments: Sequence[Any],
        writes: Sequence[bool | None],
        is_volatile: bool = False,
    ) -> None:
        """`writes` has an entry for each argument, which is `None` unless that is a buffer."""
        pairs = list(zip(arguments, writes, strict=True))
        slots = [self._add(x) if is_written is None else self.slot_of(x) for x, is_written in pairs]
        buffers = {slot for slot, (_, w) in zip(slots, pairs, strict=True) if w is not None}
        written = {slot for slot, (_, w) in zip(slots, pairs, strict=True) if w}
        self.commands.append(Command(run, slots, buffers, written, is_volatile))

    def _add(self, constant: Any) -> int:
        self.constants.append(constant)
        return len(self.constants) - 1


#: The tape being written, if any. Whoever writes one holds the runtime's lock throughout.
current: Tape | None = None
#: Tapes that `writing(None)` has set aside.
suspended: list[Tape] = []


@contextmanager
def writing(tape: Tape | None) -> Iterator[None]:
    """Write to `tape` within this block; with `None`, leave this block off the tape."""
    global current
    outer, current = current, tape
    if outer is not None:
        suspended.append(outer)
    try:
        yield
    finally:
        current = outer
        if outer is not None:
            suspended.pop()


def note_allocation(buffer: Any, allocate: Callable[[], Any]) -> None:
    for tape in suspended:
        tape.forget(buffer)
    if current is not None:
        current.add_buffer(buffer, allocate)
