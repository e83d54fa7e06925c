"""Divides a reduction kernel into passes over each row, and writes them onto `reduce_pass.cl`."""

from collections import defaultdict
from dataclasses import dataclass, field

from cltensor._compiler.source import Writer, declare_state, merge, merge_block
from cltensor._compiler.terms import Access, Fold, Store, Term, Work, walk
from cltensor._core.dtypes import C_TYPES
from cltensor._runtime.programs import fill_source

_MOST_HELD_LOADS = 3
_FOLD_SLOTS = (
    "totals",
    "shared",
    "blocks",
    "merge_block",
    "merge_lanes",
    "share",
    "merge_shared",
    "collect",
)


@dataclass
class Pass:
    """One walk over the reduced axes, which may use the results of earlier ones."""

    folds: list[Fold] = field(default_factory=list)
    stores: list[Store] = field(default_factory=list)
    #: What it leaves in registers for later passes.
    holds: list[Term] = field(default_factory=list)

    @property
    def roots(self) -> list[Term]:
        return [store.term for store in self.stores] + [t for f in self.folds for t in f.operands]


def find_passes(work: Work) -> list[Pass]:
    """The passes in order. The last has no folds, and may have no stores either."""
    level: dict[Term, int] = {}
    passes = [Pass()]
    for term in work.terms():
        level[term] = max((level[operand] for operand in term.operands), default=0)
        if isinstance(term, Fold) and term.loop_axis is None:
            passes[level[term]].folds.append(term)
            level[term] += 1
            if level[term] == len(passes):
                passes.append(Pass())
    for store in work.stores:
        if not is_per_row(work, store):
            passes[level[store.term]].stores.append(store)
    return passes


def is_one_pass(passes: list[Pass]) -> bool:
    return len(passes) == 2 and not passes[1].stores


def is_per_row(work: Work, store: Store) -> bool:
    return store.target.strides.keys().isdisjoint(work.reduced)


def hold_between_passes(work: Work, passes: list[Pass]) -> list[Pass]:
    """Make the passes read the row once, before the first, and compute nothing twice."""
    axes: dict[Term, set[int]] = {}
    for term in work.terms():
        axes[term] = set(term.strides) if isinstance(term, Access) else set()
        axes[term].update(*(axes[operand] for operand in term.operands))
        if isinstance(term, Fold):
            axes[term] -= set(work.reduced) if term.loop_axis is None else {term.loop_axis}
    # What is the same in every row stays in cache, and what is the same along a row is hoisted.
    varying = {term for term, its in axes.items() if its == {*work.kept, *work.reduced}}
    loads: list[Term] = [t for t in axes if t in varying and isinstance(t, Access) and t.storage]
    if len(loads) > _MOST_HELD_LOADS:
        return passes
    known = set(loads)
    for number, each in enumerate(passes):
        fresh = [term for term in walk(each.roots, known) if term in varying]
        known.update(fresh, each.folds)
        later = [root for following in passes[number + 1 :] for root in following.roots]
        needed = {*later, *(operand for term in walk(later, known) for operand in term.operands)}
        each.holds = [term for term in fresh if term in needed]
    return [Pass(holds=loads), *passes]


def write_pass(writer: Writer, each: Pass, is_along: bool) -> str:
    """The source of `each`. Its results become known to `writer`."""
    slots: dict[str, str] = defaultdict(str)
    blocks = {}
    results: dict[Term, str] = {}
    for fold in each.folds:
        reducer = fold.reducer
        total, block, shared = (
            [writer.variable(stem) for _ in reducer.dtypes] for stem in ("total", "block", "shared")
        )
        mine, first, blocks[fold] = _at(total, "lane"), _at(total, "0"), _at(block, "lane % STATES")
        slots["totals"] += declare_state(reducer, total, writer.lanes.width)
        slots["blocks"] += declare_state(reducer, block, writer.lanes.width)
        for dtype, name in zip(reducer.dtypes, shared, strict=True):
            slots["shared"] += f"local {C_TYPES[dtype]} {name}[MAX_GROUP];"
        slots["merge_block"] += merge_block(fold, mine, blocks[fold])
        slots["merge_lanes"] += merge(reducer, first, mine)
        slots["share"] += _assign(_at(shared, "seat"), mine)
        slots["merge_shared"] += merge(reducer, _at(shared, "seat"), _at(shared, "partner"))
        slots["collect"] += _assign(mine, _at(shared, "leader_seat"))
        for term in writer.work.terms():  # A split stores each field through a copy of the fold.
            if isinstance(term, Fold) and term.operands is fold.operands:
                results[term] = (first if is_along else mine)[term.field]

    arrays = {term: writer.variable("held") for term in each.holds}
    held = {term: f"{array}[turn][lane]" for term, array in arrays.items()}
    absorb = writer.body(["row", "column", "step"], each.stores, blocks, held)
    writer.given |= results | held
    return fill_source(
        "reduce_pass.cl",
        absorb=absorb,
        folds=len(each.folds),
        held=" ".join(f"{C_TYPES[t.dtype]} {a}[HELD_TURNS][LANES];" for t, a in arrays.items()),
        **{name: slots[name] for name in _FOLD_SLOTS},
    )


def _at(arrays: list[str], index: str) -> list[str]:
    return [f"{array}[{index}]" for array in arrays]


def _assign(targets: list[str], values: list[str]) -> str:
    return " ".join(f"{target} = {value};" for target, value in zip(targets, values, strict=True))
