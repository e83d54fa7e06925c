"""The activations that `add` and `matmul` take by name."""

from typing import Literal, TypeAlias

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Primitive
from cltensor._ops.elementwise import apply
from cltensor._ops.primitives import TANH

Activation: TypeAlias = Literal["relu", "relu1", "relu6", "sigmoid", "tanh", "gelu", "silu"] | None

# The comparisons are false for NaN, which therefore passes through.
ACTIVATIONS = {
    "relu": Primitive("relu", {"biuf": "$a < 0 ? 0 : $a"}),
    "relu1": Primitive("relu1", {"bu": "$a > 1 ? 1 : $a", "if": "$a < -1 ? -1 : $a > 1 ? 1 : $a"}),
    "relu6": Primitive("relu6", {"biuf": "$a < 0 ? 0 : $a > 6 ? 6 : $a"}),
    "sigmoid": Primitive("sigmoid", {"f": "1 / (1 + exp(-$a))"}, is_costly=True),
    "tanh": TANH,
    # erfc keeps its accuracy in the negative tail, where 1 + erf cancels.
    "gelu": Primitive(
        "gelu", {"f": "$a == -INFINITY ? 0 : $a / 2 * erfc(-$a * sqrt(($T)0.5f))"}, is_costly=True
    ),
    "silu": Primitive("silu", {"f": "$a == -INFINITY ? 0 : $a / (1 + exp(-$a))"}, is_costly=True),
}


def activate(x: Node, activation: Activation) -> Node:
    if activation is None:
        return x
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        names = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be None or one of {names}, not {activation!r}")
    return apply(ACTIVATIONS[activation], x)
