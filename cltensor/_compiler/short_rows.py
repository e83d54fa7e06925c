"""Lowers a reduction of many short rows as elementwise work, with a loop for each row."""

from dataclasses import replace

from cltensor._compiler.elementwise import NARROW_ON_CPU, lower_elementwise
from cltensor._compiler.passes import Pass
from cltensor._compiler.plan import Draft
from cltensor._compiler.terms import Access, Store, Work, dense_strides, in_memory_order
from cltensor._runtime.device import Traits

_FEWEST = 1 << 12


def has_short_rows(traits: Traits, work: Work, only: Pass) -> bool:
    return (
        work.size(work.kept) >= _FEWEST
        and work.size(work.reduced) <= _longest(traits, work)
        and not only.stores
        and len(work.collapse(work.reduced)) == 1
    )


def lower_short_rows(draft: Draft, work: Work, only: Pass) -> None:
    main = max(work.accesses(), key=work.reach)
    (run,) = work.collapse(work.reduced)
    work.lengths[run.axis], work.reduced = run.length, []
    for fold in only.folds:
        fold.loop_axis = run.axis
    axes = [axis for axis in work.kept if work.lengths[axis] > 1]
    read, written = (in_memory_order(axes, access) for access in (main, work.stores[0].target))
    if draft.traits.kind == "cpu" and read[-1] != written[-1]:  # Transpose the smaller array.
        stores = [
            Store(Access(draft.allocate(work.size(axes), x.dtype), dense_strides(work, read)), x)
            for x in only.folds
        ]
        lower_elementwise(draft, replace(work, stores=stores))
        for result, term in stores:
            work.replace(term, result)
    lower_elementwise(draft, work)


def _longest(traits: Traits, work: Work) -> int:
    """The length up to which a loop is faster than `reduce.cl`."""
    if traits.kind == "gpu":
        return 0
    main = max(work.accesses(), key=work.reach)
    columns = work.collapse(in_memory_order(work.kept, main))[-1]
    if traits.cpu_team == 1:  # Its compiler vectorises only innermost loops.
        return 16 if columns.length < NARROW_ON_CPU else 0
    return 16 if abs(main.stride(columns.axis)) == 1 and columns.length >= 64 else 63
