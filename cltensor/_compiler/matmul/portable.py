"""The core for any GPU: `matmul_portable.cl`."""

from cltensor._compiler.matmul.problem import Problem

_BAND = 8


def lower_portable(problem: Problem) -> None:
    tile = problem.method.tile
    assert tile is not None
    writer = problem.writer(lanes=4)
    locate_tile, tiles = problem.locate_tile(writer, tile.rows, tile.columns, _BAND)
    writer.arguments.launch(
        "matmul_portable",
        (tiles * tile.items,),
        (tile.items,),
        **problem.arithmetic(),
        tile_rows=tile.rows,
        tile_columns=tile.columns,
        tile_depth=tile.depth,
        item_rows=tile.item_rows,
        item_columns=tile.item_columns,
        locate_tile=locate_tile,
        locate_operands=problem.locate_operands(writer),
        depth=writer.arguments.integer(problem.depth, "depth"),
        split_depth=writer.arguments.integer(problem.split_depth, "split_depth"),
        epilogue=problem.epilogue(writer),
    )
