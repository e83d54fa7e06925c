"""One OpenCL device: its limits, its in-order queue and its memory pool."""

import os
import threading
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import pyopencl as cl
import pyopencl.tools

from cltensor._runtime import tape
from cltensor._runtime.errors import DeviceError

if TYPE_CHECKING:  # pyopencl's annotations omit that a pooled buffer goes wherever a buffer does.
    Buffer: TypeAlias = cl.Buffer
else:
    Buffer = cl.tools.PooledBuffer

#: Held while anything is launched or transferred. Kernel objects are not thread-safe, and a
#: pooled buffer may be reused as soon as its last reader is in the queue.
lock = threading.RLock()

_SMALLEST_BUFFER = 256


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
        self.max_buffer_bytes: int = handle.max_mem_alloc_size
        self.traits = traits or _read_traits(handle)
        self.has_work = False
        self.launches_until_wait = 1
        self.checkpoint: cl.Event | None = None
        self.peak_bytes = 0
        self.memory_limit: int | None = None
        self._growth_step = min(self.memory_bytes // 16, 2**30)
        self._low_water = 0
        self._process = os.getpid()

    def __repr__(self) -> str:
        return f"<Device {self.index}: {self.name} ({self.traits.kind})>"

    @cached_property
    def context(self) -> cl.Context:
        try:
            return cl.Context([self.handle])
        except cl.Error as error:
            raise DeviceError(
                f"the driver of {self} lists it but cannot open it: {error}"
            ) from error

    @cached_property
    def queue(self) -> cl.CommandQueue:
        if os.getpid() != self._process:
            raise DeviceError(
                "OpenCL drivers do not survive fork(): start worker processes with "
                "multiprocessing.get_context('spawn')"
            )
        return cl.CommandQueue(self.context)

    @cached_property
    def pool(self) -> cl.tools.MemoryPool:
        return cl.tools.MemoryPool(cl.tools.ImmediateAllocator(self.queue))

    @property
    def is_open(self) -> bool:
        return "pool" in vars(self)

    def allocate(self, size: int) -> Buffer:
        """A buffer of at least `size` bytes, holding whatever its last user left there."""
        pool = self.pool
        size = size if size > _SMALLEST_BUFFER else _SMALLEST_BUFFER
        if self.memory_limit is not None:
            self._make_room(size, self.memory_limit)
        try:
            # The pool frees what it holds and tries again before it gives up.
            buffer: Any = pool.allocate(size)
        except cl.Error as error:
            limits = f"it has {self.memory_bytes:,}, and one buffer holds {self.max_buffer_bytes:,}"
            raise self._exhausted(size, limits) from error
        if pool.active_bytes > self.peak_bytes:
            self.peak_bytes = pool.active_bytes
        if tape.current is not None or tape.suspended:
            tape.note_allocation(buffer, partial(self.allocate, size))
        return buffer  # type: ignore[no-any-return]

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

    def wait(self) -> None:
        """Block until everything in the queue has run."""
        self.has_work = False
        try:
            self.queue.finish()
        except cl.Error as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> Exception:
        """The exception to raise for an error from this device's driver."""
        if isinstance(error, cl.MemoryError):
            return MemoryError(f"{self} ran out of memory: {error}")
        return DeviceError(f"the driver of {self} failed, and may have lost the device: {error}")

    def abandon_queue(self) -> None:
        """Make the next use fail, in a forked child where it would otherwise hang."""
        state: dict[str, Any] = vars(self)
        # Releasing them would call the driver too.
        state["_inherited"] = [state.pop(name, None) for name in ("queue", "pool")]
        self.has_work = False


def _read_traits(handle: cl.Device) -> Traits:
    takes_ptx = handle.platform.name == "NVIDIA CUDA"
    is_cpu = bool(handle.type & cl.device_type.CPU)
    is_intel = handle.platform.name.startswith("Intel")
    has_local = is_cpu or handle.local_mem_type == cl.device_local_mem_type.LOCAL
    return Traits(
        kind="cpu" if is_cpu else "gpu",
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
