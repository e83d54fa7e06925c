"""Matrix products between blocks of stored stacks, with little Python in the way.

A factorisation makes a hundred or more products, most of which a GPU finishes sooner than the host
could record and sketch them. So for real matrices, the launch plan is looked up by the blocks'
layouts alone. A complex product is several kernels with temporaries, and is recorded as usual.
"""

from functools import lru_cache
from typing import Any

from cltensor._compiler import writes
from cltensor._compiler.graph import WRITE, Node, locate, view
from cltensor._compiler.plan import Plan
from cltensor._compiler.planner import make_plan
from cltensor._compiler.primitive import specialize
from cltensor._compiler.sketch import Sketch
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import binary
from cltensor._ops.launch import allocate
from cltensor._ops.matmul import matmul
from cltensor._ops.matmul_cores import choose_method, forced_core
from cltensor._ops.primitives import SUBTRACT
from cltensor._runtime.device import Device, lock


def product(a: Node, b: Node) -> Node:
    """`a @ b`, of blocks that are not empty."""
    if a.dtype.kind == "c":
        return matmul(a, b)
    result = allocate((*a.shape[:-1], b.shape[-1]), a.dtype, a.device, (a, b))
    _run(result, a, b, is_subtracted=False)
    return result


def subtract_product(target: Node, a: Node, b: Node) -> None:
    """`target -= a @ b`, in a stack that the caller owns and that already has the operands' errors.

    The operands may be blocks of the same stack, if they do not overlap `target`.
    """
    if 0 in target.shape:
        return
    if target.dtype.kind != "c":
        _run(target, a, b, is_subtracted=True)
        return
    cell = writes.Cell()
    cell._node, layout = locate(target)
    with lock:
        writes.overwrite(cell, layout, binary(SUBTRACT, target, matmul(a, b)))


def _run(*blocks: Node, is_subtracted: bool) -> None:
    bases, layouts = zip(*map(locate, blocks), strict=True)
    shapes, dtype, device = tuple([base.shape for base in bases]), bases[0].dtype, bases[0].device
    with lock:
        plan, order, numbers = _prepare(
            shapes, layouts, dtype, device, is_subtracted, forced_core()
        )
        plan.run([bases[index].buffer for index in order], numbers.copy())


@lru_cache(2048)
def _prepare(
    shapes: tuple[Shape, ...],
    layouts: tuple[Layout, ...],
    dtype: DType,
    device: Device,
    is_subtracted: bool,
    core: str | None,
) -> tuple[Plan, list[int], list[Any]]:
    """The plan, which of the three stacks each of its inputs is, and its run-time numbers."""
    stand_ins = [Node(None, (), shape, dtype, device, 1) for shape in shapes]
    target, a, b = map(view, stand_ins, layouts)
    shape = target.shape
    method = choose_method(device, shape, a.shape[-1], dtype, dtype, core)
    value = Node(method, (a, b), shape, dtype, device, 0)
    if is_subtracted:
        value = Node(specialize(SUBTRACT, dtype, 2), (target, value), shape, dtype, device, 0)
    sketch = Sketch([Node(WRITE, (target, value), shape, dtype, device, 0)])
    unreferenced = (0,) * len(sketch.pending)
    plan = make_plan((device, tuple(sketch.entries), unreferenced, sketch.roots, False), True)
    return plan, [stand_ins.index(node) for node in sketch.inputs], sketch.numbers
