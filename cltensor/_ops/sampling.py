"""Random values, as elementwise functions of a counter: they fuse like any other."""

from collections.abc import Callable
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Signature, type_names
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import (
    C_TYPES,
    DType,
    compute_dtype,
    float32,
    int64,
    uint32,
    uint64,
)
from cltensor._core.layout import contiguous
from cltensor._core.shapes import Shape, ceil_divide
from cltensor._ops.elementwise import call
from cltensor._ops.indexing.gather import take
from cltensor._ops.scan import cumulative
from cltensor._ops.sorting.search import search
from cltensor._ops.sorting.sort import argsort
from cltensor._ops.views import positions, reshape, select
from cltensor._runtime.device import Device
from cltensor._runtime.programs import fill_source

#: The integer weight that stands for a probability of 1. Integers add up the same on every device.
CERTAINTY = 2**62

#: An element's bits, from its position `$a` and the fields of `Counters`.
_BITS = "philox($a + $b, $c, $d)"
#: The cipher in `random_place` mixes too slowly on a grid whose sides have fewer bits than this.
_FEWEST_SIDE_BITS = 4
_LARGEST_CACHED = 1 << 16


class Counters(NamedTuple):
    """A stretch of a stream of random bits. Each element of a draw uses one counter."""

    first: Operand
    stream: int
    key: int


Distribution = Callable[[Counters, Shape, DType, Device], Node]


def uniform(counters: Counters, shape: Shape, dtype: DType, device: Device) -> Node:
    """Evenly spaced values from 0 up to 1, with as many digits as `dtype` has."""
    real = C_TYPES[dtype]
    expression = f"random_uniform_{real}({_BITS}, {np.finfo(dtype).nmant + 1})"
    return _draw(_signature("uniform", dtype, expression), counters, shape, device)


def normal(counters: Counters, shape: Shape, dtype: DType, device: Device) -> Node:
    expression = f"random_normal_{C_TYPES[dtype]}({_BITS})"
    return _draw(_signature("normal", dtype, expression), counters, shape, device)


def integers(
    counters: Counters, shape: Shape, dtype: DType, device: Device, low: Operand, last: Operand
) -> Node:
    """Integers from `low` to `last`, both included and both taken modulo 2**64."""
    # Narrow dtypes give the same values with fewer multiplications.
    count = "$f - $e + 1" if dtype.itemsize == 8 else "(ulong)(uint)($f - $e) + 1"
    expression = f"$e + random_below({_BITS}, {count})"
    signature = _signature("integers", dtype, expression, uint64, uint64)
    return _draw(signature, counters, shape, device, low, last)


def distinct(counters: Counters, shape: Shape, length: int, device: Device) -> Node:
    """The start of a permutation of `range(length)`, which one counter chooses."""
    column_bits = max(length.bit_length() // 2, _FEWEST_SIDE_BITS)
    rows = max(ceil_divide(length, 1 << column_bits), 1 << _FEWEST_SIDE_BITS)
    expression = "random_place(philox($b, $c, $d), $a, $e, $f, $g)"
    signature = _signature("distinct", int64, expression, int64, uint32, uint32)
    return _draw(signature, counters, shape, device, length, rows, column_bits)


def weighted(counters: Counters, shape: Shape, weights: Node) -> Node:
    """Indices into the vector `weights`, each with a chance in proportion to its weight."""
    bounds = cumulative(weights, 0, int64)
    signature = _signature("weighted", int64, f"random_below({_BITS}, $e)", uint64)
    draws = _draw(signature, counters, shape, weights.device, select(bounds, (-1,)))
    return search(bounds, draws, is_right=True)


def weighted_distinct(counters: Counters, shape: Shape, weights: Node) -> Node:
    """`weighted` without replacement. It uses a counter for each weight."""
    signature = _signature("wait", float32, f"random_wait_float({_BITS}, $e)", uint64)
    order = argsort(_draw(signature, counters, weights.shape, weights.device, weights), 0, False)
    return reshape(select(order, (slice(prod(shape)),)), shape)


def pick(items: Node | None, index: Node, axis: int) -> Node:
    """The `items` at a drawn `index` along `axis`, where `None` stands for a range."""
    if items is None:
        return index
    # A CPU overlaps cache misses only if there is little arithmetic between them.
    if index.device.traits.kind == "cpu" and prod(items.shape) > _LARGEST_CACHED:
        evaluate([index])
    return take(items, index, axis, is_checked=True)


def _draw(
    signature: Signature, counters: Counters, shape: Shape, device: Device, *parameters: Operand
) -> Node:
    return call(signature, positions(contiguous(shape), device), *counters, *parameters)


@cache
def _signature(name: str, dtype: DType, expression: str, *parameters: DType) -> Signature:
    headers = [fill_source("random_bits.cl")]
    if dtype.kind == "f":
        headers.append(fill_source("random_real.cl", W="", **type_names(compute_dtype(dtype))))
    operands = (uint64,) * 4 + parameters
    return Signature(f"random_{name}", operands, dtype, expression, tuple(headers), is_costly=True)
