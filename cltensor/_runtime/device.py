"""One OpenCL device: its limits, its in-order queue and its memory pool."""

import gc
import os
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
import pyopencl as cl
import pyopencl.tools

from cltensor._runtime import tape
from cltensor._runtime.backlog import Backlog
from cltensor._runtime.errors import DeviceError

if TYPE_CHECKING:  # pyopencl's annotations omit that a pooled buffer goes wherever a buffer does.
    Buffer: TypeAlias = cl.Buffer
else:
    Buffer = cl.tools.PooledBuffer

#: Held while anything is launched or transferred. Kernel objects are not thread-safe, and a
#: pooled buffer may be reused as soon as its last reader is in the queue.
lock = threading.RLock()

_SMALLEST_BUFFER = 256
#: Whether to set every bit of each buffer that is handed out, which makes NaN of every float.
_IS_POISONING = os.environ.get("CLTENSOR_POISON", "0") not in ("", "0")
#: The pool rounds a size up to the next sixteenth of a power of two.
_SIZE_BITS = 4
#: Below this, a new tensor may be larger than its device, since fusion may never store it.
_ABSURD_BYTES = 1 << 40


@dataclass(frozen=True)
class Traits:
    """What decides the shape of the kernels that a device gets."""

    kind: Literal["cpu", "gpu"]
    vendor: str
    compute_units: int
    max_group_size: int
    local_bytes: int  # Zero where local memory is only a window on global memory, as on Mali.
    max_argument_bytes: int
    vector_bytes: int
    #: How many work-items a CPU's driver runs as one vector: 1 if it vectorises loops instead.
    cpu_team: int
    has_float64: bool
    rounds_division: bool
    compute_capability: tuple[int, int] | None  # Only under NVIDIA's driver, which takes PTX.


class Device:
    """An OpenCL device. Get one from `cltensor.devices()` or `Tensor.device`."""

    def __init__(self, handle: cl.Device, index: int, traits: Traits | None = None) -> None:
        self.handle = handle
        self.index = index
        self.name: str = handle.name.strip()
        self.driver: str = f"{handle.platform.name} {handle.driver_version}"
        self.memory_bytes: int = handle.global_mem_size
        self.max_buffer_bytes = _largest_pooled(handle.max_mem_alloc_size)
        self.traits = traits or _read_traits(handle)
        self.cuts_loops = is_software_gpu(handle)
        self.backlog = Backlog()
        self.peak_bytes = 0
        self.memory_limit: int | None = None
        self.is_poisoning = _IS_POISONING
        self._growth_step = min(self.memory_bytes // 16, 2**30)
        self._low_water = 0
        #: The size past which the pool does not grow without looking for something to give back.
        self._high_water = self.memory_bytes // 4
        #: Why the device can no longer be used, and what its driver had given out by then.
        self._refusal: str | None = None
        self._remains: list[Any] = []

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name} ({self.traits.kind})>"

    @cached_property
    def handle(self) -> cl.Device:
        """The `pyopencl.Device`."""
        raise DeviceError(self._refusal)  # Reached only once `abandon` has taken it away.

    @cached_property
    def context(self) -> cl.Context:
        """The `pyopencl.Context` that holds this device's tensors."""
        try:
            return cl.Context([self.handle])
        except cl.Error as error:
            raise DeviceError(
                f"the driver of {self} lists it but cannot open it: {error}"
            ) from error

    @cached_property
    def queue(self) -> cl.CommandQueue:
        """The in-order `pyopencl.CommandQueue` that runs all of this device's work."""
        return cl.CommandQueue(self.context)

    @cached_property
    def pool(self) -> cl.tools.MemoryPool:
        return cl.tools.MemoryPool(cl.tools.ImmediateAllocator(self.queue), _SIZE_BITS)

    @property
    def is_open(self) -> bool:
        return "pool" in vars(self)

    @property
    def has_work(self) -> bool:
        return bool(self.backlog)

    def check_room(self, size: int) -> None:
        """Refuse a new tensor of `size` bytes if that can only be a mistake."""
        if size > _ABSURD_BYTES and size > self.memory_bytes:
            raise MemoryError(f"cannot allocate {size:,} bytes on {self}: {self._capacity}")

    def allocate(self, size: int) -> Buffer:
        """A buffer of at least `size` bytes, holding whatever its last user left there."""
        pool = self.pool
        size = size if size > _SMALLEST_BUFFER else _SMALLEST_BUFFER
        if self.memory_limit is not None:
            self._make_room(size, self.memory_limit)
        try:
            buffer: Any = pool.allocate(size) if size <= self.max_buffer_bytes else None
        except cl.Error:
            buffer = None
        if buffer is None or pool.managed_bytes > self._high_water:
            buffer = None  # Back to the pool, so that it is not counted twice.
            buffer = self._allocate_under_pressure(size)
        if self.is_poisoning:
            cl.enqueue_fill_buffer(self.queue, buffer, np.full(1, 255, np.uint8), 0, buffer.size)
        if pool.active_bytes > self.peak_bytes:
            self.peak_bytes = pool.active_bytes
        if tape.current is not None or tape.suspended:
            tape.note_allocation(buffer, partial(self.allocate, size))
        return buffer  # type: ignore[no-any-return]

    def _allocate_under_pressure(self, size: int) -> Any:
        """Give back what can be spared first. A CPU's driver would promise more than there is."""
        pool = self.pool
        if size > self.max_buffer_bytes:
            raise self._exhausted(size, self._capacity)
        self.trim_pool()
        for is_last_try in (False, True):
            if is_last_try:
                gc.collect()
                self.wait()  # The driver keeps a freed buffer until the launches that use it end.
                pool.free_held()
            if pool.active_bytes + size <= self.memory_bytes:
                with suppress(cl.Error):
                    buffer = pool.allocate(size)
                    if pool.managed_bytes > self.memory_bytes:
                        pool.free_held()
                    self._high_water = max(pool.managed_bytes, self.memory_bytes // 4)
                    return buffer
        raise self._exhausted(size, self._capacity)

    @property
    def _capacity(self) -> str:
        return f"it has {self.memory_bytes:,}, and one buffer holds {self.max_buffer_bytes:,}"

    def _make_room(self, size: int, limit: int) -> None:
        pool = self.pool
        rounded = pool.alloc_size(pool.bin_number(size))
        if pool.managed_bytes + rounded > limit:
            pool.free_held()
        if pool.managed_bytes + rounded > limit:
            raise self._exhausted(size, f"memory_limit allows {limit:,}")

    def _exhausted(self, size: int, limits: str) -> MemoryError:
        return MemoryError(
            f"cannot allocate {size:,} bytes on {self}: "
            f"{self.pool.active_bytes:,} are in use; {limits}"
        )

    def memory_has_grown(self) -> bool:
        """Whether use has risen by a set share of the device since this last said so."""
        active: int = self.pool.active_bytes
        step = self._growth_step if self.memory_limit is None else self.memory_limit // 8
        if active - self._low_water < step:
            if active < self._low_water:
                self._low_water = active
            return False
        self._low_water = active
        return True

    def trim_pool(self) -> None:
        """Give idle buffers back to the driver if they take up much of the device."""
        if self.pool.managed_bytes - self.pool.active_bytes > self.memory_bytes // 4:
            self.pool.free_held()

    def track(self, event: cl.Event) -> None:
        """Count a queued command among those in flight. The caller holds the lock."""
        self.backlog.append(event)
        if len(self.backlog) >= self.backlog.limit:
            self.throttle()

    def throttle(self) -> None:
        """Let the device catch up with a backlog that has reached its limit."""
        try:
            self.queue.flush()
            self.backlog.shorten()
        except cl.Error as error:
            raise self._lost(error) from error

    def catch_up(self) -> None:
        """Wait for nearly all the backlog, before a blocking call that Ctrl-C cannot interrupt."""
        try:
            self.backlog.wait_until(2)
        except cl.Error as error:
            raise self._lost(error) from error

    def wait(self) -> None:
        """Block until everything in the queue has run."""
        with lock:
            if len(self.backlog) > 2:
                self.catch_up()
            try:
                self.queue.finish()
            except cl.Error as error:
                raise self._lost(error) from error
            self.backlog.clear()

    def failure(self, error: Exception) -> Exception:
        """The exception to raise for a command that the driver did not carry out."""
        try:
            self.queue.finish()
        except cl.Error:
            return self._lost(error)
        if isinstance(error, cl.MemoryError):
            return MemoryError(
                f"{self} ran out of memory with {self.pool.active_bytes:,} bytes in use; "
                f"{self._capacity}: {error}"
            )
        return DeviceError(f"the driver of {self} refused a command: {error}")

    def abandon(self, reason: str) -> None:
        """Make every later use fail with `reason`, without calling the driver again."""
        state: dict[str, Any] = vars(self)
        self._refusal = reason
        self._remains += [state.pop(name, None) for name in ("handle", "context", "queue", "pool")]
        self._remains += self.backlog
        self.backlog.clear()

    def _lost(self, error: Exception) -> DeviceError:
        """Work that was accepted has failed, so no buffer can be trusted to hold its value."""
        reason = (
            f"{self} was lost, and its tensors with it ({error}). Its driver may have reset it "
            "after a kernel ran too long or crashed: restart the program to use it again"
        )
        self.abandon(reason)
        return DeviceError(reason)


def _largest_pooled(limit: int) -> int:
    """The largest size that the pool does not round up past `limit`."""
    step = 1 << max(limit.bit_length() - 1 - _SIZE_BITS, 0)
    return (limit + 1) // step * step - 1


def is_software_gpu(handle: cl.Device) -> bool:
    """Whether this is Mesa's llvmpipe, which calls itself a CPU but runs kernels as a GPU does."""
    return handle.name.startswith("llvmpipe")


def _read_traits(handle: cl.Device) -> Traits:
    takes_ptx = handle.platform.name == "NVIDIA CUDA"
    is_cpu = bool(handle.type & cl.device_type.CPU)
    is_intel = handle.platform.name.startswith("Intel")
    has_local = is_cpu or handle.local_mem_type == cl.device_local_mem_type.LOCAL
    return Traits(
        kind="cpu" if is_cpu and not is_software_gpu(handle) else "gpu",
        vendor=handle.vendor,
        compute_units=handle.max_compute_units,
        max_group_size=min(handle.max_work_group_size, *handle.max_work_item_sizes[:2]),
        local_bytes=handle.local_mem_size if has_local else 0,
        max_argument_bytes=handle.max_parameter_size,
        vector_bytes=4 * handle.native_vector_width_float,
        cpu_team=handle.native_vector_width_float if is_cpu and is_intel else 1,
        has_float64="cl_khr_fp64" in handle.extensions.split(),
        rounds_division=bool(
            handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        ),
        compute_capability=(
            (handle.compute_capability_major_nv, handle.compute_capability_minor_nv)
            if takes_ptx
            else None
        ),
    )
