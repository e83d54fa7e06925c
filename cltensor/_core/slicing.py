"""Basic indexing: integers, slices, `None` and an ellipsis, all of which only change a layout."""

from types import EllipsisType
from typing import TypeAlias

from cltensor._core.layout import Layout
from cltensor._core.shapes import MAX_RANK

BasicIndex: TypeAlias = int | slice | EllipsisType | None
BASIC_TYPES = frozenset({int, slice, EllipsisType, type(None)})


def slice_layout(layout: Layout, key: tuple[BasicIndex, ...]) -> Layout:
    """The layout of `tensor[key]`."""
    old_shape, old_strides, offset = layout
    ellipses = key.count(...)
    unnamed = len(old_shape) - (len(key) - key.count(None) - ellipses)
    if ellipses > 1:
        raise IndexError("an index can hold only one ellipsis (...)")
    if unnamed < 0:
        raise IndexError(
            f"too many indices: a tensor of shape {old_shape} takes {len(old_shape)}, "
            f"not {len(old_shape) - unnamed}"
        )
    shape: list[int] = []
    strides: list[int] = []
    axis = 0
    for item in key:
        if isinstance(item, slice):
            start, stop, step = item.indices(old_shape[axis])
            length = len(range(start, stop, step))
            shape.append(length)
            strides.append(old_strides[axis] * step if length > 1 else 0)
            offset += start * old_strides[axis]
            axis += 1
        elif isinstance(item, int):
            length = old_shape[axis]
            if not -length <= item < length:
                raise IndexError(f"index {item} is out of range for axis {axis} of size {length}")
            offset += item % length * old_strides[axis]
            axis += 1
        elif item is None:
            shape.append(1)
            strides.append(0)
        else:
            shape += old_shape[axis : axis + unnamed]
            strides += old_strides[axis : axis + unnamed]
            axis += unnamed
    shape += old_shape[axis:]
    strides += old_strides[axis:]
    if len(shape) > MAX_RANK:
        raise IndexError(f"a tensor has at most {MAX_RANK} axes, but this index gives {len(shape)}")
    return Layout(tuple(shape), tuple(strides), 0 if 0 in shape else offset)


def along(axis: int, item: BasicIndex) -> tuple[BasicIndex, ...]:
    """The key that applies `item` to one axis, counted from the front."""
    return (*[slice(None)] * axis, item)
