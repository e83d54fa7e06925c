"""Support for primitives that launch kernels of their own instead of being fused."""

from collections.abc import Iterable, Sequence
from functools import cache
from math import prod
from typing import Any

from cltensor._compiler.evaluation import bounded, joined
from cltensor._compiler.graph import Node, locate, stored
from cltensor._compiler.journal import journals, refuse
from cltensor._compiler.schedule import evaluate
from cltensor._core.dtypes import DType
from cltensor._core.shapes import Shape, round_up
from cltensor._ops.elementwise import copy
from cltensor._runtime.device import Device, lock
from cltensor._runtime.programs import Kernel, build_kernel, fill_source


def dense(x: Node) -> Node:
    """A stored node whose buffer holds exactly `x`'s elements in C order. Its shape may differ."""
    if journals:
        refuse(x)
    base, layout = locate(x)
    if base is not x and not (layout.is_contiguous and layout.size == prod(base.shape)):
        base = copy(x)
    evaluate([base])
    return base


def allocate(shape: Shape, dtype: DType, device: Device, sources: Iterable[Node] = ()) -> Node:
    """An uninitialised node for a kernel to fill from `sources`, whose errors it inherits.

    The sources have been evaluated. The node must be filled before anything is recorded from it.
    """
    groups = [faults for source in sources if (faults := locate(source)[0].faults)]
    faults = bounded(joined(groups)) if groups else ()
    with lock:
        return stored(device.allocate(prod(shape) * dtype.itemsize), shape, dtype, device, faults)


@cache
def load_kernel(device: Device, file: str, name: str, /, **slots: object) -> Kernel:
    """The kernel `name` from a file in `cltensor.kernels`, with the file's `$slots` filled."""
    return build_kernel(device, fill_source(file, **slots), name)


def launch(kernel: Kernel, items: Sequence[int], group: Sequence[int], *arguments: Any) -> None:
    """Queue `kernel` over at least `items`, in whole groups. Stored nodes pass as their buffers."""
    if journals:
        refuse(*arguments)
    if all(items):
        passed = [x.buffer if type(x) is Node else x for x in arguments]
        with lock:
            kernel.launch(tuple(map(round_up, items, group)), tuple(group), *passed)
