"""Lowers work with reductions onto `reduce.cl`."""

from dataclasses import dataclass, replace

from cltensor._compiler.elementwise import GPU_GROUP, NARROW_ON_CPU, byte_team, gpu_lanes
from cltensor._compiler.passes import (
    Pass,
    find_passes,
    hold_between_passes,
    is_one_pass,
    is_per_row,
    write_pass,
)
from cltensor._compiler.plan import Draft
from cltensor._compiler.short_rows import has_short_rows, lower_short_rows
from cltensor._compiler.source import Lanes, Writer
from cltensor._compiler.terms import (
    Access,
    Apply,
    Fold,
    Run,
    Store,
    Work,
    dense_strides,
    in_memory_order,
    run_size,
)
from cltensor._core.shapes import ceil_divide, power_of_two_above, round_up
from cltensor._runtime.device import Traits

#: Up to this size the order of a sum depends on the shape alone, so fusing cannot change it.
TINY = 512
#: No work-item merges more states than this in a row, which keeps sums as accurate as pairwise.
_LONGEST_CHAIN = 1024
_SHORT_ON_CPU = 64
#: How many elements of a row one work-item may keep in registers.
_MOST_HELD = 32
#: This many elements stay in a GPU's cache.
_MOST_CACHED = 1 << 19
#: The fewest neighbouring elements worth reading from memory, and from that cache.
_NARROWEST = (8, 4)


@dataclass
class _Grid:
    """How work-items divide the kept runs and the reduced ones."""

    kept: list[Run]
    reduced: list[Run]
    #: Whether neighbouring work-items take neighbouring steps, rather than neighbouring columns.
    is_along: bool
    lanes: Lanes
    group: tuple[int, int]

    @property
    def team(self) -> int:
        """How many work-items share one result."""
        return self.group[0 if self.is_along else 1]

    @property
    def stride(self) -> int:
        """How many steps a team takes at once."""
        return self.team * (self.lanes.width if self.is_along else 1)

    def indices(self) -> dict[str, list[Run]]:
        cut = 0 if self.is_along else max(len(self.kept) - 1, 0)
        return {"row": self.kept[:cut], "column": self.kept[cut:], "step": self.reduced}

    def items(self, splits: int) -> tuple[int, int, int]:
        indices = self.indices()
        columns, layers = run_size(indices["column"]), run_size(indices["row"]) * splits
        if self.is_along:
            return self.team, columns, layers
        return ceil_divide(columns, self.lanes.width), self.team, layers


def lower_reduction(draft: Draft, work: Work) -> None:
    passes = find_passes(work)
    if is_one_pass(passes) and has_short_rows(draft.traits, work, passes[0]):
        lower_short_rows(draft, work, passes[0])
        return
    grid = _choose_grid(draft.traits, work)
    if is_one_pass(passes):
        later = _later_axes(draft.traits, work, grid)
        part = _without(work, passes[0], later) if later else work
        splits = _choose_splits(draft.traits, part, _choose_grid(draft.traits, part))
        if later or splits > 1:
            lower_reduction(draft, _reduce_partly(draft, work, passes[0], later, splits))
            return
    _launch(draft, work, grid, passes, 1, None)


def _choose_grid(traits: Traits, work: Work) -> _Grid:
    rows, length = work.size(work.kept), work.size(work.reduced)
    if rows * length <= TINY:
        kept, reduced = work.collapse(work.kept), work.collapse(work.reduced)
        group = (traits.cpu_team if traits.kind == "cpu" else min(16, traits.max_group_size), 1)
        return _Grid(kept, reduced, True, Lanes("step", 1, False), group)

    main = work.main_access()
    kept, reduced = (work.collapse(in_memory_order(a, main)) for a in (work.kept, work.reduced))
    is_along = in_memory_order(work.kept + work.reduced, main)[-1] in work.reduced or not kept
    columns = kept[-1].length if kept else 1
    if traits.kind == "cpu":
        is_along = columns < NARROW_ON_CPU or (is_along and length >= _SHORT_ON_CPU)
        if is_along and traits.cpu_team == 1 and _is_exact(work):  # Its compiler vectorises this.
            return _Grid(kept, reduced, True, Lanes("step", 1, False), (1, 1))
        team, extent = traits.cpu_team, min(length // 4, 32) if is_along else min(columns, 64)
        if not is_along and (wider := byte_team(traits, work, columns)) != team:
            team, extent = wider, 256
        width = power_of_two_above(extent // team + 1) // 2 or 1
        lanes = Lanes("step" if is_along else "column", min(width, 16), False)
        return _Grid(kept, reduced, is_along, lanes, (team, 1))

    total = min(GPU_GROUP, traits.max_group_size)
    if is_along:
        lanes = gpu_lanes(work, "step", reduced)
        # With rows to spare, each work-item takes many turns, and there is less to merge.
        spare = rows * length // (total * lanes.width * 4 * traits.compute_units)
        turns = min(max(spare, 1), 32 if is_one_pass(find_passes(work)) else 4)
        fewest = min(32, ceil_divide(length, lanes.width * min(turns, 4)))
        team = min(total, power_of_two_above(max(ceil_divide(length, lanes.width * turns), fewest)))
        return _Grid(kept, reduced, True, lanes, (team, total // team))
    lanes = gpu_lanes(work, "column", kept[-1:])
    team = min(power_of_two_above(ceil_divide(length, 16)), max(total // 32, 1))

    def is_underfilled(width: int) -> bool:
        return rows // columns * ceil_divide(columns, width * lanes.width) < traits.compute_units

    # Where splitting would cost a launch, or is impossible, narrow and tall teams fill the device.
    is_cached = rows * length <= _MOST_CACHED
    if is_cached and is_underfilled(total // team):
        lanes = Lanes("column", 1, False)
    width = min(total // team, power_of_two_above(ceil_divide(columns, lanes.width)))
    if is_cached or not is_one_pass(find_passes(work)):
        narrowest = max(_NARROWEST[is_cached] // lanes.width, ceil_divide(4 * total, length))
        while width >= 2 * narrowest and is_underfilled(width):
            width //= 2
    return _Grid(
        kept, reduced, False, lanes, (width, min(total // width, power_of_two_above(length)))
    )


def _is_exact(work: Work) -> bool:
    """Whether the work is cheap arithmetic that ends in integer folds, whose order is free."""
    terms = work.terms()
    states = [t.reducer.dtypes for t in terms if isinstance(t, Fold)]
    is_costly = any(isinstance(term, Apply) and term.signature.is_costly for term in terms)
    return not is_costly and all(len(state) == 1 and state[0].kind in "biu" for state in states)


def _block_turns(work: Work, grid: _Grid, on_gpu: bool) -> int:
    """How many turns a work-item folds into one block before it merges that into its total."""
    if on_gpu:
        return 8 if grid.is_along else 16  # Along a row, all lanes share one block.
    return 1 << 24 if _is_exact(work) else 16  # Integers need no blocks.


def _later_axes(traits: Traits, work: Work, grid: _Grid) -> list[int]:
    """Axes to leave for a second kernel, because a CPU cannot vectorise across separate runs."""
    if traits.kind == "gpu" or len(grid.reduced) < 2 or work.size(work.kept + work.reduced) <= TINY:
        return []
    *outer, inner = grid.reduced
    if inner.length >= 16:
        return [axis for run in outer for axis in run.axes]
    # A short run is better kept, as more columns beside those of the kept axes.
    return list(inner.axes) if run_size(outer) >= _SHORT_ON_CPU else []


def _without(work: Work, first: Pass, later: list[int]) -> Work:
    """The pass `first`, keeping the axes `later`. Its folds are not yet stored anywhere."""
    stores = first.stores + [Store(Access(None, {}), fold) for fold in first.folds]
    reduced = [axis for axis in work.reduced if axis not in later]
    return Work(work.lengths, work.kept + later, reduced, stores)


def _choose_splits(traits: Traits, work: Work, grid: _Grid) -> int:
    """Into how many pieces to cut each row, to fill the device and to keep chains short."""
    turns = ceil_divide(run_size(grid.reduced), grid.stride)
    x, y, layers = grid.items(1)
    groups = ceil_divide(x, grid.group[0]) * ceil_divide(y, grid.group[1]) * layers
    largest = max(map(work.reach, work.accesses()))
    if traits.kind == "gpu":
        # Several folds at once make the pieces costly to merge, so they get half as many.
        folds = sum(isinstance(term, Fold) for term in work.terms())
        each = 4 if folds > 1 and not grid.is_along else 8
        wanted = min(each * traits.compute_units // groups, turns // 4) if turns >= 32 else 1
    elif grid.is_along or largest < work.size(work.kept + work.reduced):
        wanted = min(4 * traits.compute_units // groups, turns // 256)
    else:  # Walking down few rows at a time keeps what the prefetcher has fetched in cache.
        wanted = turns // 32 if turns >= 128 else 1
    # Where broadcasting makes the grid far larger than its inputs, the pieces must not be.
    room = max(largest, 1 << 16) // (8 * work.size(work.kept))
    return max(min(max(wanted, ceil_divide(turns, _LONGEST_CHAIN)), room), 1)


def _reduce_partly(draft: Draft, work: Work, first: Pass, later: list[int], splits: int) -> Work:
    """Launch `first` over pieces of each row. Returns the work that merges the pieces."""
    split_axis = work.add_axis(splits)
    part = _without(work, first, later)
    main = work.main_access()
    order = [split_axis, *in_memory_order(later + work.kept, main)]
    partials = {
        fold: [
            Access(draft.allocate(work.size(order), dtype), dense_strides(work, order))
            for dtype in fold.reducer.dtypes
        ]
        for fold in first.folds
    }
    part.stores = first.stores + [
        Store(target, replace(fold, dtype=target.dtype, field=field))
        for fold, targets in partials.items()
        for field, target in enumerate(targets)
    ]
    grid = _choose_grid(draft.traits, part)
    part.kept.append(split_axis)
    _launch(draft, part, grid, [first], splits, split_axis)
    for fold, targets in partials.items():
        fold.operands, fold.takes_states = targets, True
    remaining = [store for store in work.stores if is_per_row(work, store)]
    return Work(work.lengths, work.kept, [split_axis, *later], remaining)


def _launch(
    draft: Draft, work: Work, grid: _Grid, passes: list[Pass], splits: int, split_axis: int | None
) -> None:
    indices = grid.indices() | {"split": [] if split_axis is None else [Run(splits, (split_axis,))]}
    writer = Writer(draft, work, indices, grid.lanes)
    writer.is_generic = draft.is_generic
    turns = power_of_two_above(ceil_divide(run_size(grid.reduced), grid.stride))
    on_gpu = draft.traits.kind == "gpu"
    passes = [each for each in passes if each.folds or each.stores]
    held_turns = (
        turns if on_gpu and len(passes) > 1 and turns * grid.lanes.width <= _MOST_HELD else 0
    )
    if held_turns:
        passes = hold_between_passes(work, passes)
    walks = [write_pass(writer, each, grid.is_along) for each in passes]
    finish = writer.body(
        ["split", "row", "column"], [s for s in work.stores if is_per_row(work, s)]
    )
    steps = round_up(ceil_divide(run_size(grid.reduced), splits), grid.stride)
    writer.arguments.launch(
        "reduce",
        grid.items(splits),
        (*grid.group, 1),
        cpu_team=0 if on_gpu else grid.group[0],
        block_turns=_block_turns(work, grid, on_gpu),
        held_turns=held_turns,
        along=int(grid.is_along),
        in_teams=int(grid.team > 1 or (on_gpu and grid.is_along)),
        lanes=grid.lanes.width,
        packed=int(grid.lanes.is_packed),
        max_group=min(GPU_GROUP, draft.traits.max_group_size),
        rows=writer.count("row"),
        columns=writer.count("column"),
        steps=writer.count("step"),
        split_steps=writer.arguments.integer(steps, "split_steps"),
        passes="\n".join(walks),
        finish=finish,
    )
