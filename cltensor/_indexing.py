"""`x[key]` and `x[key] = value`."""

from typing import Any, TypeVar

from cltensor._core.slicing import BASIC_TYPES, slice_layout
from cltensor._handle import Handle
from cltensor._ops.elementwise import copy

H = TypeVar("H", bound=Handle)


def get_item(x: H, key: Any) -> H:
    key = key if type(key) is tuple else (key,)
    if not BASIC_TYPES.issuperset(map(type, key)):
        raise IndexError("only integers, slices, None and ... are indices")
    seen = x._viewed(slice_layout(x._layout, key))
    return seen if seen._layout.shape or ... in key else x._wrap(copy(seen._read()))


def set_item(x: Handle, key: Any, value: Handle) -> None:
    key = key if type(key) is tuple else (key,)
    if not BASIC_TYPES.issuperset(map(type, key)):
        raise IndexError("only integers, slices, None and ... are indices")
    x._viewed(slice_layout(x._layout, key))._assign(value)
