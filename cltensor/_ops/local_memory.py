"""How much local memory a kernel may declare, which can be more than its driver reports."""

from functools import cache

import numpy as np

from cltensor._core.dtypes import int32
from cltensor._ops.host import to_host
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._runtime import profiling, tape
from cltensor._runtime.device import Device
from cltensor._runtime.errors import DeviceError

#: Hopper reports 48 KiB, but gives a static array up to 227 KiB.
_HOPPER_BYTES = 220 << 10
_GROUP = 256


@cache
def static_local_bytes(device: Device) -> int:
    """The reported size, or a larger one that has been tried on the device."""
    if device.traits.compute_capability == (9, 0):
        words = _HOPPER_BYTES // 4
        try:
            with profiling.paused(), tape.writing(None):
                result = allocate((words,), int32, device)
                kernel = load_kernel(device, "local_probe.cl", "local_probe", words=words)
                launch(kernel, (_GROUP,), (_GROUP,), result)
                if np.array_equal(to_host(result), np.arange(words)[::-1]):
                    return _HOPPER_BYTES
        except DeviceError:
            pass
    return device.traits.local_bytes
