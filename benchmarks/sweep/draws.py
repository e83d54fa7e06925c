"""Random shapes, dtypes, layouts and axes."""

import random
from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from benchmarks.functions import KINDS
from benchmarks.harness import Input

_DTYPES = {
    "float32": ("float32",) * 4 + ("float64", "float16"),
    "int32": ("int32", "int32", "int64", "int16"),
}
_ODD_LAYOUTS = ("permuted", "permuted", "stepped", "cropped", "reversed")
#: Inputs are cut from a few long arrays, since drawing and uploading each would take most of a run.
_POOL_SIZES = (1 << 16, 1 << 20, 1 << 23, 1 << 26)


class View(NamedTuple):
    """Makes an array of `shape` from the start of a longer, flat one."""

    shape: tuple[int, ...]
    layout: str
    #: A permutation of the axes. Layouts that concern one axis take the first.
    order: tuple[int, ...]

    @property
    def stored_shape(self) -> tuple[int, ...]:
        if self.layout == "permuted":
            return tuple(self.shape[axis] for axis in self.order)
        shape, axis = list(self.shape), self.order[0]
        shape[axis] += {"stepped": shape[axis], "cropped": 1}.get(self.layout, 0)
        return tuple(shape)

    def __call__(self, xp: Any, pool: Any) -> Any:
        stored, axis = self.stored_shape, self.order[0]
        x = xp.asarray(xp.reshape(pool[: prod(stored)], stored), copy=True)
        if self.layout == "permuted":
            return xp.permute_dims(x, tuple(map(self.order.index, range(x.ndim))))
        if self.layout == "reversed":
            return xp.flip(x, axis=axis)
        cut = {"stepped": slice(None, None, 2), "cropped": slice(1, None)}.get(self.layout)
        return x[(slice(None),) * axis + (cut,)] if cut else x

    def __str__(self) -> str:
        detail = "".join(map(str, self.order if self.layout == "permuted" else self.order[:1]))
        return "x".join(map(str, self.shape)) + (f" {self.layout} {detail}" if self.layout else "")


class Draw(random.Random):
    """The choices for one case. With the same seed, `size` changes only the lengths of axes."""

    def __init__(self, seed: str, size: int, dtypes: Sequence[str]) -> None:
        super().__init__(seed)
        self.size = size
        self._dtypes = {
            usual: self.choice([dtype for dtype in choices if dtype in dtypes])
            for usual, choices in _DTYPES.items()
        }
        self._notes: list[str] = []

    def __str__(self) -> str:
        return ", ".join(self._notes)

    def setting(self, name: str, *choices: Any) -> Any:
        value = self.choice(choices)
        self._notes.append(f"{name}={value}")
        return value

    def axis(self, shape: Sequence[int]) -> int:
        return self.setting("axis", *range(len(shape)))

    def shape(self, *ranks: int, size: float | None = None) -> tuple[int, ...]:
        """About `size` elements, shared unevenly among the axes. Each has at least two."""
        shares = [self.uniform(0.05, 1) for _ in range(self.choice(ranks or (1, 2, 2, 3, 3, 4)))]
        size, shape = size or self.size, []
        for index in sorted(range(len(shares)), key=shares.__getitem__):
            rest = sum(share for share in shares if share >= shares[index])
            shape.append((index, max(round(size ** (shares[index] / rest)), 2)))
            size = max(size / shape[-1][1], 1)
        return tuple(length for _, length in sorted(shape))

    def input(self, kind: str, shape: Sequence[int], is_dense: bool = False) -> Input:
        """`kind` is a letter of `KINDS`."""
        dtype, low, high = KINDS[kind]
        return self.between(low, high, self._dtypes.get(dtype, dtype), shape, is_dense)

    def indices(self, length: int, shape: Sequence[int]) -> Input:
        pool = self.between(0, 1 << 30, "int64", shape, is_dense=True)
        return pool._replace(view=lambda xp, x: pool.view(xp, x) % length)

    def between(
        self, low: Any, high: Any, dtype: str, shape: Sequence[int], is_dense: bool
    ) -> Input:
        layout = self.choice(_ODD_LAYOUTS) if self.random() < 0.4 and not is_dense else ""
        view = View(tuple(shape), layout, tuple(self.sample(range(len(shape)), len(shape))))
        self._notes.append(f"{dtype} {view}")
        needed = prod(view.stored_shape)
        size = next((size for size in _POOL_SIZES if size >= needed), needed)
        return Input((size,), dtype, low, high, view)
