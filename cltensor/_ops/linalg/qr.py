"""The Householder QR factorisation of a stack of matrices."""

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._core.shapes import ceil_divide, round_up
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import constant, copy
from cltensor._ops.launch import allocate, launch
from cltensor._ops.linalg.block_products import product, subtract_product
from cltensor._ops.linalg.matrices import (
    Workspace,
    adjoint,
    block,
    identity,
    strided,
    teams_for,
)
from cltensor._ops.matmul import matmul
from cltensor._ops.patterns import triangle
from cltensor._ops.views import reshape, select

#: One group factors a panel, so a very tall matrix is cut into pieces. They have about this
#: many rows: the first number if that makes them small matrices, and else the second.
_SMALL_PIECE_ROWS, _PIECE_ROWS = 128, 1024


def qr(a: Node, q_columns: int) -> tuple[Node, Node]:
    """The first `q_columns` columns of Q, and R, of `a`.

    `q_columns` is zero, the smaller of the matrices' sizes, or their number of rows.
    """
    count, rows, columns = a.shape
    steps = min(rows, columns)
    r_rows = max(steps, q_columns)
    if not count * steps:
        q = identity((count, rows, q_columns), a.dtype, a.device)
        return q, constant(0, (count, r_rows, columns), a.dtype, a.device)
    teams = teams_for(a.device, a.dtype, steps, rows, columns + q_columns)
    if teams is not None:
        evaluate([a])
        q = allocate((count, rows, q_columns), a.dtype, a.device, [a])
        r = allocate((count, r_rows, columns), a.dtype, a.device, [a])
        sizes = map(np.int32, (rows, columns, q_columns, r_rows))
        teams.launch("qr_small.cl", "qr_small", a, *strided(q), *strided(r), count, *sizes)
        return q, r
    is_thin = 8 * columns <= _SMALL_PIECE_ROWS and teams_for(
        a.device, a.dtype, steps, _SMALL_PIECE_ROWS, 2 * columns
    )
    pieces = ceil_divide(rows, _SMALL_PIECE_ROWS if is_thin else max(_PIECE_ROWS, 8 * columns))
    if pieces > 4 and q_columns <= columns:
        return _qr_in_pieces(a, q_columns, pieces)
    work = Workspace(a)
    v, w = _factor(work)
    r = triangle(work[:r_rows, :], 0, is_lower=False)
    if not q_columns:
        return constant(0, (count, rows, 0), a.dtype, a.device), r
    reflected = Workspace(identity((count, rows, q_columns), a.dtype, a.device))
    reflected.node.faults = work.node.faults
    for start in reversed(range(0, steps, work.panel)):
        panel = slice(start, None), slice(start, min(start + work.panel, steps))
        _reflect(reflected, start, start, block(w, *panel), block(v, *panel))
    return (reflected.node if reflected.pitch == q_columns else copy(reflected[:, :])), r


def _factor(work: Workspace) -> tuple[Node, Node]:
    """Leave R in `work`, and return the V and W of every panel; see `qr.cl`."""
    steps = min(work.rows, work.columns)
    pitch = round_up(steps, work.panel)
    scratch, v, w = work.allocate(work.panel), work.allocate(pitch), work.allocate(pitch)
    kernel, group = work.panel_kernel("qr.cl", "qr_panel")
    for start in range(0, steps, work.panel):
        width = min(work.panel, steps - start)
        arguments = *work.arguments, start, np.int32(width), scratch, v, w, pitch
        launch(kernel, (work.count * group,), (group,), *arguments)
        panel = slice(start, None), slice(start, start + width)
        _reflect(work, start, start + work.panel, block(v, *panel), block(w, *panel))
    return v, w


def _reflect(work: Workspace, top: int, left: int, a: Node, b: Node) -> None:
    """Multiply the part of `work` from row `top` and column `left` by I - a b^H."""
    if left < work.columns:
        part = work[top:, left:]
        subtract_product(part, a, product(adjoint(b), part))


def _qr_in_pieces(a: Node, q_columns: int, pieces: int) -> tuple[Node, Node]:
    """Factor pieces of a tall matrix side by side, and then their R factors, stacked."""
    count, rows, columns = a.shape
    height = ceil_divide(rows, pieces)
    if padding := height * pieces - rows:
        a = concatenate([a, constant(0, (count, padding, columns), a.dtype, a.device)], 1)
    outer, triangles = qr(reshape(a, (count * pieces, height, columns)), q_columns)
    inner, r = qr(reshape(triangles, (count, pieces * columns, columns)), q_columns)
    if not q_columns:
        return constant(0, (count, rows, 0), a.dtype, a.device), r
    q = matmul(outer, reshape(inner, (count * pieces, columns, columns)))
    return select(reshape(q, (count, height * pieces, columns)), (slice(None), slice(rows))), r
