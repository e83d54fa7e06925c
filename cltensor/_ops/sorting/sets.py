"""Distinct elements and membership, by sorting. NaN is equal to nothing, not even itself."""

from math import prod

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import bool_, int64, uint64
from cltensor._ops import reduce
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import binary, call, cast, constant
from cltensor._ops.indexing.gather import gather, take
from cltensor._ops.indexing.nonzero import flat_nonzero, read_size
from cltensor._ops.indexing.scatter import scatter, scattered
from cltensor._ops.launch import allocate
from cltensor._ops.primitives import BITWISE_AND, EQUAL, LESS, MINIMUM, NOT_EQUAL, SUBTRACT
from cltensor._ops.scan import cumulative
from cltensor._ops.sorting.search import comparable, search
from cltensor._ops.sorting.sort import sort_rows
from cltensor._ops.views import reshape, select

#: Up to this many candidates, each is compared with every element.
_FEW_CANDIDATES = 16
#: From this many, it is worth waiting to learn whether a table of the candidates' range is small.
_MANY_INTEGERS = 1 << 16

_DISTANCE = Signature("distance", (uint64, uint64), uint64, "$a - $b")


class Runs:
    """The runs of equal elements in a flattened and sorted node."""

    def __init__(self, x: Node, with_order: bool, equal_nan: bool = False) -> None:
        self.shape, self.size, self.device = x.shape, prod(x.shape), x.device
        self.sorted, self.order = sort_rows(reshape(x, (self.size,)), with_order=with_order)
        later, earlier = _neighbours(self.sorted)
        differs = binary(NOT_EQUAL, later, earlier)
        if equal_nan and x.dtype.kind in "fc":  # Only NaN follows NaN.
            differs = binary(BITWISE_AND, differs, binary(EQUAL, earlier, earlier))
        first = constant(True, (min(self.size, 1),), bool_, x.device)
        self.is_start = concatenate([first, differs], 0)
        self.starts = flat_nonzero(self.is_start)

    def values(self) -> Node:
        return take(self.sorted, self.starts, 0, is_checked=True)

    def counts(self) -> Node:
        bounds = concatenate([self.starts, constant(self.size, (1,), int64, self.device)], 0)
        return binary(SUBTRACT, *_neighbours(bounds))

    def first_indices(self) -> Node:
        return cast(take(self.order, self.starts, 0, is_checked=True), int64)

    def inverse(self) -> Node:
        """The number of each element's run, in the first shape."""
        numbers = allocate(self.shape, self.order.dtype, self.device)
        started = cumulative(self.is_start, 0, self.order.dtype)
        scatter(numbers, self.order, started)
        return binary(SUBTRACT, cast(numbers, int64), 1)


def is_in(elements: Operand, candidates: Operand) -> Node:
    """Whether each of `elements` equals one of `candidates`."""
    x, candidates = comparable(elements, candidates)
    count = prod(candidates.shape)
    candidates = reshape(candidates, (count,))
    if count <= _FEW_CANDIDATES or not prod(x.shape):
        pairs = binary(EQUAL, reshape(x, (prod(x.shape), 1)), candidates)
        return reshape(reduce.every(pairs, 1, keepdims=False, is_all=False), x.shape)
    if x.dtype.kind == "c":  # Numbering the distinct values gives integers that compare the same.
        numbers = Runs(concatenate([candidates, reshape(x, (prod(x.shape),))], 0), True).inverse()
        own = reshape(select(numbers, (slice(count, None),)), x.shape)
        return is_in(own, select(numbers, (slice(count),)))
    if x.dtype.kind != "f" and count + prod(x.shape) >= _MANY_INTEGERS:
        lowest, highest = (reduce.extreme(candidates, 0, False, is_max) for is_max in (False, True))
        span = read_size(call(_DISTANCE, highest, lowest)) + 1
        if span <= 8 * (count + prod(x.shape)):
            table = scattered(False, span, bool_, call(_DISTANCE, candidates, lowest), True)
            slot = call(_DISTANCE, x, lowest)
            return gather(table, slot, binary(LESS, slot, span))
    ordered = sort_rows(candidates, with_order=False).values
    place = binary(MINIMUM, search(ordered, x, is_right=False), count - 1)
    return binary(EQUAL, gather(ordered, place), x)


def _neighbours(vector: Node) -> tuple[Node, Node]:
    """Every element but the first, and the one before each."""
    return select(vector, (slice(1, None),)), select(vector, (slice(-1),))
