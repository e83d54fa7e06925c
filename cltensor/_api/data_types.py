"""Data type functions."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cltensor._api.arguments import device_for
from cltensor._core.dtypes import (
    DOUBLE_PRECISION,
    SCALAR_TYPES,
    DType,
    Scalar,
    canonical,
    promote,
    real_dtype,
)
from cltensor._ops import elementwise
from cltensor._ops.ordering import in_memory_order
from cltensor._runtime.selection import DeviceLike, check_dtype, default_real, resolve_device
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.conversion import check_keeps_imaginary, from_data

__all__ = ["astype", "can_cast", "finfo", "iinfo", "isdtype", "result_type"]

#: The `numpy.dtype.kind` letters that each of the standard's names covers.
_KINDS = {
    "bool": "b",
    "signed integer": "i",
    "unsigned integer": "u",
    "integral": "iu",
    "real floating": "f",
    "complex floating": "c",
    "numeric": "iufc",
}


@dataclass(frozen=True)
class FloatInfo:
    """The limits of a floating-point dtype."""

    bits: int
    eps: float
    max: float
    min: float
    smallest_normal: float
    dtype: DType

    @property
    def tiny(self) -> float:
        """NumPy's name for `smallest_normal`."""
        return self.smallest_normal


@dataclass(frozen=True)
class IntegerInfo:
    """The limits of an integer dtype."""

    bits: int
    max: int
    min: int
    dtype: DType


def astype(
    x: TensorLike, dtype: DType, /, *, copy: bool = True, device: DeviceLike | None = None
) -> Tensor:
    """`x` converted to `dtype`, on `device`; `x` itself if nothing changes and `copy` is false.

    Floats become integers by dropping the fraction. Complex values become only complex or boolean
    ones: take `real` or `abs` first.
    """
    target = device_for(x) if device is None else resolve_device(device)
    dtype = check_dtype(dtype, target)
    if type(x) is not Tensor or target is not x.device:
        return wrap(from_data(x, dtype, target))
    check_keeps_imaginary(x.dtype, dtype)
    if not copy and dtype == x.dtype:
        return x
    return wrap(in_memory_order(partial(elementwise.copy, dtype=dtype), x._read()))


def can_cast(from_: DType | Tensor, to: DType, /) -> bool:
    """Whether promoting `from_` with `to` gives `to`. A tensor's device must also have `to`."""
    to = canonical(to)
    if isinstance(from_, Tensor) and to in DOUBLE_PRECISION and not from_.device.traits.has_float64:
        return False
    return np.can_cast(_dtype_of(from_), to)


def finfo(type: DType | Tensor, /) -> FloatInfo:
    """The limits of a floating-point dtype, or of one component of a complex one."""
    dtype = real_dtype(_dtype_of(type))
    if dtype.kind != "f":
        raise ValueError(f"finfo needs a floating-point dtype, not {dtype}: use iinfo for integers")
    info = np.finfo(dtype)
    limits = (info.eps, info.max, info.min, info.smallest_normal)
    eps, largest, lowest, smallest_normal = map(float, limits)
    return FloatInfo(info.bits, eps, largest, lowest, smallest_normal, dtype)


def iinfo(type: DType | Tensor, /) -> IntegerInfo:
    """The limits of an integer dtype."""
    dtype = _dtype_of(type)
    if dtype.kind not in "iu":
        raise ValueError(f"iinfo needs an integer dtype, not {dtype}: use finfo for floats")
    info = np.iinfo(dtype)
    return IntegerInfo(info.bits, info.max, info.min, dtype)


def isdtype(dtype: DType, kind: DType | str | tuple[DType | str, ...]) -> bool:
    """Whether `dtype` is `kind`: a dtype, a name, or any in a tuple of those.

    The names are "bool", "signed integer", "unsigned integer", "integral", "real floating",
    "complex floating" and "numeric".
    """
    dtype = canonical(dtype)
    if isinstance(kind, tuple):
        return True in [isdtype(dtype, one) for one in kind]
    if not isinstance(kind, str):
        return dtype == canonical(kind)
    if kind not in _KINDS:
        raise ValueError(f"kind must be a dtype or one of {', '.join(map(repr, _KINDS))}: {kind!r}")
    return dtype.kind in _KINDS[kind]


def result_type(*arrays_and_dtypes: Tensor | Scalar | DType) -> DType:
    """The dtype that arithmetic on these tensors, dtypes and Python scalars gives."""
    if SCALAR_TYPES.issuperset(map(type, arrays_and_dtypes)):
        raise ValueError("result_type needs at least one tensor or dtype")
    device = next((x.device for x in arrays_and_dtypes if isinstance(x, Tensor)), None)
    types = [type(x) if type(x) in SCALAR_TYPES else _dtype_of(x) for x in arrays_and_dtypes]
    return promote(types, default_real(resolve_device(device)))


def _dtype_of(x: object) -> DType:
    return canonical(x.dtype if isinstance(x, Tensor | np.ndarray | np.generic) else x)
