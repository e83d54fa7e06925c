"""Pads and resizes along axes, by loads that fuse into what reads them; see `resample.cl`."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, NamedTuple

from cltensor._compiler.conversions import from_memory
from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Signature, type_names
from cltensor._core.dtypes import (
    C_STORAGE_TYPES,
    DType,
    bool_,
    compute_dtype,
    float32,
    int64,
    real_dtype,
)
from cltensor._core.layout import Layout
from cltensor._ops.elementwise import call
from cltensor._ops.indexing.gather import address, gather
from cltensor._ops.ordering import arranged, restored, shared_order
from cltensor._ops.views import coordinate, positions
from cltensor._runtime.programs import fill_source

Mode = Literal["constant", "reflect", "replicate", "circular", "nearest", "linear", "bins"]

#: For each way to pad, the element of a length `$d` that stands at the index `@`.
_PADDING = {
    "constant": "@",
    "reflect": "@ < 0 ? -@ : @ < $d ? @ : 2 * ($d - 1) - @",
    "replicate": "@ < 0 ? 0 : @ < $d ? @ : $d - 1",
    "circular": "@ < 0 ? @ + $d : @ < $d ? @ : @ - $d",
}
_IS_INSIDE = Signature(
    "is_inside", (bool_, int64, int64, int64), bool_, "$a & ($b >= $c) & ($b - $c < $d)"
)


class Stretch(NamedTuple):
    """How one axis goes from `length` elements to `output`."""

    axis: int
    length: int
    output: int
    #: For padding, the width before the input. For resizing, the step and a pixel's centre.
    parameters: tuple[float, ...] = ()


def _rule(result: Node, x: Node, mode: Mode, stretches: Sequence[Stretch]) -> Pullback:
    return lambda upstream: [_transposed(upstream, mode, stretches)]


def _transposed_rule(result: Node, x: Node, mode: Mode, stretches: Sequence[Stretch]) -> Pullback:
    return lambda upstream: [resample(upstream, mode, stretches)]


@differentiable(_rule)
def resample(x: Node, mode: Mode, stretches: Sequence[Stretch]) -> Node:
    """`x`, which is not empty, stretched at least once, in the order that it has in memory.

    "linear" and "bins" give the dtype that they compute in, and "constant" pads with zeros.
    """
    return _in_memory_order(x, mode, stretches, is_transposed=False)


@differentiable(_transposed_rule)
def _transposed(x: Node, mode: Mode, stretches: Sequence[Stretch]) -> Node:
    return _in_memory_order(x, mode, stretches, is_transposed=True)


def is_inside(x: Node, stretches: Sequence[Stretch]) -> Operand:
    """Where `x`, a result of padding, holds its input."""
    found: Operand = True
    for axis, length, _, (before,) in stretches:
        found = call(_IS_INSIDE, found, coordinate(x.shape, axis, x.device), before, length)
    return found


def _in_memory_order(
    x: Node, mode: Mode, stretches: Sequence[Stretch], is_transposed: bool
) -> Node:
    if order := shared_order([x]):
        x = arranged(x, order)
        stretches = [each._replace(axis=order.index(each.axis)) for each in stretches]
    if is_transposed or mode in ("linear", "bins"):
        # The fastest axis needs scattered loads, so its pass comes when there is least to read.
        for stretch in sorted(stretches, key=lambda each: _turn(each, is_transposed)):
            x = _pass(x, mode, stretch, is_transposed)
    else:
        x = _picked(x, mode, stretches)
    return restored(x, order) if order else x


def _turn(stretch: Stretch, is_transposed: bool) -> tuple[bool, int]:
    grows = (stretch.output > stretch.length) != is_transposed
    return grows, -stretch.axis if grows else stretch.axis


def _picked(x: Node, mode: Mode, stretches: Sequence[Stretch]) -> Node:
    """One load for each element, however many axes change."""
    base, position = _lines(x, stretches)
    strides = locate(x)[1].strides
    for axis, length, output, parameters in stretches:
        index = coordinate((output, *x.shape[axis + 1 :]), 0, x.device)
        position = call(_picking(mode), position, strides[axis], index, length, *parameters)
    return gather(base, position, is_inside(position, stretches) if mode == "constant" else True)


def _pass(x: Node, mode: Mode, stretch: Stretch, is_transposed: bool) -> Node:
    axis, length, output, parameters = stretch
    base, position = _lines(x, [stretch])
    index = coordinate((length if is_transposed else output, *x.shape[axis + 1 :]), 0, x.device)
    signature, stride = _passing(mode, is_transposed, x.dtype), locate(x)[1].strides[axis]
    return call(signature, address(base), position, stride, index, length, output, *parameters)


def _lines(x: Node, stretches: Sequence[Stretch]) -> tuple[Node, Node]:
    """The node that holds `x`, and where in it `x` has index 0 along the stretched axes."""
    base, (shape, strides, offset) = locate(x)
    others = list(shape)
    for stretch in stretches:
        others[stretch.axis] = 1
    return base, positions(Layout(tuple(others), strides, offset), x.device)


@cache
def _picking(mode: Mode) -> Signature:
    """Moves the position `$a`, in strides of `$b`, to the source of output `$c`."""
    if mode in _PADDING:
        source = _PADDING[mode].replace("@", "($c - $e)")
        return Signature(mode, (int64,) * 5, int64, f"$a + $b * ({source})")
    expression = "$a + $b * nearest_source_float32($c, $d, $e, $f)"
    return Signature(mode, (int64,) * 4 + (float32,) * 2, int64, expression, (_header(float32),))


@cache
def _passing(mode: Mode, is_transposed: bool, dtype: DType) -> Signature:
    real = real_dtype(compute_dtype(dtype))
    parameters = {"bins": (), "nearest": (float32,) * 2, "linear": (real,) * 2}.get(mode, (int64,))
    name = mode + "_transposed" * is_transposed
    arguments = ", ".join(["$a + $b, $c, $d, $e, $f", *("$g", "$h")[: len(parameters)]])
    return Signature(
        name,
        (dtype, *(int64,) * 5, *parameters),
        compute_dtype(dtype),
        f"{name}_{dtype.name}({arguments})",
        (_header(dtype),),
        is_costly=True,
    )


def _header(dtype: DType) -> str:
    return fill_source(
        "resample.cl",
        name=dtype.name,
        storage=C_STORAGE_TYPES[dtype],
        load=from_memory("element", dtype),
        **type_names(compute_dtype(dtype)),
    )
