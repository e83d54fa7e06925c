"""Picks the core, tile and split for a product from its sizes."""

from cltensor._compiler.graph import Matmul, Window
from cltensor._compiler.matmul.cpu import TASK
from cltensor._compiler.matmul.problem import SPLIT_GRAIN
from cltensor._compiler.matmul.tensor_cores import BLOCK, DEPTH_TILE
from cltensor._compiler.matmul.tiles import SHAPE_CLASSES, tile_for
from cltensor._core.dtypes import DType, float16, float32, float64
from cltensor._core.shapes import ceil_divide, round_up
from cltensor._runtime.device import Device, Traits

CORES = ("cpu", "portable", "mma", "hopper", "hopper_direct")

#: Batches, rows, columns and depth.
Sizes = tuple[int, int, int, int]

_SPLITS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512, 1024)
#: A CPU reads patches down their columns in pieces this deep, which stay in its cache.
_CPU_PATCHES = 1024
_LAUNCH_CYCLES = 14000
#: Packing, and filling the pipeline, as launches: for matrices, and for patches, which the portable
#: core is slower to read than its model says.
_STARTING_LAUNCHES = (2.5, 1.25)
_MEMORY_LATENCY = 700
# For one compute unit:
_BYTES_PER_CYCLE = 12
_SUMS_IN_FLIGHT = 32768
_DIRECT_CYCLES = 8  # To read and split one depth of a tile, as vectors.
_UNALIGNED_CYCLES = 28  # The same, element by element.
_RATES_BY_WIDTH = {64: 0.72, 256: 1.15}  # Beside that of a tile 128 wide.
_TENSOR_RATES = {  # Multiply-adds a cycle.
    ("hopper", float32): 315,
    ("hopper", float16): 1500,
    ("hopper_direct", float32): 315,
    ("hopper_direct", float16): 1500,
    ("mma", float16): 600,
    ("mma", float64): 95,
}


def cores_for(traits: Traits, dtype: DType) -> list[str]:
    """The cores that can multiply `dtype` on a device, fastest first."""
    capability = traits.compute_capability or (0, 0)
    usable = {
        "hopper": capability == (9, 0) and dtype in (float16, float32),
        "hopper_direct": capability == (9, 0) and dtype in (float16, float32),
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


def method_on(
    core: str,
    device: Device,
    sizes: Sizes,
    operand: DType,
    dtype: DType,
    is_along_depth: bool = False,
    window: Window | None = None,
    is_transposed: bool = False,
) -> Matmul:
    """The fastest way for `core` to multiply matrices of `operand`, summing in `dtype`.

    `is_along_depth` says that the first operand's depths are side by side in memory.
    """
    batches, rows, columns, depth = sizes
    plain = Matmul(core, window=window, is_transposed=is_transposed)
    if core == "cpu":
        if is_transposed:
            return plain._replace(splits=ceil_divide(depth, _CPU_PATCHES), is_direct=True)
        tasks = batches * ceil_divide(rows, TASK[0]) * ceil_divide(columns, TASK[1])
        pieces = max(min(4 * device.traits.compute_units // tasks, depth // 4096), 1)
        is_direct = is_along_depth and operand == dtype and (window is not None or columns <= 2048)
        return plain._replace(splits=pieces, is_direct=is_direct)
    if core == "portable":
        methods = [plain._replace(tile=tile_for(device, name, dtype)) for name in SHAPE_CLASSES]
    elif core == "hopper_direct":
        # Splitting floats is slow beside a narrow product, whose few sums leave room for a third
        # warpgroup to hide that.
        shapes = [(BLOCK, BLOCK), (BLOCK, 64), *([(192, 64)] if operand == float32 else [])]
        methods = [plain._replace(height=h, width=w, is_direct=True) for h, w in shapes]
    else:
        widths = (256, BLOCK) if core == "hopper" and operand == float16 else (BLOCK,)
        methods = [Matmul(core, width=width) for width in widths]
    candidates = (
        method._replace(splits=n)
        for method in methods
        for n in (*_SPLITS, *_filling_splits(method, device.traits, sizes))
        if n == 1 or 0 < n * SPLIT_GRAIN <= depth
    )
    return min(candidates, key=lambda method: cycles(method, device.traits, sizes, operand))


def depthwise_splits(traits: Traits, pixels: int, channels: int) -> int:
    """Into how many pieces to cut the sums that are the gradient of depthwise filters."""
    if traits.kind == "cpu":
        return ceil_divide(pixels, _CPU_PATCHES // 4)
    return ceil_divide(_SUMS_IN_FLIGHT // 4 * traits.compute_units, channels)


def _filling_splits(method: Matmul, traits: Traits, sizes: Sizes) -> list[int]:
    """The splits that give every compute unit the same few tiles."""
    (batches, rows, columns, _), (height, width) = sizes, _tile_shape(method)
    tiles = batches * ceil_divide(rows, height) * ceil_divide(columns, width)
    return [each * traits.compute_units // tiles for each in (1, 2, 3, 4, 6, 8)]


def _tile_shape(method: Matmul) -> tuple[int, int]:
    return (method.tile.rows, method.tile.columns) if method.tile else (method.height, method.width)


def cycles(method: Matmul, traits: Traits, sizes: Sizes, operand: DType) -> float:
    """A rough time for `method` on a GPU, good enough to rank methods. Fitted on an H100."""
    batches, rows, columns, depth = sizes
    tile, units, splits = method.tile, traits.compute_units, method.splits
    height, width = _tile_shape(method)
    down, across = ceil_divide(rows, height), ceil_divide(columns, width)
    tiles_per_unit = ceil_divide(batches * down * across * splits, units)
    tile_depth = round_up(ceil_divide(depth, splits), SPLIT_GRAIN)
    partials = (splits + 1 if method.is_direct else 2) * (splits > 1)
    moved = batches * rows * columns * max(operand.itemsize, 4) * partials
    launches = 1.0 + (splits > 1)
    if tile:
        # Besides its multiply-adds, a work-item reads its operands, and helps to stage them.
        reading = 1.5 / tile.item_rows + 1.5 / tile.item_columns + 10 / height + 10 / width
        threads = min(tiles_per_unit * tile.items, 512)
        rate = 128 * min(4 / operand.itemsize, 1) / (1 + reading) * min(threads / 160, 1)
        # The wait for each slice is shared among the work-groups that are resident together.
        resident = min(tiles_per_unit, max(_SUMS_IN_FLIGHT // (height * width), 1), 8)
        waiting = _MEMORY_LATENCY / max(tile.depth, 4) / resident
        tile_cycles = (min(tile_depth, depth) + 16) * (height * width / rate + waiting)
    else:
        rate = _TENSOR_RATES[method.core, operand] * _RATES_BY_WIDTH.get(width, 1)
        tile_cycles = height * width * (tile_depth / rate + 0.2)
        read, packed = columns, across * width
        if method.is_direct:
            along_memory = rows if method.is_transposed else depth
            tile_cycles += tile_depth * (_UNALIGNED_CYCLES if along_memory % 4 else _DIRECT_CYCLES)
        else:
            read, packed = read + rows, packed + down * height
        moved += batches * read * depth * operand.itemsize
        packed_bytes = 6 if operand == float32 else operand.itemsize
        moved += batches * packed * round_up(depth, DEPTH_TILE) * packed_bytes
        launches += _STARTING_LAUNCHES[method.window is not None]
    return (
        tiles_per_unit * tile_cycles
        + moved / (_BYTES_PER_CYCLE * units)
        + launches * _LAUNCH_CYCLES
    )
