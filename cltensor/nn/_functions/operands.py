"""What the functions share: dtypes, shape checks, layouts and memory order."""

from collections.abc import Iterable
from typing import Literal, TypeAlias

from cltensor._compiler.graph import Node
from cltensor._core.dtypes import compute_dtype, promote
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import cast, device_of
from cltensor._ops.ordering import arranged, restored, shared_order
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, read, wrap

#: Whether channels come before or after the spatial axes. Either pair of names serves any rank.
ChannelLayout: TypeAlias = Literal["NCHW", "NHWC", "NCL", "NLC"]


def has_channels_last(layout: ChannelLayout) -> bool:
    if layout not in ("NCHW", "NHWC", "NCL", "NLC"):
        raise ValueError(f"layout must be 'NCHW' or 'NHWC' ('NCL' or 'NLC' in 1-D), not {layout!r}")
    return layout[-1] == "C"


def read_real(name: str, x: Tensor) -> Node:
    """The value of `x`, with integers and booleans converted to the default real dtype."""
    return as_real(name, read(x))


def as_real(name: str, x: Node) -> Node:
    if x.dtype.kind == "c":
        raise TypeError(f"{name} is not defined for complex values, but got {x.dtype}")
    return x if x.dtype.kind == "f" else cast(x, default_real(x.device))


def promoted(name: str, *nodes: Node) -> list[Node]:
    """`nodes`, which must be on one device, in one real dtype."""
    device, dtypes = device_of(*nodes), {x.dtype for x in nodes}
    dtype = dtypes.pop() if len(dtypes) == 1 else promote(dtypes, default_real(device))
    return [as_real(name, cast(x, dtype)) for x in nodes]


def widen(x: Node) -> Node:
    """`x` in the dtype that a function of several steps computes in."""
    return cast(x, compute_dtype(x.dtype))


def read_shaped(name: str, role: str, x: Tensor, shape: Shape, reason: str) -> Node:
    """The value of `x`, which must have `shape` because of `reason`."""
    node = read(x)
    if node.shape != shape:
        raise ValueError(f"{name}: {role} has shape {node.shape}, but must have {shape}: {reason}")
    return node


class MemoryOrder:
    """The permutation that puts a value's axes in the order that they have in memory.

    Work that is recorded between `enter` and `leave` reads and writes memory in sequence, and its
    result keeps the order for the next layer.
    """

    def __init__(self, x: Node) -> None:
        self.axes = shared_order([x]) or tuple(range(len(x.shape)))

    def enter(self, x: Node) -> Node:
        """`x`, which broadcasts with the value, in this order."""
        return arranged(x, self.axes)

    def places(self, axes: Iterable[int]) -> list[int]:
        """Where `enter` puts `axes`."""
        return [self.axes.index(axis) for axis in axes]

    def leave(self, x: Node) -> Node:
        return restored(x, self.axes)


def deliver(result: Node, input: Tensor, inplace: bool) -> Tensor:
    """`result` as a new tensor or, with `inplace`, written to `input`."""
    if not inplace:
        return wrap(result)
    if result.dtype != input.dtype:
        raise TypeError(
            f"an in-place result of dtype {result.dtype} cannot be stored as {input.dtype}"
        )
    input._assign(wrap(result))
    return input
