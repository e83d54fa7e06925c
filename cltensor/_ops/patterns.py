"""Values that depend on an element's indices. They take no memory, and fuse like any other."""

from functools import cache

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Primitive, Signature
from cltensor._core.dtypes import DType, complex_dtype, exact_range, float32, float64, int64, uint64
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import apply, binary, call, cast, complex_from_parts
from cltensor._ops.primitives import EQUAL, GREATER_EQUAL, LESS_EQUAL, MULTIPLY, WHERE
from cltensor._ops.views import coordinate, positions
from cltensor._runtime.device import Device

_DIAGONAL = Signature("diagonal", (int64, int64), int64, "$a - $b")


def integer_steps(start: int, step: int, count: int, dtype: DType, device: Device) -> Node:
    """`start + step * i`, exactly. Every value must fit in 64 bits, signed if any is negative."""
    is_signed = min(start, start + step * (count - 1)) < 0
    index = positions(contiguous((count,)), device)
    return cast(call(_integer_step(is_signed), index, start % 2**64, step % 2**64), dtype)


def real_steps(start: float, step: float, count: int, device: Device) -> Node:
    """`start + step * i`, in the widest real dtype that the device has."""
    return call(
        _real_step(_widest_real(device)), positions(contiguous((count,)), device), start, step
    )


def evenly_spaced(
    start: complex, stop: complex, count: int, is_closed: bool, device: Device
) -> Node:
    """`count` values from `start` to `stop`, which if `is_closed` is exactly the last."""
    if isinstance(start, complex) or isinstance(stop, complex):
        real = evenly_spaced(start.real, stop.real, count, is_closed, device)
        imaginary = evenly_spaced(start.imag, stop.imag, count, is_closed, device)
        return call(complex_from_parts(complex_dtype(real.dtype)), real, imaginary)
    intervals = max(count - is_closed, 1)
    if abs(stop - start) > exact_range(_widest_real(device))[1]:  # Half the span still fits.
        halves = real_steps(start / 2, (stop / 2 - start / 2) / intervals, count, device)
        values = binary(MULTIPLY, halves, 2)
    else:
        values = real_steps(start, (stop - start) / intervals, count, device)
    if not is_closed or count < 2:
        return values
    is_last = binary(EQUAL, positions(contiguous((count,)), device), count - 1)
    return apply(WHERE, is_last, stop, values)


def beside_diagonal(comparison: Primitive, shape: Shape, k: int, device: Device) -> Node:
    """A boolean matrix of `shape`: `comparison(column - row, k)`."""
    rows, columns = shape
    diagonal = call(_DIAGONAL, coordinate(shape, 1, device), coordinate(shape, 0, device))
    return binary(comparison, diagonal, max(-rows, min(k, columns)))


def triangle(x: Node, k: int, is_lower: bool) -> Node:
    """Each matrix of `x` with zeros above, or else below, its `k`th diagonal."""
    if len(x.shape) < 2:
        raise ValueError(f"a triangle needs at least two axes, but the shape is {x.shape}")
    is_kept = beside_diagonal(LESS_EQUAL if is_lower else GREATER_EQUAL, x.shape[-2:], k, x.device)
    return apply(WHERE, is_kept, x, False)


def _widest_real(device: Device) -> DType:
    return float64 if device.traits.has_float64 else float32


@cache
def _integer_step(is_signed: bool) -> Signature:
    return Signature("steps", (uint64,) * 3, int64 if is_signed else uint64, "$b + $a * $c")


@cache
def _real_step(dtype: DType) -> Signature:
    # The first value is `start` even if the step is not finite. Costly: float64 is, on most GPUs.
    return Signature("steps", (dtype,) * 3, dtype, "$a == 0 ? $b : $b + $a * $c", is_costly=True)
