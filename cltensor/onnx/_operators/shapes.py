"""Operators that rearrange elements. Most are views."""

from itertools import accumulate, pairwise
from math import prod
from typing import Literal

import cltensor as ct
from cltensor._core.shapes import ceil_divide, check_axes, check_axis
from cltensor._core.slicing import along
from cltensor._tensor import Tensor
from cltensor.onnx._operators.registry import Integer, Integers, Namespace, Value, lowers

BlockOrder = Literal["DCR", "CRD"]


@lowers("Identity")
def identity(x: Value, *, xp: Namespace) -> Value:
    return x


@lowers("Reshape")
def reshape(x: Value, shape: Integers, *, allowzero: int = 0, xp: Namespace) -> Value:
    if not allowzero:
        if 0 in shape[x.ndim :]:
            raise ValueError(f"a zero in the shape {shape} copies an axis that the input lacks")
        shape = [length or x.shape[axis] for axis, length in enumerate(shape)]
    return xp.reshape(x, tuple(shape))


@lowers("Flatten")
def flatten(x: Value, *, axis: int, xp: Namespace) -> Value:
    if not -x.ndim <= axis <= x.ndim:
        raise ValueError(f"axis {axis} is out of range for {x.ndim} axes")
    return xp.reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))


@lowers("Squeeze")
def squeeze(x: Value, axes: Integers | None = None, *, xp: Namespace) -> Value:
    if axes is None:
        axes = [axis for axis, length in enumerate(x.shape) if length == 1]
    return xp.squeeze(x, tuple(axes))


@lowers("Unsqueeze")
def unsqueeze(x: Value, axes: Integers, *, xp: Namespace) -> Value:
    return xp.expand_dims(x, tuple(axes))


@lowers("Transpose")
def transpose(x: Value, *, perm: list[int] | None = None, xp: Namespace) -> Value:
    return xp.permute_dims(x, tuple(range(x.ndim)[::-1] if perm is None else perm))


@lowers("Expand", expands=True)
def expand(x: Value, shape: Integers, *, xp: Namespace) -> Value:
    return xp.broadcast_to(x, ct.broadcast_shapes(x.shape, tuple(shape)))


@lowers("Tile", expands=True)
def tile(x: Value, repeats: Integers, *, xp: Namespace) -> Value:
    if len(repeats) != x.ndim:
        raise ValueError(f"repeats {repeats} must have one count for each axis")
    return xp.tile(x, tuple(repeats))


@lowers("Concat")
def concatenate(*pieces: Value, axis: int, xp: Namespace) -> Value:
    # Exporters write an empty piece with any shape, such as (0,).
    return xp.concat([x for x in pieces if x.size] or pieces, axis=axis)


@lowers("Split")
def split(
    x: Value,
    split: Integers | None = None,
    *,
    axis: int,
    num_outputs: int | None = None,
    outputs: int,
    xp: Namespace,
) -> list[Value]:
    axis = check_axis(axis, x.ndim)
    length = x.shape[axis]
    if not split:
        count = num_outputs or outputs
        each = ceil_divide(length, count) if num_outputs else length // count
        split = [each] * (count - 1) + [length - each * (count - 1) if num_outputs else each]
    if sum(split) != length or min(split) < 0:
        raise ValueError(f"axis {axis}, of length {length}, cannot be split into {split}")
    return [x[along(axis, slice(*edges))] for edges in pairwise([0, *accumulate(split)])]


@lowers("Slice")
def slice_axes(
    x: Value,
    starts: Integers,
    ends: Integers,
    axes: Integers | None = None,
    steps: Integers | None = None,
    *,
    xp: Namespace,
) -> Value:
    chosen = check_axes(tuple(axes or range(len(starts))), x.ndim)
    if not len(chosen) == len(starts) == len(ends) == len(steps or starts):
        raise ValueError(f"starts {starts}, ends {ends}, axes {axes} and steps {steps} must match")
    key = [slice(None)] * x.ndim
    for axis, start, end, step in zip(chosen, starts, ends, steps or [1] * len(ends), strict=True):
        # Unlike Python, ONNX clamps a start before the beginning to the first element.
        key[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[(*key, ...)]


@lowers("Trilu")
def triangle(x: Tensor, k: Integer | None = None, *, upper: int) -> Tensor:
    return (ct.triu if upper else ct.tril)(x, k=k or 0)


@lowers("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    (batch, channels, height, width), side = x.shape, blocksize
    _check_blocks(side, channels % max(side, 1) ** 2, "its square must divide the channels")
    depth = channels // side**2
    split = (side, side, depth) if mode == "DCR" else (depth, side, side)
    order = (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)
    blocks = ct.permute_dims(ct.reshape(x, (batch, *split, height, width)), order)
    return ct.reshape(blocks, (batch, depth, height * side, width * side))


@lowers("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: BlockOrder = "DCR") -> Tensor:
    (batch, channels, height, width), side = x.shape, blocksize
    _check_blocks(side, side and (height % side or width % side), "it must divide both sides")
    rows, columns = height // side, width // side
    order = (0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)
    blocks = ct.permute_dims(ct.reshape(x, (batch, channels, rows, side, columns, side)), order)
    return ct.reshape(blocks, (batch, channels * side**2, rows, columns))


def _check_blocks(side: int, remainder: int, rule: str) -> None:
    if side < 1 or remainder:
        raise ValueError(f"blocksize is {side}, but {rule}")
