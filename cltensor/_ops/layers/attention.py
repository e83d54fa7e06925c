"""Attention in one launch on a GPU, for heads narrow enough to stay in registers."""

import warnings
from functools import cache
from math import prod
from typing import NamedTuple

import numpy as np

from cltensor._compiler.graph import Node, locate, view
from cltensor._compiler.journal import is_watched
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import bool_, float32
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape, ceil_divide
from cltensor._ops.elementwise import copy
from cltensor._ops.host import from_host, to_host
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._ops.matmul_cores import forced_core
from cltensor._runtime import profiling, tape
from cltensor._runtime.device import Device
from cltensor._runtime.errors import DeviceError

_LANES = 4
_BATCH_AXES = 3
#: The most that the lengths of a key and a value may add up to.
_WIDEST = 128
#: A work-group walks all the keys, so more than this many need enough queries to fill the device.
_FEW_KEYS = 256
_MOST_ROWS = 1 << 30


class _Method(NamedTuple):
    """A kernel, and the sizes that `attention_head.cl` describes."""

    kernel: str
    group: int
    block: int
    tile: int = 32


_PORTABLE = _Method("attention", 64, 64)
_PORTABLE_IN_PAIRS = _Method("attention", 64, 128)
_TENSOR_CORES = _Method("attention_mma", 128, 64)


def can_fuse(query: Node, key: Node, value: Node, mask: Node | None) -> bool:
    """Whether `fused_attention` takes these, and is better than two products and a softmax."""
    (*batch, queries, depth), (keys, width) = query.shape, value.shape[-2:]
    traits, rows, block = query.device.traits, prod(batch) * queries, _PORTABLE.block
    return (
        traits.kind == "gpu"
        and traits.max_group_size >= _PORTABLE.group
        and traits.local_bytes >= _PORTABLE.tile * (depth + width + 1) * float32.itemsize
        and query.dtype == key.dtype == value.dtype == float32
        and (mask is None or mask.dtype in (float32, bool_))
        and len(batch) <= _BATCH_AXES
        and depth % _LANES == width % _LANES == 0
        and depth + width <= _WIDEST
        and min(rows, keys, depth, width) > 0
        and max(rows, keys) < _MOST_ROWS
        and (keys <= _FEW_KEYS or (queries >= block and 2 * rows >= block * traits.compute_units))
        and not is_watched(query, key, value, mask)
    )


def fused_attention(
    query: Node,
    key: Node,
    value: Node,
    mask: Node | None,
    scale: float,
    is_causal: bool = False,
    blind: float = 0.0,
) -> Node:
    """`softmax(query @ key.mT * scale + mask) @ value`, or `blind` where a query sees no key.

    The others' leading axes broadcast to the query's, and the mask to the shape of the scores.
    """
    method = _method_for(query.device, query.shape, value.shape[-1])
    return _attend(method, query, key, value, mask, scale, is_causal, blind)


def _method_for(device: Device, query: Shape, width: int) -> _Method:
    traits, (queries, depth) = device.traits, query[-2:]
    has_tensor_cores = traits.compute_capability == (9, 0) and forced_core() != "portable"
    if has_tensor_cores and depth % 8 == width % 8 == 0 and _tensor_cores_work(device):
        return _TENSOR_CORES
    # Two queries to a work-item halve the reads of local memory, if there are queries to spare.
    has_spare = prod(query[:-1]) >= 2 * _PORTABLE_IN_PAIRS.block * traits.compute_units
    if has_spare and queries > _PORTABLE.block and 2 * (depth + width) <= _WIDEST:
        return _PORTABLE_IN_PAIRS
    return _PORTABLE


def _attend(
    method: _Method,
    query: Node,
    key: Node,
    value: Node,
    mask: Node | None,
    scale: float,
    is_causal: bool,
    blind: float,
) -> Node:
    device, (*batch, queries, depth), (keys, width) = query.device, query.shape, value.shape[-2:]
    operands = [*map(_aligned, (query, key, value))]
    operands.append(locate(mask) if mask else (operands[0][0], contiguous(())))
    bases = [base for base, _ in operands]
    evaluate(bases)
    shapes = (queries, depth), (keys, depth), (keys, width), (queries, keys)
    layouts = [x.broadcast((*batch, *s)) for (_, x), s in zip(operands, shapes, strict=True)]
    layouts.append(_in_order_of(layouts[0], (*batch, queries, width)))
    result = allocate((layouts[-1].size,), float32, device, bases)

    kernel = load_kernel(
        device,
        f"{method.kernel}.cl",
        method.kernel,
        group=method.group,
        block=method.block,
        tile=method.tile,
        depth=depth,
        width=width,
        is_causal=int(is_causal),
        mask_is_boolean=int(mask is not None and mask.dtype == bool_),
        mask_axes=0 if mask is None else 2 if layouts[3].strides[-2] else 1,
    )
    absent = _BATCH_AXES - len(batch)
    places = [n for x in layouts for n in (x.offset, *[0] * absent, *x.strides)]
    problem = np.array([*places, *[1] * absent, *batch, queries, keys], np.int64).tobytes()
    items = prod(batch) * ceil_divide(queries, method.block) * method.group
    numbers = np.float32(scale), np.float32(blind)
    launch(kernel, (items,), (method.group,), *bases, result, problem, *numbers)
    return view(result, layouts[-1])


def _aligned(x: Node) -> tuple[Node, Layout]:
    """Where `x` is, or a copy of it, with rows that can be read as vectors."""
    base, layout = locate(x)
    *steps, last = layout.strides
    if last == 1 and not any(n % _LANES for n in (layout.offset, *steps)):
        return base, layout
    return copy(x), contiguous(x.shape)


def _in_order_of(query: Layout, shape: Shape) -> Layout:
    """If the queries' heads lie side by side, so do the results', and joining them is a view."""
    if len(shape) < 3 or not 0 < query.strides[-3] < query.strides[-2]:
        return contiguous(shape)
    order = (*range(len(shape) - 3), -2, -3, -1)
    return contiguous(tuple(shape[axis] for axis in order)).permute(order)


@cache
def _tensor_cores_work(device: Device) -> bool:
    """Whether the kernel that relies on inline PTX matches the portable one."""
    try:
        with profiling.paused(), tape.writing(None):
            arrays = np.random.default_rng(0).normal(size=(3, 70, 16))
            query, key, value = (from_host(x, float32, device) for x in arrays)
            got, expected = (
                to_host(_attend(method, query, key, value, None, 0.25, False, 0))
                for method in (_TENSOR_CORES, _PORTABLE)
            )
        if np.linalg.norm(got - expected) <= 16 * np.finfo(float32).eps * np.linalg.norm(expected):
            return True
        reason = "its results differ from the portable kernel's"
    except DeviceError as error:
        reason = str(error)
    warnings.warn(f"attention on tensor cores is off on {device}: {reason}", stacklevel=2)
    return False
