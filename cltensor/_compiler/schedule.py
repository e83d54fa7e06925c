"""Decides when recorded work runs, and keeps what is recorded bounded."""

from collections.abc import Iterable
from math import prod
from typing import Any
from weakref import ref

from cltensor._compiler.evaluation import IS_EAGER, check, run
from cltensor._compiler.graph import ADDRESS, Node, Operation, locate
from cltensor._compiler.journal import journals, note_recorded
from cltensor._compiler.primitive import Signature
from cltensor._compiler.siblings import SMALL
from cltensor._compiler.sketch import Sketch
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape
from cltensor._runtime.device import Device, lock
from cltensor._runtime.errors import DeviceError
from cltensor._runtime.selection import known_devices

#: The most nodes that a graph grows to before its older part is evaluated.
MAX_WEIGHT = 0 if IS_EAGER else 96
#: A weight that gets a node evaluated as soon as anything is computed from it.
SPENT = 1 << 40
#: A weight that marks a buffer which pyopencl may write at any time, so that whatever is recorded
#: from it must run at once.
SHARED = 1 << 60
_MOST_RECORDED = 4096

#: Every node recorded since it was last pruned, oldest first.
_recorded: list[ref[Node]] = []


def record(
    op: Operation,
    operands: tuple[Any, ...],
    shape: Shape,
    dtype: DType,
    device: Device,
    weight: int,
) -> Node:
    """A pending node. `weight` is one more than the sum of its operands' weights."""
    node = Node(op, operands, shape, dtype, device, weight)
    if journals:
        note_recorded(op, operands, node)
    if weight > MAX_WEIGHT:
        _lighten(node)
    _recorded.append(ref(node))
    if len(_recorded) > _MOST_RECORDED:
        with lock:
            if len(pending_nodes()) > _MOST_RECORDED // 2:
                _settle(is_asked=False, keep=node)
    return node


def record_nodes(op: Operation, operands: tuple[Node, ...], shape: Shape, dtype: DType) -> Node:
    """`record` for operands that are all nodes, on one device."""
    weight = 1 + sum([operand.weight for operand in operands])
    return record(op, operands, shape, dtype, operands[0].device, weight)


def evaluate(nodes: Iterable[Node]) -> None:
    """Launch whatever it takes for `nodes`, or the nodes that they are views of, to be stored."""
    with lock:
        roots = []
        for node in nodes:
            if type(node.op) is Layout or node.op is ADDRESS:
                node = node.operands[0]
            if node.op is not None:
                roots.append(node)
        while roots:
            device = roots[0].device
            elsewhere = [node for node in roots if node.device is not device] if roots[1:] else []
            sketch = Sketch([n for n in roots if n.device is device] if elsewhere else roots)
            run(sketch, sketch.reference_counts())
            del sketch  # It keeps the inputs alive.
            release_memory(device)
            roots = elsewhere and [node for node in elsewhere if node.op is not None]


def release_memory(device: Device) -> None:
    """After much allocation, run recorded work, since it may be all that keeps its inputs alive."""
    if device.memory_has_grown():
        with lock:
            _settle(is_asked=False, spares_small=True)
            device.trim_pool()


def synchronize() -> None:
    """Launch the recorded work that tensors still refer to, and wait for every device.

    Values that broadcasting has expanded stay recorded: they are cheaper to compute where they are
    used.
    """
    with lock:
        _settle(is_asked=True)
    for device in known_devices:
        if device.has_work:
            device.wait()


def pending_nodes() -> list[Node]:
    """The nodes that are alive and not evaluated, oldest first. The caller holds the lock."""
    count = len(_recorded)  # Other threads may append meanwhile.
    nodes = [node for link in _recorded[:count] if (node := link()) and node.op is not None]
    _recorded[:count] = [ref(node) for node in nodes if not _is_constant(node)]
    return nodes


def has_effects(node: Node) -> bool:
    """Whether evaluating `node` writes elsewhere, and so must never happen unasked.

    A traceback can keep alive a scatter that Ctrl-C or a lack of memory has called off.
    """
    return type(node.op) is Signature and node.op.writes


def evaluate_if_worthwhile(node: Node) -> None:
    """Evaluate `node` or, if it is cheaper to recompute, what it is computed from."""
    sketch = Sketch((node,))
    run(sketch, sketch.reference_counts(), is_optional=True)


def _settle(is_asked: bool, keep: Node | None = None, spares_small: bool = False) -> None:
    # Newest first, so that a result is evaluated before, and fused with, its intermediates.
    count = len(_recorded)
    survivors, errors = [], []
    for link in reversed(_recorded[:count]):
        node = link()
        if node is not None and node.op is not None and not _is_constant(node):
            try:
                if not (
                    node is keep or has_effects(node) or (spares_small and _holds_little(node))
                ):
                    evaluate_if_worthwhile(node)
            except (MemoryError, DeviceError) as error:
                if is_asked:  # Otherwise it is an error only for whoever comes to need this node.
                    errors.append(error)
                    continue  # Reported once: a traceback may keep the node alive for good.
            if node.op is not None:
                survivors.append(link)
    _recorded[:count] = reversed(survivors[: _MOST_RECORDED // 4])
    if errors:
        raise errors[0]


def _holds_little(node: Node) -> bool:
    """Whether `node` frees no memory worth a launch, which later it might share with others."""
    return all(prod(each.shape) <= SMALL for each in Sketch((node,)).inputs)


def _is_constant(node: Node) -> bool:
    return node.weight == 1


def _lighten(node: Node) -> None:
    """Evaluate the heavy operands of `node` if its graph really is too large."""
    with lock:
        if IS_EAGER:
            evaluate([node])
            node.device.wait()
            if node.op is not ADDRESS:
                check(node)
            return
        if node.weight >= SHARED:
            evaluate([node])
            return
        is_spent = node.weight >= SPENT
        node.weight = len(Sketch((node,)).operations())
        if node.weight <= MAX_WEIGHT and not is_spent:
            return
        for operand in node.operands:
            if type(operand) is Node and (base := locate(operand)[0]).weight > MAX_WEIGHT // 8:
                evaluate_if_worthwhile(base)
                if base.op is not None:
                    base.weight = len(Sketch((base,)).operations())
                    if base.weight > MAX_WEIGHT // 2:
                        evaluate([base])
        node.weight = len(Sketch((node,)).operations())
