"""Control over devices, memory, and when recorded work runs."""

from cltensor._compiler import schedule
from cltensor._compiler.schedule import synchronize
from cltensor._ops.matmul_cores import matmul_core
from cltensor._runtime.device import Device
from cltensor._runtime.errors import BuildError, DeviceError
from cltensor._runtime.memory import empty_cache, memory_limit, memory_stats
from cltensor._runtime.profiling import profile
from cltensor._runtime.selection import default_device, default_dtype, devices
from cltensor._runtime.transfers import forbid_transfers
from cltensor._tensor import Tensor, check_tensor

__all__ = [
    "BuildError",
    "Device",
    "DeviceError",
    "default_device",
    "default_dtype",
    "devices",
    "empty_cache",
    "evaluate",
    "forbid_transfers",
    "matmul_core",
    "memory_limit",
    "memory_stats",
    "profile",
    "synchronize",
]


def evaluate(*tensors: Tensor) -> None:
    """Launch the work that `tensors` need, without waiting for it."""
    schedule.evaluate(
        [x._node if type(x) is Tensor and x._node else check_tensor(x)._cell._node for x in tensors]
    )
