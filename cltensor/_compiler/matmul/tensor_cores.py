"""NVIDIA's tensor cores: `matmul_tensor_pack.cl`, then `matmul_hopper.cl` or `matmul_mma.cl`."""

from cltensor._compiler.matmul.problem import Problem
from cltensor._compiler.source import Writer
from cltensor._core.dtypes import C_TYPES, float32, float64, uint8
from cltensor._core.shapes import ceil_divide, round_up
from cltensor._runtime.programs import fill_source

BLOCK = 128
DEPTH_TILE = 64
_BAND = 8
_HOPPER_STAGING_BYTES = 192 << 10
_DIRECT_STAGES = 3


def lower_on_tensor_cores(problem: Problem) -> None:
    dtype, height, width = problem.operand_dtype, problem.method.height, problem.method.width
    parts, element_bytes = (3, 2) if dtype == float32 else (1, dtype.itemsize)
    is_direct = problem.method.is_direct
    lanes = 16 // dtype.itemsize
    depth_tiles = ceil_divide(problem.depth, DEPTH_TILE)
    lines = width if is_direct else BLOCK
    tile_bytes = parts * lines * DEPTH_TILE * element_bytes
    a, b = (
        problem.allocate_packed(name, ceil_divide(outer, lines), depth_tiles * tile_bytes, uint8)
        for name, outer in (("a", problem.rows), ("b", round_up(problem.columns, width)))
    )
    packed_tiles = (a.total + b.total) * depth_tiles
    exponents = problem.draft.allocate(packed_tiles, uint8) if parts == 3 else None

    def shared_slots(writer: Writer, is_written: bool) -> dict[str, object]:
        return {
            **problem.packed_slots(writer, a, b, is_written),
            "T": C_TYPES[problem.dtype],
            "parts": parts,
            "lanes": lanes,
            "depth_tiles": writer.arguments.integer(depth_tiles, "depth_tiles"),
            "least_exponents": writer.arguments.buffer(exponents, is_written) if exponents else "",
            "locate_operands": problem.locate_operands(writer, is_packing=is_written)
            if is_written or is_direct or exponents
            else "",
        }

    writer = problem.writer()
    writer.arguments.launch(
        "matmul_tensor_pack",
        (packed_tiles * 2 * lines,),
        (2 * lines,),
        **shared_slots(writer, is_written=True),
        lines=lines,
        element_bytes=element_bytes,
        direct=int(is_direct),
        swizzled=int(problem.method.core != "mma"),
    )

    writer = problem.writer(lanes)
    locate_tile, tiles = problem.locate_tile(writer, height, width, _BAND)
    slots = shared_slots(writer, is_written=False) | {
        "locate_tile": locate_tile,
        "split_tiles": writer.arguments.integer(problem.split_depth // DEPTH_TILE, "split_tiles"),
    }
    if problem.method.core == "mma":
        warp_columns, group = (32, 256) if dtype == float64 else (64, 128)
        store = _store(problem, writer, "sums[strip]", warp_columns)
        writer.arguments.launch(
            "matmul_mma",
            (tiles * group,),
            (group,),
            **slots,
            is_double=int(dtype == float64),
            store=store,
        )
        return
    sums = width // 2
    registers = [f"%{i}" for i in range(sums + 6)]
    # The sums, whether to add to them, then `a` as four registers or a descriptor, and `b`.
    accumulates, *inputs = registers[sums:]
    if is_direct:
        name, group, stages = "matmul_hopper_direct", 2 * height, _DIRECT_STAGES
        operands = f"{{{', '.join(inputs[:4])}}}, {inputs[4]}, p, 1, 1, 0"
    else:
        name, group = "matmul_hopper", 288
        stages = _HOPPER_STAGING_BYTES // ((1 + width // BLOCK) * tile_bytes)
        operands = f"{inputs[0]}, {inputs[1]}, p, 1, 1, 0, 0"
    resident = problem.draft.traits.compute_units * (2 if is_direct and parts == 1 else 1)
    writer.arguments.launch(
        name,
        (min(tiles, resident) * group,),
        (group,),
        **slots,
        height=height,
        width=width,
        stages=stages,
        format="bf16" if parts == 3 else "f16",
        sum_operands=", ".join(f'"+f"(sums[{i}])' for i in range(sums)),
        matrix_operands=f"{{{', '.join(registers[:sums])}}}, {operands}",
        accumulate_operand=accumulates,
        tiles=writer.arguments.integer(tiles, "tiles"),
        store=_store(problem, writer, "totals" if parts == 3 else "sums", width),
    )


def _store(problem: Problem, writer: Writer, sums: str, width: int) -> str:
    return fill_source(
        "matmul_tensor_store.cl",
        T=C_TYPES[problem.dtype],
        sums=sums,
        width=width,
        rows=writer.count("row"),
        columns=writer.count("column"),
        epilogue=problem.epilogue(writer),
    )
