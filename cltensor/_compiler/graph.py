"""The recorded graph: immutable values, each stored in a buffer or defined by an operation."""

from typing import Any, NamedTuple, TypeAlias

from cltensor._compiler.primitive import Reducer, Signature
from cltensor._core.dtypes import DType, Scalar
from cltensor._core.layout import Layout, contiguous
from cltensor._core.shapes import Shape
from cltensor._runtime.device import Buffer, Device
from cltensor._runtime.faults import Fault


class Reduce(NamedTuple):
    """Folds the last `axes` axes. Each operand gives one field of the reducer's state."""

    reducer: Reducer
    axes: int


class Concatenate(NamedTuple):
    axis: int


class Tile(NamedTuple):
    """How the portable matmul core divides its work; see `matmul_portable.cl`."""

    rows: int
    columns: int
    depth: int  # Zero to do without local memory.
    item_rows: int
    item_columns: int

    @property
    def items(self) -> int:
        return self.rows // self.item_rows * (self.columns // self.item_columns)


class Window(NamedTuple):
    """How a filter slides over images. Each field is a pair: down, then across.

    Tap `t` of output pixel `p` lies at `p * stride + t * dilation - before` in an input whose
    pixels are `spacing` apart. Taps that fall outside the input, or between its pixels, are absent.
    A window has strides above 1 or spacings above 1, never both.
    """

    size: tuple[int, int]
    output: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    dilation: tuple[int, int] = (1, 1)
    #: The padding at the top and left, which may be negative. `output` implies the rest.
    before: tuple[int, int] = (0, 0)
    #: Above 1 for a transposed convolution.
    spacing: tuple[int, int] = (1, 1)


class Matmul(NamedTuple):
    """(..., M, K) times (..., K, N), both stored, with leading axes that broadcast."""

    core: str
    tile: Tile | None = None
    #: Into how many pieces to cut the depth, where there are too few tiles to fill the device.
    splits: int = 1
    #: The rows and columns in a tile of the tensor cores.
    height: int = 128
    width: int = 0
    #: Whether the core reads the first operand where it is, instead of packing it.
    is_direct: bool = False
    #: Makes it a convolution: the first operand is (batch, height, width, channels) images, whose
    #: patches are the rows, and the leading axis of the result is the group of channels.
    window: Window | None = None
    #: Makes the patches the columns of the first operand instead, as a filter's gradient needs.
    is_transposed: bool = False


#: An operation, its result's shape and dtype, and where its operands are: from 0 up among those of
#: the subgraph's node, and from -1 down among the steps, counted from the first.
Step: TypeAlias = tuple[Any, Shape, DType, tuple[int, ...]]


class Subgraph:
    """Several operations recorded as one node, whose value is that of the last."""

    def __init__(self, steps: tuple[Step, ...]) -> None:
        self.steps = steps


class Marker:
    """An operation that has no parameters."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


#: Each element's position in C order, as int64. Views of it give any affine function of indices.
POSITION = Marker("position")
#: A `global` pointer to the first element of the operand, which is not a view. Has shape ().
ADDRESS = Marker("address")
#: Stores the second operand in the first, which is stored or a view of something stored.
WRITE = Marker("write")

#: A `Signature` is elementwise, and a `Layout` is a view of an operand that is not itself a view.
Operation: TypeAlias = Signature | Layout | Reduce | Concatenate | Matmul | Subgraph | Marker


class Node:
    """A value in C order. Evaluating it swaps `op` and `operands` for a `buffer`.

    A view is never evaluated itself, so every buffer belongs to exactly one node.
    """

    __slots__ = (
        "__weakref__",
        "buffer",
        "device",
        "dtype",
        "faults",
        "op",
        "operands",
        "shape",
        "weight",
    )

    buffer: Buffer
    #: The errors that a stored value may be the result of.
    faults: tuple[Fault, ...]

    def __init__(
        self,
        op: Operation | None,
        operands: tuple[Any, ...],
        shape: Shape,
        dtype: DType,
        device: Device,
        weight: int,
    ) -> None:
        self.op = op
        self.operands = operands
        self.shape = shape
        self.dtype = dtype
        self.device = device
        #: An upper bound on the number of nodes that evaluating this one visits.
        self.weight = weight

    def store(self, buffer: Buffer, faults: tuple[Fault, ...] = ()) -> None:
        self.buffer = buffer
        self.faults = faults
        self.op = None
        self.operands = ()
        self.weight = 1


Operand: TypeAlias = Node | Scalar


def stored(
    buffer: Buffer, shape: Shape, dtype: DType, device: Device, faults: tuple[Fault, ...] = ()
) -> Node:
    node = Node(None, (), shape, dtype, device, 1)
    node.store(buffer, faults)
    return node


def view(base: Node, layout: Layout) -> Node:
    """`base`, which is not a view, seen through `layout`."""
    if layout.shape == base.shape and layout == contiguous(base.shape):
        return base
    return Node(layout, (base,), layout.shape, base.dtype, base.device, base.weight)


def locate(node: Node) -> tuple[Node, Layout]:
    """The node that holds `node`'s elements, and where they are in it."""
    op = node.op
    return (node.operands[0], op) if type(op) is Layout else (node, contiguous(node.shape))
