"""The Cholesky factorisation of a stack of matrices."""

from functools import cache

import numpy as np
from numpy.linalg import LinAlgError

from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DType
from cltensor._core.shapes import ceil_divide
from cltensor._ops.elementwise import copy
from cltensor._ops.indexing.gather import fault_flag
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._ops.linalg.block_products import subtract_product
from cltensor._ops.linalg.matrices import (
    Workspace,
    adjoint,
    block,
    halving_span,
    scalar_slots,
    strided,
    teams_for,
    transpose,
)
from cltensor._ops.patterns import triangle
from cltensor._runtime.device import Device
from cltensor._runtime.programs import Kernel


def cholesky(a: Node, is_upper: bool) -> Node:
    """The upper or lower factor, from the same triangle of `a`. Reading it may raise."""
    if 0 in a.shape:
        return copy(a)
    count, size, _ = a.shape
    flag, index = fault_flag(a.device, LinAlgError, "cholesky: a matrix is not positive definite")
    # The lower factor of a matrix is the transpose of the upper factor of its transpose.
    oriented = (lambda stack: stack) if is_upper else transpose
    teams = teams_for(a.device, a.dtype, size, size, size)
    if teams is None:
        u = _factor_blocks(Workspace(oriented(a)), flag, index)
        return triangle(oriented(u), 0, is_lower=not is_upper)
    evaluate([a])
    factor = allocate(a.shape, a.dtype, a.device, [a, flag])
    arguments = *strided(oriented(factor)), count, np.int32(size), flag, np.int32(index)
    teams.launch("cholesky_small.cl", "cholesky_small", oriented(a), *arguments)
    return factor


def _factor_blocks(work: Workspace, flag: Node, index: int) -> Node:
    """The upper factor, with anything below its diagonal."""
    size, a = work.rows, work.node
    u = allocate(a.shape, a.dtype, a.device, [a, flag])
    kernel, height, chunk = _row_kernel(a.device, a.dtype)
    group, arguments = height + chunk, (u, flag, np.int32(index))
    for start in range(0, size, height):
        done = start + height
        items = max(ceil_divide(size - done, chunk), 1) * group, work.count
        launch(kernel, items, (group, 1), *work.arguments, start, *arguments)
        if done < size:
            span = halving_span(done, height)
            known = slice(done - span, done)
            following, rest = slice(done, min(done + span, size)), slice(done, size)
            subtract_product(
                work[following, rest], adjoint(block(u, known, following)), block(u, known, rest)
            )
    return block(u, slice(None), slice(size))


@cache
def _row_kernel(device: Device, dtype: DType) -> tuple[Kernel, int, int]:
    """The kernel, the rows that it factors, and the further columns that one group takes."""
    height, chunk = _block_shape(device, dtype)
    slots = {"height": height, "chunk": chunk, **scalar_slots(dtype)}
    return load_kernel(device, "cholesky.cl", "cholesky", **slots), height, chunk


def _block_shape(device: Device, dtype: DType) -> tuple[int, int]:
    traits = device.traits
    if traits.kind == "cpu":
        return 16, 48
    # As much of a column as a work-item has registers for. GPUs without local memory have few.
    column_bytes = 512 if traits.compute_capability else 256 if traits.local_bytes else 128
    height = min(column_bytes // dtype.itemsize, 1 << traits.max_group_size.bit_length() - 2)
    return height, min(height, 64)
