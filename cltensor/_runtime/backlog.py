"""The launches that a device may not have run yet, and how far the host may get ahead of it."""

from time import perf_counter

import pyopencl as cl

#: Limits on the launches in flight: for slow kernels, at first, and for quick ones.
_FEWEST, _USUAL, _MOST = 4, 32, 1024
#: How long the host should wait at a time. The device holds about twice this much work.
_PATIENCE_SECONDS = 0.025
_COMPLETE = cl.command_execution_status.COMPLETE


class Backlog(list[cl.Event]):
    """Events, oldest first. Whoever appends one calls `shorten` on reaching `limit`.

    A long backlog lets Python's time hide behind the device's. But queued work cannot be
    withdrawn, so it delays an exit and starves a display. The limit therefore follows how long the
    kernels take, and falls back while the device keeps up, in case the next ones are slow.
    """

    __slots__ = ("limit",)

    def __init__(self) -> None:
        self.limit = _USUAL

    def shorten(self) -> None:
        """Wait until half the limit is left, and adjust the limit."""
        start = perf_counter()
        if not self.wait_until(self.limit // 2):
            self.limit = max(self.limit * 3 // 4, _USUAL)
        else:
            growth = _PATIENCE_SECONDS / max(perf_counter() - start, _PATIENCE_SECONDS / 2)
            self.limit = min(max(int(self.limit * growth), _FEWEST), _MOST)

    def wait_until(self, left: int) -> bool:
        """Wait for all but the last `left` launches. Returns whether any was still to finish.

        Python cannot act on Ctrl-C during a driver's call, so this waits in short steps.
        """
        count = len(self) - left
        if count <= 0:
            return False
        is_behind: bool = self[count - 1].command_execution_status != _COMPLETE
        if is_behind:
            step = 1 + self.limit // 128
            for event in self[(count - 1) % step : count : step]:
                event.wait()
        del self[:count]
        return is_behind
