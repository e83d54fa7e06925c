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
    (run,) = work.collapse(work.reduced)
    work.lengths[run.axis], work.reduced = run.length, []
    for fold in only.folds:
        fold.loop_axis = run.axis
    if draft.traits.kind == "cpu" and _transposes(work):  # Transpose the smaller array.
        strides = dense_strides(work, in_memory_order(work.kept, work.main_access()))
        size = work.size(work.kept)
        stores = [Store(Access(draft.allocate(size, x.dtype), strides), x) for x in only.folds]
        lower_elementwise(draft, replace(work, stores=stores))
        for result, term in stores:
            work.replace(term, result)
    lower_elementwise(draft, work)


def _longest(traits: Traits, work: Work) -> int:
    """The length up to which a loop is faster than `reduce.cl`, which wants long runs of memory."""
    main = work.main_access()
    columns = work.collapse(in_memory_order(work.kept, main))[-1]
    is_across = abs(main.stride(columns.axis)) == 1
    is_wide = columns.length >= 64
    if traits.kind == "gpu":
        return 32 if is_across and (not is_wide or _transposes(work)) else 0
    if traits.cpu_team == 1:  # Its compiler vectorises only innermost loops.
        return 16 if columns.length < NARROW_ON_CPU else 0
    return 16 if is_across and is_wide else 63


def _transposes(work: Work) -> bool:
    axes = [axis for axis in work.kept if work.lengths[axis] > 1]
    read, written = (in_memory_order(axes, x) for x in (work.main_access(), work.stores[0].target))
    return read[-1] != written[-1]
