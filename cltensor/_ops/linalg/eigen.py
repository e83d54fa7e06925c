"""Eigenvalues and eigenvectors of stacks of real symmetric matrices; see `eigen.cl`.

The work is done in float64, from the lower triangles. Each function waits for the device, and
returns `None` for matrices that this method cannot do to full accuracy.
"""

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import float64
from cltensor._core.shapes import ceil_divide
from cltensor._ops import reduce
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, cast, constant
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.host import to_host
from cltensor._ops.launch import allocate, launch, load_kernel
from cltensor._ops.linalg.block_products import product
from cltensor._ops.linalg.matrices import block, identity, transpose
from cltensor._ops.patterns import beside_diagonal
from cltensor._ops.primitives import LESS_EQUAL, SQUARE, WHERE
from cltensor._runtime.device import Device, lock
from cltensor._runtime.programs import Kernel

_GROUP = 256
#: The rows that a group reflects.
_ROWS = 7
#: The shifts that a group tries at once.
_PROBES = 64
#: The rows of `work` that hold reflections and the tridiagonal matrix.
_SPARE_ROWS = 8
#: From this far from orthogonal, one more correction leaves only rounding errors.
_LAST_DEVIATION = 2.0**-27


def eigenvalues(a: Node) -> Node | None:
    """In ascending order. `None` if a matrix is not finite, or its norm is extreme."""
    values = _bisect(_tridiagonalise(a, has_vectors=False))
    return values if np.isfinite(_read_total(values)) else None


def eigenpairs(a: Node) -> tuple[Node, Node] | None:
    """The values, and the vectors as columns. Also `None` if two values differ only by rounding."""
    count, size, _ = a.shape
    work = _tridiagonalise(a, has_vectors=True)
    values = _bisect(work)
    scratch, vectors = (allocate(a.shape, float64, a.device, [work]) for _ in range(2))
    arguments = work, size, work.shape[1], values, scratch, vectors
    launch(_kernel(a.device, "eigen_vectors"), (size, count), (_PROBES // 2, 1), *arguments)
    if (basis := _orthogonalised(vectors)) is None:
        return None
    return values, product(block(work, slice(size, 2 * size), slice(None)), basis)


def _tridiagonalise(a: Node, has_vectors: bool) -> Node:
    count, size, _ = a.shape
    is_lower = beside_diagonal(LESS_EQUAL, (size, size), 0, a.device)
    parts = [cast(apply(WHERE, is_lower, a, transpose(a)), float64)]
    if has_vectors:
        parts.append(identity(a.shape, float64, a.device))
    work = concatenate([*parts, constant(0, (count, _SPARE_ROWS, size), float64, a.device)], 1)
    evaluate([work])
    kernel, rows = _kernel(a.device, "eigen_reduce"), len(parts) * size
    arguments = work.buffer, size, rows + _SPARE_ROWS, rows
    with lock:  # A GPU runs these about as fast as they can be queued, even without `launch`.
        for step in range(size):
            items = max(ceil_divide(rows - step - 1, _ROWS), 1) * _GROUP, count
            kernel.launch(items, (_GROUP, 1), *arguments, step)
    return work


def _bisect(work: Node) -> Node:
    count, height, size = work.shape
    values = allocate((count, size), float64, work.device, [work])
    kernel = _kernel(work.device, "eigen_bisect")
    launch(kernel, (size * _PROBES, count), (_PROBES, 1), work, size, height, values)
    return values


def _orthogonalised(vectors: Node) -> Node | None:
    """The nearest orthogonal matrices, by Newton-Schulz steps, if they are near enough.

    Two vectors that were found separately overlap by a rounding error over the gap between their
    values. Removing that changes their residuals by the overlap times the gap: a rounding error.
    """
    unit = Value(identity(vectors.shape[1:], float64, vectors.device))
    while True:
        overlaps = Value(product(transpose(vectors), vectors)) - unit
        correction = (unit - overlaps / 2).node
        evaluate([correction])
        vectors = product(vectors, correction)
        deviation = _read_total(apply(SQUARE, overlaps.node)) ** 0.5
        if deviation < _LAST_DEVIATION:
            return vectors
        if not deviation < 0.5:
            return None


def _read_total(x: Node) -> float:
    return float(to_host(reduce.total(x, None, None, False), "status_reads"))


def _kernel(device: Device, name: str) -> Kernel:
    return load_kernel(device, "eigen.cl", name, group=_GROUP, rows=_ROWS, probes=_PROBES)
