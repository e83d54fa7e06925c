"""Binary search in a sorted vector. It is an elementwise operation, and fuses like any other."""

from functools import cache

from cltensor._compiler.conversions import from_memory
from cltensor._compiler.graph import Node, Operand, locate
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import C_STORAGE_TYPES, C_TYPES, DType, int64, promote
from cltensor._ops.elementwise import call, cast, constant, copy, device_of
from cltensor._ops.indexing.gather import address
from cltensor._runtime.programs import fill_source
from cltensor._runtime.selection import default_real


def comparable(a: Operand, b: Operand) -> tuple[Node, Node]:
    """Two operands, at least one of them a node, as nodes of their common dtype."""
    device = device_of(a, b)
    dtype = promote([x.dtype if type(x) is Node else type(x) for x in (a, b)], default_real(device))
    a, b = (
        cast(x, dtype) if isinstance(x, Node) else constant(x, (), dtype, device) for x in (a, b)
    )
    return a, b


def search(vector: Node, values: Node, is_right: bool) -> Node:
    """Where each of `values`, which have the sorted `vector`'s dtype, would go in it."""
    if vector.dtype.kind == "c":
        raise TypeError(f"searchsorted is not defined for complex values, but got {vector.dtype}")
    base, layout = locate(vector)
    if layout.offset or not layout.is_contiguous:
        base = copy(vector)
    return call(_searching(vector.dtype, is_right), address(base), vector.shape[0], values)


@cache
def _searching(dtype: DType, is_right: bool) -> Signature:
    name = f"search_{'right' if is_right else 'left'}_{dtype}"
    header = fill_source(
        "search.cl",
        name=name,
        type=C_TYPES[dtype],
        storage_type=C_STORAGE_TYPES[dtype],
        load=from_memory("stored", dtype),
        is_right=int(is_right),
    )
    expression = f"{name}($a, $b, $c)"
    return Signature(name, (dtype, int64, dtype), int64, expression, (header,), is_costly=True)
