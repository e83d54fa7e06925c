"""The activations that `add` and `matmul` take by name."""

from math import pi, sqrt
from typing import Any, Literal, TypeAlias

from cltensor._compiler.graph import Node
from cltensor._compiler.primitive import Code, Primitive
from cltensor._ops.elementwise import apply
from cltensor._ops.primitives import ABS, EXP, TANH, WHERE

Activation: TypeAlias = Literal["relu", "relu1", "relu6", "sigmoid", "tanh", "gelu", "silu"] | None

NORMAL_SHARE = Primitive(
    "normal_share",
    {"f": Code("normal_share_$T($a)", ("normal_share.cl",))},
    is_costly=True,
    gradients=(lambda g, a: g * _normal_density(a),),
)

# The comparisons are false for NaN, which therefore passes through. Integers avoid `?:`; see
# `prelude.cl`.
ACTIVATIONS = {
    "relu": Primitive(
        "relu",
        {"bu": "$a", "i": "max($a, ($T)0)", "f": "$a < 0 ? 0 : $a"},
        gradients=(lambda g, y: WHERE(y <= 0, 0, g),),
    ),
    "relu1": Primitive(
        "relu1",
        {
            "b": "$a",
            "u": "min($a, ($T)1)",
            "i": "clamp($a, ($T)-1, ($T)1)",
            "f": "$a < -1 ? -1 : $a > 1 ? 1 : $a",
        },
        gradients=(lambda g, y: WHERE(ABS(y) >= 1, 0, g),),
    ),
    "relu6": Primitive(
        "relu6",
        {"b": "$a", "iu": "clamp($a, ($T)0, ($T)6)", "f": "$a < 0 ? 0 : $a > 6 ? 6 : $a"},
        gradients=(lambda g, y: WHERE((y <= 0) | (y >= 6), 0, g),),
    ),
    "sigmoid": Primitive(
        "sigmoid",
        {"f": "1 / (1 + exp(-$a))"},
        is_costly=True,
        gradients=(lambda g, y: g * y * (1 - y),),
    ),
    "tanh": TANH,
    "gelu": Primitive(
        "gelu",
        {"f": Code("$a == -INFINITY ? 0 : $a * normal_share_$T($a)", ("normal_share.cl",))},
        is_costly=True,
        gradients=(lambda g, a: g * (NORMAL_SHARE(a) + a * _normal_density(a)),),
    ),
    "silu": Primitive(
        "silu",
        {"f": "$a == -INFINITY ? 0 : $a / (1 + exp(-$a))"},
        is_costly=True,
        gradients=(lambda g, a: g * gated_slope(a, 1, a),),
    ),
}


def _normal_density(a: Any) -> Any:
    return EXP(-0.5 * a * a) * sqrt(0.5 / pi)


def gated_slope(gate: Any, gate_slope: Any, a: Any) -> Any:
    """The derivative of `a * sigmoid(gate)`, within a gradient formula."""
    share = ACTIVATIONS["sigmoid"](gate)
    return share * (1 + a * (1 - share) * gate_slope)


def activate(x: Node, activation: Activation) -> Node:
    if activation is None:
        return x
    if not isinstance(activation, str) or activation not in ACTIVATIONS:
        names = ", ".join(map(repr, ACTIVATIONS))
        raise ValueError(f"activation must be None or one of {names}, not {activation!r}")
    return apply(ACTIVATIONS[activation], x)
