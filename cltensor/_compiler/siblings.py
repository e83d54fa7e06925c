"""Merges kernels of which neither uses the other, and which the planner therefore keeps apart.

Reductions of one array, such as its mean and variance, then share a pass over it. Small
elementwise kernels of one shape, such as a model's running statistics, share a launch.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace

from cltensor._compiler.copies import Copies
from cltensor._compiler.passes import find_passes, is_one_pass
from cltensor._compiler.terms import Access, Apply, Fold, Pointer, Product, Store, Term, Work

#: Up to this many elements, a launch takes longer than its work.
SMALL = 1 << 12
#: Each field of a fold takes registers in every lane, and an array in local memory.
_MOST_FIELDS = 6
_MOST_BUFFERS = 32
_MOST_CANDIDATES = 4


def merge_siblings(
    kernels: Iterable[Work | Copies], input_count: int, most_operations: int, joins_small: bool
) -> list[Work | Copies]:
    """`kernels`, whose first `input_count` buffers are inputs, as fewer that do the same.

    Small ones make a new program for each combination, so they are joined only on request.
    """
    done: list[Work | Copies] = []
    latest: dict[Hashable, list[Work]] = defaultdict(list)
    for kernel in kernels:
        done.append(kernel)
        if not isinstance(kernel, Work) or not _is_movable(kernel, input_count):
            continue
        families = _families(kernel) if kernel.reduced or joins_small else []
        for earlier in [work for family in families for work in latest[family]]:
            merged = _merged(earlier, kernel, most_operations)
            if merged is not None and _bring_together(done, earlier):
                earlier.stores = merged.stores
                break
        else:
            for family in families:
                latest[family] = [kernel, *latest[family][: _MOST_CANDIDATES - 1]]
    return done


def _is_movable(work: Work, input_count: int) -> bool:
    """Whether `work` is one plain pass over its grid, with no effect but to fill new buffers."""
    if min(_written(work)) < input_count:
        return False
    terms = work.terms()
    has_loop = any(isinstance(term, Fold) and term.loop_axis is not None for term in terms)
    is_plain = not has_loop and not any(isinstance(term, Product | Pointer) for term in terms)
    return is_plain and (not work.reduced or is_one_pass(find_passes(work)))


def _families(work: Work) -> list[Hashable]:
    """What `work` could have in common with another that makes merging them pay."""
    points = work.size(work.kept + work.reduced)
    if not work.reduced:
        return [points] if points <= SMALL else []
    return [t.storage for t in work.terms() if isinstance(t, Access) and work.reach(t) == points]


def _merged(first: Work, second: Work, most_operations: int) -> Work | None:
    """Both on the grid of `first`, if they have the same shape and fit in one kernel."""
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
    buffers = len(_read(merged) | _written(merged))
    fits = fields <= _MOST_FIELDS and operations <= most_operations and buffers <= _MOST_BUFFERS
    return merged if fits else None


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
