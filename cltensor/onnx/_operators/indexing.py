"""Gathers, scatters and searches."""

from collections.abc import Callable
from typing import Literal

import cltensor as ct
from cltensor._core.shapes import check_axis
from cltensor._core.slicing import along
from cltensor._tensor import Tensor
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.registry import Integer, Integers, Namespace, Unmoved, Value, lowers

Reduction = Literal["none", "add", "mul", "max", "min", "mean"]

_COMBINE = {"add": ct.add, "mul": ct.multiply, "max": ct.maximum, "min": ct.minimum}


@lowers("Gather")
def gather(x: Value, indices: Unmoved, *, axis: int, xp: Namespace) -> Value:
    if type(indices) is Tensor or indices.ndim or x.ndim == 1:
        return xp.take(x, indices, axis=axis)
    return x[along(check_axis(axis, x.ndim), indices.item())]  # A view.


@lowers("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = check_axis(axis, x.ndim)
    key = [slice(None if at == axis else length) for at, length in enumerate(indices.shape)]
    picked = ct.take_along_axis(x[tuple(key)], indices, axis=axis)
    if any(n > x.shape[at] for at, n in enumerate(indices.shape) if at != axis):
        raise ValueError(f"the indices must not be longer than the data, except along axis {axis}")
    return picked


@lowers("GatherND")
def gather_slices(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not indices.shape[-1]:
        return ct.broadcast_to(x, indices.shape[:-1] + x.shape)
    batch = [
        ct.reshape(ct.arange(length), (length,) + (1,) * (indices.ndim - 2 - axis))
        for axis, length in enumerate(indices.shape[:batch_dims])
    ]
    return x[(*batch, *ct.unstack(indices, axis=-1))]


# A scatter writes where the gather of the same name would read, so it gathers its positions.
@lowers("Scatter", "ScatterElements")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: Reduction = "none"
) -> Tensor:
    return _scatter(x, gather_elements(positions(x), indices, axis=axis), updates, reduction)


@lowers("ScatterND")
def scatter_slices(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    return _scatter(x, gather_slices(positions(x), indices), updates, reduction)


@lowers("MaxUnpool")
def max_unpool(
    x: Tensor,
    indices: Tensor,
    output_shape: Integers | None = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Tensor:
    rank = len(kernel_shape)
    pads, strides = pads or [0] * 2 * rank, strides or [1] * rank
    lengths = [
        (length - 1) * strides[at] + kernel_shape[at] - pads[at] - pads[rank + at]
        for at, length in enumerate(x.shape[2:])
    ]
    zeros = ct.zeros(tuple(output_shape or (*x.shape[:2], *lengths)), dtype=x.dtype)
    return _scatter(zeros, indices, x, "none")


@lowers("TopK")
def top_k(
    x: Tensor, k: Integer, *, axis: int, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, Tensor]:
    axis = check_axis(axis, x.ndim)
    if not 0 <= k <= x.shape[axis]:
        raise ValueError(f"k is {k}, but axis {axis} has length {x.shape[axis]}")
    indices = ct.argsort(x, axis=axis, descending=bool(largest))[along(axis, slice(k))]
    return ct.take_along_axis(x, indices, axis=axis), indices


@lowers("NonZero")
def nonzero(x: Value, *, xp: Namespace) -> Value:
    found = xp.stack(xp.nonzero(xp.reshape(x, x.shape or (1,))))
    return xp.astype(found[: x.ndim], xp.int64, copy=False)


def positions(x: Tensor) -> Tensor:
    """Each element's index in the flattened `x`."""
    return ct.reshape(ct.arange(x.size), x.shape)


def _scatter(x: Tensor, targets: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    if updates.shape != targets.shape:
        raise ValueError(f"the updates have shape {updates.shape}, but must have {targets.shape}")
    result = ct.reshape(x, (x.size,), copy=True)
    targets, updates = (ct.reshape(each, (each.size,)) for each in (targets, updates))
    if reduction != "none":
        order = ct.argsort(targets)
        targets, updates = targets[order], widened(updates[order])
        if reduction == "mean":
            updates = _means(targets, result[targets], updates)
        else:
            combine = _COMBINE[reduction]
            updates = combine(result[targets], _running(combine, targets, updates))
    result[targets] = rounded(updates, x)  # The last of several to one target wins.
    return ct.reshape(result, x.shape)


def _means(targets: Tensor, old: Tensor, updates: Tensor) -> Tensor:
    """At each target's last update, the mean of its old value and updates.

    Dividing comes first, since a sum may overflow where a mean does not. Integers round down.
    """
    count = ct.searchsorted(targets, targets, side="right") - ct.searchsorted(targets, targets) + 1
    kind = updates.dtype.kind
    count = ct.astype(count, {"f": updates.dtype, "u": ct.uint64}.get(kind, ct.int64))

    def total(share: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        return share(old, count) + _running(ct.add, targets, share(updates, count))

    if kind == "f":
        return total(ct.divide)
    return total(ct.floor_divide) + total(ct.remainder) // count


def _running(
    combine: Callable[[Tensor, Tensor], Tensor], targets: Tensor, values: Tensor
) -> Tensor:
    """Each value combined with those before it that have the same target, by doubling the reach."""
    reach = 1
    while reach < values.size:
        later, is_same = values[reach:], targets[reach:] == targets[:-reach]
        joined = ct.where(is_same, combine(values[:-reach], later), later)
        values = ct.concat([values[:reach], joined])
        reach *= 2
    return values
