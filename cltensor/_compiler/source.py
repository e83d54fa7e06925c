"""Writes the OpenCL C statements that fill the slots of a kernel skeleton.

A skeleton declares integer variables, its indices, each of which counts through some axes of the
grid. A work-item handles `LANES` points at once, along one index, so that it has several loads
in flight. When the kernel is `PACKED` the lanes are neighbours, and move as one vector; otherwise
they are the skeleton's `lane_step` apart, and each is checked against `<index>_end` unless the
skeleton's `is_whole` says that all are in range.
"""

from collections.abc import Iterable, Mapping, Sequence
from string import Template, ascii_lowercase
from typing import NamedTuple

from cltensor._compiler.arguments import Arguments
from cltensor._compiler.conversions import convert, from_memory, rounded, to_memory
from cltensor._compiler.plan import Draft
from cltensor._compiler.primitive import Reducer
from cltensor._compiler.terms import (
    Access,
    Apply,
    Fold,
    Number,
    Pointer,
    Run,
    Storage,
    Store,
    Term,
    Work,
    run_size,
    walk,
)
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES
from cltensor._runtime.programs import fill_source

#: Leaves room for a grid that is rounded up to whole work-groups.
_LARGEST_NARROW_INDEX = 2**31 - 2**24
_LONGEST_UNROLLED_LOOP = 4
_VECTOR_TYPES = {2: "ushort", 4: "uint", 8: "uint2", 16: "uint4", 32: "uint8", 64: "uint16"}


class Lanes(NamedTuple):
    along: str
    width: int
    is_packed: bool


def choose_lanes(accesses: Iterable[Access], index: str, runs: Sequence[Run], width: int) -> Lanes:
    """`width` lanes along `index`, packed if every access that could move vectors is aligned."""
    if width == 1 or not runs or runs[-1].length % width:
        return Lanes(index, width, False)
    is_packed = all(
        access.is_aligned(runs[-1], width) and width * access.dtype.itemsize in _VECTOR_TYPES
        for access in accesses
        if _moves_vectors(access, runs[-1].axis)
    )
    return Lanes(index, width, is_packed)


def needs_wide_indices(draft: Draft, work: Work) -> bool:
    """Whether to count in 64 bits, which is slow on a GPU and what a CPU's vectoriser wants."""
    spans = (
        abs(access.offset) + sum(abs(s) * work.lengths[a] for a, s in access.strides.items())
        for access in work.accesses()
    )
    largest = max(work.size(work.kept), work.size(work.reduced), *spans)
    return draft.traits.kind == "cpu" or largest > _LARGEST_NARROW_INDEX


def merge(
    reducer: Reducer, state: Sequence[str], other: Sequence[str], code: str | None = None
) -> str:
    """Statements that fold the fields `other` into the variables `state`, by the reducer's `merge`
    unless `code` is given."""
    types = [C_TYPES[dtype] for dtype in reducer.dtypes]
    read = [
        f"{types[i]} {x}{i} = {v};"
        for x, vs in (("a", state), ("b", other))
        for i, v in enumerate(vs)
    ]
    write = [f"{variable} = a{i};" for i, variable in enumerate(state)]
    return " ".join(["{", *read, reducer.merge if code is None else code, *write, "}"])


def merge_block(fold: Fold, total: Sequence[str], block: Sequence[str]) -> str:
    """Statements that fold a finished block of elements into a total."""
    reducer = fold.reducer
    close = (
        "" if fold.takes_states or not reducer.close else merge(reducer, block, [], reducer.close)
    )
    return close + merge(reducer, total, block)


class Writer:
    """Writes terms as statements over a skeleton's indices."""

    def __init__(
        self, draft: Draft, work: Work, indices: Mapping[str, Sequence[Run]], lanes: Lanes
    ) -> None:
        self.work = work
        self.indices = indices
        self.lanes = lanes
        self.arguments = Arguments(draft, needs_wide_indices(draft, work))
        #: Expressions for the terms that the skeleton computes itself.
        self.given: dict[Term, str] = {}
        #: Whether even the strides 0 and 1 are arguments, so that one kernel serves all layouts.
        self.is_generic = False
        runs = indices.get(lanes.along) if draft.traits.cpu_team > 1 else None
        #: What a CPU must not gather or scatter, since those instructions can be five times slower
        #: than single loads and stores. A `volatile` pointer sees to that.
        self.scattered = _scattered(work, runs[-1].axis) if runs else set()
        self._integers: dict[object, str] = {}
        self._variables = 0

    def count(self, index: str) -> str:
        """How far `index` runs."""
        return self._integer(index, run_size(self.indices[index]), f"{index}s")

    def stride(self, access: Access, axis: int) -> str:
        stride = access.stride(axis)
        if stride in (0, 1) and not self.is_generic:
            return str(stride)
        if stride == -1 and self.arguments.draft.traits.kind == "cpu" and not self.is_generic:
            return "(-1)"  # A CPU then loads a vector, and reverses it.
        return self._integer((access, axis), stride, "stride")

    def address(self, access: Access, indices: Iterable[str], is_target: bool = False) -> str:
        """The element of `access` at the current value of `indices`; see `coordinates`."""
        parts = []
        if access.offset or is_target or self.is_generic:
            parts.append(self._integer(access, access.offset, "offset"))
        for index in indices:
            for position, run in enumerate(self.indices[index]):
                if (stride := self.stride(access, run.axis)) != "0":
                    parts.append(f"{index}_{position} * {stride}")
        return " + ".join(parts) or "0"

    def coordinates(self, index: str, value: str | None = None) -> str:
        """Statements that split `index`, or `value` in its place, into one variable a run."""
        runs = self.indices[index]
        rest = f"(unsigned_index_t)({value or index})"
        lines = []
        for position in reversed(range(1, len(runs))):
            length = self._integer((index, position), runs[position].length, "length")
            lines.append(f"const index_t {index}_{position} = {rest} % {length};")
            rest = f"{rest} / {length}"
        if runs:
            lines.append(f"const index_t {index}_0 = {rest if lines else value or index};")
        return " ".join(lines)

    def body(
        self,
        indices: Sequence[str],
        stores: Sequence[Store],
        folds: Mapping[Fold, Sequence[str]] | None = None,
        saves: Mapping[Term, str] | None = None,
    ) -> str:
        """Statements that, in every lane, do `stores`, and fold or save terms into variables."""
        folds, saves = folds or {}, saves or {}
        lanes = self.lanes if self.lanes.along in indices else Lanes("", 1, False)
        roots = [store.term for store in stores] + [t for fold in folds for t in fold.operands]
        roots += saves
        loads = [
            term
            for term in walk(roots, self.given)
            if isinstance(term, Access) and term.storage and self._is_outside_loops(term)
        ]
        scope = _Scope(self, indices, lanes, dict(self.given))

        # All loads come first: a compiler will not move one above a branch or a store.
        before = [self.coordinates(i) for i in indices if i != lanes.along or lanes.is_packed]
        fetch = []
        for load in loads:
            name = self.variable("in")
            before.append(self._declare_lanes(name, load, lanes))
            if self._is_vector(load, lanes):
                before.append(f"{name}.vector = {self._vector(load, indices, lanes, 'const ')};")
            else:
                fetch.append(f"{name}.lane[lane] = {scope.element(load)};")
            scope.names[load] = from_memory(f"{name}.lane[lane]", load.dtype)

        after = []
        for target, term in stores:
            value = to_memory(scope.value(term), term.dtype)
            if self._is_vector(target, lanes):
                name = self.variable("out")
                before.append(self._declare_lanes(name, target, lanes))
                scope.lines.append(f"{name}.lane[lane] = {value};")
                after.append(f"{self._vector(target, indices, lanes, '')} = {name}.vector;")
            else:
                scope.lines.append(f"{scope.element(target, is_target=True)} = {value};")
        for fold, state in folds.items():
            scope.fold(fold, state)
        for term, variable in saves.items():
            scope.lines.append(f"{variable} = {scope.value(term)};")
        loops = [self._each_lane(lines, lanes) for lines in (fetch, scope.lines) if lines]
        return "\n".join(["{", *before, *loops, *after, "}"])

    def variable(self, stem: str) -> str:
        self._variables += 1
        return f"{stem}{self._variables}"

    def _integer(self, key: object, value: int, name: str) -> str:
        if key not in self._integers:
            self._integers[key] = self.arguments.integer(value, name)
        return self._integers[key]

    def _is_outside_loops(self, access: Access) -> bool:
        return set(access.strides) <= {*self.work.kept, *self.work.reduced}

    def _each_lane(self, lines: list[str], lanes: Lanes) -> str:
        opening = f"UNROLL for (int lane = 0; lane < {lanes.width}; lane++) {{"
        if lanes.along and not lanes.is_packed:
            at = f"{lanes.along} + lane * lane_step"
            opening += f" if (lane == 0 || is_whole || {at} < {lanes.along}_end) {{ "
            return "\n".join([opening + self.coordinates(lanes.along, at), *lines, "} }"])
        return "\n".join([opening, *lines, "}"])

    def _is_vector(self, access: Access, lanes: Lanes) -> bool:
        return lanes.is_packed and _moves_vectors(access, self.indices[lanes.along][-1].axis)

    def _declare_lanes(self, name: str, access: Access, lanes: Lanes) -> str:
        array = f"{C_STORAGE_TYPES[access.dtype]} lane[{lanes.width}];"
        if self._is_vector(access, lanes):
            return f"union {{ {_vector_type(access, lanes)} vector; {array} }} {name};"
        return f"struct {{ {array} }} {name};"

    def _vector(self, access: Access, indices: Sequence[str], lanes: Lanes, const: str) -> str:
        assert access.storage is not None
        pointer = self.arguments.buffer(access.storage, is_written=not const)
        address = self.address(access, indices, is_target=not const)
        return f"*(global {const}{_vector_type(access, lanes)} *)({pointer} + ({address}))"


class _Scope:
    """The statements for one lane, and the variables that they have declared."""

    def __init__(
        self, writer: Writer, indices: Sequence[str], lanes: Lanes, names: dict[Term, str]
    ) -> None:
        self.writer, self.indices, self.lanes, self.names = writer, indices, lanes, names
        self.lines: list[str] = []
        self.loop_counters: dict[int, str] = {}

    def value(self, term: Term) -> str:
        if term not in self.names:
            expression = self._expression(term)
            name = self.names[term] = self.writer.variable("v")
            self.lines.append(f"const {C_TYPES[term.dtype]} {name} = {expression};")
        return self.names[term]

    def fold(self, fold: Fold, state: Sequence[str]) -> None:
        reducer = fold.reducer
        self.writer.arguments.headers.update(dict.fromkeys(reducer.headers))
        fields = zip(fold.operands, reducer.dtypes, strict=False)
        values = [convert(self.value(term), term.dtype, dtype) for term, dtype in fields]
        is_shuffled = fold.loop_axis is None and len(self.writer.indices["step"]) > 1
        must_merge = fold.takes_states or (reducer.absorbs_in_order and is_shuffled)
        code = None if must_merge else reducer.absorb or None
        self.lines.append(merge(reducer, state, values, code))

    def element(self, access: Access, is_target: bool = False) -> str:
        writer = self.writer
        address = writer.address(access, self.indices, is_target)
        steps = dict(self.loop_counters)
        if self.lanes.is_packed:
            steps[writer.indices[self.lanes.along][-1].axis] = "lane"
        for axis, counter in steps.items():
            address += f" + {counter} * {writer.stride(access, axis)}"
        if access.storage is None:
            return address
        return f"{self._pointer(access.storage, is_target, access)}[{address}]"

    def _pointer(self, storage: Storage, is_written: bool, user: Term) -> str:
        pointer = self.writer.arguments.buffer(storage, is_written)
        if user not in self.writer.scattered or self.writer.is_generic:
            return pointer
        const = "" if is_written else "const "
        return f"((volatile global {const}{C_STORAGE_TYPES[storage.dtype]} *){pointer})"

    def _expression(self, term: Term) -> str:
        arguments = self.writer.arguments
        if isinstance(term, Access):
            element = self.element(term)
            return from_memory(element, term.dtype) if term.storage else f"WIDE({element})"
        if isinstance(term, Number):
            return from_memory(arguments.scalar(term), term.dtype)
        if isinstance(term, Fold):
            return self._loop(term)
        assert isinstance(term, Apply)
        signature = term.signature
        arguments.headers.update(dict.fromkeys(signature.headers))
        operands = {
            letter: self._pointer(t.storage, signature.writes, term)
            if isinstance(t, Pointer)
            else f"({convert(self.value(t), t.dtype, dtype)})"
            for letter, t, dtype in zip(
                ascii_lowercase, term.operands, signature.operands, strict=False
            )
        }
        return rounded(Template(signature.expression).substitute(operands), term.dtype)

    def _loop(self, fold: Fold) -> str:
        writer, reducer, axis = self.writer, fold.reducer, fold.loop_axis
        assert axis is not None
        total, block = (
            [writer.variable(stem) for _ in reducer.dtypes] for stem in ("total", "block")
        )
        counter = writer.variable("turn")
        inner = _Scope(writer, self.indices, self.lanes, dict(self.names))
        inner.loop_counters = self.loop_counters | {axis: counter}
        inner.fold(fold, block)
        length = writer.work.lengths[axis]
        is_short = length <= _LONGEST_UNROLLED_LOOP
        self.lines.append(
            fill_source(
                "fold_loop.cl",
                turn=counter,
                turns=length if is_short else writer.arguments.integer(length, "turns"),
                declare_total=declare_state(reducer, total),
                declare_block=declare_state(reducer, block),
                absorb="\n".join(inner.lines),
                merge_block=merge_block(fold, total, block),
            )
        )
        return total[fold.field]


def declare_state(reducer: Reducer, names: Sequence[str], lanes: int = 0) -> str:
    """Variables, or arrays of `lanes`, that start as the reducer's identity."""
    fields = zip(reducer.dtypes, names, reducer.identity, strict=True)
    if lanes:  # Mesa 22 crashes on a list of initial bytes.
        each = f"UNROLL for (int lane = 0; lane < {lanes}; lane++)"
        return " ".join(f"{C_TYPES[t]} {n}[{lanes}]; {each} {n}[lane] = {i};" for t, n, i in fields)
    return " ".join(f"{C_TYPES[t]} {n} = {i};" for t, n, i in fields)


def _scattered(work: Work, axis: int) -> set[Term]:
    """The accesses, and the gathers, whose elements along `axis` are not neighbours in memory."""
    found: set[Term] = {x for x in work.accesses() if abs(x.stride(axis)) > 1}
    for term in work.terms():
        if not isinstance(term, Apply):
            continue
        if term.signature.name in ("real", "imag") and term.operands[0].dtype.kind == "c":
            found.update(x for x in term.operands if isinstance(x, Access) and x.stride(axis))
        elif term.signature.name == "gather":
            sources = [x for x in walk(term.operands[1:2]) if isinstance(x, Access)]
            if any(x.stride(axis) not in ((0,) if x.storage else (0, 1)) for x in sources):
                found.add(term)
    return found


def _moves_vectors(access: Access, axis: int) -> bool:
    return access.storage is not None and access.stride(axis) == 1


def _vector_type(access: Access, lanes: Lanes) -> str:
    return _VECTOR_TYPES[lanes.width * access.dtype.itemsize]
