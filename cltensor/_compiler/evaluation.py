"""Evaluates nodes: sketch the graph, find or make its plan, run it, and hand out the buffers."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain

from cltensor._compiler.graph import Node, locate
from cltensor._compiler.plan import Plan
from cltensor._compiler.planner import make_plan
from cltensor._compiler.sketch import NUMBER, Sketch
from cltensor._core.cache import RecentCache
from cltensor._runtime import tape
from cltensor._runtime.faults import Fault, raised

#: Whether every operation runs, and is checked, at its call.
IS_EAGER = os.environ.get("CLTENSOR_EAGER", "0") not in ("", "0")
_MOST_FAULTS = 64

plans: RecentCache[Plan] = RecentCache(2048)


def run(
    sketch: Sketch, references: tuple[int, ...], is_optional: bool = False
) -> tuple[Fault, ...]:
    """Launch the sketched work, and return the faults of its last node.

    With `is_optional`, roots that are cheaper to recompute stay recorded. The caller holds the
    runtime's lock.
    """
    pending = sketch.pending
    key = (pending[-1].device, tuple(sketch.entries), references, sketch.roots, is_optional)
    plan = plans.get(key)
    # What goes on a tape will be replayed, so a provisional plan will not do for it.
    if plan is None or plan.runs_left == 0 or (plan.runs_left and tape.current is not None):
        plan = make_plan(key, is_hot=plan is not None or tape.current is not None)
        plans.put(key, plan)
    if plan.runs_left:
        plan.runs_left -= 1

    buffers = []
    faults = None
    for node in sketch.inputs:
        buffers.append(node.buffer)
        if node.faults and faults is None:
            faults = _propagate_faults(sketch)
    plan.run(buffers, sketch.numbers)
    for index, slot in plan.results:
        pending[index].store(buffers[slot], bounded(faults[index]) if faults else ())
    return faults[-1] if faults else ()


def check(node: Node) -> None:
    """Raise the error that a kernel found while computing `node`, which has been evaluated."""
    base = locate(node)[0]
    if base.faults:
        fault = raised(base.faults)
        base.faults = () if fault is None else (fault,)
        if fault is not None:
            raise fault.error(fault.message)


def joined(groups: Iterable[Sequence[Fault]]) -> tuple[Fault, ...]:
    return tuple(dict.fromkeys(chain.from_iterable(groups)))


def bounded(faults: tuple[Fault, ...]) -> tuple[Fault, ...]:
    """`faults`, whose kernels are all queued, settled by a read if a loop has piled them up."""
    if len(faults) <= _MOST_FAULTS or tape.current is not None:
        return faults
    fault = raised(faults)
    return () if fault is None else (fault,)


def _propagate_faults(sketch: Sketch) -> list[tuple[Fault, ...]]:
    """For each pending node, the faults of the inputs that it is computed from."""
    inputs = iter(sketch.inputs)
    by_entry: list[tuple[Fault, ...]] = []
    for op, _, _, operands in sketch.entries:
        if op is None:
            found = next(inputs).faults
        else:
            found = ()
            for at in operands:
                if at != NUMBER and (more := by_entry[at]) and more is not found:
                    found = joined((found, more)) if found else more
        by_entry.append(found)
    return [f for f, entry in zip(by_entry, sketch.entries, strict=True) if entry[0] is not None]
