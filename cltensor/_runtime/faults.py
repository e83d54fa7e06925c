"""Flags by which a kernel reports bad data, such as an index out of range."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import copy

import numpy as np

from cltensor._runtime import transfers
from cltensor._runtime.device import Buffer, Device, lock

_FLAGS_PER_PAGE = 1024

_pages: dict[Device, tuple[Buffer, int]] = {}


class Fault:
    """An `int` on the device, at `page[index]`, that is zero until a kernel sets it.

    Flags come from shared pages, so that getting one launches nothing and checking many is one
    read.
    """

    __slots__ = ("device", "error", "index", "message", "page")

    def __init__(self, device: Device, error: type[Exception], message: str) -> None:
        self.device, self.error, self.message = device, error, message
        with lock:
            page, self.index = _pages.get(device, (None, 0))
            if page is None or self.index == _FLAGS_PER_PAGE:
                page, self.index = device.allocate(4 * _FLAGS_PER_PAGE), 0
                transfers.clear(device, page, 4 * _FLAGS_PER_PAGE)
            self.page: Buffer = page
            _pages[device] = (page, self.index + 1)

    def on(self, page: Buffer) -> "Fault":
        """The same flag on another page."""
        moved = copy(self)
        moved.page = page
        return moved


@contextmanager
def own_pages() -> Iterator[None]:
    """Give the flags made in this block pages that no others share."""
    _pages.clear()
    try:
        yield
    finally:
        _pages.clear()


def raised(faults: Iterable[Fault]) -> Fault | None:
    """The first of `faults` that the work queued so far sets. Waits for that work."""
    pages = {}
    for fault in faults:
        if id(fault.page) not in pages:
            flags = pages[id(fault.page)] = np.empty(_FLAGS_PER_PAGE, np.int32)
            transfers.download(fault.device, fault.page, 0, flags, count="status_reads")
        if pages[id(fault.page)][fault.index]:
            return fault
    return None
