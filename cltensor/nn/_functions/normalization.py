"""Normalisations. Each has its input's dtype and memory order, and rounds to it once."""

from collections.abc import Sequence
from math import prod

import numpy as np

from cltensor._compiler.graph import Node
from cltensor._compiler.journal import paused
from cltensor._compiler.primitive import Primitive
from cltensor._core.dtypes import compute_dtype
from cltensor._core.shapes import Shape, ShapeLike, as_integers
from cltensor._ops import reduce
from cltensor._ops.elementwise import apply, binary, cast, device_of
from cltensor._ops.layers.normalize import moments, normalize
from cltensor._ops.primitives import ADD, MULTIPLY, SQUARE, SUBTRACT
from cltensor._ops.views import reshape
from cltensor._tensor import Tensor, as_operand, read, wrap
from cltensor._tensor.memoise import memoised
from cltensor.nn._functions.operands import (
    ChannelLayout,
    MemoryOrder,
    as_real,
    has_channels_last,
    read_real,
    read_shaped,
    widen,
)

_INVERSE_DEVIATION = Primitive(
    "inverse_deviation",
    {"f": "1 / sqrt($a + $b)"},
    is_costly=True,
    gradients=(lambda g, y: -0.5 * g * y * y * y,),
)


@memoised
def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float | Tensor = 0.1,
    eps: float = 1e-5,
    *,
    layout: ChannelLayout = "NCHW",
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with one of each for every channel.

    The channels are axis 1, or the last axis with `layout="NHWC"`. When `training`, the mean and
    variance are those of the batch, and any running ones move toward them in place by the share
    `momentum`; the running variance is the unbiased one. Otherwise the running ones are used.
    """
    name = "batch_norm"
    x = read_real(name, input)
    axis = _channel_axis(name, x, layout)
    channels = x.shape[axis : axis + 1]
    norm = _Norm(name, x, channels, channels + (1,) * (len(x.shape) - 1 - axis), eps)
    scale, shift = norm.read("weight", weight), norm.read("bias", bias)
    mean, var = norm.read("running_mean", running_mean), norm.read("running_var", running_var)
    if not training:
        if mean is None or var is None:
            raise ValueError(f"{name} needs running_mean and running_var unless it is training")
        return wrap(norm.finish(mean, var, scale, shift))

    others = [other for other in range(len(x.shape)) if other != axis]
    count = prod(x.shape[other] for other in others)
    if count == 1:
        raise ValueError(
            f"{name}: training needs more than one value for each channel, but the input has "
            f"shape {x.shape}"
        )
    mean, var = norm.moments(others)
    updates = ((running_mean, mean, 1.0), (running_var, var, count / max(count - 1, 1)))
    for running, _, _ in updates:
        if running is not None:
            running._check_writable()
    for running, observed, correction in updates:
        if running is not None and count:
            with paused():
                _blend(running, binary(MULTIPLY, reshape(observed, channels), correction), momentum)
    return wrap(norm.finish(mean, var, scale, shift))


@memoised
def layer_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`(x - mean) / sqrt(var + eps) * weight + bias`, with the statistics of the last axes.

    Those axes, `weight` and `bias` all have `normalized_shape`.
    """
    norm, axes = _over_last_axes("layer_norm", input, normalized_shape, eps)
    mean, var = norm.moments(axes)
    scale, shift = norm.read("weight", weight), norm.read("bias", bias)
    return wrap(norm.finish(mean, var, scale, shift))


@memoised
def rms_norm(
    input: Tensor,
    normalized_shape: ShapeLike,
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`x / sqrt(mean(x ** 2) + eps) * weight`, over the last axes as in `layer_norm`.

    `eps` defaults to the epsilon of float32, or of float64 for such an input.
    """
    norm, axes = _over_last_axes("rms_norm", input, normalized_shape, eps)
    power = reduce.mean(apply(SQUARE, norm.x), norm.order.places(axes), keepdims=True)
    return wrap(norm.finish(None, power, norm.read("weight", weight), None))


@memoised
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    *,
    layout: ChannelLayout = "NCHW",
) -> Tensor:
    """`layer_norm` over each of `num_groups` runs of channels in each sample.

    `weight` and `bias` have one value for each channel, and `layout` is as in `batch_norm`.
    """
    name = "group_norm"
    x = read_real(name, input)
    axis = _channel_axis(name, x, layout)
    before, channels, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if num_groups < 1 or channels % num_groups:
        raise ValueError(f"{name}: {channels} channels cannot be split into {num_groups} groups")
    groups = (num_groups, channels // num_groups)
    grouped = reshape(x, before + groups + after)
    norm = _Norm(name, grouped, (channels,), groups + (1,) * len(after), eps)
    mean, var = norm.moments([other for other in range(1, len(grouped.shape)) if other != axis])
    scale, shift = norm.read("weight", weight), norm.read("bias", bias)
    return wrap(reshape(norm.finish(mean, var, scale, shift), x.shape))


class _Norm:
    """One normalisation, recorded in the input's memory order and in its compute dtype.

    Parameters must come with the shape `given`, and broadcast with the input under `spread`.
    """

    def __init__(self, name: str, x: Node, given: Shape, spread: Shape, eps: float | None) -> None:
        self._name, self._given, self._spread, self._dtype = name, given, spread, x.dtype
        self._eps = float(np.finfo(compute_dtype(x.dtype)).eps if eps is None else eps)
        if not self._eps >= 0:
            raise ValueError(f"{name}: eps must not be negative, but is {eps}")
        self.order = MemoryOrder(x)
        self.x = widen(self.order.enter(x))

    def read(self, role: str, parameter: Tensor | None) -> Node | None:
        if parameter is None:
            return None
        node = read_shaped(self._name, role, parameter, self._given, "one value for each feature")
        device_of(self.x, node)
        node = cast(as_real(self._name, node), self.x.dtype)
        return self.order.enter(reshape(node, self._spread))

    def moments(self, axes: Sequence[int]) -> tuple[Node, Node]:
        return moments(self.x, self.order.places(axes))

    def finish(self, mean: Node | None, var: Node, weight: Node | None, bias: Node | None) -> Node:
        x = normalize(self.x, mean, binary(_INVERSE_DEVIATION, var, self._eps), weight, bias)
        return self.order.leave(cast(x, self._dtype))


def _channel_axis(name: str, x: Node, layout: ChannelLayout) -> int:
    if len(x.shape) < 2:
        raise ValueError(f"{name} needs a batch axis and a channel axis, not the shape {x.shape}")
    return len(x.shape) - 1 if has_channels_last(layout) else 1


def _over_last_axes(
    name: str, input: Tensor, normalized_shape: ShapeLike, eps: float | None
) -> tuple[_Norm, range]:
    x, shape = read_real(name, input), as_integers(normalized_shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(
            f"{name}: the input's shape {x.shape} must end with normalized_shape {shape}"
        )
    return _Norm(name, x, shape, shape, eps), range(len(x.shape) - len(shape), len(x.shape))


def _blend(running: Tensor, observed: Node, momentum: float | Tensor) -> None:
    share = as_operand(momentum, running.device)
    keep = binary(SUBTRACT, 1.0, share) if isinstance(share, Node) else 1 - share
    kept = binary(MULTIPLY, widen(read(running)), keep)
    running._assign(wrap(binary(ADD, kept, binary(MULTIPLY, observed, share))))
