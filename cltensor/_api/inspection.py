"""What this namespace, and each device, supports."""

from cltensor._api.data_types import isdtype
from cltensor._core.dtypes import C_TYPES, DOUBLE_PRECISION, DType, complex_dtype, float16, int64
from cltensor._core.shapes import MAX_RANK
from cltensor._runtime.device import Device
from cltensor._runtime.selection import DeviceLike, default_real, devices, resolve_device

__all__ = ["__array_namespace_info__"]


class NamespaceInfo:
    """The standard's inspection object."""

    def capabilities(self) -> dict[str, bool | int]:
        """Which of the standard's optional features are present: all of them."""
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": MAX_RANK}

    def default_device(self) -> Device:
        """The device that new tensors go to now; see `cltensor.default_device`."""
        return resolve_device(None)

    def default_dtypes(self, *, device: DeviceLike | None = None) -> dict[str, DType]:
        """The dtypes that Python scalars and indices get now; see `cltensor.default_dtype`."""
        real = default_real(resolve_device(device))
        return {
            "real floating": real,
            "complex floating": complex_dtype(real),
            "integral": int64,
            "indexing": int64,
        }

    def dtypes(
        self, *, device: DeviceLike | None = None, kind: str | tuple[str, ...] | None = None
    ) -> dict[str, DType]:
        """The standard's dtypes that `device` has, by name, and of `kind` as in `isdtype`.

        float16 works everywhere too, but is not in the standard.
        """
        has_float64 = resolve_device(device).traits.has_float64
        return {
            dtype.name: dtype
            for dtype in C_TYPES
            if dtype != float16
            and (has_float64 or dtype not in DOUBLE_PRECISION)
            and (kind is None or isdtype(dtype, kind))
        }

    def devices(self) -> tuple[Device, ...]:
        """Every OpenCL device, best first."""
        return tuple(devices())


def __array_namespace_info__() -> NamespaceInfo:
    """An object that reports the devices, dtypes and features of this namespace."""
    return NamespaceInfo()
