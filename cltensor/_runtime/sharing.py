"""Describes pyopencl's arrays, and makes them over buffers of ours."""

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
import pyopencl as cl

from cltensor._core.dtypes import DType, canonical
from cltensor._core.layout import Layout
from cltensor._runtime.device import Buffer, Device, lock
from cltensor._runtime.selection import check_dtype, devices, known_devices

if TYPE_CHECKING:
    from pyopencl.array import Array

    PyOpenCLArray: TypeAlias = Array


class Borrowed(NamedTuple):
    device: Device
    #: `None` if the array is empty.
    buffer: Buffer | None
    dtype: DType
    layout: Layout
    is_writable: bool


class _Loan:
    """Keeps a buffer out of the pool, for as long as pyopencl has a handle on it."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer


def lend(
    device: Device, buffer: Buffer, dtype: DType, layout: Layout, on_return: Callable[[], None]
) -> "PyOpenCLArray":
    """An array over `buffer`. `on_return` is called once it, its views and its data are gone."""
    from pyopencl.array import Array  # It takes a while, and few programs need it.

    # A handle of its own, since ours could be released by hand and says nothing when it is dropped.
    handle: Any = cl.Buffer.from_int_ptr(buffer.int_ptr, retain=True)
    handle.loan = _Loan(buffer)
    weakref.finalize(handle.loan, on_return)
    return Array(
        device.queue,
        layout.shape,
        dtype,
        data=handle,
        offset=layout.offset * dtype.itemsize,
        strides=tuple(stride * dtype.itemsize for stride in layout.strides),
    )


def borrow(array: "PyOpenCLArray") -> Borrowed:
    """What a tensor over `array` needs. The work queued on it so far comes before any of ours."""
    from pyopencl.array import Array

    if not isinstance(array, Array):
        raise TypeError(f"expected a pyopencl.array.Array, not {type(array).__name__}")
    device = _device_of(array)
    dtype = check_dtype(array.dtype, device)
    if canonical(array.dtype) != array.dtype:
        raise TypeError(f"a tensor has the machine's byte order, but the array is of {array.dtype}")
    if any(n % dtype.itemsize for n in (array.offset, *array.strides)):
        raise ValueError(
            f"the array's offset {array.offset} and strides {array.strides} must be multiples of "
            f"its {dtype.itemsize} bytes an element"
        )
    offset, *strides = (int(n) // dtype.itemsize for n in (array.offset, *array.strides))
    layout = Layout(tuple(map(int, array.shape)), tuple(strides), offset)
    if not layout.size:
        return Borrowed(device, None, dtype, layout, True)

    buffer: Any = array.base_data
    _check_buffer(buffer, device)
    lowest, highest = layout.span
    if lowest < 0 or (highest + 1) * dtype.itemsize > buffer.size:
        raise ValueError(
            f"the array reaches from element {lowest} to {highest} of a buffer that holds "
            f"{buffer.size // dtype.itemsize}"
        )
    if array.queue != device.queue:
        array.finish()
        if array.queue is not None:
            array.queue.finish()
    elif array.events:  # They may have come from other queues.
        cl.enqueue_barrier(device.queue, wait_for=array.events)
    is_writable = not buffer.flags & cl.mem_flags.READ_ONLY and not layout.may_overlap
    return Borrowed(device, buffer, dtype, layout, is_writable)


def _check_buffer(buffer: Any, device: Device) -> None:
    if not isinstance(buffer, cl.MemoryObjectHolder):
        raise TypeError(
            f"a tensor needs a buffer, but the array's data is a {type(buffer).__name__}"
        )
    flags = cl.mem_flags
    if buffer.flags & (flags.WRITE_ONLY | flags.HOST_WRITE_ONLY | flags.HOST_NO_ACCESS):
        raise ValueError("a tensor must be able to read the array, whose buffer's flags forbid it")
    if buffer.flags & flags.USE_HOST_PTR:
        # Kernels move whole vectors, and PoCL crashes on one that is not aligned.
        alignment = device.handle.mem_base_addr_align // 8
        if buffer.get_host_array((1,), np.dtype(np.uint8)).ctypes.data % alignment:
            raise ValueError(
                f"the array's buffer uses host memory that is not aligned to {alignment} bytes: "
                "pass array.copy()"
            )


def _device_of(array: "PyOpenCLArray") -> Device:
    """The device with the array's context: a new one if pyopencl code made that context."""
    context, queue = array.context, array.queue
    if context is None:
        raise ValueError("the array has no context: pass array.with_queue(queue)")
    with lock:
        for device in devices():
            is_open = "context" in vars(device) and device.context == context
            if is_open and (queue is None or queue.device == device.handle):
                return device
        device = Device(context.devices[0] if queue is None else queue.device, len(known_devices))
        device.context = context
        unordered = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        if queue is not None and not queue.properties & unordered:
            device.queue = queue
        known_devices.append(device)
        return device
