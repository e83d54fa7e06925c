"""Values and layouts for examples, and the code that makes an example again."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._api.creation import asarray
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import ShapeLike, as_integers
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor
from cltensor.testing._comparison import on_host


def random_array(shape: ShapeLike, dtype: Any, seed: int = 0) -> NDArray[Any]:
    """A NumPy array of dense values: normal floats, or integers over the dtype's whole range."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.asarray(random.integers(limits.min, limits.max, shape, dtype, endpoint=True))
    values = random.normal(size=shape)
    return np.asarray(
        values + 1j * random.normal(size=shape) if dtype.kind == "c" else values, dtype
    )


def strided(
    values: Any,
    dtype: Any = None,
    *,
    strides: Sequence[int],
    offset: int = 0,
    device: DeviceLike | None = None,
) -> Tensor:
    """A tensor of `values`: a view with `strides` and `offset`, in elements, of other memory.

    The gaps hold random values, so that code which reads them shows it.
    """
    array = np.asarray(values, dtype)
    layout = Layout(array.shape, as_integers(strides), offset)
    if len(layout.strides) != array.ndim:
        raise ValueError(f"shape {array.shape} needs a stride for each axis, not {strides}")
    first, last = layout.span if array.size else (offset, offset)
    if first < 0 or layout.may_overlap:
        raise ValueError(
            f"shape {array.shape} with strides {strides} and offset {offset} reaches before the "
            "first element, or one element twice"
        )
    storage = random_array(last + 1, array.dtype)
    steps = [stride * storage.itemsize for stride in layout.strides]
    np.lib.stride_tricks.as_strided(storage[offset:], array.shape, steps)[...] = array
    return asarray(storage, device=device)._viewed(layout)


def as_code(x: Tensor, /) -> str:
    """An expression over `ct` that makes a tensor with `x`'s values, dtype and layout."""
    layout, dtype = x._layout, f"ct.{x.dtype}"
    if not x.size:
        return f"ct.empty({x.shape}, dtype={dtype})"
    values = _literal(on_host(x))
    if layout == contiguous(x.shape) or layout.may_overlap:
        return f"ct.asarray({values}, dtype={dtype})"
    return (
        f"ct.testing.strided({values}, {dtype}, strides={layout.strides}, offset={layout.offset})"
    )


def _literal(array: Any) -> str:
    if array.ndim:
        return f"[{', '.join(map(_literal, array))}]"
    if array.dtype.kind == "c":  # Arithmetic on a literal would lose infinities and signs of zero.
        return f"complex({_literal(array.real)}, {_literal(array.imag)})"
    # NumPy gives the fewest digits that identify the value in its own dtype.
    return re.sub("nan|inf", r"ct.\g<0>", str(array[()]))
