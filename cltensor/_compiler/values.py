"""The planner's picture of a graph, rebuilt from a sketch alone so that its plan can be reused."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from math import gcd, prod
from typing import Any, NamedTuple

from cltensor._compiler.graph import ADDRESS, POSITION, Matmul, Reduce, Subgraph
from cltensor._compiler.primitive import Signature
from cltensor._compiler.sketch import LIST_REFERENCES, MAX_ALIGNMENT, NUMBER, Entry
from cltensor._compiler.terms import Storage
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape

#: Below this many elements, storing a value is never a problem.
_SMALLEST_EXPANDED = 1 << 16


@dataclass(eq=False, slots=True)
class Value:
    op: Any
    shape: Shape
    dtype: DType
    #: Other values, and indices into the run-time numbers.
    operands: "list[Value | int]"
    #: Set for inputs, and for the values that the planner decides to store.
    storage: Storage | None = None
    #: Whether something outside this graph refers to it.
    is_wanted: bool = False
    is_root: bool = False
    #: Whether it is a step on the way to a subgraph's result, and so has no node to be kept in.
    is_inner: bool = False
    size: int = field(init=False)
    #: The size of the largest array that it is computed from.
    source_size: int = field(init=False)
    #: Whether it is an unevaluated reduction, or no larger than one that it is computed from.
    follows_reduction: bool = field(init=False)
    #: The unevaluated matrix products that it could be the epilogue of.
    products: "frozenset[Value]" = frozenset()

    def __post_init__(self) -> None:
        self.size = self.source_size = prod(self.shape)
        self.follows_reduction = type(self.op) is Reduce
        sources = [v for v in self.value_operands if v.op is not ADDRESS]
        if isinstance(self.op, Signature | Reduce) and sources:
            self.source_size = min(self.size, max(v.source_size for v in sources))
        elif type(self.op) is Layout:
            self.source_size = self.op.distinct_size
            if sources[0].is_expanded:
                self.source_size = min(self.source_size, sources[0].source_size)
        if type(self.op) is Matmul:
            self.products = frozenset([self])
        if isinstance(self.op, Signature | Layout):
            self.products = self.products.union(
                *(v.products for v in sources if v.size == self.size)
            )
            self.follows_reduction = any(
                v.follows_reduction and v.size >= self.size for v in sources
            )

    @property
    def value_operands(self) -> "list[Value]":
        return [operand for operand in self.operands if isinstance(operand, Value)]

    def locate(self) -> "tuple[Value, Layout]":
        """The value that holds this one's elements, and where they are in it."""
        return (self.value_operands[0], self.op) if self.is_view else (self, contiguous(self.shape))

    @property
    def is_view(self) -> bool:
        return type(self.op) is Layout

    @property
    def is_expanded(self) -> bool:
        """Whether broadcasting made it larger than its sources, like `p[:, None] - p[None]`."""
        return self.op is not None and self.size > max(self.source_size, _SMALLEST_EXPANDED)

    @property
    def is_free(self) -> bool:
        """Whether computing it again costs nothing: a view, a position or a constant."""
        if type(self.op) is Signature:
            return not self.op.is_costly and not self.value_operands
        return self.is_view or self.op is POSITION or self.op is ADDRESS


class Graph(NamedTuple):
    values: list[Value]
    #: The values of the sketch's pending nodes, in their order.
    pending: list[Value]
    roots: list[Value]
    input_count: int
    number_count: int


def rebuild(
    entries: tuple[Entry, ...], references: tuple[int, ...], roots: tuple[int, ...]
) -> Graph:
    values: list[Value] = []
    by_entry: list[Value] = []
    pending: list[Value] = []
    slots, numbers = count(), count()
    inside: Counter[Value | int] = Counter()
    for op, shape, dtype, detail in entries:
        if op is not None:
            operands: list[Value | int] = [
                next(numbers) if at == NUMBER else by_entry[at] for at in detail
            ]
            inside.update(operands)
            is_many = type(op) is Subgraph
            values += _expanded(op, operands) if is_many else [Value(op, shape, dtype, operands)]
            pending.append(values[-1])
        elif detail is None:
            values.append(Value(None, shape, dtype, [], Storage(next(slots), dtype)))
        else:
            strides, misalignment = detail
            storage = Storage(next(slots), dtype, next(numbers), gcd(misalignment, MAX_ALIGNMENT))
            values.append(Value(None, shape, dtype, [], storage))
            values.append(Value(Layout(shape, strides), shape, dtype, [values[-1]]))
        by_entry.append(values[-1])

    for value, total in zip(pending, references, strict=True):
        value.is_wanted = total - LIST_REFERENCES > inside[value]
    return Graph(values, pending, [by_entry[at] for at in roots], next(slots), next(numbers))


def _expanded(subgraph: Subgraph, given: "list[Value | int]") -> list[Value]:
    values: list[Value] = []
    for op, shape, dtype, positions in subgraph.steps:
        operands = [given[at] if at >= 0 else values[-1 - at] for at in positions]
        values.append(Value(op, shape, dtype, operands, is_inner=True))
    values[-1].is_inner = False
    return values
