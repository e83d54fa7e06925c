"""Eigenvalues and eigenvectors of Hermitian matrices, in the dtype that they are computed in.

Large real matrices stay on a GPU whose float64 is fast. The others go to the host, and so do those
that the device's method gives up on.
"""

from collections.abc import Sequence
from math import prod

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import compute_dtype, real_dtype
from cltensor._ops.elementwise import cast
from cltensor._ops.linalg import eigen
from cltensor._ops.linalg.matrices import as_stack
from cltensor._ops.views import reshape
from cltensor._runtime.device import Device
from cltensor.linalg._host import on_host

#: NVIDIA's data-centre GPUs. Most others do double precision at a thirtieth of the speed or less.
_FAST_FLOAT64 = {(6, 0), (7, 0), (8, 0), (9, 0), (10, 0)}
#: The least size of matrix for which a launch for each column beats the host.
_SMALLEST_ON_DEVICE = 128


def eigenvalues(a: Node) -> Node:
    dtype = real_dtype(compute_dtype(a.dtype))
    if suits_device(a) and (values := eigen.eigenvalues(as_stack(a, a.dtype))):
        return reshape(cast(values, dtype), a.shape[:-1])
    return on_host(np.linalg.eigvalsh, a, dtype)[0]


def eigenpairs(a: Node) -> Sequence[Node]:
    dtype = compute_dtype(a.dtype)
    if suits_device(a) and (pairs := eigen.eigenpairs(as_stack(a, a.dtype))):
        values, vectors = (cast(x, dtype) for x in pairs)
        return reshape(values, a.shape[:-1]), reshape(vectors, a.shape)
    return on_host(np.linalg.eigh, a, real_dtype(dtype), dtype)


def suits_device(a: Node) -> bool:
    """Whether to try the device for `a`, or for its Gram matrix if it is tall."""
    is_large = a.shape[-1] >= _SMALLEST_ON_DEVICE and 0 < prod(a.shape[:-2]) < 1 << 16
    return is_large and a.dtype.kind == "f" and is_fast_gpu(a.device)


def is_fast_gpu(device: Device) -> bool:
    """Whether `device` is a GPU whose float64 is fast."""
    return device.traits.compute_capability in _FAST_FLOAT64
