"""The core for CPUs: `matmul_cpu_pack.cl`, then `matmul_cpu.cl`."""

from cltensor._compiler.matmul.problem import Problem
from cltensor._core.shapes import ceil_divide

_VECTORS = 2
#: Rows of two vectors of sums, by vector size: AVX2 has 16 registers, AVX-512 and NEON have 32.
_ROWS = {16: 8, 32: 6, 64: 12}
#: The rows and columns of one task.
TASK = (48, 64)
_BAND = 4
_PIECE = 256


def lower_on_cpu(problem: Problem) -> None:
    vector_bytes = min(max(problem.draft.traits.vector_bytes, 16), 64)
    rows, width = _ROWS[vector_bytes], vector_bytes // problem.dtype.itemsize
    columns = _VECTORS * width
    packs_a = int(not problem.method.is_direct)
    padding = columns if problem.method.window else 0  # Becomes a panel of zeros.
    a, b = (
        problem.allocate_packed(
            name, ceil_divide(outer, extent), extent * problem.depth, problem.dtype
        )
        for name, outer, extent in (
            ("a", problem.rows, rows),
            ("b", problem.columns + padding, columns),
        )
    )

    writer = problem.writer()
    writer.arguments.launch(
        "matmul_cpu_pack",
        (a.total + b.total, ceil_divide(problem.depth, _PIECE)),
        (1, 1),
        **problem.arithmetic(),
        **problem.packed_slots(writer, a, b, is_written=True),
        packs_a=packs_a,
        piece=_PIECE,
        a_extent=rows,
        b_extent=columns,
        locate_operands=problem.locate_operands(writer, is_packing=True),
    )

    writer = problem.writer()
    locate_tile, tiles = problem.locate_tile(writer, *TASK, _BAND)
    writer.arguments.launch(
        "matmul_cpu",
        (tiles,),
        (1,),
        **problem.arithmetic(),
        **problem.packed_slots(writer, a, b, is_written=False),
        rows_at_once=rows,
        width=width,
        packs_a=packs_a,
        locate_operands="" if packs_a else problem.locate_operands(writer),
        down=TASK[0] // rows,
        across=TASK[1] // columns,
        locate_tile=locate_tile,
        rows=writer.count("row"),
        columns=writer.count("column"),
        split_depth=writer.arguments.integer(problem.split_depth, "split_depth"),
        epilogue=problem.epilogue(writer),
    )
