"""A launch plan: the kernels, sizes and buffer slots that evaluate graphs with one sketch."""

from collections.abc import Callable, Sequence
from math import prod
from operator import itemgetter
from struct import Struct
from typing import Any, NamedTuple

from cltensor._compiler.terms import Storage
from cltensor._core.dtypes import DType
from cltensor._runtime.device import Device, Traits
from cltensor._runtime.programs import Kernel, build_kernel, is_built


class Launch(NamedTuple):
    """A kernel's source, and its arguments: buffers, then one structure of numbers."""

    name: str
    source: str
    items: tuple[int, ...]
    group: tuple[int, ...]
    slots: list[int]
    structure: Struct
    #: Each field's index in the run-time numbers followed by the plan's constants.
    fields: list[int]


class Draft:
    """A plan being written. Nothing is compiled until it is accepted."""

    def __init__(self, device: Device, traits: Traits, input_count: int, number_count: int) -> None:
        self.device = device
        self.traits = traits
        self.launches: list[Launch] = []
        #: Whether to prefer a kernel that serves many layouts to a fast one.
        self.is_generic = False
        self.input_count = input_count
        self.buffer_bytes: list[int] = []
        self.constants: dict[int, int] = {}
        self._number_count = number_count

    def allocate(self, size: int, dtype: DType) -> Storage:
        """A new buffer for `size` elements."""
        self.buffer_bytes.append(size * dtype.itemsize)
        return Storage(self.input_count + len(self.buffer_bytes) - 1, dtype)

    def constant(self, value: int) -> int:
        """The index by which a launch's field gets `value`."""
        return self.constants.setdefault(value, self._number_count + len(self.constants))

    def start(self, storage: Storage) -> int:
        """The index by which a launch's field gets the offset of `storage`'s element zero."""
        return self.constant(0) if storage.start is None else storage.start

    def fits_device(self) -> bool:
        sizes = (8 * len(launch.slots) + launch.structure.size for launch in self.launches)
        return max(sizes, default=0) <= self.traits.max_argument_bytes

    def needs_compiling(self) -> bool:
        return not all(is_built(self.device, launch.source) for launch in self.launches)


class _Step(NamedTuple):
    kernel: Kernel
    items: tuple[int, ...]
    group: tuple[int, ...]
    buffers: Callable[[list[Any]], Sequence[Any]]
    pack: Callable[..., bytes]
    fields: Callable[[list[Any]], Sequence[Any]]
    #: The (slot, bytes) to allocate before the launch, and the slots to free after it.
    allocated: list[tuple[int, int]]
    freed: list[int]


class Plan:
    __slots__ = ("_constants", "_empty", "_spare", "_steps", "device", "results", "runs_left")

    def __init__(self, draft: Draft, results: list[tuple[int, int]], runs: int | None) -> None:
        self.device = draft.device
        #: For each value that outlives the run: its index among the pending nodes, and its slot.
        self.results = results
        #: How often a provisional plan may still run before it is replaced.
        self.runs_left = runs
        self._constants = list(draft.constants)
        self._spare = [None] * len(draft.buffer_bytes)
        self._steps = [
            _Step(
                build_kernel(draft.device, launch.source, launch.name),
                launch.items,
                launch.group,
                picker(launch.slots),
                launch.structure.pack,
                picker(launch.fields),
                [],
                [],
            )
            for launch in draft.launches
        ]
        users: dict[int, list[_Step]] = {}
        for launch, step in zip(draft.launches, self._steps, strict=True):
            for slot in launch.slots:
                users.setdefault(slot, []).append(step)
        outliving = {slot for _, slot in results}
        self._empty = outliving - users.keys()
        for slot, size in enumerate(draft.buffer_bytes, draft.input_count):
            if slot in users:
                users[slot][0].allocated.append((slot, size))
                if slot not in outliving:
                    users[slot][-1].freed.append(slot)

    def exceeded_groups(self) -> list[int]:
        """The largest group that each kernel allows, for those that are to get a larger one."""
        limits = [(step.kernel.max_group_size, step.group) for step in self._steps]
        return [limit for limit, group in limits if prod(group) > limit]

    def run(self, buffers: list[Any], numbers: list[Any]) -> None:
        """Launch everything. `buffers` holds the inputs, and is extended with the results."""
        allocate = self.device.allocate
        buffers += self._spare
        numbers += self._constants
        for kernel, items, group, pick, pack, fields, allocated, freed in self._steps:
            for slot, size in allocated:
                buffers[slot] = allocate(size)
            kernel.launch(items, group, *pick(buffers), pack(*fields(numbers)))
            for slot in freed:
                buffers[slot] = None
        for slot in self._empty:
            buffers[slot] = allocate(0)


def picker(indices: list[int]) -> Callable[[list[Any]], Sequence[Any]]:
    if len(indices) == 1:  # A lone index would give the item, not a sequence of it.
        return itemgetter(slice(indices[0], indices[0] + 1))
    return itemgetter(*indices)
