"""Keeps Ctrl-C out of a write that takes several launches."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Act on a Ctrl-C that comes during this block only at its end."""
    handler = signal.getsignal(signal.SIGINT)
    if not callable(handler) or threading.current_thread() is not threading.main_thread():
        yield  # Python runs handlers on the main thread alone.
        return
    caught: list[FrameType | None] = []
    try:
        signal.signal(signal.SIGINT, lambda _, frame: caught.append(frame))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if caught:
            handler(signal.SIGINT, caught[0])
