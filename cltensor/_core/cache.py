"""A bounded mapping."""

from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

Value = TypeVar("Value")


class RecentCache(Generic[Value]):
    """Keeps the `capacity` most recently used entries. Not thread-safe."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        # The order is kept by serial number, so that a hit hashes a long key only once.
        self._entries: dict[Hashable, tuple[int, Value]] = {}
        self._order: OrderedDict[int, Hashable] = OrderedDict()
        self._serial = 0

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> Value | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._order.move_to_end(entry[0])
        return entry[1]

    def put(self, key: Hashable, value: Value) -> None:
        # An entry joins the order first and leaves it last, so Ctrl-C cannot strand one.
        self._serial += 1
        serial = self._entries[key][0] if key in self._entries else self._serial
        self._order[serial] = key
        self._entries[key] = (serial, value)
        self._order.move_to_end(serial)
        while len(self._order) > self._capacity:
            oldest = next(iter(self._order))
            self._entries.pop(self._order[oldest], None)
            del self._order[oldest]

    def clear(self) -> None:
        self._entries.clear()
        self._order.clear()
