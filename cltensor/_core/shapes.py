"""Checks and arithmetic on shapes and axes."""

import operator
from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import prod
from typing import SupportsIndex, TypeAlias

from numpy.exceptions import AxisError

Shape: TypeAlias = tuple[int, ...]
ShapeLike: TypeAlias = int | Sequence[int]
Axes: TypeAlias = int | Sequence[int] | None

MAX_RANK = 64
MAX_SIZE = 2**56  # Leaves room for byte offsets in a signed 64-bit integer.


def ceil_divide(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_divide(value, multiple) * multiple


def power_of_two_above(value: int) -> int:
    """The smallest power of two that is at least `value`."""
    return 1 << max(value - 1, 0).bit_length()


def as_integers(values: SupportsIndex | Iterable[SupportsIndex]) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if type(values) is int:
        return (values,)
    if type(values) is tuple or (
        isinstance(values, Iterable) and getattr(values, "ndim", None) != 0
    ):
        return tuple(map(operator.index, values))
    return (operator.index(values),)  # type: ignore[arg-type]


def check_shape(shape: ShapeLike) -> Shape:
    sizes = as_integers(shape)
    if len(sizes) > MAX_RANK:
        raise ValueError(f"a tensor has at most {MAX_RANK} axes, but this shape has {len(sizes)}")
    if sizes and min(sizes) < 0:
        raise ValueError(f"shape {sizes} has a negative size")
    if prod(filter(None, sizes)) > MAX_SIZE:
        raise ValueError(f"shape {sizes} is too large: a tensor has at most 2**56 elements")
    return sizes


def check_axis(axis: int, rank: int, name: str | None = None) -> int:
    """`axis` counted from the front. An error names the argument `name`, if there is one."""
    axis = operator.index(axis)
    if not -rank <= axis < rank:
        raise AxisError(axis, rank, name)
    return axis % rank


def check_axes(axes: Axes, rank: int, name: str | None = None) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given; `None` stands for all."""
    if axes is None:
        return tuple(range(rank))
    checked = tuple(check_axis(axis, rank, name) for axis in as_integers(axes))
    if len(set(checked)) < len(checked):
        raise ValueError(f"axes {axes} name an axis twice")
    return checked


@lru_cache(4096)
def broadcast_shapes(*shapes: Shape) -> Shape:
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if result[axis] == 1:
                result[axis] = shape[axis]
            elif shape[axis] not in (1, result[axis]):
                raise ValueError(
                    f"shapes {', '.join(map(str, shapes))} cannot be broadcast together: "
                    f"axis {axis} has sizes {result[axis]} and {shape[axis]}"
                )
    return check_shape(result)


def resolve_reshape(old: Shape, new: ShapeLike) -> Shape:
    """The shape that `new` asks for, with its -1 worked out from the size of `old`."""
    asked = shape = as_integers(new)
    size = prod(old)
    if asked.count(-1) == 1 and (known := -prod(asked)) > 0:
        shape = tuple(size // known if length == -1 else length for length in asked)
    if prod(shape) != size or min(shape, default=0) < 0:
        raise ValueError(f"cannot reshape a tensor of shape {old} ({size} elements) to {asked}")
    return check_shape(shape)
