"""Creation functions."""

from typing import Any

from cltensor._core.dtypes import DType, Scalar, promote
from cltensor._core.shapes import ShapeLike, check_shape
from cltensor._ops import elementwise
from cltensor._ops.host import from_object
from cltensor._runtime.selection import DeviceLike, check_dtype, default_real, resolve_device
from cltensor._tensor import Tensor, wrap

__all__ = ["asarray", "full", "zeros"]


def asarray(
    obj: Any,
    /,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of `obj`: a tensor, a NumPy array, a scalar or nested lists.

    A tensor that already has the dtype and device is returned itself unless `copy` is true, in
    which case the result is in C order. `copy=False` raises where a copy is needed.
    """
    is_tensor = isinstance(obj, Tensor)
    target = obj.device if is_tensor and device is None else resolve_device(device)
    dtype = None if dtype is None else check_dtype(dtype, target)
    if is_tensor and target is obj.device and (dtype is None or dtype == obj.dtype) and not copy:
        return obj  # type: ignore[no-any-return]
    if copy is False:
        raise ValueError("asarray cannot avoid a copy here: the device or dtype differs")
    if is_tensor and target is obj.device:
        return wrap(elementwise.copy(obj._read(), dtype))
    return wrap(from_object(obj, dtype, target))


def full(
    shape: ShapeLike,
    fill_value: Scalar,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    target = resolve_device(device)
    if dtype is None:
        dtype = promote([type(fill_value)], default_real(target))
    return wrap(
        elementwise.constant(fill_value, check_shape(shape), check_dtype(dtype, target), target)
    )


def zeros(
    shape: ShapeLike, *, dtype: DType | None = None, device: DeviceLike | None = None
) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype=dtype, device=device)
