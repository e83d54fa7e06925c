"""Reads at computed positions. These are elementwise operations, and fuse like any other."""

from functools import cache

from cltensor._compiler.conversions import from_memory
from cltensor._compiler.graph import ADDRESS, Node, Operand, stored
from cltensor._compiler.primitive import Signature
from cltensor._compiler.schedule import record_nodes
from cltensor._core.dtypes import C_TYPES, DType, bool_, int32, int64
from cltensor._ops.elementwise import call
from cltensor._runtime.device import Device
from cltensor._runtime.faults import Fault

_REQUIRE = Signature(
    "require", (bool_, int32, int32), bool_, "$a || (atomic_or($b + $c, 1), 0)", writes=True
)


def address(base: Node) -> Node:
    """An operand that a signature's expression sees as a pointer to `base`, which is not a view."""
    return record_nodes(ADDRESS, (base,), (), base.dtype)


def gather(base: Node, position: Node, is_valid: Operand = True) -> Node:
    """The elements of `base`, which is not a view, at flat positions; zero where not `is_valid`.

    The caller makes sure that every valid position lies inside `base`.
    """
    return call(_gathering(base.dtype), address(base), position, is_valid)


def require(condition: Node, error: type[Exception], message: str) -> Node:
    """`condition`, marked so that reading anything computed from it raises if any of it is false."""
    flag, index = fault_flag(condition.device, error, message)
    return call(_REQUIRE, condition, address(flag), index)


def fault_flag(device: Device, error: type[Exception], message: str) -> tuple[Node, int]:
    """A node of `int` flags and an index into it, for a kernel to set when it finds `error`."""
    fault = Fault(device, error, message)
    return stored(fault.page, (fault.index + 1,), int32, device, (fault,)), fault.index


@cache
def _gathering(dtype: DType) -> Signature:
    expression = f"$c ? {from_memory('$a[$b]', dtype)} : ({C_TYPES[dtype]})(0)"
    return Signature("gather", (dtype, int64, bool_), dtype, expression, is_costly=True)
