"""Creation functions. Most record a formula, and take no memory until their values are needed."""

import operator
from functools import cache
from math import ceil, isfinite, nan, prod
from typing import Any, Literal, overload

import numpy as np

from cltensor._api.arguments import is_fortran, node_of, ordered, tensor, tensors
from cltensor._core.dtypes import SCALAR_TYPES, DType, Scalar, convert_scalar, promote
from cltensor._core.shapes import Shape, ShapeLike, ceil_divide, check_shape
from cltensor._ops import elementwise, patterns, views
from cltensor._ops.ordering import in_memory_order
from cltensor._ops.primitives import EQUAL, FLOOR
from cltensor._runtime.device import Device
from cltensor._runtime.selection import DeviceLike, check_dtype, default_real, resolve_device
from cltensor._tensor import Tensor, TensorLike, wrap
from cltensor._tensor.conversion import check_keeps_imaginary, device_within, from_data
from cltensor._tensor.dlpack import import_to_host
from cltensor._tensor.memoise import memoised

__all__ = [
    "arange",
    "asarray",
    "empty",
    "empty_like",
    "eye",
    "from_dlpack",
    "full",
    "full_like",
    "linspace",
    "meshgrid",
    "ones",
    "ones_like",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]


def arange(
    start: float,
    /,
    stop: float | None = None,
    step: float = 1,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """`start`, `start + step` and so on, up to but not including `stop`.

    With one argument, that is `stop`, and `start` is 0.
    """
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = numbers = [_as_scalar(number) for number in (start, stop, step)]
    dtype, target = _placement(dtype, device, *numbers, 0)
    if step == 0:
        raise ZeroDivisionError("arange needs a step other than 0")
    is_whole = all(isinstance(number, int) for number in numbers)
    if not is_whole and not isfinite((stop - start) / step):
        raise ValueError(f"arange cannot count from {start} to {stop} in steps of {step}")
    steps = ceil_divide(stop - start, step) if is_whole else ceil((stop - start) / step)
    (count,) = check_fits(max(steps, 0), dtype, target)
    if not count:
        return zeros(0, dtype=dtype, device=target)
    lowest, highest = sorted((start, start + step * (count - 1)))
    if dtype.kind in "iu":
        for end in (lowest, highest):
            convert_scalar(end, dtype)  # Raises if it does not fit.
    if is_whole and lowest >= -(2**63) and highest < (2**63 if lowest < 0 else 2**64):
        return wrap(patterns.integer_steps(start, step, count, dtype, target))
    return wrap(elementwise.cast(patterns.real_steps(start, step, count, target), dtype))


def asarray(
    obj: Any,
    /,
    dtype: DType | None = None,
    order: str | None = None,
    *,
    device: DeviceLike | None = None,
    copy: bool | None = None,
) -> Tensor:
    """A tensor with the values of `obj`: a tensor, an array, a buffer, a scalar or nested lists.

    A tensor that already has the dtype and device is returned itself unless `copy` is true, in
    which case the result is in C order. `copy=False` raises where a copy is needed. Tensors inside
    lists are joined on their device. An `order` of "C" or "F" asks for that order in memory,
    and with "K" a copy keeps the order of its tensor.
    """
    if order == "K" and copy and isinstance(obj, Tensor):
        return wrap(in_memory_order(elementwise.copy, asarray(obj, dtype, device=device)._read()))
    if order is not None:
        unordered = asarray(obj, dtype, device=device, copy=copy)
        result = ordered(unordered, order)
        if copy is False and result is not unordered:
            raise ValueError(f"asarray cannot avoid a copy here: the order is not {order!r}")
        return result
    target = resolve_device(device_within(obj) if device is None else device)
    dtype = None if dtype is None else check_dtype(dtype, target)
    is_there = isinstance(obj, Tensor) and target is obj.device
    if is_there and (dtype is None or dtype == obj.dtype):
        return wrap(elementwise.copy(obj._read())) if copy else obj
    if copy is False:
        raise ValueError("asarray cannot avoid a copy here: the device or dtype differs")
    return wrap(from_data(obj, dtype, target))


def empty(
    shape: ShapeLike,
    dtype: DType | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor to fill in later. Do not rely on its values."""
    return full(shape, 0.0, dtype, order, device=device)


def empty_like(
    x: TensorLike,
    /,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """`empty` with, by default, `x`'s shape, dtype and device."""
    return full_like(x, 0, dtype, order, shape=shape, device=device)


def eye(
    n_rows: int,
    n_cols: int | None = None,
    /,
    k: int = 0,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A matrix with ones on the diagonal `k` places above the main one, and zeros elsewhere."""
    dtype, target = _placement(dtype, device, 0.0)
    shape = check_fits((n_rows, n_rows if n_cols is None else n_cols), dtype, target)
    is_one = patterns.beside_diagonal(EQUAL, shape, operator.index(k), target)
    return wrap(elementwise.cast(is_one, dtype))


def from_dlpack(x: Any, /, *, device: DeviceLike | None = None, copy: bool | None = None) -> Tensor:
    """A tensor with the values of an array from any library that supports DLPack.

    Only a tensor that stays on its device shares memory. Anything else is copied by way of the
    host, and so raises `BufferError` with `copy=False`.
    """
    if isinstance(x, Tensor) and (device is None or resolve_device(device) is x.device):
        return asarray(x, copy=True) if copy else x._viewed(x._layout)
    if not hasattr(x, "__dlpack__"):
        raise AttributeError(f"{type(x).__name__} has no __dlpack__ method: use asarray")
    if copy is False:
        raise BufferError("from_dlpack cannot avoid a copy here: the data is not on the device")
    return wrap(from_data(import_to_host(x), None, resolve_device(device)))


def full(
    shape: ShapeLike,
    fill_value: Any,
    dtype: DType | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor with `fill_value` everywhere."""
    if type(fill_value) in SCALAR_TYPES:
        dtype, target = _placement(dtype, device, fill_value)
        filled = elementwise.constant(fill_value, check_fits(shape, dtype, target), dtype, target)
    else:
        values = asarray(fill_value, dtype, device=device)._read()
        shape = check_fits(shape, values.dtype, values.device)
        filled = elementwise.copy(views.broadcast(values, shape))
    return wrap(filled) if order == "C" else ordered(wrap(filled), order)


def full_like(
    x: TensorLike,
    /,
    fill_value: TensorLike,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """`full` with, by default, `x`'s shape, dtype and device."""
    x = tensor(x)
    return full(
        x.shape if shape is None else shape,
        fill_value,
        x.dtype if dtype is None else dtype,
        "F" if is_fortran(order, x) else "C",
        device=x.device if device is None else device,
    )


@overload
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: DType | None = None,
    device: DeviceLike | None = None,
) -> Tensor: ...
@overload
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Any: ...
def linspace(
    start: complex,
    stop: complex,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DType | None = None,
    *,
    device: DeviceLike | None = None,
) -> Any:
    """`num` evenly spaced values from `start` to `stop`, which is left out unless `endpoint`.

    An integer `dtype` rounds them down. With `retstep`, the result is them and their spacing.
    """
    start, stop = _as_scalar(start) * 1.0, _as_scalar(stop) * 1.0
    dtype, target = _placement(dtype, device, start, stop)
    (count,) = check_fits((num,), dtype, target)
    values = patterns.evenly_spaced(start, stop, count, bool(endpoint), target)
    check_keeps_imaginary(values.dtype, dtype)
    if dtype.kind in "iu":
        values = elementwise.apply(FLOOR, values)
    points, gaps = wrap(elementwise.cast(values, dtype)), count - bool(endpoint)
    return (points, (stop - start) / gaps if gaps > 0 else nan) if retstep else points


def meshgrid(
    *arrays: TensorLike,
    copy: bool = True,
    sparse: bool = False,
    indexing: Literal["xy", "ij"] = "xy",
) -> tuple[Tensor, ...]:
    """For each of `arrays`, its values spread along its own axis of a grid with one axis for each.

    With "ij" the axes are in the order of `arrays`; "xy" swaps the first two. With `sparse`, the
    other axes have length 1. The results are copies whatever `copy` says.
    """
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    vectors, axes = tensors(arrays), list(range(len(arrays)))
    if indexing == "xy":
        axes[:2] = reversed(axes[:2])
    shape = None if sparse else check_shape([vectors[axis].size for axis in axes])
    lines = [
        views.reshape(x._read(), (1,) * axis + (x.size,) + (1,) * (len(axes) - 1 - axis))
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return tuple([wrap(elementwise.copy(line, shape=shape)) for line in lines])


def ones(
    shape: ShapeLike,
    dtype: DType | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor of ones."""
    return full(shape, 1.0, dtype, order, device=device)


def ones_like(
    x: TensorLike,
    /,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """`ones` with, by default, `x`'s shape, dtype and device."""
    return full_like(x, 1, dtype, order, shape=shape, device=device)


@memoised
def tril(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros above the diagonal that is `k` places above the main one."""
    return wrap(patterns.triangle(node_of(x), operator.index(k), is_lower=True))


@memoised
def triu(x: TensorLike, /, k: int = 0) -> Tensor:
    """Each matrix of `x` with zeros below the diagonal that is `k` places above the main one."""
    return wrap(patterns.triangle(node_of(x), operator.index(k), is_lower=False))


def zeros(
    shape: ShapeLike,
    dtype: DType | None = None,
    order: str = "C",
    *,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor of zeros."""
    return full(shape, 0.0, dtype, order, device=device)


def zeros_like(
    x: TensorLike,
    /,
    dtype: DType | None = None,
    order: str = "K",
    *,
    shape: ShapeLike | None = None,
    device: DeviceLike | None = None,
) -> Tensor:
    """`zeros` with, by default, `x`'s shape, dtype and device."""
    return full_like(x, 0, dtype, order, shape=shape, device=device)


def check_fits(shape: ShapeLike, dtype: DType, device: Device) -> Shape:
    """The shape of a new tensor. It takes no memory yet, but a mistake should show at its call."""
    sizes = check_shape(shape)
    device.check_room(prod(sizes) * dtype.itemsize)
    return sizes


def _placement(
    dtype: DType | None, device: DeviceLike | None, *values: Scalar
) -> tuple[DType, Device]:
    """The dtype and device of a new tensor. The dtype defaults to the one that `values` need."""
    target = resolve_device(device)
    if dtype is None:
        return _dtype_for(tuple(map(type, values)), default_real(target)), target
    return check_dtype(dtype, target), target


_dtype_for = cache(promote)


def _as_scalar(number: Any) -> Any:
    """A Python scalar, from one, a NumPy scalar or a tensor of one element."""
    if isinstance(number, Tensor | np.generic | np.ndarray):
        return number.item()
    if isinstance(number, int | float | complex):
        return +number  # A plain number, from a boolean or an enumeration too.
    raise TypeError(f"expected a number, not {type(number).__name__}")
