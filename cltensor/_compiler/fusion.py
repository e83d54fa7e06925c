"""Decides which values share a kernel, which are stored, and which are computed again.

Values are visited from the results back to the inputs. Each knows its uses: which kernels read it,
and at which element for each point of that kernel's grid. A view only changes that element, so it
fuses as index arithmetic.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise, takewhile
from math import prod

from cltensor._compiler import terms
from cltensor._compiler.copies import LARGEST_PIECE, Copies, Piece
from cltensor._compiler.graph import ADDRESS, POSITION, WRITE, Concatenate, Matmul, Reduce
from cltensor._compiler.groups import Group, Place, Recipe, Use, finish
from cltensor._compiler.primitive import Signature
from cltensor._compiler.terms import Storage, Work
from cltensor._compiler.values import Graph, Value
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape
from cltensor._runtime.device import Traits

#: An expanded value with more uses than this is stored, or a stencil's cost would multiply.
_MOST_RECOMPUTATIONS = 8
#: In a kernel this large, a broadcast value that is costly or scattered is worth its own launch.
_LARGE_KERNEL = {"cpu": 1 << 17, "gpu": 1 << 20}
_MOST_SHARING_PIECES = 4
_LONGEST_LOOP = 1024
#: Several passes over a row are one kernel if the row stays in cache between them.
_LONGEST_FUSED_ROW = 1 << 15
_SHORT_ROW = 1 << 12
_LARGE_ON_CPU = 1 << 14
_MANY_ROWS, _FEW_COLUMNS, _FEW_STEPS = 1 << 12, 8, 32


def fuse(
    graph: Graph, traits: Traits, allocate: Callable[[Value], Storage], most_operations: int
) -> list[Work | Copies]:
    """The kernels that compute the graph's roots, in order, and set `storage` on what they store.

    A kernel takes in no more values once it has `most_operations`.
    """
    planner = _Planner(traits, allocate, most_operations)
    for value in reversed(graph.values):
        if value.op is not None:
            planner.visit(value)
    return [finish(g) if isinstance(g, Group) else g for g in reversed(planner.groups)]


class _Planner:
    def __init__(
        self, traits: Traits, allocate: Callable[[Value], Storage], most_operations: int
    ) -> None:
        self.traits = traits
        self.allocate = allocate
        self.most_operations = most_operations
        self.groups: list[Group | Copies] = []
        self.uses: dict[Value, dict[Use, None]] = defaultdict(dict)
        self.addressed: set[Value] = set()

    def visit(self, value: Value) -> None:
        uses = list(self.uses[value])
        must_store = value.is_root or (
            value.is_wanted and not (value.is_inner or value.is_free or value.is_expanded)
        )
        if value.op is WRITE:
            self._write(value)
        elif value in self.addressed or not self._inline(value, uses, must_store):
            self._store(value)
        if value.is_wanted and (value.storage is None or value.is_inner) and value.op is not WRITE:
            for operand in value.value_operands:  # It stays recorded, and so needs these later.
                operand.is_wanted = True

    def _inline(self, value: Value, uses: list[Use], must_store: bool) -> bool:
        """Compute `value` inside the kernels that use it, if that is possible and pays."""
        if not uses:
            return not must_store
        if type(value.op) is Concatenate or not self._pays(value, uses):
            return False
        group, place = uses[0]
        is_covered = len(uses) == 1 and _covers(group.work, place, value)
        is_output = is_covered and set(place.axes) >= set(group.work.kept)
        if must_store and not is_output:
            # Whether a kernel works row by row is known only once its reduction is reached.
            is_row = is_covered and value.follows_reduction
            if value.is_root or not is_row:
                return False
            is_output = type(value.op) is Reduce
        before = [
            (g, list(g.work.lengths), list(g.work.kept), list(g.work.reduced)) for g, _ in uses
        ]
        recipes = [self._recipe(value, *use) for use in uses]
        if None in recipes:
            for other, lengths, kept, reduced in before:
                other.work.lengths, other.work.kept, other.work.reduced = lengths, kept, reduced
            return False
        for (other, at), recipe in zip(uses, recipes, strict=True):
            assert recipe is not None
            self._join(value, other, at, recipe)
        if must_store and is_output:
            value.storage = self.allocate(value)
            group.outputs.append((place.access(value.storage), value, place))
        return True

    def _pays(self, value: Value, uses: list[Use]) -> bool:
        group, place = uses[0]
        points = prod(group.work.lengths)
        is_much_repeated = points >= max(_LARGE_KERNEL[self.traits.kind], 4 * value.size)
        if value.is_view:  # A product's grid has its depth, but it packs its operands itself.
            return group.has_product or not (is_much_repeated and _is_scattered_input(value))
        if value.op is POSITION or value.op is ADDRESS:
            return True
        if any(_operations(other) >= self.most_operations for other, _ in uses):
            return False
        if value.is_free:
            return True
        if type(value.op) is Signature and value.op.writes:  # Its effects must all happen, once.
            return len(uses) == 1 and _covers(group.work, place, value) and not is_much_repeated
        if len(value.products) == 1 and any(other.claimed - value.products for other, _ in uses):
            return False  # Another product's epilogue belongs in that product's kernel.
        if value.is_expanded:
            return len(uses) <= _MOST_RECOMPUTATIONS
        if len(uses) > 1:
            return _is_plain_conversion(value) and len(uses) <= _MOST_RECOMPUTATIONS
        is_costly = type(value.op) is Signature and value.op.is_costly
        if not (is_costly and is_much_repeated):
            return True
        return value.follows_reduction and self._fuses_rows(value.size, points // value.size)

    def _fuses_rows(self, count: int, length: int) -> bool:
        """Whether several passes over such rows can be one kernel, and still fill the device."""
        fills_device = length <= _SHORT_ROW or count >= 2 * self.traits.compute_units
        return length <= _LONGEST_FUSED_ROW and fills_device

    def _store(self, value: Value) -> None:
        """Give `value` a kernel of its own."""
        value.storage = self.allocate(value)
        if not value.size:
            return
        if type(value.op) is Concatenate:
            self._concatenate(value, value.storage)
            return
        group, place = self._add_output(value, value.storage, contiguous(value.shape))
        recipe = self._recipe(value, group, place, is_root=True)
        assert recipe is not None
        self._join(value, group, place, recipe)

    def _concatenate(self, value: Value, storage: Storage) -> None:
        axis, strides = value.op.axis, contiguous(value.shape).strides
        rows = prod(value.shape[:axis])
        copies = Copies(storage, value.size // rows, [])
        sharing: dict[Shape, Group] = {}
        offset = 0
        for piece in value.value_operands:
            holder, layout = piece.locate()
            is_small_input = holder.op is None and 0 < piece.size <= LARGEST_PIECE
            if is_small_input and (flat := layout.reshape((rows, piece.size // rows))):
                assert holder.storage is not None
                copies.pieces.append(Piece(holder.storage, flat, offset))
            elif piece.size:
                # Pieces of one shape share a kernel, and with it their loads and cache lines.
                group = sharing.get(piece.shape)
                if group is not None and len(group.outputs) == _MOST_SHARING_PIECES:
                    group = None
                layout = Layout(piece.shape, strides, offset)
                sharing[piece.shape] = self._copy(piece, storage, layout, group)
            offset += piece.shape[axis] * strides[axis]
        if copies.pieces:
            self.groups.append(copies)

    def _write(self, write: Value) -> None:
        target, source = write.value_operands
        holder, layout = target.locate()
        assert holder.storage is not None
        if source.size:
            self._copy(source, holder.storage, layout)

    def _copy(
        self, source: Value, storage: Storage, layout: Layout, group: Group | None = None
    ) -> Group:
        use = self._add_output(source, storage, layout, group)
        self.uses[source][use] = None
        return use[0]

    def _add_output(
        self, value: Value, storage: Storage, layout: Layout, group: Group | None = None
    ) -> Use:
        """Have `group`, or a new one, put `value` at `layout` in `storage`."""
        place = Place.of(contiguous(value.shape))
        if group is None:
            group = Group(Work(list(value.shape), place.axes))
            self.groups.append(group)
        group.outputs.append((Place.of(layout).access(storage), value, place))
        return group, place

    def _join(self, value: Value, group: Group, place: Place, recipe: Recipe) -> None:
        group.members[value, place] = recipe
        if len(value.products) == 1 and not group.claimed:
            group.claimed = value.products
        group.has_product |= type(value.op) is Matmul
        if value.op is ADDRESS:
            self.addressed.update(value.value_operands)
            return
        for operand, at in zip(value.value_operands, recipe.places, strict=True):
            self.uses[operand][group, at] = None

    def _recipe(
        self, value: Value, group: Group, place: Place, is_root: bool = False
    ) -> Recipe | None:
        """How `group` can compute `value` at `place`. May add axes to the group's grid."""
        work, operands = group.work, value.value_operands
        if value.op is ADDRESS:
            return Recipe([])
        if value.is_view:
            return _reading(work, place, [value.op])
        if type(value.op) is Matmul:
            return _product_recipe(value, group, place)
        if type(value.op) is not Reduce:
            return _reading(work, place, _broadcast(operands, value.shape))

        reduced_shape = operands[0].shape[len(operands[0].shape) - value.op.axes :]
        loop_axis = None
        if value.is_expanded and not is_root and prod(reduced_shape) <= _LONGEST_LOOP:
            loop_axis = work.add_axis(prod(reduced_shape))
        elif (len(self.uses[value]) > 1 and not is_root) or not self._reduce_over(
            group, place, value, reduced_shape
        ):
            return None
        axes = work.reduced if loop_axis is None else [loop_axis]
        views = _broadcast(operands, value.shape + reduced_shape)
        recipe = _reading(work, place.before_reducing(axes, work), views)
        return recipe and recipe._replace(loop_axis=loop_axis)

    def _reduce_over(
        self, group: Group, place: Place, value: Value, shape: tuple[int, ...]
    ) -> bool:
        """Make the group's reduced axes those of `value`, if it yields one result for each row."""
        work = group.work
        if group.has_product or not _covers(work, place, value):
            return False
        if not work.reduced and place.axes == work.kept:
            work.reduced = [work.add_axis(length) for length in shape]
            return True
        reduced = work.reduced or [axis for axis in work.kept if axis not in place.axes]
        kept = [axis for axis in work.kept if axis not in reduced]
        length = prod(shape)
        if place.axes != kept or work.size(reduced) != length:
            return False
        is_large_on_cpu = self.traits.kind == "cpu" and length * value.size >= _LARGE_ON_CPU
        if is_large_on_cpu and not work.reduced and not _is_one_run(group, reduced):
            return False  # Every pass would divide to find each element, and not be vectorised.
        if not work.reduced and value.size >= _MANY_ROWS and _is_narrow(work, reduced):
            return False
        work.kept, work.reduced = kept, reduced
        return self._fuses_rows(value.size, length)


def _product_recipe(value: Value, group: Group, place: Place) -> Recipe | None:
    work = group.work
    if work.reduced or place.axes != work.kept or not _covers(work, place, value) or place.offset:
        return None
    *batch, rows, columns = value.shape
    roles: tuple[list[int], ...] = ([], [], [])
    for axis, stride in sorted(place.strides, key=lambda pair: -pair[1]):
        first, last = (
            (s < rows * columns) + (s < columns) for s in (stride, stride * work.lengths[axis] - 1)
        )
        if first != last:  # A reshape has merged axes that the matmul cores keep apart.
            return None
        roles[first].append(axis)
    if (work.size(roles[1]), work.size(roles[2])) != (rows, columns):
        return None
    a, *others = value.value_operands
    image_count = 1
    if value.op.window and others and len(others[0].shape) == len(a.shape):
        others, image_count = [], 2  # The winners of a pool, which lie as its gradient does.
    depth = others[0].shape[-2] if others else 1
    work.reduced = [work.add_axis(depth)]
    inner = place.before_reducing(work.reduced, work)

    def spread(operand: Value) -> tuple[int, ...]:
        return contiguous(operand.shape).broadcast((*batch, *operand.shape[-2:])).strides

    # As views over (..., rows, columns, depth).
    shape = (*value.shape, depth)
    views = [Layout(shape, (*s[:-2], 0, s[-1], s[-2])) for s in map(spread, others)]
    if value.op.window is None:
        *leading, step = spread(a)
        recipe = _reading(work, inner, [Layout(shape, (*leading, 0, step)), *views])
        return recipe and recipe._replace(roles=roles)
    axes = [work.add_axis(length) for length in a.shape]
    images = Place(tuple(terms.dense_strides(work, axes).items()))
    recipe = _reading(work, inner, views)
    return recipe and Recipe([images] * image_count + recipe.places, roles=(*roles, axes))


def _reading(work: Work, place: Place, views: Iterable[Layout]) -> Recipe | None:
    places = [place.through(view, work) for view in views]
    return None if None in places else Recipe([at for at in places if at is not None])


def _broadcast(operands: list[Value], shape: tuple[int, ...]) -> list[Layout]:
    return [contiguous(operand.shape).broadcast(shape) for operand in operands]


def _covers(work: Work, place: Place, value: Value) -> bool:
    """Whether the kernel reads every element of `value`, and none of them in an inner loop."""
    outer = set(work.kept + work.reduced)
    return outer.issuperset(place.axes) and work.size(place.axes) == value.size


def _is_one_run(group: Group, axes: list[int]) -> bool:
    """Whether all that the group reads so far has a single stride along `axes`."""
    places = {place for recipe in group.members.values() for place in recipe.places}
    return all(
        strides.get(outer, 0) == strides.get(inner, 0) * group.work.lengths[inner]
        for strides in (dict(place.strides) for place in places)
        for outer, inner in pairwise(axes)
    )


def _is_narrow(work: Work, reduced: list[int]) -> bool:
    """Whether short rows run across so few columns that a work-group would have little to do."""
    columns = work.size(takewhile(lambda axis: axis not in reduced, reversed(work.kept)))
    return 1 < columns < _FEW_COLUMNS and work.size(reduced) <= _FEW_STEPS


def _operations(group: Group) -> int:
    return sum(not value.is_view for value, _ in group.members)


def _is_scattered_input(value: Value) -> bool:
    """Whether `value` is a view of an input whose elements lie far apart."""
    holder, (shape, strides, _) = value.locate()
    steps = [abs(stride) for length, stride in zip(shape, strides, strict=True) if length > 1]
    return holder.op is None and min(steps, default=0) >= 8


def _is_plain_conversion(value: Value) -> bool:
    """Whether `value` is one cheap step from a single stored array."""
    if type(value.op) is not Signature or value.op.is_costly or len(value.operands) != 1:
        return False
    (source,) = value.value_operands
    return source.locate()[0].op is None
