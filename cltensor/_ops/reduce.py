"""Reductions over any axes. What feeds them, and what follows, is fused into their kernel."""

from functools import cache, lru_cache
from math import nan, prod

from cltensor._compiler.graph import Node, Reduce
from cltensor._compiler.primitive import Reducer, type_names
from cltensor._compiler.schedule import record_nodes
from cltensor._core.dtypes import (
    C_TYPES,
    DType,
    bool_,
    compute_dtype,
    exact_range,
    float16,
    int32,
    int64,
    real_dtype,
    uint64,
)
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Axes, Shape, as_integers, check_axes
from cltensor._ops.elementwise import apply, binary, cast, constant
from cltensor._ops.primitives import ADD, DIVIDE, IMAG, MULTIPLY, REAL
from cltensor._ops.views import permute, positions, reshape
from cltensor._runtime.selection import default_real


class Rows:
    """A node with the axes to reduce moved last, and the shape that the result should have."""

    def __init__(self, x: Node, axis: Axes, keepdims: bool) -> None:
        axes = None if axis is None else as_integers(axis)
        order, self.kept_shape, self.reduced_shape, kept_dims = _arrange(x.shape, axes)
        self.length = prod(self.reduced_shape)
        self.x = reshape(permute(x, order) if order else x, self.kept_shape + self.reduced_shape)
        self.shape = kept_dims if keepdims else self.kept_shape

    def fold(self, reducer: Reducer, *fields: Node, empty: float | None = None) -> Node:
        """Reduce `fields`, the first of which has the rows' shape. No elements give `empty`."""
        dtype = reducer.dtypes[reducer.result]
        if not self.length:
            if empty is None:
                raise ValueError(f"{reducer.name} over an axis of length 0 has no value")
            return constant(empty, self.shape, dtype, self.x.device)
        op = Reduce(reducer, len(self.reduced_shape))
        return reshape(record_nodes(op, fields, self.kept_shape, dtype), self.shape)


@lru_cache(1024)
def _arrange(shape: Shape, axis: tuple[int, ...] | None) -> tuple[Shape, Shape, Shape, Shape]:
    """The permutation, if one is needed; the kept and reduced lengths; the `keepdims` shape."""
    axes = sorted(check_axes(axis, len(shape)))
    kept = [a for a in range(len(shape)) if a not in axes]
    return (
        () if kept + axes == sorted(kept + axes) else (*kept, *axes),
        tuple(shape[a] for a in kept),
        tuple(shape[a] for a in axes) or (1,),
        tuple(1 if a in axes else length for a, length in enumerate(shape)),
    )


def total(
    x: Node, axis: Axes, dtype: DType | None, keepdims: bool, is_product: bool = False
) -> Node:
    """The sum or product, as `dtype` or else as the standard says: integers widen to 64 bits."""
    dtype = accumulated_dtype(x.dtype) if dtype is None else dtype
    # The kernel converts each element to the dtype that it sums in, which for float16 is wider.
    rows = Rows(cast(x, dtype) if dtype == float16 else x, axis, keepdims)
    reducer = arithmetic_reducer(compute_dtype(dtype), is_product)
    return cast(rows.fold(reducer, rows.x, empty=int(is_product)), dtype)


def extreme(x: Node, axis: Axes, keepdims: bool, is_max: bool) -> Node:
    rows = Rows(x, axis, keepdims)
    return rows.fold(extreme_reducer(x.dtype, is_max), rows.x)


def extreme_number(x: Node, axis: Axes, keepdims: bool, is_max: bool) -> Node:
    """`extreme` of real floats, passing over NaN unless there is nothing else."""
    rows = Rows(x, axis, keepdims)
    return rows.fold(_extreme_number(x.dtype, is_max), rows.x)


def extreme_index(x: Node, axis: int | None, keepdims: bool, is_max: bool) -> Node:
    rows = Rows(x, axis, keepdims)
    index = positions(contiguous(rows.reduced_shape), x.device)
    reducer = _extreme_index(x.dtype, is_max, rows.length >= 2**31 - 1)
    return cast(rows.fold(reducer, rows.x, index), int64)


def every(x: Node, axis: Axes, keepdims: bool, is_all: bool) -> Node:
    """Whether all, or any, elements are true."""
    rows = Rows(x, axis, keepdims)
    return rows.fold(arithmetic_reducer(bool_, is_all), rows.x, empty=is_all)


def mean(x: Node, axis: Axes, keepdims: bool) -> Node:
    rows, dtype = Rows(x, axis, keepdims), _statistic_dtype(x)
    summed = rows.fold(arithmetic_reducer(compute_dtype(dtype), False), rows.x, empty=0)
    return cast(binary(DIVIDE, summed, float(rows.length)), dtype)


def variance(x: Node, axis: Axes, correction: float, keepdims: bool) -> Node:
    """In one pass, and in the dtype that it is computed in: the caller rounds it."""
    if x.dtype.kind == "c":
        parts = (variance(apply(part, x), axis, correction, keepdims) for part in (REAL, IMAG))
        return binary(ADD, *parts)
    rows, dtype = Rows(x, axis, keepdims), compute_dtype(_statistic_dtype(x))
    squares = rows.fold(_moments(dtype), rows.x, empty=0)
    freedom = rows.length - correction
    return binary(DIVIDE, squares, float(freedom) if freedom > 0 else nan)


def statistic_dtype(x: Node) -> DType:
    """The dtype of `x`'s variance."""
    return real_dtype(_statistic_dtype(x))


def accumulated_dtype(dtype: DType) -> DType:
    return {"b": int64, "i": int64, "u": uint64}.get(dtype.kind, dtype)


def _statistic_dtype(x: Node) -> DType:
    return x.dtype if x.dtype.kind in "fc" else default_real(x.device)


@cache
def arithmetic_reducer(dtype: DType, is_product: bool) -> Reducer:
    primitive = MULTIPLY if is_product else ADD
    signature = primitive.resolve((dtype, dtype), real_dtype(dtype))
    name, one = type_names(dtype)["T"], int(is_product)
    identity = f"({name})({one}, 0)" if dtype.kind == "c" else str(one)
    merge = "a0 = " + signature.expression.replace("$a", "a0").replace("$b", "b0") + ";"
    return Reducer(primitive.name, (dtype,), (identity,), merge, headers=signature.headers)


@cache
def extreme_reducer(dtype: DType, is_max: bool) -> Reducer:
    name = "max" if is_max else "min"
    merge = f"a0 = b0 {'>' if is_max else '<'} a0 || b0 != b0 ? b0 : a0;"
    return Reducer(name, (dtype,), (_worst(name, dtype, is_max),), merge)


@cache
def _extreme_number(dtype: DType, is_max: bool) -> Reducer:
    merge = f"a0 = b0 {'>' if is_max else '<'} a0 || a0 != a0 ? b0 : a0;"
    return Reducer("nanmax" if is_max else "nanmin", (dtype,), ("NAN",), merge)


@cache
def _extreme_index(dtype: DType, is_max: bool, is_long: bool) -> Reducer:
    name = "argmax" if is_max else "argmin"
    # NaN beats every number, and among equals the lower index wins.
    merge = (
        f"const bool wins = b0 {'>' if is_max else '<'} a0 || (b0 != b0 && a0 == a0),"
        " ties = b0 == a0 || (b0 != b0 && a0 != a0);"
        " a1 = wins || (ties && b1 < a1) ? b1 : a1; a0 = wins ? b0 : a0;"
    )
    absorb = (
        f"const bool wins = !(b0 {'<=' if is_max else '>='} a0) && a0 == a0;"
        " a1 = wins ? b1 : a1; a0 = wins ? b0 : a0;"
    )
    # If no element beats the identity then all equal it, and the first is the answer.
    identity = (_worst(name, dtype, is_max), "0")
    return Reducer(
        name,
        (dtype, int64 if is_long else int32),
        identity,
        merge,
        1,
        absorb=absorb,
        absorbs_in_order=True,
    )


@cache
def _moments(dtype: DType) -> Reducer:
    """Chan's merge of (origin, count, mean past the origin, sum of squared deviations).

    The origin is one of the elements, so a large mean costs no accuracy. Within a block the last
    two fields are plain sums of the distances from it and of their squares, which need no division.
    """
    name = C_TYPES[dtype]
    absorb = (
        f"a0 = a1 == 0 ? b0 : a0; const {name} gap = b0 - a0;"
        " a1 += 1; a2 += gap; a3 = fma(gap, gap, a3);"
    )
    close = f"const {name} mean = a2 / max(a1, ({name})1); a3 = fma(-mean, a2, a3); a2 = mean;"
    merge = (
        f"a0 = a1 == 0 ? b0 : a0; const {name} gap = b1 == 0 ? 0 : (b0 - a0) + (b2 - a2),"
        f" count = a1 + b1, share = b1 / max(count, ({name})1);"
        " a2 = fma(gap, share, a2); a3 = fma(gap * (a1 * share), gap, a3 + b3); a1 = count;"
    )
    return Reducer("var", (dtype,) * 4, ("0",) * 4, merge, 3, absorb=absorb, close=close)


def _worst(name: str, dtype: DType, is_max: bool) -> str:
    """The value that every element is at least as good as."""
    if dtype.kind == "c":
        raise TypeError(f"{name} is not defined for complex values, but got {dtype}")
    if dtype.kind == "f":
        return "-INFINITY" if is_max else "INFINITY"
    worst = int(exact_range(dtype)[0 if is_max else 1])
    return f"({C_TYPES[dtype]}){worst % 2**64}UL"
