"""Operators that make a value from attributes, numbers or another value's shape."""

from math import ceil, prod
from typing import Any, Literal

import numpy as np

import cltensor as ct
from cltensor._core.shapes import check_axis
from cltensor._tensor import Tensor
from cltensor.onnx._operators.common import rounded
from cltensor.onnx._operators.registry import (
    Described,
    DTypeCode,
    HostArray,
    Integer,
    Integers,
    Namespace,
    Value,
    lowers,
)


@lowers("Constant")
def constant(
    *,
    value: Any = None,
    sparse_value: Any = None,
    value_float: float | None = None,
    value_floats: list[float] | None = None,
    value_int: int | None = None,
    value_ints: list[int] | None = None,
) -> HostArray:
    given = [x for x in (value, sparse_value) if x is not None]
    given += [np.array(x, np.float32) for x in (value_float, value_floats) if x is not None]
    given += [np.array(x, np.int64) for x in (value_int, value_ints) if x is not None]
    if len(given) != 1:
        raise ValueError(f"a constant must have one value, not {len(given)}")
    return given[0]


@lowers("ConstantOfShape", expands=True)
def constant_of_shape(shape: Integers, *, value: Any = None, xp: Namespace) -> Value:
    value = np.float32(0) if value is None else value
    return xp.full(tuple(shape), value.item(), dtype=value.dtype)


@lowers("Shape")
def shape(x: Described, *, start: int = 0, end: int | None = None, xp: Namespace) -> HostArray:
    return np.array(x.shape[start:end], np.int64)


@lowers("Size")
def size(x: Described, *, xp: Namespace) -> HostArray:
    return np.array(prod(x.shape), np.int64)


@lowers("Range", expands=True)
def sequence(
    start: HostArray,
    limit: HostArray,
    delta: HostArray,
    *,
    stash_type: Literal[1] = 1,
    xp: Namespace,
) -> Value:
    first, end, step = start.item(), limit.item(), delta.item()
    if not step:
        raise ValueError("delta must not be zero")
    if start.dtype.kind != "f":
        return xp.arange(first, end, step, dtype=start.dtype)
    dtype = np.result_type(start.dtype, np.float32)
    count = max(ceil(dtype.type(end - first) / dtype.type(step)), 0)
    return rounded(xp.arange(count, dtype=dtype) * step + first, start, xp)


@lowers("EyeLike")
def eye_like(x: Described, *, k: int, dtype: DTypeCode | None = None) -> Tensor:
    rows, columns = x.shape
    return ct.eye(rows, columns, k=k, dtype=x.dtype if dtype is None else dtype)


@lowers("OneHot", since=11)
def one_hot(indices: Tensor, depth: Integer, values: Tensor, *, axis: int) -> Tensor:
    indices = ct.astype(indices, ct.int64)
    indices = ct.where(indices < 0, indices + int(depth), indices)
    return one_hot_from_zero(indices, depth, values, axis=axis)


@lowers("OneHot")
def one_hot_from_zero(indices: Tensor, depth: Integer, values: Tensor, *, axis: int) -> Tensor:
    axis = check_axis(axis, indices.ndim + 1)
    classes = ct.reshape(ct.arange(int(depth)), (int(depth),) + (1,) * (indices.ndim - axis))
    is_hot = ct.expand_dims(ct.astype(indices, ct.int64), axis) == classes
    return ct.where(is_hot, values[1], values[0])
