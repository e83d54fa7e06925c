"""Elementwise activations, gates and softmax. Each keeps its input's memory order."""

from typing import Any, Literal

from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.journal import Pullback, differentiable
from cltensor._compiler.primitive import Primitive
from cltensor._core.shapes import check_axis
from cltensor._core.slicing import along
from cltensor._ops import reduce
from cltensor._ops.activations import ACTIVATIONS, gated_slope
from cltensor._ops.elementwise import apply, binary, cast, copy
from cltensor._ops.gradients.formulas import Value
from cltensor._ops.ordering import in_memory_order
from cltensor._ops.primitives import ABS, DIVIDE, EXP, LOG1P, MULTIPLY, SUBTRACT, TANH, WHERE
from cltensor._ops.views import reshape, select
from cltensor._tensor import Tensor, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.operands import MemoryOrder, deliver, promoted, read_real, widen

_SIGMOID = ACTIVATIONS["sigmoid"]
# As in `ACTIVATIONS`, NaN passes through, and -inf gives the limit rather than inf * 0.
_LEAKY_RELU = Primitive(
    "leaky_relu",
    {"f": "$a < 0 ? $a * $b : $a"},
    gradients=(lambda g, a, b: WHERE(a > 0, g, g * b), lambda g, a: WHERE(a > 0, 0, g * a)),
)
_HARDTANH = Primitive(
    "hardtanh",
    {"f": "$a < $b ? $b : $a > $c ? $c : $a"},
    gradients=(lambda g, a, b, c: WHERE((a <= b) | (a >= c), 0, g),),
)
_HARDSIGMOID = Primitive(
    "hardsigmoid",
    {"f": "$a <= -3 ? 0 : $a >= 3 ? 1 : ($a + 3) / 6"},
    gradients=(lambda g, a: WHERE(ABS(a) >= 3, 0, g / 6),),
)
_HARDSWISH = Primitive(
    "hardswish",
    {"f": "$a <= -3 ? 0 : $a >= 3 ? $a : $a * ($a + 3) / 6"},
    gradients=(lambda g, a: WHERE(a <= -3, 0, WHERE(a >= 3, g, g * (a / 3 + 0.5))),),
)
_ELU = Primitive(
    "elu",
    {"f": "$c * ($a > 0 ? $a : $b * expm1($a))"},
    is_costly=True,
    gradients=(lambda g, a, b, c: g * c * WHERE(a > 0, 1, b * EXP(WHERE(a > 0, 0, a))),),
)
_SOFTPLUS = Primitive(
    "softplus",
    {"f": "$a * $b > $c ? $a : log1p(exp($a * $b)) / $b"},
    is_costly=True,
    gradients=(lambda g, a, b, c: WHERE(a * b > c, g, g * _SIGMOID(a * b)),),
)
_LOGSIGMOID = Primitive(
    "logsigmoid",
    {"f": "($a > 0 ? 0 : $a) - log1p(exp(-fabs($a)))"},
    is_costly=True,
    gradients=(lambda g, a: g * _SIGMOID(-a),),
)
_MISH = Primitive(
    "mish",
    {"f": "$a == -INFINITY ? 0 : $a * tanh(log1p(exp($a)))"},
    is_costly=True,
    gradients=(lambda g, a: g * _mish_slope(a),),
)
# (1 + tanh(u)) / 2 is the sigmoid of 2u, which is cheaper and does not cancel in the negative tail.
_TANH_GELU = Primitive(
    "tanh_gelu",
    {"f": "$a == -INFINITY ? 0 : $a / (1 + exp(-$b * $a * (1 + $c * $a * $a)))"},
    is_costly=True,
    gradients=(
        lambda g, a, b, c: g * gated_slope(b * a * (1 + c * a * a), b * (1 + 3 * c * a * a), a),
    ),
)


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(x, 0)`. With `inplace`, here and elsewhere, `input` is overwritten and returned."""
    return deliver(_each(ACTIVATIONS["relu"], read(input)), input, inplace)


def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """`x` clipped to 0..6."""
    return deliver(_each(ACTIVATIONS["relu6"], read(input)), input, inplace)


def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `negative_slope * x` elsewhere."""
    return _activate(_LEAKY_RELU, input, negative_slope, inplace=inplace)


@memoised
def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` whose slope is `weight`: one value, or one for each channel along axis 1."""
    x, slopes = promoted("prelu", read(input), read(weight))
    if weight.size != 1 and (input.ndim < 2 or slopes.shape != x.shape[1:2]):
        raise ValueError(
            f"prelu: the weight has shape {slopes.shape}, but must have one value, or one for each "
            f"channel along axis 1 of the input {x.shape}"
        )
    slopes = reshape(slopes, () if weight.size == 1 else slopes.shape + (1,) * (input.ndim - 2))
    return wrap(in_memory_order(lambda a, b: apply(_LEAKY_RELU, a, b), x, slopes))


def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""
    return _activate(_ELU, input, alpha, 1.0, inplace=inplace)


def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """`1.0507 * elu(x, 1.6733)`, which keeps a mean of 0 and a variance of 1."""
    return _activate(_ELU, input, 1.6732632423543772, 1.0507009873554805, inplace=inplace)


def gelu(input: Tensor, approximate: Literal["none", "tanh"] = "none") -> Tensor:
    """`x` times the normal distribution function of `x`, or of its approximation by "tanh"."""
    if approximate == "tanh":
        return _activate(_TANH_GELU, input, 1.5957691216057308, 0.044715)  # sqrt(8 / pi)
    if approximate != "none":
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}")
    return _activate(ACTIVATIONS["gelu"], input)


def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`, also known as swish."""
    return _activate(ACTIVATIONS["silu"], input, inplace=inplace)


def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return _activate(_MISH, input, inplace=inplace)


def sigmoid(input: Tensor) -> Tensor:
    """`1 / (1 + exp(-x))`."""
    return _activate(ACTIVATIONS["sigmoid"], input)


def logsigmoid(input: Tensor) -> Tensor:
    """`log(sigmoid(x))`, accurate in both tails."""
    return _activate(_LOGSIGMOID, input)


def tanh(input: Tensor) -> Tensor:
    """The hyperbolic tangent."""
    return _activate(ACTIVATIONS["tanh"], input)


def softplus(input: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """`log(1 + exp(beta * x)) / beta`, or `x` itself where `beta * x` exceeds `threshold`."""
    return _activate(_SOFTPLUS, input, beta, threshold)


def hardtanh(
    input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False
) -> Tensor:
    """`x` clipped to `min_val`..`max_val`."""
    if not min_val <= max_val:
        raise ValueError(f"hardtanh: min_val {min_val} must not exceed max_val {max_val}")
    return _activate(_HARDTANH, input, min_val, max_val, inplace=inplace)


def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`relu6(x + 3) / 6`."""
    return _activate(_HARDSIGMOID, input, inplace=inplace)


def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return _activate(_HARDSWISH, input, inplace=inplace)


@memoised
def glu(input: Tensor, dim: int = -1) -> Tensor:
    """`a * sigmoid(b)`, where `a` and `b` are the halves of `input` along `dim`."""
    value, gate = _halves("glu", input, dim)
    return _gated(ACTIVATIONS["sigmoid"], gate, value)


@memoised
def swiglu(input: Tensor, value: Tensor | None = None, *, dim: int = -1) -> Tensor:
    """`silu(input) * value`. With no `value`, the two are the halves of `input` along `dim`."""
    if value is None:
        return _gated(ACTIVATIONS["silu"], *_halves("swiglu", input, dim))
    return _gated(ACTIVATIONS["silu"], *promoted("swiglu", read(input), read(value)))


@memoised
def softmax(input: Tensor, dim: int = -1, *, beta: float = 1.0) -> Tensor:
    """`exp(beta * x)`, scaled to sum to 1 along `dim`. Large values do not overflow."""
    return _normalize_exponentials(read_real("softmax", input), dim, beta, is_log=False)


@memoised
def log_softmax(input: Tensor, dim: int = -1, *, beta: float = 1.0) -> Tensor:
    """The logarithm of `softmax`, which stays finite where that underflows."""
    return _normalize_exponentials(read_real("log_softmax", input), dim, beta, is_log=True)


def _mish_slope(a: Any) -> Any:
    gate = TANH(-_LOGSIGMOID(-a))
    return gate + a * _SIGMOID(a) * (1 - gate * gate)


def _activate(
    primitive: Primitive, input: Tensor, *parameters: float, inplace: bool = False
) -> Tensor:
    x = read_real(primitive.name, input)
    return deliver(_each(primitive, x, *map(float, parameters)), input, inplace)


def _each(primitive: Primitive, x: Node, *parameters: Operand) -> Node:
    def record(x: Node) -> Node:
        # A parameter takes the dtype of `x`, and must not be rounded to float16.
        return cast(apply(primitive, widen(x) if parameters else x, *parameters), x.dtype)

    return in_memory_order(record, x)


def _halves(name: str, input: Tensor, dim: int) -> tuple[Node, Node]:
    x, axis = read_real(name, input), check_axis(dim, input.ndim)
    half, odd = divmod(x.shape[axis], 2)
    if odd:
        raise ValueError(f"{name}: axis {dim} of the input {x.shape} must have an even length")
    return select(x, along(axis, slice(half))), select(x, along(axis, slice(half, None)))


def _gated(activation: Primitive, gate: Node, value: Node) -> Tensor:
    def record(gate: Node, value: Node) -> Node:
        return cast(binary(MULTIPLY, apply(activation, widen(gate)), value), value.dtype)

    return wrap(in_memory_order(record, gate, value))


def _normalize_exponentials(x: Node, dim: int, beta: float, is_log: bool) -> Tensor:
    shape, dtype = x.shape, x.dtype
    x = reshape(x, shape or (1,))
    order = MemoryOrder(x)
    axis = order.places([check_axis(dim, len(x.shape))])
    if 0 in shape:
        return wrap(copy(x))
    x = _softmax(widen(order.enter(x)), axis, float(beta), is_log)
    return wrap(reshape(order.leave(cast(x, dtype)), shape))


def softmax_rule(result: Node, x: Node, axis: list[int], beta: float, is_log: bool) -> Pullback:
    def pullback(upstream: Node) -> list[Node]:
        def summed(x: Value) -> Value:
            return Value(reduce.total(x.node, axis, None, keepdims=True))

        g, y = Value(upstream), Value(result)
        gradient = g - EXP(y) * summed(g) if is_log else y * (g - summed(g * y))
        return [(gradient if beta == 1 else gradient * beta).node]

    return pullback


@differentiable(softmax_rule)
def _softmax(x: Node, axis: list[int], beta: float, is_log: bool) -> Node:
    x = binary(SUBTRACT, x, reduce.extreme(x, axis, keepdims=True, is_max=beta >= 0))
    if beta != 1:
        x = binary(MULTIPLY, x, beta)
    powers = apply(EXP, x)
    if not is_log:
        return binary(DIVIDE, powers, reduce.total(powers, axis, None, keepdims=True))
    # The peak's own 1 stays out of the sum, where it would round a near certainty's logarithm to 0.
    is_peak = (Value(x) == 0).node
    others, peaks = (
        Value(reduce.total(each, axis, None, keepdims=True))
        for each in (apply(WHERE, is_peak, 0.0, powers), cast(is_peak, x.dtype))
    )
    return binary(SUBTRACT, x, apply(LOG1P, (others + (peaks - 1)).node))
