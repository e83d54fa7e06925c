"""What the matmul cores share: the operands' geometry, tile order, splitting and the epilogue."""

from typing import NamedTuple

from cltensor._compiler.matmul.folded import summing
from cltensor._compiler.matmul.operands import declare_matrix, declare_patches
from cltensor._compiler.plan import Draft
from cltensor._compiler.reduction import lower_reduction
from cltensor._compiler.source import Writer, choose_lanes
from cltensor._compiler.terms import (
    Access,
    Fold,
    Product,
    Run,
    Storage,
    Store,
    Work,
    dense_strides,
)
from cltensor._core.dtypes import C_TYPES, DType
from cltensor._core.shapes import ceil_divide, round_up
from cltensor._runtime.programs import fill_source

#: Each split covers a multiple of this depth, which every core's own step divides.
SPLIT_GRAIN = 64


class Packed(NamedTuple):
    """An operand, copied into blocks of outer indices."""

    #: `None` for an operand that the core reads directly.
    storage: Storage | None
    #: Blocks in each matrix, and in all.
    blocks: int
    total: int


class Problem:
    """A product of (batch, rows, depth) and (batch, depth, columns), with what follows it."""

    def __init__(self, draft: Draft, work: Work, product: Product) -> None:
        self.draft, self.product, self.method = draft, product, product.method
        self.dtype = product.dtype
        accesses = [term for term in product.operands if isinstance(term, Access)]
        self.operands = dict(zip("ab", accesses, strict=False))
        self.operand_dtype = accesses[0].dtype
        self.batches, self.rows, self.columns, self.depth = map(
            work.size, (product.batch, product.rows, product.columns, work.reduced)
        )
        self.split_depth = round_up(ceil_divide(self.depth, self.method.splits), SPLIT_GRAIN)
        self.splits = ceil_divide(self.depth, self.split_depth)
        self._whole = self.work = work
        self._split: list[Run] = []
        if self.splits > 1:  # The core then stores bare sums, and a reduction does the rest.
            self._split = [work.add_run(self.splits)]
            order = [self._split[0].axis, *product.batch, *product.rows, *product.columns]
            partial = Access(
                draft.allocate(work.size(order), self.dtype), dense_strides(work, order)
            )
            self.work = Work(work.lengths, order, work.reduced, [Store(partial, product)])

    def merge_splits(self) -> None:
        if self._split:
            whole, partial = self._whole, self.work.stores[0].target
            whole.replace(self.product, Fold(summing(self.dtype), [partial], self.dtype, 0))
            whole.reduced = [self._split[0].axis]
            lower_reduction(self.draft, whole)

    def writer(self, lanes: int = 1) -> Writer:
        """A writer for one kernel, whose epilogue handles `lanes` neighbouring columns at once."""
        work, product = self.work, self.product
        batch, rows, columns = map(work.collapse, (product.batch, product.rows, product.columns))
        indices = {"split": self._split, "batch": batch, "row": rows, "column": columns}
        chosen = choose_lanes(work.accesses(without=[product]), "column", columns, lanes)
        writer = Writer(self.draft, work, indices, chosen)
        writer.given[product] = "product[lane]"
        return writer

    def epilogue(self, writer: Writer) -> str:
        return writer.body(["split", "batch", "row", "column"], self.work.stores)

    def arithmetic(self) -> dict[str, str]:
        """The slots `$T` and `$multiply_add`."""
        is_float = self.dtype.kind == "f"
        return {
            "T": C_TYPES[self.dtype],
            "multiply_add": "fma(x, y, z)" if is_float else "x * y + z",
        }

    def locate_tile(self, writer: Writer, rows: int, columns: int, band: int) -> tuple[str, int]:
        """Statements that find a tile of `rows` by `columns`, and how many tiles there are."""
        down, across = ceil_divide(self.rows, rows), ceil_divide(self.columns, columns)
        source = fill_source(
            "matmul_tile_order.cl",
            tile_rows=writer.arguments.integer(down, "tile_rows"),
            tile_columns=writer.arguments.integer(across, "tile_columns"),
            batches=writer.count("batch"),
            band=band,
        )
        return source, down * across * self.batches * self.splits

    def locate_operands(self, writer: Writer, is_packing: bool = False) -> str:
        """Statements that declare `a` and `b`, the matrices of `batch`; see `matmul_operand.cl`."""
        product, method = self.product, self.method
        a, b = self.operands.values()
        if is_packing and method.is_direct:
            first = ""  # Unaware of `a`, the packing of constant weights is constant too.
        elif method.window is None:
            first = declare_matrix(writer, "a", a, product.rows, self.dtype, method.is_direct)
        else:
            first = declare_patches(writer, a, product.image_axes, method, self.batches, self.dtype)
        second = declare_matrix(writer, "b", b, product.columns, self.dtype)
        return "\n".join([writer.coordinates("batch"), first, second])

    def allocate_packed(self, name: str, blocks: int, block_size: int, dtype: DType) -> Packed:
        """Room for operand `name`, with `blocks` to a matrix. If broadcast, it is one matrix."""
        access = self.operands[name]
        count = blocks * (self.batches if any(map(access.stride, self.product.batch)) else 1)
        if name == "a" and self.method.is_direct:
            return Packed(None, blocks, 0)
        return Packed(self.draft.allocate(count * block_size, dtype), blocks, count)

    def packed_slots(
        self, writer: Writer, a: Packed, b: Packed, is_written: bool
    ) -> dict[str, str]:
        """The slots that describe both packed operands."""
        arguments = writer.arguments
        slots = {"depth": arguments.integer(self.depth, "depth")}
        for name, packed in (("a", a), ("b", b)):
            batch_blocks = packed.blocks if packed.total > packed.blocks else 0
            slots[f"{name}_packed"] = (
                arguments.buffer(packed.storage, is_written) if packed.storage else "0"
            )
            slots[f"{name}_blocks"] = arguments.integer(packed.blocks, "blocks")
            slots[f"{name}_count"] = arguments.integer(packed.total, "count")
            slots[f"{name}_batch_blocks"] = arguments.integer(batch_blocks, "batch_blocks")
        return slots
