"""Moves values between NumPy arrays and nodes."""

from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.evaluation import check
from cltensor._compiler.graph import Node, locate, stored
from cltensor._compiler.journal import refuse_download
from cltensor._compiler.schedule import evaluate, release_memory
from cltensor._core.dtypes import DOUBLE_PRECISION, DType, canonical, promote
from cltensor._ops.elementwise import constant, conversion, copy
from cltensor._ops.views import permute
from cltensor._runtime import profiling, transfers
from cltensor._runtime.device import Device, lock
from cltensor._runtime.selection import check_dtype, default_real

NO_MASK = "a tensor has no mask: pass the masked array's .filled(value)"


def from_object(data: Any, dtype: DType | None, device: Device) -> Node:
    """A node from anything that NumPy can make an array of."""
    if isinstance(data, np.ma.MaskedArray):
        raise TypeError(NO_MASK)
    has_own_dtype = not isinstance(data, int | float | complex | list | tuple | np.generic)
    with np.errstate(over="ignore"):
        array = np.asarray(data, None if has_own_dtype else dtype)
    found = canonical(array.dtype)
    if dtype is None:
        dtype = found
        if found in DOUBLE_PRECISION and not has_own_dtype:
            dtype = promote([float if found.kind == "f" else complex], default_real(device))
    elif found.kind == "c" and dtype.kind not in "bc":
        raise TypeError(f"converting {found} to {dtype} would drop the imaginary part")
    dtype = check_dtype(dtype, device)
    if array.flags.f_contiguous and not array.flags.c_contiguous:  # Kept so, as NumPy would.
        return permute(from_host(array.T, dtype, device), range(array.ndim)[::-1])
    return from_host(array, dtype, device)


def from_host(array: NDArray[Any], dtype: DType, device: Device) -> Node:
    """A node with `array`'s present values, converted to `dtype`."""
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.asarray(array, dtype, order="C")
    if array.size == 1:
        return constant(array.item(), array.shape, dtype, device)
    if dtype.kind == "b" and array.view(np.uint8).max(initial=0) > 1:
        array = array.view(np.uint8) != 0  # NumPy takes any nonzero byte for true; kernels do not.
    node = stored(transfers.upload(device, array), array.shape, dtype, device)
    release_memory(device)
    return node


def to_host(x: Node, count: profiling.Count = "downloads") -> NDArray[Any]:
    """A new array with `x`'s values. Raises any error that computing them found."""
    refuse_download(x)
    with lock:
        if x.op is conversion(x.dtype):  # Such as `a[i, j]`, which can be read where it is.
            (source,) = x.operands
            is_same = type(source) is Node and (source.shape, source.dtype) == (x.shape, x.dtype)
            x = source if is_same and locate(source)[0].op is None else x
    base, layout = locate(x)
    if not layout.is_contiguous or (base.op is not None and layout.size < prod(base.shape)):
        base, layout = locate(copy(x))
    evaluate([base])
    check(base)
    array = np.empty(x.shape, x.dtype)
    transfers.download(x.device, base.buffer, layout.offset * x.dtype.itemsize, array, count)
    return array
