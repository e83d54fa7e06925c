"""What happens to devices when the process forks or exits."""

import atexit
import ctypes
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from cltensor._runtime import programs
from cltensor._runtime.device import Device, lock
from cltensor._runtime.errors import DeviceError

#: How long an exit waits for a daemon thread to come out of the driver.
_EXIT_PATIENCE_SECONDS = 60
_FORKED = (
    "OpenCL drivers do not survive fork(): start worker processes with "
    "multiprocessing.get_context('spawn')"
)

_temporary_folders: list[str] = []
_exit_hooks: list[Any] = []


def watch(devices: list[Device]) -> None:
    """Look after whatever `devices` holds at a fork, and at exit."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=partial(_after_fork, devices))
    # Any exit handler may still need a device, so act when `atexit` drops them, after the last.
    handler = partial(bool)
    atexit.register(handler)
    _exit_hooks.append(weakref.ref(handler, lambda _: _before_exit(devices)))


def temporary_folder() -> str:
    """A new folder, which lasts until the devices have finished."""
    _temporary_folders.append(tempfile.mkdtemp(prefix="cltensor-"))
    return _temporary_folders[-1]


def _after_fork(devices: list[Device]) -> None:
    """Make the child's first use of a device fail, where it would otherwise hang."""
    if lock.acquire(blocking=False):
        lock.release()
    else:  # Its holder was one of the threads that a child does not inherit.
        lock._at_fork_reinit()  # type: ignore[attr-defined]
    _temporary_folders.clear()
    for device in devices:
        device.abandon(_FORKED)
    if devices:
        _skip_driver_teardown((devices.copy(), programs.everything_built()))


def _skip_driver_teardown(objects: object) -> None:
    """At a child's exit, a driver would wait for threads that only the parent has."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(objects))  # So that they are never released.
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Once Python has shut down, leave before C's destructors run.
        libc.on_exit(libc._exit, None)


def _before_exit(devices: list[Device]) -> None:
    """Leave no thread and no kernel in a driver, or tearing it down aborts the process."""
    if lock.acquire(timeout=_EXIT_PATIENCE_SECONDS):  # Never released: it parks daemon threads.
        for device in devices:
            with suppress(DeviceError):
                if device.has_work:
                    device.wait()
    for folder in _temporary_folders:
        shutil.rmtree(folder, ignore_errors=True)
