"""Linear systems and determinants of stacks of matrices, by LU with partial pivoting.

Right-hand sides are eliminated along with the matrix, which leaves only U to solve with.
"""

from functools import cache

import numpy as np
from numpy.linalg import LinAlgError

from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DType, int64, real_dtype
from cltensor._core.shapes import power_of_two_above
from cltensor._ops.elementwise import constant, copy
from cltensor._ops.indexing.gather import fault_flag
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._ops.linalg.block_products import subtract_product
from cltensor._ops.linalg.matrices import (
    Workspace,
    halving_span,
    identity,
    scalar_slots,
    strided,
    teams_for,
)
from cltensor._runtime.device import Device
from cltensor._runtime.programs import Kernel

_GROUP, _VECTOR_GROUP = 64, 256
#: Panels are gathered into blocks of `_WIDE_BLOCK` columns while the rest of the matrices have
#: this many elements. That takes more launches, but fewer passes over memory.
_WIDE_FROM = {"cpu": 1 << 19, "gpu": 6 << 20}
_WIDE_BLOCK = 256


def solve(a: Node, b: Node | None, name: str, is_upper: bool = False) -> Node:
    """The X with `a @ X == b`, or the inverse if there is no `b`. Reading it may raise.

    With `is_upper`, `a` is upper triangular, and a zero on its diagonal only divides by zero.
    """
    count, size, _ = a.shape
    sides = size if b is None else b.shape[2]
    if not count * size:
        return copy(b or a)
    flag, index = fault_flag(a.device, LinAlgError, f"{name}: a matrix is singular")
    teams = teams_for(a.device, a.dtype, size, size, size + sides)
    if teams is None:
        work = Workspace(a, b or identity(a.shape, a.dtype, a.device))
        if not is_upper:
            work.node.faults += flag.faults
            _factor(work, flag, index)
        if sides == 1 and a.device.traits.kind == "gpu":
            return _substitute_vector(work)
        _substitute_backwards(work)
        return copy(work[:, size:])
    evaluate([a, b or a])
    x = allocate((count, size, sides), a.dtype, a.device, [a, b or a, a if is_upper else flag])
    sizes = map(np.int32, (size, sides, b is None))
    arguments = *strided(b or a), *strided(x), count, *sizes, flag, np.int32(index)
    teams.launch("lu_small.cl", "solve_small", a, *arguments)
    return x


def determinants(a: Node) -> tuple[Node, Node, Node]:
    """The determinants of `a`, their signs, and the logarithms of their moduli."""
    count, size, _ = a.shape
    if not count * size:
        value, sign = (constant(1, (count,), a.dtype, a.device) for _ in range(2))
        return value, sign, constant(0, (count,), real_dtype(a.dtype), a.device)
    teams = teams_for(a.device, a.dtype, size, size, size)
    if teams is not None:
        evaluate([a])
        results = _allocate_determinants(a)
        teams.launch("lu_small.cl", "determinant_small", a, *results, count, np.int32(size))
        return results
    work = Workspace(a)
    # No result inherits this flag: a zero pivot only makes the determinant zero.
    pivots = _factor(work, *fault_flag(a.device, LinAlgError, "a matrix is singular"))
    results = _allocate_determinants(work.node)
    kernel, group = work.panel_kernel("lu.cl", "lu_determinant")
    launch(kernel, (count * group,), (group,), *work.arguments, pivots, *results)
    return results


def _allocate_determinants(a: Node) -> tuple[Node, Node, Node]:
    value, sign, logarithm = (
        allocate(a.shape[:1], dtype, a.device, [a])
        for dtype in (a.dtype, a.dtype, real_dtype(a.dtype))
    )
    return value, sign, logarithm


def _factor(work: Workspace, flag: Node, index: int) -> Node:
    """Leave U and the eliminated right-hand sides in `work`, and return the pivots."""
    size, panel, device = work.rows, work.panel, work.node.device
    scratch, pivots = work.allocate(panel), work.allocate(1, int64)
    factor_panel, group = work.panel_kernel("lu.cl", "lu_panel")
    exchange, _ = work.panel_kernel("lu.cl", "lu_exchange")
    items, arguments = (work.count * group,), (scratch, pivots, flag, np.int32(index))
    first = 0
    while first < size:
        remaining = work.count * (size - first) * (work.columns - first)
        is_wide = remaining >= _WIDE_FROM[device.traits.kind] and size - first > 2 * _WIDE_BLOCK
        end = first + (_WIDE_BLOCK if is_wide else panel)
        for start in range(first, end, panel):
            launch(factor_panel, items, (group,), *work.arguments, start, *arguments)
            others = (max(work.columns - first - panel, 0), work.count)
            launch(exchange, others, (panel, 1), *work.arguments, start, first, pivots)
            _eliminate(work, start, start + panel, end)
        _eliminate(work, first, end, work.columns)
        first = end
    return pivots


def _eliminate(work: Workspace, first: int, end: int, last: int) -> None:
    """Apply the factored columns from `first` to `end` to those from `end` to `last`."""
    if end >= last:
        return
    columns, bottom = slice(end, last), min(end, work.rows)
    for start in range(first, bottom, work.panel):
        done = min(start + work.panel, bottom)
        _substitute(work, start, done, end, last, is_upper=False)
        if done < bottom:
            span = halving_span(done - first, work.panel)
            _update(work, slice(done, min(done + span, bottom)), slice(done - span, done), columns)
    _update(work, slice(end, None), slice(first, end), columns)


def _substitute_backwards(work: Workspace) -> None:
    size, height = work.rows, work.panel
    for end in range(size, 0, -height):
        start = max(end - height, 0)
        _substitute(work, start, end, size, work.columns, is_upper=True)
        span = halving_span(size - start, height)
        above, known = slice(max(start - span, 0), start), slice(start, start + span)
        _update(work, above, known, slice(size, None))


def _substitute_vector(work: Workspace) -> Node:
    """For one right-hand side, a single group is quicker than two launches for each panel."""
    device, x = work.node.device, work.allocate(1)
    group = min(_VECTOR_GROUP, 1 << device.traits.max_group_size.bit_length() - 1)
    slots = {"group": group, **scalar_slots(x.dtype)}
    kernel = load_kernel(device, "substitute_vector.cl", "substitute_vector", **slots)
    launch(kernel, (work.count * group,), (group,), *work.arguments, x)
    return x


def _update(work: Workspace, rows: slice, known: slice, columns: slice) -> None:
    subtract_product(work[rows, columns], work[rows, known], work[known, columns])


def _substitute(
    work: Workspace, start: int, end: int, first: int, last: int, is_upper: bool
) -> None:
    """Solve with a triangle of rows `start` to `end`, for the columns from `first` to `last`."""
    block = min(work.panel, max(power_of_two_above(work.rows), 4))
    kernel, group = _substitution(work.node.device, work.node.dtype, block, is_upper)
    arguments = *work.arguments, start, np.int32(end - start), first, last
    launch(kernel, (last - first, work.count), (group, 1), *arguments)


@cache
def _substitution(device: Device, dtype: DType, block: int, is_upper: bool) -> tuple[Kernel, int]:
    group = min(_GROUP, device.traits.max_group_size)
    slots = {"block": block, "group": group, "is_upper": int(is_upper), **scalar_slots(dtype)}
    is_gpu = int(device.traits.kind == "gpu")
    return load_kernel(device, "substitute.cl", "substitute", **slots, is_gpu=is_gpu), group
