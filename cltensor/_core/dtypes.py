"""The supported dtypes, their OpenCL C names, and NumPy 2's promotion rules."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

DType: TypeAlias = np.dtype[Any]
Scalar: TypeAlias = bool | int | float | complex
#: What promotion sees of an operand: a dtype, or the type of a Python scalar, which is weak.
OperandType: TypeAlias = DType | type

bool_: DType = np.dtype("bool")
int8: DType = np.dtype("int8")
int16: DType = np.dtype("int16")
int32: DType = np.dtype("int32")
int64: DType = np.dtype("int64")
uint8: DType = np.dtype("uint8")
uint16: DType = np.dtype("uint16")
uint32: DType = np.dtype("uint32")
uint64: DType = np.dtype("uint64")
float16: DType = np.dtype("float16")
float32: DType = np.dtype("float32")
float64: DType = np.dtype("float64")
complex64: DType = np.dtype("complex64")
complex128: DType = np.dtype("complex128")

#: The OpenCL C type of a value in a register. A float16 is a float that has been rounded.
C_TYPES: dict[DType, str] = {
    bool_: "uchar",
    int8: "char",
    int16: "short",
    int32: "int",
    int64: "long",
    uint8: "uchar",
    uint16: "ushort",
    uint32: "uint",
    uint64: "ulong",
    float16: "float",
    float32: "float",
    float64: "double",
    complex64: "float2",
    complex128: "double2",
}
#: The OpenCL C type of a value in memory.
C_STORAGE_TYPES: dict[DType, str] = C_TYPES | {float16: "ushort"}

DOUBLE_PRECISION = frozenset({float64, complex128})
SCALAR_TYPES = frozenset({bool, int, float, complex})

_BY_KIND_AND_SIZE = {(dtype.kind, dtype.itemsize): dtype for dtype in C_TYPES}


def canonical(dtype: Any) -> DType:
    """The supported, native-order dtype that `dtype` names."""
    described = np.dtype(dtype)
    try:
        return _BY_KIND_AND_SIZE[described.kind, described.itemsize]
    except KeyError:
        raise TypeError(
            f"dtype {described} is not supported: tensors hold booleans, integers, "
            "float16, float32, float64, complex64 or complex128"
        ) from None


def real_dtype(dtype: DType) -> DType:
    """The dtype of one component of a complex number; any other dtype itself."""
    return _BY_KIND_AND_SIZE["f", dtype.itemsize // 2] if dtype.kind == "c" else dtype


def complex_dtype(dtype: DType) -> DType:
    """The smallest complex dtype that holds the floating-point `dtype`."""
    return complex128 if dtype in DOUBLE_PRECISION else complex64


def compute_dtype(dtype: DType) -> DType:
    """The dtype in which a calculation of several steps on `dtype` runs before it rounds once."""
    return float32 if dtype == float16 else dtype


def promote(operands: Iterable[OperandType], default_real: DType) -> DType:
    """NumPy's result type, except that only a double-precision operand overrides `default_real`."""
    types = tuple(operands)
    result = canonical(np.result_type(*(t() if isinstance(t, type) else t for t in types)))
    if result in DOUBLE_PRECISION and DOUBLE_PRECISION.isdisjoint(types):
        return default_real if result.kind == "f" else complex_dtype(default_real)
    return result


def exact_range(dtype: DType) -> tuple[float, float]:
    """The bounds between which a real Python scalar converts to `dtype` without overflow."""
    if dtype.kind == "b":
        return 0, 1
    if dtype.kind in "iu":
        return np.iinfo(dtype).min, np.iinfo(dtype).max
    largest = float(np.finfo(dtype).max)
    return -largest, largest


def convert_scalar(value: Scalar, dtype: DType) -> Scalar:
    """`value` as `dtype` holds it: floats overflow to infinity, and integers raise."""
    if type(value) is float and dtype.kind == "f" and -65504 <= value <= 65504:
        return value  # It is rounded when it is packed as an argument.
    with np.errstate(over="ignore"):
        converted: Scalar = np.array(value, dtype).item()
    return converted
