"""Lowers work without a reduction onto `elementwise.cl`."""

from cltensor._compiler.plan import Draft
from cltensor._compiler.source import Lanes, Writer, choose_lanes
from cltensor._compiler.terms import Access, Run, Work, in_memory_order, run_size
from cltensor._core.shapes import ceil_divide, power_of_two_above
from cltensor._runtime.device import Traits

GPU_GROUP = 256
_CPU_GROUP = 4096
#: Below this many elements, a GPU has a thread to spare for each.
_SMALLEST_IN_LANES = 1 << 16
#: Rows shorter than this leave most of a CPU's vector idle.
NARROW_ON_CPU = 8
_GENERIC_ROW_RANK = 3
#: The width of the patch that a work-group covers when an operand is transposed, in work-items.
_PATCH_WIDTH = {"gpu": 4, "cpu": 16}


def lower_elementwise(draft: Draft, work: Work) -> None:
    traits = draft.traits
    runs = work.collapse(in_memory_order(work.kept, work.stores[0].target))
    *rows, columns = runs or [work.add_run(1)]
    size = run_size(runs)
    crossing = _crossing_run(work, rows, columns)
    if draft.is_generic:
        if rows or any(access.stride(columns.axis) != (size > 1) for access in work.accesses()):
            rows = [work.add_run(1) for _ in range(_GENERIC_ROW_RANK - len(rows))] + rows
        crossing = None
    elif traits.kind == "cpu" and rows and columns.length < min(NARROW_ON_CPU, rows[-1].length):
        rows[-1], columns, crossing = columns, rows[-1], None
    elif crossing:
        rows.append(rows.pop(rows.index(crossing)))

    lanes = Lanes("column", 1, False)
    if traits.kind == "gpu" and size >= _SMALLEST_IN_LANES:
        lanes = gpu_lanes(work, "column", [columns])
    items = (ceil_divide(columns.length, lanes.width), run_size(rows))
    group = _group_shape(traits, items, is_patch=crossing is not None)

    writer = Writer(draft, work, {"row": rows, "column": [columns]}, lanes)
    writer.is_generic = draft.is_generic and bool(rows)
    writer.arguments.launch(
        "elementwise",
        items,
        group,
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


def _crossing_run(work: Work, rows: list[Run], columns: Run) -> Run | None:
    """The run along which a transposed operand is contiguous, if there is such an operand."""
    for term in sorted(work.terms(), key=lambda t: -work.reach(t) if isinstance(t, Access) else 0):
        if isinstance(term, Access) and term.storage and abs(term.stride(columns.axis)) >= 8:
            for run in rows:
                if 0 < abs(term.stride(run.axis)) <= 2 and run.length >= 8:
                    return run
    return None


def _group_shape(traits: Traits, items: tuple[int, int], is_patch: bool) -> tuple[int, int]:
    columns, rows = items
    if traits.kind == "gpu":
        total = min(GPU_GROUP, traits.max_group_size)
        width = min(_PATCH_WIDTH["gpu"] if is_patch else total, power_of_two_above(columns))
        return width, total // width
    # PoCL compiles a kernel again for every group shape, so there are few of them.
    total = min(_CPU_GROUP, traits.max_group_size)
    if is_patch:
        return _PATCH_WIDTH["cpu"], min(64, total // _PATCH_WIDTH["cpu"])
    width = min(
        total, next((w for w in (total, 256) if columns >= 4 * w), 16 if columns < 128 else 64)
    )
    return width, total // width if rows * width >= 4 * total else 1
