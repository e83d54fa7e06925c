"""What one kernel computes: expressions over a grid of axes, and where their results go."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple, TypeAlias

from cltensor._compiler.graph import Matmul
from cltensor._compiler.primitive import Reducer, Signature
from cltensor._compiler.sketch import MAX_ALIGNMENT
from cltensor._core.dtypes import DType, int64


class Storage(NamedTuple):
    """One of a plan's buffers."""

    slot: int
    dtype: DType
    #: Which run-time number holds the offset of element zero, if that can be other than zero.
    start: int | None = None
    #: A power of two that divides that offset.
    alignment: int = MAX_ALIGNMENT


@dataclass(eq=False, slots=True)
class Access:
    """The element `offset + dot(grid index, strides)` of `storage`.

    As a term it is that element's value or, with no storage, the number itself.
    """

    storage: Storage | None
    #: By axis, without the zeros.
    strides: Mapping[int, int]
    offset: int = 0
    operands = ()

    @property
    def dtype(self) -> DType:
        return int64 if self.storage is None else self.storage.dtype

    def stride(self, axis: int) -> int:
        return self.strides.get(axis, 0)

    def is_aligned(self, run: "Run", width: int) -> bool:
        """Given stride 1 along `run`, whether each such line starts at a multiple of `width`."""
        assert self.storage is not None
        if any(stride % width for axis, stride in self.strides.items() if axis not in run.axes):
            return False
        return self.offset % width == 0 and self.storage.alignment % width == 0


@dataclass(eq=False, slots=True)
class Number:
    """A Python scalar, passed at run time."""

    index: int
    dtype: DType
    operands = ()


@dataclass(eq=False, slots=True)
class Pointer:
    storage: Storage
    dtype: DType
    operands = ()


@dataclass(eq=False, slots=True)
class Apply:
    signature: Signature
    operands: "Sequence[Term]"
    dtype: DType


@dataclass(eq=False, slots=True)
class Fold:
    """A reduction over the grid's reduced axes or, by one work-item alone, over `loop_axis`."""

    reducer: Reducer
    operands: "Sequence[Term]"
    dtype: DType
    #: Which field of the final state the term stands for.
    field: int
    loop_axis: int | None = None
    #: Whether the operands are whole states from an earlier kernel, rather than elements.
    takes_states: bool = False


@dataclass(eq=False, slots=True)
class Product:
    """An element of a matrix product over the grid's reduced axis."""

    method: Matmul
    operands: "Sequence[Term]"
    dtype: DType
    #: The grid's axes by role, outermost first.
    batch: Sequence[int]
    rows: Sequence[int]
    columns: Sequence[int]
    #: For a convolution, the axes that only its images have.
    image_axes: Sequence[int] = ()


Term: TypeAlias = Access | Number | Pointer | Apply | Fold | Product


class Store(NamedTuple):
    target: Access
    term: Term


class Run(NamedTuple):
    """Neighbouring axes, outermost first, that every access walks with one stride."""

    length: int
    axes: tuple[int, ...]

    @property
    def axis(self) -> int:
        """The axis that has the run's stride."""
        return self.axes[-1]


@dataclass
class Work:
    """Everything that one group of fused operations has to do."""

    #: The length of each of the grid's axes.
    lengths: list[int]
    #: The axes that the results have; the others are reduced or looped over.
    kept: list[int]
    reduced: list[int] = dataclasses.field(default_factory=list)
    stores: list[Store] = dataclasses.field(default_factory=list)

    def size(self, axes: Iterable[int]) -> int:
        return prod(self.lengths[axis] for axis in axes)

    def add_axis(self, length: int) -> int:
        self.lengths.append(length)
        return len(self.lengths) - 1

    def add_run(self, length: int) -> Run:
        return Run(length, (self.add_axis(length),))

    def terms(self, without: Iterable[Term] = ()) -> list[Term]:
        return list(walk((store.term for store in self.stores), without))

    def replace(self, old: Term, new: Term) -> None:
        for term in self.terms():
            if isinstance(term, Apply | Fold):
                term.operands = [new if operand is old else operand for operand in term.operands]
        self.stores = [Store(target, new if term is old else term) for target, term in self.stores]

    def accesses(self, without: Iterable[Term] = ()) -> list[Access]:
        loads = [term for term in self.terms(without) if isinstance(term, Access)]
        return [store.target for store in self.stores] + loads

    def reach(self, access: Access) -> int:
        """How many different elements of memory `access` touches."""
        return 0 if access.storage is None else self.size(access.strides)

    def main_access(self) -> Access:
        """The one that touches the most memory."""
        return max(self.accesses(), key=self.reach)

    def collapse(self, axes: Iterable[int]) -> list[Run]:
        """`axes`, outermost first, as the fewest runs."""
        accesses = self.accesses()
        runs: list[Run] = []
        for axis in axes:
            length = self.lengths[axis]
            if length == 1:
                continue
            if runs and all(a.stride(runs[-1].axis) == a.stride(axis) * length for a in accesses):
                runs[-1] = Run(runs[-1].length * length, (*runs[-1].axes, axis))
            else:
                runs.append(Run(length, (axis,)))
        return runs


def walk(roots: Iterable[Term], known: Iterable[Term] = ()) -> Iterator[Term]:
    """Each term below `roots` once, operands first, leaving out `known` and what lies below."""
    seen = set(known)

    def visit(term: Term) -> Iterator[Term]:
        if term not in seen:
            seen.add(term)
            for operand in term.operands:
                yield from visit(operand)
            yield term

    for root in roots:
        yield from visit(root)


def in_memory_order(axes: Iterable[int], access: Access) -> list[int]:
    """`axes` from the slowest to the fastest in `access`, those that it ignores first."""
    return sorted(axes, key=lambda axis: -abs(access.stride(axis) or 2**63))


def dense_strides(work: Work, axes: Sequence[int]) -> dict[int, int]:
    """The strides of an array that has `axes`, in C order."""
    return {a: work.size(axes[i + 1 :]) for i, a in enumerate(axes) if work.lengths[a] > 1}


def run_size(runs: Iterable[Run]) -> int:
    return prod(run.length for run in runs)
