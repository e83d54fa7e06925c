"""Checks on the arguments of the linear algebra functions, and the way back from a stack."""

from numpy.linalg import LinAlgError

from cltensor._api.arguments import node_of
from cltensor._compiler.evaluation import check
from cltensor._compiler.graph import Node
from cltensor._compiler.schedule import evaluate
from cltensor._compiler.tracing import is_tracing
from cltensor._core.dtypes import DType
from cltensor._core.shapes import Shape
from cltensor._ops.elementwise import cast
from cltensor._ops.views import reshape
from cltensor._runtime.selection import default_real
from cltensor._tensor import Tensor, wrap


def read_matrices(x: Tensor, name: str) -> Node:
    node = node_of(x)
    if len(node.shape) < 2:
        raise LinAlgError(f"{name} needs at least two axes, but the shape is {node.shape}")
    return node


def read_squares(x: Tensor, name: str) -> Node:
    node = read_matrices(x, name)
    if node.shape[-1] != node.shape[-2]:
        raise LinAlgError(f"{name} needs square matrices, but the shape is {node.shape}")
    return node


def floating(x: Node) -> Node:
    """`x`, with integers and booleans as the default real dtype."""
    return x if x.dtype.kind in "fc" else cast(x, default_real(x.device))


def checked(x: Node) -> Node:
    """`x`, after raising any error in it. A compiled function leaves that to whoever reads it."""
    if not is_tracing():
        evaluate([x])
        check(x)
    return x


def finished(result: Node, shape: Shape, dtype: DType) -> Tensor:
    return wrap(reshape(cast(result, dtype), shape))
