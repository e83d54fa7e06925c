"""Picks the core, tile and split for a product from its sizes."""

from cltensor._compiler.graph import Matmul
from cltensor._compiler.matmul.tensor_cores import BLOCK, DEPTH_TILE
from cltensor._compiler.matmul.tiles import tile_for
from cltensor._core.dtypes import DType, float16, float32, float64
from cltensor._core.shapes import ceil_divide
from cltensor._runtime.device import Device, Traits

CORES = ("cpu", "portable", "mma", "hopper")

#: Batches, rows, columns and depth.
Sizes = tuple[int, int, int, int]


def cores_for(traits: Traits, dtype: DType) -> list[str]:
    """The cores that can multiply `dtype` on a device, fastest first."""
    capability = traits.compute_capability or (0, 0)
    usable = {
        "hopper": capability == (9, 0) and dtype in (float16, float32),
        "mma": (capability >= (8, 0) and dtype == float16)
        or (capability == (9, 0) and dtype == float64),
        "cpu": traits.kind == "cpu",
        "portable": True,
    }
    return [core for core, can in usable.items() if can]


def fold_for(sizes: Sizes) -> Matmul | None:
    """The method for a product that tiles would not help, such as matrix times vector."""
    _, rows, columns, depth = sizes
    is_thin = min(rows, columns) == 1 or rows * columns <= 64
    if depth <= 4 or (is_thin and depth <= 32):
        return Matmul("loop")
    return Matmul("reduce") if is_thin else None


def repays_packing(sizes: Sizes, dtype: DType) -> bool:
    """Whether the tensor cores win, although they cost an extra launch and pass over the operands."""
    batches, rows, columns, depth = sizes
    padded = ceil_divide(rows, BLOCK) * ceil_divide(columns, BLOCK) * BLOCK**2
    reuse = rows * columns / (rows + columns)
    work = batches * rows * columns * depth
    if dtype == float16:
        return work >= 1 << 26 and reuse >= 16
    return work >= 1 << 28 and depth >= 32 and reuse >= 60 and 2 * rows * columns >= padded


def method_on(core: str, device: Device, sizes: Sizes, operand: DType, dtype: DType) -> Matmul:
    """How `core` is to multiply matrices of `operand`, summing in `dtype`."""
    batches, rows, columns, depth = sizes
    units = device.traits.compute_units

    def tiles(tile_rows: int, tile_columns: int) -> int:
        return batches * ceil_divide(rows, tile_rows) * ceil_divide(columns, tile_columns)

    if core == "cpu":
        return Matmul(core, splits=max(min(4 * units // tiles(48, 16), depth // 4096), 1))
    if core == "portable":
        tile = tile_for(device, _shape_class(device, sizes, dtype), dtype)
        room = units * max(1024 // tile.items, 2) // 2 // tiles(tile.rows, tile.columns)
        return Matmul(core, tile, max(min(room, depth // 128), 1) if depth >= 512 else 1)
    is_wide = (
        core == "hopper"
        and operand == float16
        and columns > BLOCK
        and tiles(BLOCK, 256) >= units // 2
    )
    width = 256 if is_wide else BLOCK
    splits = min(units // tiles(BLOCK, width), depth // (4 * DEPTH_TILE))
    return Matmul(core, splits=max(splits, 1), width=width)


def _shape_class(device: Device, sizes: Sizes, dtype: DType) -> str:
    batches, rows, columns, depth = sizes
    if min(rows, columns) <= 16 and max(rows, columns) > 32:
        return "few_rows" if rows < columns else "few_columns"
    for name in ("large", "medium"):
        tile = tile_for(device, name, dtype)
        count = ceil_divide(rows, tile.rows) * ceil_divide(columns, tile.columns)
        is_mostly_used = 3 * rows * columns >= 2 * count * tile.rows * tile.columns
        if is_mostly_used and batches * count * max(depth // 512, 1) >= device.traits.compute_units:
            return name
    return "small"
