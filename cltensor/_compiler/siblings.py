"""Merges reductions that read the same array, such as its mean and variance, into one kernel.

The planner joins a value only to the kernels that use it, and neither of these uses the other.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from cltensor._compiler.copies import Copies
from cltensor._compiler.passes import find_passes, is_one_pass
from cltensor._compiler.terms import Access, Apply, Fold, Pointer, Product, Store, Term, Work

#: Each field of a fold takes registers in every lane, and an array in local memory.
_MOST_FIELDS = 6


def merge_siblings(
    kernels: Iterable[Work | Copies], input_count: int, most_operations: int
) -> list[Work | Copies]:
    """`kernels`, whose first `input_count` buffers are inputs, with fewer passes over memory."""
    done: list[Work | Copies] = []
    readers: dict[Hashable, list[Work]] = defaultdict(list)
    for kernel in kernels:
        done.append(kernel)
        if not isinstance(kernel, Work) or not _is_movable(kernel, input_count):
            continue
        points = kernel.size(kernel.kept + kernel.reduced)
        loads = [t for t in kernel.terms() if isinstance(t, Access) and kernel.reach(t) == points]
        for earlier in [work for load in loads for work in readers[load.storage]]:
            merged = _merged(earlier, kernel, most_operations)
            if merged is not None and _bring_together(done, earlier):
                earlier.stores = merged.stores
                break
        else:
            for load in loads:
                readers[load.storage].append(kernel)
    return done


def _is_movable(work: Work, input_count: int) -> bool:
    """Whether `work` is one plain pass of folds, with no effect but to fill new buffers."""
    if not work.reduced or min(_written(work)) < input_count:
        return False
    terms = work.terms()
    has_loop = any(isinstance(term, Fold) and term.loop_axis is not None for term in terms)
    is_plain = not has_loop and not any(isinstance(term, Product | Pointer) for term in terms)
    return is_plain and is_one_pass(find_passes(work))


def _merged(first: Work, second: Work, most_operations: int) -> Work | None:
    """Both on the grid of `first`, if they reduce alike and fit in one kernel."""
    axes: dict[int, int] = {}
    for pair in ((second.kept, first.kept), (second.reduced, first.reduced)):
        old, new = (
            [axis for axis in its if work.lengths[axis] > 1]
            for its, work in zip(pair, (second, first), strict=True)
        )
        if [second.lengths[axis] for axis in old] != [first.lengths[axis] for axis in new]:
            return None
        axes |= zip(old, new, strict=True)

    loads = {_key(term): term for term in first.terms() if isinstance(term, Access)}
    moved: dict[Term, Term] = {}
    for term in second.terms():
        if isinstance(term, Access):
            load = _renumbered(term, axes)
            moved[term] = loads.get(_key(load), load)
        elif isinstance(term, Apply | Fold):
            moved[term] = replace(term, operands=[moved[operand] for operand in term.operands])
        else:
            moved[term] = term
    stores = [Store(_renumbered(target, axes), moved[term]) for target, term in second.stores]
    merged = replace(first, stores=first.stores + stores)
    terms = merged.terms()
    fields = sum(len(term.reducer.dtypes) for term in terms if isinstance(term, Fold))
    operations = sum(isinstance(term, Apply | Fold) for term in terms)
    return merged if fields <= _MOST_FIELDS and operations <= most_operations else None


def _bring_together(kernels: list[Work | Copies], earlier: Work) -> bool:
    """Drop the last kernel, and put `earlier` where it can do the work of both, if anywhere."""
    start = next(at for at, kernel in enumerate(kernels) if kernel is earlier)
    needed, made = _read(kernels[-1]), _written(earlier)
    if all(needed.isdisjoint(_written(kernel)) for kernel in kernels[start:-1]):
        kernels.pop()
    elif all(made.isdisjoint(_read(kernel)) for kernel in kernels[start + 1 :]):
        kernels[-1] = earlier
        del kernels[start]
    else:
        return False
    return True


def _renumbered(access: Access, axes: Mapping[int, int]) -> Access:
    return replace(access, strides={axes[axis]: step for axis, step in access.strides.items()})


def _key(access: Access) -> Hashable:
    return access.storage, frozenset(access.strides.items()), access.offset


def _read(kernel: Work | Copies) -> set[int]:
    if isinstance(kernel, Copies):
        return {piece.storage.slot for piece in kernel.pieces}
    return {t.storage.slot for t in kernel.terms() if isinstance(t, Access | Pointer) and t.storage}


def _written(kernel: Work | Copies) -> set[int]:
    if isinstance(kernel, Copies):
        return {kernel.result.slot}
    pointers = {term.storage.slot for term in kernel.terms() if isinstance(term, Pointer)}
    return pointers | {target.storage.slot for target, _ in kernel.stores if target.storage}
