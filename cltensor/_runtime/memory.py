"""Statistics and control of the buffer pools."""

import operator
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from cltensor._runtime.device import lock
from cltensor._runtime.selection import DeviceLike, known_devices, resolve_device


class MemoryStats(NamedTuple):
    """A device's memory, in bytes."""

    active: int  #: In buffers that tensors or recorded work need.
    cached: int  #: In idle buffers kept for reuse, and in the padding of active ones.
    peak: int  #: The most that was active at once.
    total: int  #: The size of the device.


def memory_stats(device: DeviceLike | None = None, *, reset_peak: bool = False) -> MemoryStats:
    """How much memory `device` uses. With `reset_peak`, the next peak counts from now."""
    chosen = resolve_device(device)
    with lock:
        active, managed = chosen.pool.active_bytes, chosen.pool.managed_bytes
        stats = MemoryStats(active, managed - active, chosen.peak_bytes, chosen.memory_bytes)
        if reset_peak:
            chosen.peak_bytes = active
    return stats


@contextmanager
def memory_limit(size: int, device: DeviceLike | None = None) -> Iterator[None]:
    """Within this block, keep all of `device`'s buffers, idle ones included, within `size` bytes.

    An allocation that cannot fit raises `MemoryError`. The limit holds for every thread.
    """
    chosen = resolve_device(device)
    if operator.index(size) <= 0:
        raise ValueError(f"a memory limit is a positive number of bytes, not {size}")
    outer, chosen.memory_limit = chosen.memory_limit, size
    try:
        yield
    finally:
        chosen.memory_limit = outer


def empty_cache() -> None:
    """Give every idle buffer back to its driver."""
    with lock:
        for device in known_devices:
            if device.is_open:
                device.pool.free_held()
