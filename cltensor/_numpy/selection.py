"""Reading and writing by index or by condition."""

from collections.abc import Sequence
from math import prod

from cltensor._api.arguments import check_out, device_for, store, tensor, tensors
from cltensor._api.creation import arange, meshgrid, zeros
from cltensor._api.indexing import confined, take
from cltensor._api.manipulation import stack, tile
from cltensor._api.searching import nonzero, searchsorted, where
from cltensor._core.dtypes import int64
from cltensor._core.shapes import ShapeLike, ceil_divide, check_axis, check_shape
from cltensor._numpy.common import guarded, promoted
from cltensor._ops.indexing.nonzero import unravel
from cltensor._tensor import Tensor, TensorLike, as_tensor, wrap
from cltensor._tensor.indexing import index_along
from cltensor._tensor.memoise import memoised

__all__ = [
    "argwhere",
    "choose",
    "compress",
    "digitize",
    "extract",
    "flatnonzero",
    "put",
    "put_along_axis",
    "ravel_multi_index",
    "unravel_index",
]


def flatnonzero(a: TensorLike) -> Tensor:
    """The positions of the nonzero elements in C order. Waits to learn how many there are."""
    return nonzero(tensor(a).reshape(-1))[0]


def argwhere(a: TensorLike) -> Tensor:
    """A row of coordinates for each nonzero element. Waits to learn how many there are."""
    x = tensor(a)
    return stack(nonzero(x), 1) if x.ndim else argwhere(x[None])[:, :0]


def compress(
    condition: TensorLike, a: TensorLike, axis: int | None = None, out: Tensor | None = None
) -> Tensor:
    """The slices along `axis`, or the elements, for which the vector `condition` is nonzero."""
    chooser, x = tensors((condition, a))
    if chooser.ndim != 1:
        raise ValueError(f"condition must be a vector, not of shape {chooser.shape}")
    return take(x, flatnonzero(chooser), axis, out)


def extract(condition: TensorLike, arr: TensorLike) -> Tensor:
    """The elements of `arr` where `condition` is nonzero, both flattened."""
    chooser, x = tensors((condition, arr))
    return take(x, flatnonzero(chooser))


@memoised
def choose(
    a: TensorLike, choices: Sequence[TensorLike], out: Tensor | None = None, mode: str = "raise"
) -> Tensor:
    """For each element, that of the choice whose number `a` holds. `mode` is as in `take`."""
    if not len(choices):
        raise ValueError("choose needs at least one choice")
    numbers = _as_indices(as_tensor(a, device_for((a, choices))))
    _, result, *others = promoted(numbers != 0, *choices)
    if mode == "raise":
        is_valid = (numbers >= 0) & (numbers < len(choices))
        result = guarded(result, is_valid, ValueError, f"choose: no choice among {len(choices)}")
    else:
        numbers = confined(numbers, len(choices), mode)
        result = where(numbers == 0, result, False)
    for number, choice in enumerate(others, 1):
        result = where(numbers == number, choice, result)
    return store(result, out)


def put(a: Tensor, ind: TensorLike, v: TensorLike, mode: str = "raise") -> None:
    """Overwrite the elements at the C-order positions `ind` with `v`, repeated as needed."""
    check_out(a)._check_writable()
    line = a._layout.reshape((a.size,))
    flat = a._viewed(line) if line else a.reshape(-1)
    if mode == "raise":
        positions = wrap(index_along(ind, flat._read(), 0)[0])
    else:
        positions = confined(as_tensor(ind, a.device), a.size, mode)
    index = [positions if positions.ndim == 1 else positions.reshape(-1)]
    if line is None:  # Only the first axis is left with indices out of range.
        flat, index = a, [_as_indices(index[0])]
        for length in a.shape[:0:-1]:
            index[:1] = index[0] // length, index[0] % length
    flat[tuple(index)] = cycled(a._written(v), positions.size)


def put_along_axis(arr: Tensor, indices: TensorLike, values: TensorLike, axis: int) -> None:
    """Overwrite the elements that `take_along_axis` would read."""
    chosen = wrap(index_along(indices, check_out(arr)._read(), axis)[0])
    if chosen.ndim != arr.ndim:
        raise ValueError(f"indices of shape {chosen.shape} need as many axes as {arr.shape} has")
    lines = [arange(length, device=arr.device) for length in arr.shape]
    key = list(meshgrid(*lines, sparse=True, indexing="ij"))
    key[check_axis(axis, arr.ndim)] = chosen
    arr[tuple(key)] = values


def digitize(x: TensorLike, bins: TensorLike, right: bool = False) -> Tensor:
    """For each element, how many of the monotonic edges `bins` it has passed.

    It has passed an edge that it equals unless `right`; for falling edges, only if `right`.
    """
    x, edges = tensors((x, bins))
    if edges.ndim != 1:
        raise ValueError(f"bins must be a vector, not of shape {edges.shape}")
    is_rising, is_falling = (edges[1:] >= edges[:-1]).all(), (edges[1:] <= edges[:-1]).all()
    found = searchsorted(where(is_rising, edges, edges[::-1]), x, "left" if right else "right")
    found = where(is_rising, found, len(edges) - found)
    return guarded(found, is_rising | is_falling, ValueError, "bins must be monotonic")


def unravel_index(indices: TensorLike, shape: ShapeLike) -> tuple[Tensor, ...]:
    """The coordinates of C-order positions in `shape`, as a tensor for each axis."""
    flat, lengths = _as_indices(tensor(indices)), check_shape(shape)
    is_valid = (flat >= 0) & (flat < prod(lengths))
    flat = guarded(flat, is_valid, ValueError, f"a position is out of bounds for shape {lengths}")
    return tuple(map(wrap, unravel(flat._read(), lengths)))


@memoised
def ravel_multi_index(
    multi_index: Sequence[TensorLike], dims: ShapeLike, mode: str = "raise"
) -> Tensor:
    """The C-order positions of coordinates in the shape `dims`. `mode` is as in `take`."""
    coordinates, lengths = tensors(multi_index), check_shape(dims)
    if not 0 < len(coordinates) == len(lengths):
        raise ValueError(
            f"shape {lengths} needs {len(lengths)} coordinates, not {len(coordinates)}"
        )
    flat = zeros((), int64, device=coordinates[0].device)
    for index, length in zip(map(_as_indices, coordinates), lengths, strict=True):
        if mode == "raise":
            message = f"a coordinate is out of bounds for shape {lengths}"
            flat = flat * length + guarded(
                index, (index >= 0) & (index < length), ValueError, message
            )
        else:
            flat = flat * length + confined(index, length, mode)
    return flat


def cycled(values: Tensor, length: int) -> Tensor:
    """The elements of `values`, repeated or cut to fill a vector of `length`."""
    if values.size == 1:
        return values.reshape(()) if values.ndim else values
    return tile(values.reshape(-1), ceil_divide(length, max(values.size, 1)))[:length]


def _as_indices(x: Tensor) -> Tensor:
    if x.size and x.dtype.kind not in "biu":
        raise TypeError(f"indices must be integers, not {x.dtype}")
    return x.astype(int64, copy=False)
