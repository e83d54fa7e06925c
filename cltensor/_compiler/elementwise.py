"""Lowers work without a reduction onto `elementwise.cl`."""

from cltensor._compiler.plan import Draft
from cltensor._compiler.source import Lanes, Writer, choose_lanes
from cltensor._compiler.terms import Access, Run, Work, in_memory_order, run_size
from cltensor._core.shapes import ceil_divide, power_of_two_above
from cltensor._runtime.device import Traits

GPU_GROUP = 256
_CPU_PATCH = 8192
#: Below this many elements, a GPU has a thread to spare for each.
_SMALLEST_IN_LANES = 1 << 16
#: Rows shorter than this leave most of a CPU's vector idle.
NARROW_ON_CPU = 8
_GENERIC_ROW_RANK = 3
#: The width of a work-group's patch when an operand is transposed: in work-items, and in elements.
_GPU_PATCH_WIDTH = 4
_CPU_PATCH_WIDTHS = (8, 64)


def lower_elementwise(draft: Draft, work: Work) -> None:
    traits = draft.traits
    runs = work.collapse(in_memory_order(work.kept, work.stores[0].target))
    *rows, columns = runs or [work.add_run(1)]
    size = run_size(runs)
    crossing = _crossing_run(work, rows, columns)
    is_swapped = False
    if draft.is_generic:
        if rows or any(access.stride(columns.axis) != (size > 1) for access in work.accesses()):
            rows = [work.add_run(1) for _ in range(_GENERIC_ROW_RANK - len(rows))] + rows
        crossing = None
    elif traits.kind == "cpu" and rows and columns.length < min(NARROW_ON_CPU, rows[-1].length):
        rows[-1], columns, crossing, is_swapped = columns, rows[-1], None, True
    elif crossing:
        rows.append(rows.pop(rows.index(crossing)))

    lanes = Lanes("column", 1, False)
    if traits.kind == "gpu" and size >= _SMALLEST_IN_LANES:
        lanes = gpu_lanes(work, "column", [columns])
    writer = Writer(draft, work, {"row": rows, "column": [columns]}, lanes)
    writer.is_generic = draft.is_generic and bool(rows)
    width, height = ceil_divide(columns.length, lanes.width), run_size(rows)
    if traits.kind == "gpu":
        total = min(GPU_GROUP, traits.max_group_size)
        across = min(_GPU_PATCH_WIDTH if crossing else total, power_of_two_above(width))
        items, group = (width, height), (across, total // across)
        slots = {"cpu_team": "0", "patch_rows": "", "patch_columns": ""}
    else:
        is_flat = not (crossing or draft.is_generic or writer.scattered)
        team = byte_team(traits, work, width) if is_flat else traits.cpu_team
        patch_columns = (
            max(_cpu_patch_width(work, crossing, columns), team)
            if crossing
            else min(width, _CPU_PATCH // (rows[-1].length if is_swapped else 1))
        )
        patch_rows = _CPU_PATCH // patch_columns
        items = (
            ceil_divide(width, patch_columns) * team,
            ceil_divide(height, patch_rows),
        )
        group = (team, 1)
        slots = {
            "cpu_team": str(team),
            "patch_rows": writer.arguments.integer(patch_rows, "patch_rows"),
            "patch_columns": writer.arguments.integer(patch_columns, "patch_columns"),
        }
    writer.arguments.launch(
        "elementwise",
        items,
        group,
        **slots,
        lanes=lanes.width,
        packed=int(lanes.is_packed),
        rows=writer.count("row"),
        columns=writer.count("column"),
        body=writer.body(["row", "column"], work.stores),
    )


def gpu_lanes(work: Work, index: str, runs: list[Run]) -> Lanes:
    """Lanes that move 16 bytes of the widest dtype at once, or else keep four loads in flight."""
    widest = max(access.dtype.itemsize for access in work.accesses() if access.storage)
    lanes = choose_lanes(work.accesses(), index, runs, max(16 // widest, 2))
    return (
        lanes
        if lanes.is_packed
        else Lanes(index, min(4, power_of_two_above(run_size(runs))), False)
    )


def byte_team(traits: Traits, work: Work, columns: int) -> int:
    """How many of a CPU's work-items make one vector: more, for long rows of nothing but bytes."""
    is_bytes = all(term.dtype.itemsize == 1 for term in work.terms())
    return 32 if traits.cpu_team > 1 and is_bytes and columns >= 256 else traits.cpu_team


def _cpu_patch_width(work: Work, crossing: Run, columns: Run) -> int:
    """A narrow patch streams long transposed rows. A wide one suits short ones and plain operands.

    Rows that are a large power of two apart share a cache set, so only a few can be open at once.
    """
    loads = [x for x in work.accesses()[len(work.stores) :] if x.storage and x.stride(columns.axis)]
    steps = [abs(x.stride(columns.axis)) for x in loads if x.stride(crossing.axis)]
    is_wide = crossing.length < 256 or (min(steps) == 1 and max(steps) % 256)
    return _CPU_PATCH_WIDTHS[bool(is_wide)]


def _crossing_run(work: Work, rows: list[Run], columns: Run) -> Run | None:
    """The run along which a transposed operand is contiguous, if there is such an operand."""
    for term in sorted(work.terms(), key=lambda t: -work.reach(t) if isinstance(t, Access) else 0):
        if isinstance(term, Access) and term.storage and abs(term.stride(columns.axis)) >= 8:
            for run in rows:
                if 0 < abs(term.stride(run.axis)) <= 2 and run.length >= 8:
                    return run
    return None
