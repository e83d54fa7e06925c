"""`x[key]` and `x[key] = value`.

A key of integers, slices, `None` and an ellipsis gives a view. Any other key is applied in two
steps: first as a view that keeps the axes which arrays index, then as a gather or a scatter.
"""

import operator
from functools import partial
from itertools import dropwhile
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import int64
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape, broadcast_shapes, check_axis
from cltensor._core.slicing import BASIC_TYPES, BasicIndex, slice_layout
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.host import from_object
from cltensor._ops.indexing.gather import Pick, gather_picks, selected_shape, without
from cltensor._ops.indexing.nonzero import flat_nonzero, unravel
from cltensor._ops.primitives import ADD, WHERE
from cltensor._ops.views import reshape
from cltensor._ops.writing import add_at, write_at
from cltensor._runtime.device import Device
from cltensor._tensor.handle import Handle
from cltensor._tensor.memoise import memoised

H = TypeVar("H", bound=Handle)
#: Integers or booleans, on the device or on the host.
_Array: TypeAlias = Node | NDArray[Any]

_VALID = "only integers, slices, None, ... and arrays of integers or booleans are indices"


class _Term(NamedTuple):
    """An array in a key."""

    array: _Array
    #: The first axis that it indexes, in the tensor and in the view.
    source_axis: int
    axis: int

    @property
    def is_mask(self) -> bool:
        return self.array.dtype.kind == "b"

    @property
    def axes(self) -> range:
        return range(self.axis, self.axis + (len(self.array.shape) if self.is_mask else 1))


class _Selection(NamedTuple):
    """A key's meaning for one tensor."""

    view: Layout
    terms: list[_Term]
    #: Where the arrays' common shape goes among the axes of the view that they leave.
    gap: int


def get_item(x: H, key: Any) -> H:
    key = key if type(key) is tuple else (key,)
    if not BASIC_TYPES.issuperset(map(type, key)):
        if {type(x)}.issuperset(map(type, key)):
            return _indexed_by_tensors(x, *key)
        key = tuple(map(_normalized, key))
        if not BASIC_TYPES.issuperset(map(type, key)):
            return _gathered(x, key)
    layout = slice_layout(x._layout, key)
    seen = x._viewed(layout)
    return seen if layout.shape or ... in key else x._wrap(copy(seen._read()))


def set_item(x: Handle, key: Any, value: Handle) -> None:
    key = key if type(key) is tuple else (key,)
    if not BASIC_TYPES.issuperset(map(type, key)):
        key = tuple(map(_normalized, key))
        if not BASIC_TYPES.issuperset(map(type, key)):
            x._check_writable()
            selection = _select(x._layout, key)
            if not _fill_mask(x, selection, value):
                _scatter(x, selection, value)
            return
    x._viewed(slice_layout(x._layout, key))._assign(value)


def add_to_item(x: Handle, key: Any, value: Handle) -> None:
    """`x[key] += value`, which has `x`'s dtype, once for each time that an element is selected."""
    key = tuple(map(_normalized, key if type(key) is tuple else (key,)))
    if BASIC_TYPES.issuperset(map(type, key)):
        x._viewed(slice_layout(x._layout, key))._assign(value, partial(binary, ADD))
        return
    x._check_writable()
    cell, name = x._cell, "add.at"
    rest, picks = _picks(_select(x._layout, key), cell._node.device)
    shape = selected_shape(cell._node, rest, picks, name)
    add_at(cell, rest, picks, _fitted(x, shape, value), name)


def index_along(indices: Any, x: Node, axis: int) -> tuple[Node, bool]:
    """`indices` for an axis of `x` as a node, and whether they are known to be in range."""
    if isinstance(indices, Handle):
        return indices._read(), False
    array = _host_array(indices)
    if array.dtype.kind == "b":
        raise TypeError("indices must be integers, not bool")
    axis = check_axis(axis, len(x.shape))
    return _uploaded(array, axis, x.shape[axis], x.device), True


@memoised
def _indexed_by_tensors(x: H, *key: H) -> H:
    return _gathered(x, tuple(map(_normalized, key)))


def _gathered(x: H, key: tuple[Any, ...]) -> H:
    base = x._cell._node
    rest, picks = _picks(_select(x._layout, key), base.device)
    return x._wrap(gather_picks(base, rest, picks, "indexing"))


def _fill_mask(x: Handle, selection: _Selection, source: Handle) -> bool:
    """Write as `where` does, if the key has one mask and everything it selects gets the same."""
    view, (term, *others), gap = selection
    after = len(view.shape) - term.axes.stop
    shape = tuple(dropwhile((1).__eq__, source._layout.shape))
    if others or not term.is_mask or len(shape) > (after if gap == term.axis else 0):
        return False
    if 0 in term.array.shape:
        return False
    mask = _on_device(term.array, x._cell._node.device)
    mask = reshape(mask, mask.shape + (1,) * after)

    def choose(target: Node, value: Node) -> Node:
        return apply(WHERE, mask, cast(reshape(value, shape), target.dtype), target)

    x._viewed(view)._assign(source, choose)
    return True


def _scatter(x: Handle, selection: _Selection, source: Handle) -> None:
    cell, name = x._cell, "indexed assignment"
    rest, picks = _picks(selection, cell._node.device)
    shape = selected_shape(cell._node, rest, picks, name)
    value = _fitted(x, shape, source)
    if 0 in shape:
        return
    # Repeated indices matter only if they can get different values.
    index_shape = broadcast_shapes(*[pick.indices.shape for pick in picks])
    pairs = zip(reversed(index_shape), reversed(source._layout.shape), strict=False)
    may_repeat = any(min(pair) > 1 for pair in pairs) and not all(
        t.is_mask for t in selection.terms
    )
    write_at(cell, rest, picks, value, may_repeat, name)


def _fitted(x: Handle, shape: Shape, source: Handle) -> Node:
    """The value of `source` for a selection of `shape` from `x`, as it would be for a slice."""
    value = x._viewed(Layout(shape, (0,) * len(shape)))._result(source._read(), None)
    # Held as a view of the target, it would force a copy of all of that.
    return copy(value) if source._cell is x._cell else value


def _normalized(item: Any) -> BasicIndex | _Array:
    if type(item) in BASIC_TYPES:
        return item  # type: ignore[no-any-return]
    if isinstance(item, Handle):
        node = item._read()
        if node.dtype.kind not in "biu":
            raise IndexError(f"{_VALID}, not a tensor of {node.dtype}")
        return node
    if hasattr(item, "__index__") and not isinstance(item, bool | np.bool_ | np.ndarray):
        return operator.index(item)
    return _host_array(item)


def _host_array(item: Any) -> NDArray[Any]:
    array = np.asarray(item)
    if not array.size and not isinstance(item, np.ndarray):
        return array.astype(int64)
    if array.dtype.kind not in "biu":
        found = f"an array of {array.dtype}" if array.ndim else type(item).__name__
        raise IndexError(f"{_VALID}, not {found}")
    return array


def _uploaded(index: NDArray[Any], axis: int, length: int, device: Device) -> Node:
    for extreme in (int(index.min()), int(index.max())) if index.size else ():
        if not -length <= extreme < length:
            raise IndexError(f"index {extreme} is out of range for axis {axis} of size {length}")
    return _on_device(index, device)


def _on_device(array: _Array, device: Device) -> Node:
    return array if isinstance(array, Node) else from_object(array, None, device)


def _select(layout: Layout, key: tuple[Any, ...]) -> _Selection:
    if len(key) == 1 and layout.shape and type(key[0]) is Node and key[0].dtype.kind != "b":
        return _Selection(layout, [_Term(key[0], 0, 0)], 0)  # The usual key, made quick.
    unnamed = len(layout.shape) - sum(map(_axes_taken, key))
    basic: list[BasicIndex] = []
    terms = []
    joined = []  # Beside an array, an integer counts as one: (place in the key, axis of the view).
    source_axis = axis = 0
    for place, item in enumerate(key):
        taken = kept = unnamed if item is ... else _axes_taken(item)
        if type(item) in BASIC_TYPES:
            basic.append(item)
            if item is None:
                kept = 1
            elif type(item) is int:
                kept = 0
                joined.append((place, axis))
        else:
            basic += [slice(None)] * taken if taken else [None]
            if not taken:  # A 0-d mask selects from a new axis.
                item, kept = reshape(item, (1,)) if type(item) is Node else item[None], 1
            terms.append(_Term(item, source_axis, axis))
            joined.append((place, axis))
        source_axis += taken
        axis += kept
    view = slice_layout(layout, tuple(basic))
    for term in terms:
        covered = view.shape[term.axes.start : term.axes.stop]
        # NumPy lets an empty axis of a mask stand for one of any length.
        if term.is_mask and any(
            n not in (0, m) for n, m in zip(term.array.shape, covered, strict=True)
        ):
            raise IndexError(
                f"a mask of shape {term.array.shape} does not match the axes that it indexes, "
                f"{covered}, from axis {term.source_axis} of shape {layout.shape}"
            )
    are_adjacent = joined[-1][0] - joined[0][0] == len(joined) - 1
    return _Selection(view, terms, joined[0][1] if are_adjacent else 0)


def _axes_taken(item: Any) -> int:
    if item is None or item is ...:
        return 0
    return 1 if type(item) in BASIC_TYPES or item.dtype.kind != "b" else len(item.shape)


def _picks(selection: _Selection, device: Device) -> tuple[Layout, list[Pick]]:
    """The axes that no array indexes, and the arrays: both broadcast to the selection's shape."""
    view, terms, gap = selection
    picks = [pick for term in terms for pick in _term_picks(term, view, device)]
    try:
        shape = broadcast_shapes(*[pick.indices.shape for pick in picks])
    except ValueError as error:
        raise IndexError(f"the index arrays do not match: {error}") from None
    rest = without(view, [axis for term in terms for axis in term.axes], gap, len(shape))
    after = (1,) * (len(rest.shape) - gap - len(shape))
    return rest, [p._replace(indices=reshape(p.indices, p.indices.shape + after)) for p in picks]


def _term_picks(term: _Term, view: Layout, device: Device) -> list[Pick]:
    array = term.array
    if term.is_mask:
        flat = (
            flat_nonzero(array)
            if isinstance(array, Node)
            else _on_device(np.flatnonzero(array), device)
        )
        covered = Layout(array.shape, view.strides[term.axes.start : term.axes.stop], view.offset)
        covered = covered.reshape((covered.size,)) or covered  # One index is cheaper than several.
        axes = zip(unravel(flat, covered.shape), covered.shape, covered.strides, strict=True)
        return [Pick(*axis, is_checked=True) for axis in axes]
    length, stride = view.shape[term.axis], view.strides[term.axis]
    if isinstance(array, Node):
        return [Pick(array, length, stride)]
    return [Pick(_uploaded(array, term.source_axis, length, device), length, stride, True)]
