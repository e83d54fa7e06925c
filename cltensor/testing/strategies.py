"""Hypothesis strategies for tensors. Importing this module makes failing examples print as code.

A `device` of `None` is the default device at the time of the draw. A `dtype` or a `shape` is a
value, a strategy for one, or `None` for any.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from hypothesis import HealthCheck, assume, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from hypothesis.vendor import pretty
from numpy.typing import NDArray

from cltensor._api.creation import asarray
from cltensor._api.data_types import isdtype
from cltensor._core.dtypes import C_TYPES, DOUBLE_PRECISION, DType, canonical, float32
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape
from cltensor._core.slicing import slice_layout
from cltensor._runtime.selection import DeviceLike, resolve_device
from cltensor._tensor import Tensor
from cltensor.testing._examples import as_code, random_array, strided

__all__ = [
    "broadcastable_pairs",
    "broadcastable_shapes",
    "dense_arrays",
    "dtypes",
    "laid_out",
    "load_profile",
    "matmul_pairs",
    "matmul_shapes",
    "shapes",
    "special_arrays",
    "supported_dtypes",
    "tensors",
]

Kind: TypeAlias = DType | str | tuple[DType | str, ...] | None
Elements: TypeAlias = st.SearchStrategy[Any] | Mapping[str, Any] | None

#: A larger example is no use as code, and prints as usual.
_LARGEST_PRINTED = 1000


def load_profile() -> None:
    """Load the profile "cltensor": the present settings, with room for kernels to be built.

    It has no deadline, and allows slow draws and the `device` fixture.
    """
    present = settings()
    allowed = {HealthCheck.too_slow, HealthCheck.function_scoped_fixture}
    settings.register_profile(
        "cltensor",
        present,
        deadline=None,
        suppress_health_check=[*allowed.union(present.suppress_health_check)],
    )
    settings.load_profile("cltensor")


def supported_dtypes(kind: Kind = None, *, device: DeviceLike | None = None) -> list[DType]:
    """The dtypes of `kind`, as in `isdtype`, that `device` has. float32 comes first."""
    has_float64 = resolve_device(device).traits.has_float64
    return [
        dtype
        for dtype in dict.fromkeys([float32, *C_TYPES])
        if (has_float64 or dtype not in DOUBLE_PRECISION) and (kind is None or isdtype(dtype, kind))
    ]


@st.composite
def dtypes(draw: st.DrawFn, kind: Kind = None, *, device: DeviceLike | None = None) -> DType:
    """One of `supported_dtypes`."""
    return draw(st.sampled_from(supported_dtypes(kind, device=device)))


def shapes(
    min_dims: int = 0, max_dims: int = 4, min_side: int = 0, max_side: int = 6
) -> st.SearchStrategy[Shape]:
    """Shapes, by default including those of scalars and of empty tensors."""
    return hnp.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def broadcastable_shapes(
    count: int = 2, *, max_dims: int = 4, min_side: int = 0, max_side: int = 5
) -> st.SearchStrategy[hnp.BroadcastableShapes]:
    """`count` shapes that broadcast together, as `input_shapes`, and their `result_shape`."""
    return hnp.mutually_broadcastable_shapes(
        num_shapes=count, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def matmul_shapes(
    *, max_dims: int = 2, min_side: int = 0, max_side: int = 5
) -> st.SearchStrategy[hnp.BroadcastableShapes]:
    """The same for a product of vectors or matrices, with up to `max_dims` batch axes."""
    return hnp.mutually_broadcastable_shapes(
        signature="(m?,k),(k,n?)->(m?,n?)", max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def dense_arrays(dtype: Any, shape: int | Shape) -> st.SearchStrategy[NDArray[Any]]:
    """`random_array`s, of any size, at the cost of drawing one seed. Their values do not shrink."""
    return st.integers(0, 2**16).map(lambda seed: random_array(shape, dtype, seed))


def special_arrays(
    dtype: Any, shape: int | Shape, elements: Elements = None
) -> st.SearchStrategy[NDArray[Any]]:
    """Small NumPy arrays that are rich in zeros, extremes, infinities and NaNs.

    `elements` narrows them: a strategy, or arguments for `hypothesis.extra.numpy.from_dtype`.
    """
    return hnp.arrays(dtype, shape, elements=elements)


@st.composite
def laid_out(draw: st.DrawFn, array: NDArray[Any], *, device: DeviceLike | None = None) -> Tensor:
    """A tensor equal to `array`: contiguous, or a permuted, reversed, stepped or offset view."""
    if not array.ndim or not draw(st.booleans()):
        return asarray(array, device=device)
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in order]
    margin = draw(st.sampled_from([0, 1, 4]))
    *rows, columns = (
        array.shape[axis] * abs(step) for axis, step in zip(order, steps, strict=True)
    )
    layout = slice_layout(contiguous((*rows, margin + columns)), (..., slice(margin, None)))
    layout = slice_layout(layout, tuple(slice(None, None, step) for step in steps))
    _, strides, offset = layout.permute(np.argsort(order).tolist())
    return strided(array, strides=strides, offset=offset, device=device)


@st.composite
def tensors(
    draw: st.DrawFn,
    dtype: Any = None,
    shape: int | Shape | st.SearchStrategy[Shape] | None = None,
    *,
    elements: Elements = None,
    dense: bool = False,
    device: DeviceLike | None = None,
) -> Tensor:
    """Tensors in any layout, with the values of `special_arrays`, or of `dense_arrays`."""
    if dense and elements is not None:
        raise ValueError("dense values come from a seed, so they cannot also be given as elements")
    dtype = _draw_dtype(draw, dtype, None, device)
    shape = shapes() if shape is None else shape
    shape = draw(shape) if isinstance(shape, st.SearchStrategy) else shape
    array = draw(dense_arrays(dtype, shape) if dense else special_arrays(dtype, shape, elements))
    return draw(laid_out(array, device=device))


def broadcastable_pairs(
    dtype: Any = None,
    shapes: st.SearchStrategy[hnp.BroadcastableShapes] | None = None,
    **options: Any,
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """Two `tensors` of one dtype that broadcast together. `options` are passed on to `tensors`."""
    return _matched(dtype, None, broadcastable_shapes() if shapes is None else shapes, options)


def matmul_pairs(
    dtype: Any = None,
    shapes: st.SearchStrategy[hnp.BroadcastableShapes] | None = None,
    **options: Any,
) -> st.SearchStrategy[tuple[Tensor, ...]]:
    """Two `tensors` of one numeric dtype that `matmul` takes. They are dense unless `elements` is
    given, since a sum of extremes depends on its order."""
    options = {"dense": options.get("elements") is None} | options
    return _matched(dtype, "numeric", matmul_shapes() if shapes is None else shapes, options)


@st.composite
def _matched(
    draw: st.DrawFn,
    dtype: Any,
    kind: Kind,
    shapes: st.SearchStrategy[hnp.BroadcastableShapes],
    options: dict[str, Any],
) -> tuple[Tensor, ...]:
    dtype = _draw_dtype(draw, dtype, kind, options.get("device"))
    return tuple([draw(tensors(dtype, shape, **options)) for shape in draw(shapes).input_shapes])


def _draw_dtype(draw: st.DrawFn, dtype: Any, kind: Kind, device: DeviceLike | None) -> DType:
    if dtype is None:
        return draw(dtypes(kind, device=device))
    if not isinstance(dtype, st.SearchStrategy):
        return canonical(dtype)
    drawn = canonical(draw(dtype))
    assume(drawn in supported_dtypes(device=device))
    return drawn


def _print(x: Tensor, printer: Any, is_cycle: bool) -> None:
    try:
        printer.text(as_code(x) if x.size <= _LARGEST_PRINTED else repr(x))
    except Exception as error:  # It must not hide the failure that is being reported.
        printer.text(f"<a tensor of shape {x.shape} that cannot be read: {error!r}>")


pretty.for_type_by_name(Tensor.__module__, Tensor.__name__, _print)
