"""Fourier transforms of any length along one axis, of complex or real sequences."""

from functools import lru_cache
from math import prod
from typing import Literal

from cltensor._compiler.graph import Node, stored
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import type_names
from cltensor._core.dtypes import DType, complex_dtype, real_dtype
from cltensor._core.shapes import check_shape, power_of_two_above
from cltensor._core.slicing import along
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, cast, constant
from cltensor._ops.fourier.passes import (
    End,
    Form,
    Problem,
    angle,
    is_smooth,
    run_passes,
    takes_one_pass,
)
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.primitives import MULTIPLY, WHERE
from cltensor._ops.views import coordinate, select
from cltensor._runtime import tape
from cltensor._runtime.device import Buffer, Device, lock

#: Which side of a transform, if either, is real. The other side is then half a spectrum.
RealSide = Literal["input", "output"] | None

#: Bluestein's tables are kept for this many lengths, if they are small beside the device.
_KEPT_CHIRPS = 8
_KEPT_CHIRP_SHARE = 1 / 128
_POINTWISE_GROUP = 128


def _transform_rule(
    result: Node,
    x: Node,
    length: int,
    axis: int,
    is_inverse: bool,
    scale: float,
    real_side: RealSide = None,
) -> Pullback:
    """The adjoint is the transform in the other direction, with the same scale."""
    shape = x.shape

    def weighted(half: Node, weight: float) -> Node:
        """`weight` goes to the elements of half a spectrum that also stand for a conjugate."""
        index = Value(coordinate(half.shape, axis, half.device))
        is_mirrored = (index > 0) & (2 * index < length)
        return apply(WHERE, is_mirrored.node, binary(MULTIPLY, half, weight), half)

    def pullback(upstream: Node) -> list[Node]:
        back = length, axis, not is_inverse, scale
        if real_side == "input":
            gradient = transform(weighted(upstream, 0.5), *back, "output")
        elif real_side == "output":
            gradient = weighted(transform(upstream, *back, "input"), 2.0)
        else:
            gradient = transform(upstream, *back)
        if (cut := shape[axis] - gradient.shape[axis]) <= 0:
            return [select(gradient, along(axis, slice(shape[axis])))]
        zeros = constant(
            0, (*shape[:axis], cut, *shape[axis + 1 :]), gradient.dtype, gradient.device
        )
        return [concatenate([gradient, zeros], axis)]

    return pullback


@differentiable(_transform_rule)
def transform(
    x: Node, length: int, axis: int, is_inverse: bool, scale: float, real_side: RealSide = None
) -> Node:
    """`scale` times the transform of floating-point `x`, cut or padded to `length` along `axis`."""
    device, dtype = x.device, complex_dtype(x.dtype)
    given, outer, inner = x.shape[axis], prod(x.shape[:axis]), prod(x.shape[axis + 1 :])
    count = length // 2 + 1 if real_side == "input" else length
    shape = check_shape((*x.shape[:axis], count, *x.shape[axis + 1 :]))
    result_dtype = real_dtype(dtype) if real_side == "output" else dtype
    if 0 in x.shape:
        return constant(0, shape, result_dtype, device)
    is_complex = x.dtype.kind == "c" or real_side == "output"
    data = dense(cast(x, dtype if is_complex else real_dtype(dtype)))

    # The inverse is the conjugate of the forward transform of the conjugate.
    source = End(given, Form.COMPLEX if is_complex else Form.REAL, is_inverse and is_complex)
    target = End(count, Form.COMPLEX, is_inverse)
    # Neighbouring reals can pass for complex numbers, which halves the work.
    is_paired = inner == 1 and length % 2 == 0
    if real_side == "output" and is_paired:
        length //= 2
        source, target = source._replace(form=Form.TANGLED), End(length, is_conjugated=True)
    elif real_side == "output":
        source, target = source._replace(form=Form.HALF_SPECTRUM), End(length, Form.REAL)
    elif real_side == "input" and is_paired and given % 2 == 0:
        length //= 2
        source, target, scale = End(given // 2), target._replace(form=Form.TANGLED), scale / 2

    problem = Problem(device, dtype, outer, length, inner, length, source, target, scale)
    return stored(_solve(problem, data.buffer), shape, result_dtype, device, data.faults)


def _solve(problem: Problem, source: Buffer) -> Buffer:
    is_tangled = problem.target.form == Form.TANGLED
    if is_tangled and not takes_one_pass(problem.device, problem.dtype, problem.length):
        pairs = _solve(problem._replace(target=End(problem.length), scale=1.0), source)
        return _untangle(problem, pairs)
    return run_passes(problem, source) if is_smooth(problem.length) else _bluestein(problem, source)


def _untangle(problem: Problem, pairs: Buffer) -> Buffer:
    device, dtype, rows, length = problem[:4]
    result = allocate((rows, length + 1), dtype, device)
    scale = real_dtype(dtype).type(problem.scale)
    scales = (scale, -scale if problem.target.is_conjugated else scale)
    _fill(
        result, "fft_untangle", (length // 2 + 1, rows), pairs, length, angle(2 * length), *scales
    )
    return result.buffer


def _bluestein(problem: Problem, source: Buffer) -> Buffer:
    """The transform as a convolution with a chirp, which can be padded to a smooth length."""
    device, dtype, period = problem.device, problem.dtype, problem.length
    length = _padded_length(device, 2 * period - 1)
    is_small = 2 * length * dtype.itemsize <= device.memory_bytes * _KEPT_CHIRP_SHARE
    chirp, spectrum = (_chirp if is_small else _chirp.__wrapped__)(device, dtype, period, length)
    there = problem._replace(
        length=length,
        source=problem.source._replace(has_factors=True),
        target=End(length, has_factors=True),
        scale=1.0,
    )
    back = problem._replace(
        length=length,
        period=length,
        source=End(length),
        target=problem.target._replace(has_factors=True),
    )
    return run_passes(back, run_passes(there, source, chirp, spectrum), None, chirp)


def _padded_length(device: Device, shortest: int) -> int:
    """A GPU is so much faster at powers of two that a shorter length would not pay."""
    odd_parts = (1,) if device.traits.kind == "gpu" else (1, 3, 5, 7, 9)
    return min(odd * power_of_two_above(-(-shortest // odd)) for odd in odd_parts)


@lru_cache(_KEPT_CHIRPS)
def _chirp(device: Device, dtype: DType, period: int, length: int) -> tuple[Node, Node]:
    """The chirp for `period` on a circle of `length`, and its transform over `length`."""
    with lock, tape.writing(None):  # To a compiled function, these are constants.
        chirp = allocate((length,), dtype, device)
        _fill(chirp, "fft_chirp", (length, 1), period, length, angle(2 * period))
        return chirp, transform(chirp, length, 0, False, 1 / length)


def _fill(result: Node, name: str, grid: tuple[int, int], *arguments: object) -> None:
    """Launch a kernel of `fft_pointwise.cl` over (columns, rows)."""
    device = result.device
    names = type_names(real_dtype(result.dtype))
    kernel = load_kernel(device, "fft_pointwise.cl", name, W="", **names)
    launch(kernel, grid, (min(_POINTWISE_GROUP, kernel.max_group_size), 1), result, *arguments)
