"""Strided layouts: how the elements of a view map onto a flat array."""

from collections.abc import Iterable
from functools import lru_cache
from math import prod
from typing import NamedTuple

from cltensor._core.shapes import Shape, as_integers, check_axes, check_shape


class Layout(NamedTuple):
    """The element at `index` is element `offset + dot(index, strides)` of a flat array."""

    shape: Shape
    strides: tuple[int, ...]
    offset: int = 0

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def distinct_size(self) -> int:
        """How many different elements the layout reaches."""
        return _distinct_size(self.shape, self.strides)

    @property
    def is_contiguous(self) -> bool:
        """Whether the elements follow one another in C order."""
        return _is_contiguous(self.shape, self.strides)

    @property
    def span(self) -> tuple[int, int]:
        """The first and the last element that the layout, which is not empty, reaches."""
        steps = [stride * (n - 1) for n, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(step, 0) for step in steps), sum(max(step, 0) for step in steps)
        return self.offset + below, self.offset + above

    @property
    def may_overlap(self) -> bool:
        """Whether two indices might reach one element: a step does not clear the shorter ones."""
        reach = 0
        for stride, length in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if length > 1 and stride <= reach:
                return self.size > 0
            reach += stride * (length - 1)
        return False

    def permute(self, axes: Iterable[int]) -> "Layout":
        return Layout(*_permuted(self.shape, self.strides, as_integers(axes)), self.offset)

    def broadcast(self, shape: Shape) -> "Layout":
        return Layout(*_broadcast(self.shape, self.strides, as_integers(shape)), self.offset)

    def reshape(self, shape: Shape) -> "Layout | None":
        """The same elements in the same order under `shape`, if strides can express that."""
        return compose(self, contiguous(shape))


@lru_cache(4096)
def contiguous(shape: Shape) -> Layout:
    """The C-order layout of `shape`."""
    strides = []
    step = 1
    for length in reversed(shape):
        strides.append(step)
        step *= max(length, 1)
    return Layout(shape, tuple(reversed(strides)))


@lru_cache(4096)
def compose(inner: Layout, outer: Layout) -> Layout | None:
    """The layout of viewing `inner` through `outer`, which counts `inner`'s elements in C order.

    Returns `None` where no strides describe the result, as for a flattened transpose.
    """
    if 0 in outer.shape:
        return contiguous(outer.shape)
    # Flat positions are numbers whose digits are the indices along `inner`'s runs. Each step of
    # `outer` changes the digits by fixed amounts, as long as no digit ever carries.
    runs = _runs(inner)
    start = _digits(outer.offset, runs)
    lowest, highest = list(start), list(start)
    strides = []
    for length, step in zip(outer.shape, outer.strides, strict=True):
        stride = 0
        if length > 1 and step:
            for run, digit in enumerate(_digits(outer.offset + step, runs)):
                change = digit - start[run]
                (highest if change > 0 else lowest)[run] += change * (length - 1)
                stride += change * runs[run][1]
        strides.append(stride)
    if any(lowest[run] < 0 or highest[run] >= length for run, (length, _) in enumerate(runs)):
        return None
    offset = inner.offset + sum(digit * run[1] for digit, run in zip(start, runs, strict=True))
    return Layout(outer.shape, tuple(strides), offset)


@lru_cache(4096)
def _distinct_size(shape: Shape, strides: tuple[int, ...]) -> int:
    return prod(n for n, stride in zip(shape, strides, strict=True) if stride or not n)


@lru_cache(4096)
def _is_contiguous(shape: Shape, strides: tuple[int, ...]) -> bool:
    steps = zip(shape, strides, contiguous(shape).strides, strict=True)
    return 0 in shape or all(length == 1 or stride == dense for length, stride, dense in steps)


@lru_cache(4096)
def _permuted(shape: Shape, strides: tuple[int, ...], axes: tuple[int, ...]) -> tuple[Shape, Shape]:
    order = check_axes(axes, len(shape))
    if len(order) != len(shape):
        raise ValueError(f"axes {axes} must name every axis of a tensor of shape {shape}")
    return tuple(shape[axis] for axis in order), tuple(strides[axis] for axis in order)


@lru_cache(4096)
def _broadcast(own: Shape, strides: tuple[int, ...], shape: Shape) -> tuple[Shape, Shape]:
    added = len(shape) - len(own)
    if added < 0 or any(n not in (1, m) for n, m in zip(own, shape[added:], strict=True)):
        raise ValueError(f"shape {own} cannot be broadcast to {shape}")
    kept = (0 if n == 1 else stride for n, stride in zip(own, strides, strict=True))
    return check_shape(shape), (0,) * added + tuple(kept)


def _runs(layout: Layout) -> list[tuple[int, int]]:
    """The (length, stride) of each run of axes that one stride walks, innermost first."""
    runs: list[tuple[int, int]] = []
    for length, stride in zip(reversed(layout.shape), reversed(layout.strides), strict=True):
        if length == 1:
            continue
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = (runs[-1][0] * length, runs[-1][1])
        else:
            runs.append((length, stride))
    return runs


def _digits(position: int, runs: list[tuple[int, int]]) -> list[int]:
    digits = []
    for length, _ in runs:
        position, digit = divmod(position, length)
        digits.append(digit)
    return digits
