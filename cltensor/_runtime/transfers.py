"""Copies between host arrays and device buffers."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from cltensor._runtime import profiling, tape
from cltensor._runtime.device import Buffer, Device, lock

# A driver copies pageable memory through a pinned buffer on one thread, at a fraction of the
# bus's speed. Large transfers go through pinned chunks of our own, a thread to each.
_CHUNK_BYTES = 4 << 20
_STAGED_FROM_BYTES = 2 * _CHUNK_BYTES
#: A GPU's driver can take an upload this small without waiting for the work before it.
_BUFFERED_BYTES = 64 << 10
_THREADS = min(8, os.cpu_count() or 1)

_forbidden: ContextVar[bool] = ContextVar("forbid_transfers", default=False)

Bytes = NDArray[np.uint8]


@contextmanager
def forbid_transfers() -> Iterator[None]:
    """Within this block, downloading a tensor raises `RuntimeError`.

    Conversion of one element to a Python scalar stays allowed.
    """
    token = _forbidden.set(True)
    try:
        yield
    finally:
        _forbidden.reset(token)


def check_download_allowed() -> None:
    if _forbidden.get():
        raise RuntimeError("a tensor was copied to the host inside forbid_transfers()")


def upload(device: Device, array: NDArray[Any]) -> Buffer:
    """A buffer that holds the C-contiguous `array`, which may change once this returns."""
    with lock, _driver_errors(device):
        buffer = device.allocate(array.nbytes)
        data = _as_bytes(array)

        def send(chunk: Bytes, start: int) -> None:
            chunk[:] = data[start : start + len(chunk)]
            cl.enqueue_copy(device.queue, buffer, chunk, dst_offset=start, is_blocking=False).wait()

        if len(data) > _BUFFERED_BYTES or device.traits.kind == "cpu":
            device.catch_up()
        if _is_staged(device, data):
            _in_chunks(device, len(data), send)
        elif len(data):
            cl.enqueue_copy(device.queue, buffer, data)
        profiling.note("uploads")
        if tape.current is not None:
            tape.current.add_constant(buffer)
        return buffer


def download(
    device: Device,
    buffer: Buffer,
    offset: int,
    array: NDArray[Any],
    count: profiling.Count = "downloads",
) -> None:
    """Fill the C-contiguous `array` from `offset` bytes into `buffer`."""
    with lock, _driver_errors(device):
        if tape.current is not None:
            raise RuntimeError(
                "a compiled function cannot read a value on the host, since a replay could not: "
                "avoid printing, item(), bool(), moving between devices, results whose shape "
                "depends on data, and the linalg functions that check their input"
            )
        data = _as_bytes(array)

        def receive(chunk: Bytes, start: int) -> None:
            at = offset + start
            cl.enqueue_copy(device.queue, chunk, buffer, src_offset=at, is_blocking=False).wait()
            data[start : start + len(chunk)] = chunk

        if len(device.backlog) > 2:
            device.catch_up()
        if _is_staged(device, data):
            _in_chunks(device, len(data), receive)
        elif len(data):
            cl.enqueue_copy(device.queue, data, buffer, src_offset=offset)
            device.backlog.clear()
        profiling.note(count)


def clear(device: Device, buffer: Buffer, size: int) -> None:
    """Queue the zeroing of the first `size` bytes of `buffer`."""
    fill(device, buffer, size, lambda: np.zeros(1, np.uint8))


def fill(device: Device, buffer: Buffer, size: int, pattern: Callable[[], NDArray[Any]]) -> None:
    """Queue the filling of `size` bytes of `buffer`. A replay asks for the `pattern` again."""
    with lock, _driver_errors(device):
        device.track(cl.enqueue_fill_buffer(device.queue, buffer, pattern(), 0, size))
        if tape.current is not None:
            arguments = (device, buffer, size, pattern)
            tape.current.add_command(fill, arguments, (None, True, None, None), is_volatile=True)


@contextmanager
def _driver_errors(device: Device) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise device.failure(error) from error


def _as_bytes(array: NDArray[Any]) -> Bytes:
    return array.reshape(-1).view(np.uint8)


def _is_staged(device: Device, data: Bytes) -> bool:
    return len(data) >= _STAGED_FROM_BYTES and not device.handle.host_unified_memory


def _in_chunks(device: Device, size: int, move: Callable[[Bytes, int], None]) -> None:
    def work(thread: int, chunk: Bytes) -> None:
        for start in range(thread * _CHUNK_BYTES, size, _THREADS * _CHUNK_BYTES):
            move(chunk[: size - start], start)

    with ThreadPoolExecutor(_THREADS) as threads:
        list(threads.map(work, range(_THREADS), _pinned_chunks(device)))


@cache
def _pinned_chunks(device: Device) -> Bytes:
    flags = cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR
    buffer = cl.Buffer(device.context, flags, _THREADS * _CHUNK_BYTES)
    access: Any = cl.map_flags.READ | cl.map_flags.WRITE
    shape = (_THREADS, _CHUNK_BYTES)
    chunks: Bytes = cl.enqueue_map_buffer(
        device.queue, buffer, access, 0, shape, np.dtype(np.uint8)
    )[0]
    return chunks
