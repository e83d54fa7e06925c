"""DLPack export and import. NumPy makes every capsule, so that its deleter is native code."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.evaluation import check
from cltensor._compiler.graph import Node, locate
from cltensor._compiler.journal import refuse_download
from cltensor._compiler.schedule import evaluate
from cltensor._ops import elementwise
from cltensor._ops.host import to_host
from cltensor._runtime.transfers import check_download_allowed

HOST, OPENCL = 1, 4
_IS_READ_ONLY, _IS_COPIED = 1, 2

_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Description(ctypes.Structure):
    """`DLTensor`, with which an unversioned capsule starts."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint32),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class _Versioned(ctypes.Structure):
    """`DLManagedTensorVersioned`."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("description", _Description),
    )


class _BufferOwner:
    """Shows NumPy a node's `cl_mem` as an address, which it only passes on, and keeps the node."""

    def __init__(self, x: Node) -> None:
        self.base, layout = locate(x)
        self.byte_offset = layout.offset * x.dtype.itemsize
        self.__array_interface__ = {
            "version": 3,
            "data": (self.base.buffer.int_ptr, False),
            "typestr": x.dtype.str,
            "shape": x.shape,
            "strides": tuple(stride * x.dtype.itemsize for stride in layout.strides),
        }


def export(
    x: Node, max_version: tuple[int, int] | None, target: tuple[Any, int] | None, copy: bool | None
) -> Any:
    """A capsule of `x`'s buffer, or of a copy on the host if that is the `target`."""
    refuse_download(x)
    here = (OPENCL, x.device.index)
    wanted = here if target is None else (getattr(target[0], "value", target[0]), target[1])
    if wanted == (HOST, 0):
        if copy is False:
            raise BufferError(f"the data is on {x.device}: exporting it to the host needs a copy")
        check_download_allowed()
        return _capsule(to_host(x), max_version, _IS_COPIED)[0]
    if wanted != here:
        raise BufferError(f"cannot export to DLPack device {wanted}: only to {here} or {HOST, 0}")

    x = elementwise.copy(x) if copy else x
    evaluate([x])
    owner = _BufferOwner(x)
    check(owner.base)
    x.device.wait()  # The consumer has a queue of its own.
    # Other tensors, and recorded work, may share the buffer and count on it not changing.
    flags = _IS_COPIED if copy else _IS_READ_ONLY
    capsule, description = _capsule(np.asarray(owner), max_version, flags)
    description.device_type, description.device_id = here
    description.byte_offset = owner.byte_offset
    return capsule


def import_to_host(x: Any) -> NDArray[Any]:
    """The data of another library's array, which that library copies to the host if need be."""
    if x.__dlpack_device__()[0] == HOST:
        return np.from_dlpack(x)  # Producers from before 2023 take no device.
    return np.from_dlpack(x, device="cpu")


def _capsule(
    array: NDArray[Any], max_version: tuple[int, int] | None, flags: int
) -> tuple[Any, _Description]:
    capsule = array.__dlpack__(max_version=max_version)
    if max_version is None or max_version[0] < 1:
        return capsule, _Description.from_address(_capsule_pointer(capsule, b"dltensor"))
    managed = _Versioned.from_address(_capsule_pointer(capsule, b"dltensor_versioned"))
    managed.flags = flags
    return capsule, managed.description
