"""A group of values that one kernel computes, and its translation into terms."""

from dataclasses import dataclass, field
from typing import NamedTuple

from cltensor._compiler import terms
from cltensor._compiler.graph import ADDRESS, POSITION, Matmul, Reduce
from cltensor._compiler.terms import Access, Storage, Store, Term, Work
from cltensor._compiler.values import Value
from cltensor._core.layout import Layout, compose


class Place(NamedTuple):
    """Which element of a value, counted in C order, each point of a kernel's grid reads."""

    strides: tuple[tuple[int, int], ...]  # (axis, stride), without the zeros
    offset: int = 0

    @staticmethod
    def of(layout: Layout) -> "Place":
        pairs = enumerate(zip(layout.shape, layout.strides, strict=True))
        return Place(tuple((a, s) for a, (n, s) in pairs if s and n > 1), layout.offset)

    @property
    def axes(self) -> list[int]:
        return [axis for axis, _ in self.strides]

    def access(self, storage: Storage | None) -> Access:
        return Access(storage, dict(self.strides), self.offset)

    def through(self, view: Layout, work: Work) -> "Place | None":
        """The place in what `view` is a view of."""
        strides = dict(self.strides)
        grid = tuple(strides.get(axis, 0) for axis in range(len(work.lengths)))
        composed = compose(view, Layout(tuple(work.lengths), grid, self.offset))
        return None if composed is None else Place.of(composed)

    def before_reducing(self, axes: list[int], work: Work) -> "Place":
        """The place in an operand whose trailing axes, `axes` of the grid, are reduced."""
        count = work.size(axes)
        strides = {axis: stride * count for axis, stride in self.strides}
        strides |= terms.dense_strides(work, axes)
        return Place(tuple(sorted(strides.items())), self.offset * count)


@dataclass(eq=False)
class Group:
    """The values that one kernel computes."""

    work: Work
    #: Where each stored value goes, and which element of it that is.
    outputs: list[tuple[Access, Value, Place]] = field(default_factory=list)
    members: "dict[tuple[Value, Place], Recipe]" = field(default_factory=dict)
    has_product: bool = False
    #: The one matrix product whose epilogue this is to be.
    claimed: frozenset[Value] = frozenset()


class Recipe(NamedTuple):
    """How a value is computed inside a kernel."""

    #: Where its value operands are read.
    places: list[Place]
    loop_axis: int | None = None
    #: The batch, row and column axes of a matrix product, and the image axes of a convolution.
    roles: tuple[list[int], ...] = ()


Use = tuple[Group, Place]


def finish(group: Group) -> Work:
    """Turn the group's members into terms."""
    made: dict[tuple[Value, Place], Term] = {}

    def term(value: Value, place: Place) -> Term:
        if (value, place) not in made:
            made[value, place] = make(value, place)
        return made[value, place]

    def make(value: Value, place: Place) -> Term:
        recipe = group.members.get((value, place))
        if recipe is None or value.op is POSITION:
            return place.access(None if recipe else value.storage)
        if value.op is ADDRESS:
            storage = value.value_operands[0].storage
            assert storage is not None
            return terms.Pointer(storage, value.dtype)
        read = [term(v, at) for v, at in zip(value.value_operands, recipe.places, strict=True)]
        if value.is_view:
            return read[0]
        if type(value.op) is Matmul:
            return terms.Product(value.op, read, value.dtype, *recipe.roles)
        if type(value.op) is Reduce:
            reducer = value.op.reducer
            return terms.Fold(reducer, read, value.dtype, reducer.result, recipe.loop_axis)
        operands = [
            read.pop(0) if isinstance(operand, Value) else terms.Number(operand, dtype)
            for operand, dtype in zip(value.operands, value.op.operands, strict=True)
        ]
        return terms.Apply(value.op, operands, value.dtype)

    group.work.stores = [Store(target, term(value, at)) for target, value, at in group.outputs]
    return group.work
