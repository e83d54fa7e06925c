"""Counts launches, compilations and transfers."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

import pyopencl as cl

from cltensor._runtime.device import Device, lock

Count = Literal["compilations", "uploads", "downloads", "status_reads", "host_calls"]


@dataclass
class Profile:
    """What happened on every device and thread during a `profile` block. Print it for a table."""

    launches: int = 0
    compilations: int = 0
    uploads: int = 0
    downloads: int = 0
    #: Reads of a size or an error flag, which wait for the device but move no tensor data.
    status_reads: int = 0
    #: Functions that computed on the host.
    host_calls: int = 0
    #: Launches by kernel name.
    kernels: Counter[str] = field(default_factory=Counter)
    _timed: cl.CommandQueue | None = field(default=None, repr=False)
    _events: list[tuple[str, cl.Event]] = field(default_factory=list, repr=False)

    def seconds(self) -> dict[str, float]:
        """Device time by kernel name. Empty unless the profile named a device to time."""
        totals: dict[str, float] = {}
        for name, event in self._events:
            event.wait()
            totals[name] = totals.get(name, 0) + (event.profile.end - event.profile.start) / 1e9
        return totals

    def __str__(self) -> str:
        seconds = self.seconds()
        rows = [f"{'launches':<24}{self.launches:>8}"]
        for name, count in self.kernels.most_common():
            time = f"{seconds[name] * 1e3:>12.3f} ms" if name in seconds else ""
            rows.append(f"  {name:<22}{count:>8}{time}")
        for name in ("compilations", "uploads", "downloads", "status_reads", "host_calls"):
            rows.append(f"{name.replace('_', ' '):<24}{getattr(self, name):>8}")
        return "\n".join(rows)


active: list[Profile] = []


@contextmanager
def profile(*, time: Device | None = None) -> Iterator[Profile]:
    """Count the launches, compilations and transfers in this block.

    With `time`, a device, also measure how long each kernel runs on it. Recorded work counts
    when it is launched, so call `evaluate` inside the block.
    """
    result = Profile()
    with lock:
        if time is not None:
            time.wait()
            untimed, timed = time.queue, cl.command_queue_properties.PROFILING_ENABLE
            outer = next((p._timed for p in active if p._timed is untimed), None)
            time.queue = result._timed = outer or cl.CommandQueue(time.context, properties=timed)
        active.append(result)
    try:
        yield result
    finally:
        with lock:
            active[:] = [other for other in active if other is not result]
            if time is not None:
                time.wait()
                time.queue = untimed


def note(count: Count) -> None:
    for running in active:
        setattr(running, count, getattr(running, count) + 1)


def note_launch(name: str, queue: cl.CommandQueue, event: cl.Event) -> None:
    for running in active:
        running.launches += 1
        running.kernels[name] += 1
        if running._timed is queue:
            running._events.append((name, event))


@contextmanager
def paused() -> Iterator[None]:
    """Keep the library's own checks out of the user's counts."""
    with lock:
        running, active[:] = active[:], []
        try:
            yield
        finally:
            active[:] = running
