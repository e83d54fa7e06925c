"""What a tensor tells the host: its shape and dtype, and its values as arrays, scalars or text."""

import operator
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.journal import paused
from cltensor._core.dtypes import DType
from cltensor._core.shapes import Shape
from cltensor._ops.host import to_host
from cltensor._ops.printing import format_values
from cltensor._runtime.device import Device
from cltensor._runtime.transfers import check_download_allowed
from cltensor._tensor import dlpack
from cltensor._tensor.handle import Handle


class Readable(Handle):
    """The attributes of a tensor, and the methods that download it."""

    __slots__ = ()

    @property
    def shape(self) -> Shape:
        """The length of each axis."""
        return self._node.shape if self._view is None else self._view[1].shape

    @property
    def dtype(self) -> DType:
        """The elements' type, a `numpy.dtype`."""
        return self._cell._node.dtype

    @property
    def device(self) -> Device:
        """The device that holds the data."""
        return self._cell._node.device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return prod(self.shape)

    @property
    def itemsize(self) -> int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes in all the elements."""
        return self.size * self.dtype.itemsize

    def numpy(self) -> NDArray[Any]:
        """A NumPy array with a copy of the data."""
        check_download_allowed()
        return to_host(self._read())

    def item(self) -> Any:
        """The only element, as a Python scalar."""
        if self.size != 1:
            raise ValueError(
                f"only a tensor of one element is a scalar, not one of shape {self.shape}"
            )
        return to_host(self._read()).item()

    def tolist(self) -> Any:
        """The data as nested lists of Python scalars."""
        return self.numpy().tolist()

    def tobytes(self) -> bytes:
        """A copy of the data in C order."""
        return self.numpy().tobytes()

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[Any, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A DLPack capsule of the present values; later writes to this tensor do not show in it.

        It holds the OpenCL buffer, which the consumer must only read unless `copy` is true. With
        `dl_device=(1, 0)`, as from `numpy.from_dlpack(x, device="cpu")`, it holds a host copy.
        """
        check_no_stream(stream)
        return dlpack.export(self._read(), max_version, dl_device, copy)

    def __dlpack_device__(self, /) -> tuple[int, int]:
        """DLPack's code for OpenCL, and the device's index in `cltensor.devices()`."""
        return dlpack.OPENCL, self.device.index

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor's data is on its device, and NumPy can only have a copy")
        return np.asarray(self.numpy(), dtype)

    def __repr__(self) -> str:
        check_download_allowed()
        values = format_values(self._read(), ", ", "Tensor(")
        shape = (
            f", shape={self.shape}" if "..." in values or (self.ndim > 1 and not self.size) else ""
        )
        return f"Tensor({values}{shape}, dtype={self.dtype}, device={self.device.name!r})"

    def __str__(self) -> str:
        check_download_allowed()
        return format_values(self._read(), " ") if self.ndim else str(self._on_host()[()])

    def __format__(self, spec: str) -> str:
        if self.ndim:
            return format(str(self), spec)
        return format(self._on_host()[()], spec)

    def __bool__(self, /) -> bool:
        """Whether the only element is nonzero."""
        with paused():  # The answer is constant nearby, so no gradient is lost.
            return bool(self.item())

    def __int__(self, /) -> int:
        """The value of a real 0-d tensor, rounded toward zero."""
        with paused():
            return int(self._scalar())

    def __float__(self, /) -> float:
        """The value of a real 0-d tensor."""
        return float(self._scalar())

    def __complex__(self, /) -> complex:
        """The value of a 0-d tensor."""
        return complex(self._scalar())

    def __index__(self, /) -> int:
        """The value of a 0-d integer tensor."""
        if self.dtype.kind not in "iu":
            raise TypeError(f"only an integer tensor is an index, not one of dtype {self.dtype}")
        return operator.index(self._scalar())

    def __round__(self, ndigits: int | None = None, /) -> Any:
        """The value of a real 0-d tensor as a Python scalar, rounded."""
        with paused():
            return round(self._scalar(), ndigits)

    def _on_host(self) -> NDArray[Any]:
        """The data, to make text of, which is no loss to a gradient."""
        with paused():
            return to_host(self._read())

    def _scalar(self) -> Any:
        if self.ndim:
            raise TypeError(f"only a 0-d tensor is a Python scalar, not one of shape {self.shape}")
        return self.item()


def check_no_stream(stream: Any) -> None:
    if stream is not None:
        raise ValueError("cltensor has one queue for each device, and takes no stream")
