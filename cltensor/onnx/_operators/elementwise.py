"""Arithmetic, logic, casts and activations."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Literal

import numpy as np

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.nn import functional
from cltensor.onnx._operators.common import rounded, widened
from cltensor.onnx._operators.registry import (
    Described,
    DTypeCode,
    Integer,
    Namespace,
    Real,
    Unmoved,
    Value,
    lowers,
)

Approximation = Literal["none", "tanh"]

_SAME_NAME = (
    "Abs Acos Acosh Add Asin Asinh Atan Atanh Ceil Cos Cosh Equal Exp Expm1 Floor Greater IsNaN "
    "Less Log Log1p Reciprocal Round Sign Sin Sinh Sqrt Tan Tanh Where"
)
_IN_NAMESPACE = {name: name.lower() for name in _SAME_NAME.split()} | {
    "And": "logical_and",
    "BitwiseAnd": "bitwise_and",
    "BitwiseNot": "bitwise_invert",
    "BitwiseOr": "bitwise_or",
    "BitwiseXor": "bitwise_xor",
    "GreaterOrEqual": "greater_equal",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Neg": "negative",
    "Not": "logical_not",
    "Or": "logical_or",
    "Sub": "subtract",
    "Xor": "logical_xor",
}
_VARIADIC = {"Max": "maximum", "Min": "minimum", "Sum": "add"}
_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "HardSwish": functional.hardswish,
    "Mish": functional.mish,
    "Relu": functional.relu,
    "Sigmoid": functional.sigmoid,
    "Softplus": functional.softplus,
}


def _calling(name: str) -> Callable[..., Any]:
    def lower(*operands: Value, xp: Namespace) -> Value:
        return getattr(xp, name)(*operands)

    return lower


def _folding(name: str) -> Callable[..., Any]:
    def lower(*operands: Value, xp: Namespace) -> Value:
        return reduce(getattr(xp, name), operands)

    return lower


for _operator, _name in _IN_NAMESPACE.items():
    lowers(_operator)(_calling(_name))
for _operator, _name in _VARIADIC.items():
    lowers(_operator)(_folding(_name))
for _operator, _function in _ACTIVATIONS.items():
    lowers(_operator)(_function)


@lowers("Mean")
def mean(*operands: Tensor) -> Tensor:
    return rounded(reduce(ct.add, map(widened, operands)) / len(operands), operands[0])


@lowers("Div")
def divide(a: Value, b: Value, *, xp: Namespace) -> Value:
    if a.dtype.kind not in "iu":
        return a / b
    return a // b + xp.astype(xp.asarray(_floor_differs(a, b)), a.dtype)


@lowers("Mod")
def modulo(a: Value, b: Value, *, fmod: Literal[0, 1], xp: Namespace) -> Value:
    if not fmod:
        return a % b
    if a.dtype.kind == "f":
        return xp.copysign(abs(a) % abs(b), a)
    return xp.where(_floor_differs(a, b), a % b - b, a % b)


def _floor_differs(a: Value, b: Value) -> Value:
    """Where rounding the integers' quotient down is not rounding it toward zero."""
    return (a % b != 0) & ((a < 0) != (b < 0))


@lowers("Pow")
def power(base: Value, exponent: Unmoved, *, xp: Namespace) -> Value:
    if base.dtype.kind == "f" and type(exponent) is not Tensor and not exponent.ndim:
        return base ** float(exponent)  # As a Python number, 2 or 0.5 gets a cheaper kernel.
    exponent = xp.asarray(exponent)
    if base.dtype.kind != "f" and exponent.dtype.kind != "f":
        exponent = rounded(exponent, base, xp)
        # A negative power is a fraction, and so zero, except for 1 and -1.
        is_fraction = (exponent < 0) & (abs(base) != 1)
        return xp.where(is_fraction, xp.zeros_like(base), base ** abs(exponent))
    if exponent.dtype.kind != "f":
        exponent = rounded(exponent, widened(base, xp), xp)
    return rounded(base**exponent, base, xp)


@lowers("BitShift")
def bit_shift(x: Value, y: Value, *, direction: Literal["LEFT", "RIGHT"], xp: Namespace) -> Value:
    return xp.bitwise_left_shift(x, y) if direction == "LEFT" else xp.bitwise_right_shift(x, y)


@lowers("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    return ct.isinf(x) & ((x < 0) & bool(detect_negative) | (x > 0) & bool(detect_positive))


@lowers("Erf")
def error_function(x: Tensor) -> Tensor:
    return rounded(ct.erf(x), x)


@lowers("Clip")
def clip(x: Value, min: Value | None = None, max: Value | None = None, *, xp: Namespace) -> Value:
    if isinstance(min, float) and isinstance(max, float):  # Attributes, until opset 11.
        with np.errstate(over="ignore"):
            min, max = (x.dtype.type(bound).item() for bound in (min, max))
    x = x if min is None else xp.maximum(x, min)
    return x if max is None else xp.minimum(x, max)


# `saturate` and `round_mode` apply only to dtypes that are not supported.
@lowers("Cast")
def cast(
    x: Value, *, to: DTypeCode, saturate: int = 1, round_mode: str = "up", xp: Namespace
) -> Value:
    return xp.astype(x, to, copy=False)


@lowers("CastLike")
def cast_like(
    x: Value, like: Described, *, saturate: int = 1, round_mode: str = "up", xp: Namespace
) -> Value:
    return rounded(x, like, xp)


@lowers("Dropout", since=10, is_pure=False)
def dropout(
    x: Tensor,
    ratio: Real | None = None,
    training_mode: Integer | None = None,
    *,
    seed: int | None = None,
    outputs: int,
) -> tuple[Tensor, ...]:
    ratio = 0.5 if ratio is None else ratio
    if not training_mode or not ratio:
        return (x, ct.ones_like(x, dtype=ct.bool)) if outputs > 1 else (x,)
    if not 0 <= ratio < 1:
        raise ValueError(f"the ratio must be at least 0 and less than 1, not {ratio}")
    if seed is None:
        mask = functional.dropout(ct.ones_like(x), ratio) != 0
    else:  # A seed fixes the mask, and this is the one that ONNX's reference runtime draws.
        mask = ct.asarray(np.random.RandomState(seed % 2**32).uniform(size=x.shape) >= ratio)
    return rounded(widened(x) * mask / (1 - ratio), x), mask


@lowers("Dropout")
def dropout_with_real_mask(x: Tensor, *, ratio: float, outputs: int) -> tuple[Tensor, ...]:
    return (x, ct.ones_like(x)) if outputs > 1 else (x,)


@lowers("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float) -> Tensor:
    return functional.leaky_relu(x, alpha)


@lowers("PRelu")
def parametric_relu(x: Tensor, slope: Tensor) -> Tensor:
    return ct.where(x < 0, x * slope, x)


@lowers("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float) -> Tensor:
    return ct.where(x > alpha, x, 0)


@lowers("Elu", "Selu")
def exponential_unit(x: Tensor, *, alpha: float, gamma: float | None = None) -> Tensor:
    if gamma is None:
        return functional.elu(x, alpha)
    return rounded(functional.elu(widened(x), alpha) * gamma, x)


@lowers("Celu")
def continuous_exponential_unit(x: Tensor, *, alpha: float) -> Tensor:
    wide = widened(x)
    return rounded(ct.where(wide > 0, wide, alpha * ct.expm1(wide / alpha)), x)


@lowers("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return rounded(functional.hardtanh(widened(x) * alpha + beta, 0, 1), x)


@lowers("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (1 + abs(x))


@lowers("Shrink")
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    return rounded(ct.where(x < -lambd, x + bias, ct.where(x > lambd, x - bias, 0)), x)


@lowers("Gelu", "GeGLU")
def gelu(x: Tensor, value: Tensor | None = None, *, approximate: Approximation) -> Tensor:
    return _gated(functional.gelu(widened(x), approximate), value, x)


@lowers("Swish", "SwiGLU")
def swish(x: Tensor, value: Tensor | None = None, *, alpha: float) -> Tensor:
    wide = widened(x)
    gate = functional.silu(wide) if alpha == 1 else wide * functional.sigmoid(wide * alpha)
    return _gated(gate, value, x)


def _gated(gate: Tensor, value: Tensor | None, like: Tensor) -> Tensor:
    if value is not None and value.shape != gate.shape:
        raise ValueError(f"the gate {gate.shape} and the value {value.shape} must have one shape")
    return rounded(gate if value is None else gate * value, like)
