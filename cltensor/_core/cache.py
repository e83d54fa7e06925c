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
        if key in self._entries:
            del self._order[self._entries[key][0]]
        self._serial += 1
        self._entries[key] = (self._serial, value)
        self._order[self._serial] = key
        if len(self._entries) > self._capacity:
            del self._entries[self._order.popitem(last=False)[1]]

    def clear(self) -> None:
        self._entries.clear()
        self._order.clear()
