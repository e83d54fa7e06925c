"""Activation layers."""

from dataclasses import KW_ONLY
from typing import Literal

from cltensor._core.dtypes import DType
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor
from cltensor.nn._functions import activations
from cltensor.nn._layers.initial import Initial
from cltensor.nn._layers.settings import Settings
from cltensor.nn._module import Module


class ReLU(Settings, function=activations.relu):
    """`max(x, 0)`."""

    inplace: bool = False


class ReLU6(Settings, function=activations.relu6):
    """`x` clipped to 0..6."""

    inplace: bool = False


class LeakyReLU(Settings, function=activations.leaky_relu):
    """`x` where it is positive, and `negative_slope * x` elsewhere."""

    negative_slope: float = 0.01
    inplace: bool = False


class ELU(Settings, function=activations.elu):
    """`x` where it is positive, and `alpha * (exp(x) - 1)` elsewhere."""

    alpha: float = 1.0
    inplace: bool = False


class SELU(Settings, function=activations.selu):
    """`1.0507 * elu(x, 1.6733)`."""

    inplace: bool = False


class GELU(Settings, function=activations.gelu):
    """`x` times the normal distribution function of `x`."""

    approximate: Literal["none", "tanh"] = "none"


class SiLU(Settings, function=activations.silu):
    """`x * sigmoid(x)`."""

    inplace: bool = False


class Mish(Settings, function=activations.mish):
    """`x * tanh(softplus(x))`."""

    inplace: bool = False


class Sigmoid(Settings, function=activations.sigmoid):
    """`1 / (1 + exp(-x))`."""


class LogSigmoid(Settings, function=activations.logsigmoid):
    """`log(sigmoid(x))`."""


class Tanh(Settings, function=activations.tanh):
    """The hyperbolic tangent."""


class Softplus(Settings, function=activations.softplus):
    """`log(1 + exp(beta * x)) / beta`."""

    beta: float = 1.0
    threshold: float = 20.0


class Hardtanh(Settings, function=activations.hardtanh):
    """`x` clipped to `min_val`..`max_val`."""

    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


class Hardsigmoid(Settings, function=activations.hardsigmoid):
    """`relu6(x + 3) / 6`."""

    inplace: bool = False


class Hardswish(Settings, function=activations.hardswish):
    """`x * relu6(x + 3) / 6`."""

    inplace: bool = False


class GLU(Settings, function=activations.glu):
    """`a * sigmoid(b)`, for the halves `a` and `b` along `dim`."""

    dim: int = -1


class SwiGLU(Settings, function=activations.swiglu):
    """`silu(a) * b`, for the halves `a` and `b` along `dim`."""

    dim: int = -1


class Softmax(Settings, function=activations.softmax):
    """`exp(beta * x)`, scaled to sum to 1 along `dim`."""

    dim: int = -1
    _: KW_ONLY
    beta: float = 1.0


class LogSoftmax(Settings, function=activations.log_softmax):
    """The logarithm of `Softmax`."""

    dim: int = -1
    _: KW_ONLY
    beta: float = 1.0


class PReLU(Module):
    """`LeakyReLU` whose slope is a `weight`: one for all channels, or one for each."""

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike | None = None,
        dtype: DType | None = None,
    ) -> None:
        self.num_parameters = num_parameters
        self.weight = Initial(device, dtype).full(num_parameters, init)

    def forward(self, input: Tensor) -> Tensor:
        return activations.prelu(input, self.weight)
