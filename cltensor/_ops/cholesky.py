"""The Cholesky factorisation of a stack of matrices."""

import numpy as np
from numpy.linalg import LinAlgError

from cltensor._compiler.evaluation import check
from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DType
from cltensor._core.shapes import ceil_divide
from cltensor._ops.block_products import subtract_product
from cltensor._ops.elementwise import copy
from cltensor._ops.gather import fault_flag
from cltensor._ops.launch import allocate
from cltensor._ops.matrices import (
    Teams,
    Workspace,
    adjoint,
    block,
    halving_span,
    local_budget,
    strided,
    teams_for,
    transpose,
)
from cltensor._ops.patterns import triangle
from cltensor._runtime.device import Device

_BLOCK = {"cpu": 32, "gpu": 64}
_CHUNK = {"cpu": 224, "gpu": 64}


def cholesky(a: Node, is_upper: bool) -> Node:
    """The upper or lower factor, from the same triangle of `a`."""
    if 0 in a.shape:
        return copy(a)
    size = a.shape[1]
    flag, index = fault_flag(a.device, LinAlgError, "cholesky: a matrix is not positive definite")
    # The lower factor of a matrix is the transpose of the upper factor of its transpose.
    oriented = (lambda stack: stack) if is_upper else transpose
    teams = teams_for(a.device, a.dtype, size, size, size)
    if teams is None:
        work = Workspace(oriented(a))
        u = allocate(work.node.shape, a.dtype, a.device, [work.node, flag])
        _factor_blocks(work, u, flag, index)
        check(u)
        return triangle(oriented(block(u, slice(None), slice(size))), 0, is_lower=not is_upper)
    evaluate([a])
    factor = allocate(a.shape, a.dtype, a.device, [a, flag])
    _factor_rows(teams, oriented(a), oriented(factor), 0, flag, index)
    check(factor)
    return factor


def _factor_blocks(work: Workspace, u: Node, flag: Node, index: int) -> None:
    """Fill the upper triangle of `u`, a block of rows at a time."""
    size = work.rows
    height, chunk, teams = _block_shape(u.device, u.dtype)
    for start in range(0, size, height):
        done = start + height
        rows, columns = slice(start, done), slice(start, size)
        _factor_rows(teams, work[rows, columns], block(u, rows, columns), chunk, flag, index)
        if done < size:
            span = halving_span(done, height)
            known = slice(done - span, done)
            following, rest = slice(done, min(done + span, size)), slice(done, size)
            subtract_product(
                work[following, rest], adjoint(block(u, known, following)), block(u, known, rest)
            )


def _factor_rows(teams: Teams, a: Node, u: Node, chunk: int, flag: Node, index: int) -> None:
    count, rows, columns = a.shape
    teams.launch(
        "cholesky.cl",
        "cholesky",
        a,
        *strided(u),
        count,
        np.int32(rows),
        columns,
        np.int32(chunk),
        flag,
        np.int32(index),
        chunks=ceil_divide(columns - rows, chunk) if columns > rows else 1,
    )


def _block_shape(device: Device, dtype: DType) -> tuple[int, int, Teams]:
    """The rows in a block, the further columns that a group takes, and that group's one team."""
    height, chunk = _BLOCK[device.traits.kind], _CHUNK[device.traits.kind]
    while height * (height + chunk + 1) * dtype.itemsize > local_budget(device):
        height, chunk = height // 2, chunk // 2
    # Even idle members cost a CPU time, so its team is small and takes the columns in turns.
    team = min(height + chunk if device.traits.kind == "gpu" else 16, device.traits.max_group_size)
    return height, chunk, Teams(1, team, height * (height + chunk + 1))
