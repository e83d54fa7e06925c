"""NumPy-style arrays for any OpenCL device."""

from cltensor import fft, linalg, random
from cltensor._api.constants import *
from cltensor._api.creation import *
from cltensor._api.data_types import *
from cltensor._api.elementwise import *
from cltensor._api.execution import evaluate
from cltensor._api.indexing import *
from cltensor._api.inspection import *
from cltensor._api.linear_algebra import *
from cltensor._api.manipulation import *
from cltensor._api.searching import *
from cltensor._api.sets import *
from cltensor._api.sorting import *
from cltensor._api.statistics import *
from cltensor._api.utility import *
from cltensor._compiler.schedule import synchronize
from cltensor._core.dtypes import bool_ as bool
from cltensor._core.dtypes import (
    complex64,
    complex128,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    uint8,
    uint16,
    uint32,
    uint64,
)
from cltensor._ops.matmul_cores import matmul_core
from cltensor._runtime.device import Device
from cltensor._runtime.errors import BuildError, DeviceError
from cltensor._runtime.memory import empty_cache, memory_stats
from cltensor._runtime.profiling import profile
from cltensor._runtime.selection import default_device, default_dtype, devices
from cltensor._runtime.transfers import forbid_transfers
from cltensor._tensor import Tensor

__version__ = "0.1.0"
__array_api_version__ = "2025.12"
