"""Conversion to and from pyopencl's arrays, without a copy.

pyopencl may write a shared buffer at any time, so its node gets the weight `SHARED`: whatever is
recorded from it runs at once, and writes to its tensor stay in that buffer.
"""

from typing import TYPE_CHECKING
from weakref import ref

from cltensor._compiler import journal, writes
from cltensor._compiler.evaluation import check
from cltensor._compiler.graph import Node, stored
from cltensor._compiler.schedule import SHARED
from cltensor._compiler.tracing import is_tracing
from cltensor._compiler.writes import Cell
from cltensor._ops.elementwise import constant, copy
from cltensor._runtime import sharing
from cltensor._runtime.device import lock
from cltensor._tensor import Tensor, check_tensor, wrap

if TYPE_CHECKING:
    from cltensor._runtime.sharing import PyOpenCLArray

__all__ = ["from_pyopencl", "to_pyopencl"]


def to_pyopencl(x: Tensor, /) -> "PyOpenCLArray":
    """A `pyopencl.array.Array` over `x`'s memory, with its offset and strides, on its queue.

    Writes through either show in the other, and in nothing that was computed from `x` before
    them. While the array lives, an operation that reads `x` runs at its call, unfused.
    """
    check_tensor(x)._check_writable()
    _check_not_compiling("to_pyopencl")
    cell = x._cell
    journal.refuse(cell._node)
    with lock:
        if cell._node.weight < SHARED:
            writes.make_exclusive(cell, copy)
        node = cell._node
        check(node)  # An array has no way to carry the error.
        link = ref(node)
        array = sharing.lend(node.device, node.buffer, x.dtype, x._layout, lambda: _end(link()))
        node.weight += SHARED  # Added, so as to count the arrays.
        return array


def from_pyopencl(array: "PyOpenCLArray", /) -> Tensor:
    """A tensor over the memory of a `pyopencl.array.Array`, with its offset and strides.

    Writes through either show in the other, and in nothing that was computed from the tensor
    before them: an operation that reads it runs at its call, unfused. If the array's context is
    not a device's own, the tensor is on a new device that has the array's context and queue.
    """
    _check_not_compiling("from_pyopencl")
    device, buffer, dtype, layout, is_writable = sharing.borrow(array)
    if buffer is None:
        return wrap(constant(False, layout.shape, dtype, device))
    cell = Cell()
    cell._node = stored(buffer, (layout.span[1] + 1,), dtype, device)
    cell._node.weight = SHARED
    return Tensor._view_of(cell, layout, is_writable)


def _end(node: Node | None) -> None:
    if node is not None:
        node.weight -= SHARED


def _check_not_compiling(name: str) -> None:
    if is_tracing():
        raise RuntimeError(
            f"a compiled function cannot call {name}, since a replay could not repeat what "
            "pyopencl does: convert outside it, or launch the kernel with custom_kernel"
        )
