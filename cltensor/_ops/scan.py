"""Running sums, products and maxima along an axis; see `scan.cl`."""

from functools import cache
from math import prod

from cltensor._compiler.conversions import convert, from_memory, to_memory
from cltensor._compiler.graph import Node, view
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Reducer
from cltensor._core.dtypes import (
    C_STORAGE_TYPES,
    C_TYPES,
    DType,
    compute_dtype,
    float16,
    int32,
    int64,
)
from cltensor._core.layout import Layout
from cltensor._core.shapes import ceil_divide, check_axis, power_of_two_above
from cltensor._core.slicing import along
from cltensor._ops.concatenate import concatenate
from cltensor._ops.elementwise import apply, binary, cast, constant
from cltensor._ops.launch import allocate, dense, launch, load_kernel
from cltensor._ops.primitives import ADD, CONJ, MULTIPLY
from cltensor._ops.reduce import Rows, accumulated_dtype, arithmetic_reducer, extreme_reducer
from cltensor._ops.views import select
from cltensor._runtime.device import Device, Traits
from cltensor._runtime.programs import Kernel

GROUP = 256
#: By the size of a value, how many a team's member scans in a turn. Fits 16 KiB of local memory.
_RUNS = {1: 13, 2: 13, 4: 13, 8: 5, 16: 1}
_TILES_PER_CHUNK = 8
#: The bounds on one work-item's chunk. The upper one limits the rounding error.
_SHORTEST_CHUNK, _LONGEST_CHUNK = 64, 4096
#: Walking an axis this short takes less time than the launches that would split it.
_SHORT_AXIS = 512
#: One work-group can scan eight columns in 32 chunks, while the array stays in cache.
_SHARED_CHUNKS, _LONGEST_SHARED, _MOST_SHARED = 32, 4096, 1 << 21


def _cumulative_rule(
    result: Node,
    x: Node,
    axis: int,
    dtype: DType | None,
    include_initial: bool = False,
    is_product: bool = False,
) -> Pullback:
    axis = check_axis(axis, len(x.shape))
    factors = x if is_product else None
    backward = along(axis, slice(None, None, -1))

    def pullback(upstream: Node) -> list[Node]:
        g = select(upstream, along(axis, slice(int(include_initial), None)))
        if factors is None:
            return [select(cumulative(select(g, backward), axis, None), backward)]
        wide = compute_dtype(upstream.dtype)
        return [_product_gradient(cast(g, wide), apply(CONJ, cast(factors, wide)), axis)]

    return pullback


def _product_gradient(g: Node, x: Node, axis: int) -> Node:
    """The product before `i`, times `s[i] = g[i] + x[i + 1] * s[i + 1]`.

    The recurrence is solved by doubling its reach. Nothing is divided, so zeros are safe.
    """

    def part(node: Node, start: int | None, stop: int | None = None) -> Node:
        return select(node, along(axis, slice(start, stop)))

    links, reach = part(x, 1), 1
    while reach < x.shape[axis]:
        carried = binary(ADD, part(g, None, -reach), binary(MULTIPLY, links, part(g, reach)))
        g = concatenate([carried, part(g, -reach)], axis)
        links = binary(MULTIPLY, part(links, None, -reach), part(links, reach))
        reach *= 2
    before = cumulative(x, axis, None, include_initial=True, is_product=True)
    return binary(MULTIPLY, part(before, None, -1), g)


@differentiable(_cumulative_rule)
def cumulative(
    x: Node, axis: int, dtype: DType | None, include_initial: bool = False, is_product: bool = False
) -> Node:
    """The running sum or product, with dtypes as in `reduce.total`."""
    dtype = accumulated_dtype(x.dtype) if dtype is None else dtype
    axis = check_axis(axis, len(x.shape))
    if 0 in x.shape:
        return constant(int(is_product), _lengthened(x, axis, include_initial), dtype, x.device)
    reducer = arithmetic_reducer(compute_dtype(dtype), is_product)
    return scan(cast(x, dtype) if dtype == float16 else x, axis, reducer, dtype, include_initial)


def running_extreme(x: Node, axis: int, is_max: bool) -> Node:
    """The largest or smallest element so far along `axis` of `x`, which is not empty."""
    return scan(x, axis, extreme_reducer(compute_dtype(x.dtype), is_max), x.dtype)


def scan(x: Node, axis: int, reducer: Reducer, dtype: DType, include_initial: bool = False) -> Node:
    """Every prefix along `axis` of `x`, which is not empty, folded by a reducer of one field."""
    device, traits = x.device, x.device.traits
    outer, length, columns = prod(x.shape[:axis]), x.shape[axis], prod(x.shape[axis + 1 :])
    source = dense(x)
    run = _RUNS[reducer.dtypes[0].itemsize]
    in_teams = columns == 1 and has_teams(traits)
    is_shared = (
        columns > 1
        and has_teams(traits)
        and _SHARED_CHUNKS < length <= _LONGEST_SHARED
        and prod(x.shape) <= _MOST_SHARED
    )
    kernel = _kernel(device, x.dtype, reducer, dtype, in_teams, is_shared)
    if in_teams:
        chunk = _TILES_PER_CHUNK * GROUP * run
    elif is_shared:
        chunk = ceil_divide(length, _SHARED_CHUNKS)
    elif traits.kind == "cpu" or length <= _SHORT_AXIS:
        chunk = _LONGEST_CHUNK
    else:
        chunk = power_of_two_above(outer * length * columns // (1024 * traits.compute_units))
        chunk = min(max(chunk, _SHORTEST_CHUNK), _LONGEST_CHUNK)
    chunks = ceil_divide(length, chunk)

    carries = source
    if chunks > 1 and not is_shared:  # Nothing follows the last chunk, so it needs no total.
        whole = Layout(
            (outer, chunks - 1, chunk, columns), (length * columns, chunk * columns, columns, 1)
        )
        rows = Rows(view(source, whole), 2, keepdims=False)
        carries = scan(rows.fold(reducer, rows.x), 1, reducer, reducer.dtypes[0])

    result = allocate(_lengthened(x, axis, include_initial), dtype, device, [source])
    arguments = (result, source, carries, outer, length, chunk, chunks, int(include_initial))
    pieces = outer * chunks
    if in_teams:
        team = min(power_of_two_above(ceil_divide(length, run)), GROUP)
        launch(kernel, (pieces * team,), (GROUP,), *arguments, team.bit_length() - 1)
    elif is_shared:
        launch(kernel, (columns, pieces), (GROUP // _SHARED_CHUNKS, chunks), *arguments, columns)
    else:
        group = plain_group(kernel)
        width = min(power_of_two_above(columns), group)
        height = 1 if traits.kind == "cpu" and length > _SHORTEST_CHUNK else group // width
        launch(kernel, (columns, pieces), (width, height), *arguments, columns)
    return result


def has_teams(traits: Traits) -> bool:
    """Whether the device suits kernels in which a large work-group shares local memory."""
    return traits.kind == "gpu" and traits.local_bytes >= 16384 and traits.max_group_size >= GROUP


def plain_group(kernel: Kernel) -> int:
    """A work-group size for a kernel whose work-items do not cooperate."""
    return min(kernel.max_group_size, kernel.device.traits.max_group_size, 128)


def index_dtype(length: int) -> DType:
    """The narrowest dtype in which kernels count to `length`."""
    return int32 if length < 2**31 else int64


def _lengthened(x: Node, axis: int, extra: int) -> tuple[int, ...]:
    return (*x.shape[:axis], x.shape[axis] + extra, *x.shape[axis + 1 :])


@cache
def _kernel(
    device: Device, source: DType, reducer: Reducer, result: DType, in_teams: bool, is_shared: bool
) -> Kernel:
    (state,) = reducer.dtypes
    return load_kernel(
        device,
        "scan.cl",
        "scan",
        source_type=C_STORAGE_TYPES[source],
        result_type=C_STORAGE_TYPES[result],
        scan_type=C_TYPES[state],
        identity=reducer.identity[0],
        is_sum=int(reducer.name == "add"),
        merge=reducer.merge,
        headers="\n".join(reducer.headers),
        load=convert(from_memory("element", source), source, state),
        store=to_memory("value", result),
        in_teams=int(in_teams),
        finds_carries=int(is_shared),
        group=GROUP,
        run=_RUNS[state.itemsize],
    )
