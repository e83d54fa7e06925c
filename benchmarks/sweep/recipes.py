"""For each function and layer, how to draw a call of it."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

import cltensor as ct
from benchmarks.functions import OVER_AXES, PLAIN
from benchmarks.harness import Input
from benchmarks.sweep.draws import Draw


class Call(NamedTuple):
    #: Takes an array namespace and the inputs.
    run: Callable[..., Any]
    inputs: Sequence[Input]
    flops: float = 0


Recipe = Callable[[Draw], Call]

FUNCTIONS: dict[str, Recipe] = {}
#: Their peer is PyTorch alone.
LAYERS: dict[str, Recipe] = {}


def _recipe(table: dict[str, Recipe], names: str, *settings: Any) -> Callable[..., Any]:
    def register(recipe: Callable[..., Call]) -> Callable[..., Call]:
        for name in names.split():
            label = f"{name} complex" if settings == ("c",) or settings == ("cc",) else name
            table[label] = partial(recipe, name, *settings)
        return recipe

    return register


def _function(name: str, *args: Any, **options: Any) -> Callable[..., Any]:
    get = attrgetter(name)
    return lambda xp, *inputs: get(xp)(*inputs, *args, **options)


def _layer(name: str, *args: Any, **options: Any) -> Callable[..., Any]:
    def run(xp: Any, *inputs: Any) -> Any:
        return getattr(xp.nn.functional, name)(*inputs, *args, **options)

    return run


def _plain(name: str, kinds: str, draw: Draw) -> Call:
    shape = draw.shape(2, 2, 3, 4) if "fft" in name or name in _MATRIX_FUNCTIONS else draw.shape()
    if "fft" in name and "shift" not in name and kinds == "f":
        inputs = [draw.between(None, None, "float32", shape, is_dense=False)]
        return Call(_function(name), inputs)
    inputs = [draw.input(kinds[0], shape)]
    for kind in kinds[1:]:
        is_broadcast = name != "vecdot" and draw.random() < 0.4
        other = [draw.choice((1, n)) for n in shape] if is_broadcast else shape
        inputs.append(draw.input(kind, other))
    return Call(_function(name), inputs)


_MATRIX_FUNCTIONS = ("tril", "triu", "linalg.matrix_norm")
for _kinds, _names in PLAIN.items():
    _recipe(FUNCTIONS, _names, _kinds)(_plain)


@_recipe(FUNCTIONS, "sum mean var std", "u")
@_recipe(FUNCTIONS, "max min", "f")
def _over_axes(name: str, kind: str, draw: Draw) -> Call:
    shape = draw.shape()
    axes = tuple(sorted(draw.sample(range(len(shape)), draw.randint(1, len(shape)))))
    # A sum of many float16 values would overflow.
    x = draw.input("f" if name == "sum" else kind, shape)
    return Call(_function(name, axis=draw.setting("axis", axes)), [x])


@_recipe(FUNCTIONS, "argmax argmin argsort", "f")
def _over_an_axis(name: str, kind: str, draw: Draw) -> Call:
    shape = draw.shape()
    options = {"stable": True} if name == "argsort" else {}
    return Call(_function(name, axis=draw.axis(shape), **options), [draw.input(kind, shape)])


for _kinds, _names in OVER_AXES.items():
    _recipe(FUNCTIONS, _names, _kinds)(_over_an_axis)


@_recipe(FUNCTIONS, "concat stack")
def _joining(name: str, draw: Draw) -> Call:
    count = draw.choice((2, 3, 7))
    shape = draw.shape(size=draw.size / count)
    axis = draw.axis(shape)
    inputs = [draw.input("f", shape) for _ in range(count)]
    return Call(lambda xp, *parts: getattr(xp, name)(parts, axis=axis), inputs)


@_recipe(FUNCTIONS, "roll repeat")
def _shifting(name: str, draw: Draw) -> Call:
    shape = draw.shape(size=draw.size / 2)
    run = _function(name, draw.setting("by", 2, 3), axis=draw.axis(shape))
    return Call(run, [draw.input("f", shape)])


@_recipe(FUNCTIONS, "tile")
def _tile(name: str, draw: Draw) -> Call:
    shape = draw.shape(size=draw.size / 3)
    axis = draw.axis(shape)
    counts = tuple(3 if each == axis else 1 for each in range(len(shape)))
    return Call(_function(name, counts), [draw.input("f", shape)])


@_recipe(FUNCTIONS, "flatten")
def _flatten(_: str, draw: Draw) -> Call:
    shape = draw.shape(2, 3, 4, 5)
    order = draw.setting("order", tuple(draw.sample(range(len(shape)), len(shape))))
    x = draw.input(draw.choice("fib"), shape)
    return Call(lambda xp, x: xp.reshape(xp.permute_dims(x, order), (-1,), copy=True), [x])


@_recipe(FUNCTIONS, "take take_along_axis")
def _taking(name: str, draw: Draw) -> Call:
    shape = draw.shape()
    axis = draw.axis(shape)
    indices = draw.indices(shape[axis], (shape[axis],) if name == "take" else shape)
    return Call(_function(name, axis=axis), [draw.input("f", shape), indices])


@_recipe(FUNCTIONS, "mask_read")
def _mask_read(_: str, draw: Draw) -> Call:
    shape = draw.shape()
    mask = draw.input("b", shape[: draw.randint(1, len(shape))])
    return Call(lambda _, x, mask: x[mask], [draw.input("f", shape), mask])


@_recipe(FUNCTIONS, "slice_write")
def _slice_write(_: str, draw: Draw) -> Call:
    shape = draw.shape()
    key = (slice(None),) * draw.axis(shape) + (slice(1, None, draw.setting("step", 1, 2)),)

    def run(xp: Any, x: Any, y: Any) -> Any:
        result = x * 2
        result[key] += y[key]
        return result

    return Call(run, [draw.input("f", shape), draw.input("f", shape)])


@_recipe(FUNCTIONS, "searchsorted")
def _search(_: str, draw: Draw) -> Call:
    inputs = [draw.input("f", draw.shape(1, size=draw.size**0.6)), draw.input("f", draw.shape())]
    return Call(lambda xp, table, x: xp.searchsorted(xp.sort(table), x), inputs)


@_recipe(FUNCTIONS, "matmul batched_matmul")
def _matmul(name: str, draw: Draw) -> Call:
    batch = draw.shape(1, size=draw.size ** draw.uniform(0.1, 0.6)) if name != "matmul" else ()
    lengths = draw.shape(3, size=draw.size)
    # Scaled so that the largest of the three matrices has the size asked for.
    scale = (draw.size / prod(batch) / prod(sorted(lengths)[1:])) ** 0.5
    rows, depth, columns = (max(round(length * scale), 1) for length in lengths)
    inputs = [draw.input("f", (*batch, rows, depth)), draw.input("f", (*batch, depth, columns))]
    return Call(_function("matmul"), inputs, 2 * prod(batch) * rows * depth * columns)


@_recipe(FUNCTIONS, "linalg.cholesky linalg.inv linalg.solve linalg.slogdet")
def _factorisation(name: str, draw: Draw) -> Call:
    side = max(round((draw.size / 4) ** draw.uniform(0.1, 0.5)), 2)
    count = max(draw.size // 4 // side**2, 1)
    noise = draw.between(None, None, "float32", (count, side, side), is_dense=True)

    def positive_definite(xp: Any, pool: Any) -> Any:
        x = noise.view(xp, pool)
        return (x + x.mT) * (0.1 / side**0.5) + 2 * xp.eye(side, dtype=x.dtype)

    inputs = [noise._replace(view=positive_definite)]
    if name == "linalg.solve":
        inputs.append(draw.between(None, None, "float32", (count, side, 3), is_dense=False))
    return Call(_function(name), inputs, count * side**3)


@_recipe(LAYERS, "relu relu6 leaky_relu elu selu gelu silu mish softplus hardswish logsigmoid")
def _activation(name: str, draw: Draw) -> Call:
    return Call(_layer(name), [draw.input("f", draw.shape())])


@_recipe(LAYERS, "softmax log_softmax")
def _softmax(name: str, draw: Draw) -> Call:
    shape = draw.shape()
    return Call(_layer(name, draw.axis(shape)), [draw.input("f", shape)])


@_recipe(LAYERS, "layer_norm rms_norm")
def _row_norm(name: str, draw: Draw) -> Call:
    width = min(draw.choice((48, 200, 384, 1000, 5120)), draw.size)
    shape = (*draw.shape(1, 2, size=draw.size / width), width)

    def run(xp: Any, x: Any, weight: Any) -> Any:
        return getattr(xp.nn.functional, name)(x, (width,), weight, eps=1e-5)

    return Call(run, [draw.input("f", shape), draw.input("u", (width,), is_dense=True)])


def _images(draw: Draw, size: float | None = None) -> tuple[int, int, int, int]:
    size = size or draw.size
    channels = 4 * max(round(size ** draw.uniform(0.15, 0.35) / 4), 1)
    batch = round((size / channels) ** draw.uniform(0, 0.4))
    side = max((size / channels / batch) ** 0.5, 7)
    return batch, channels, round(side), round(side * draw.uniform(0.9, 1.3))


@_recipe(LAYERS, "batch_norm group_norm")
def _channel_norm(name: str, draw: Draw) -> Call:
    shape = _images(draw)
    inputs = [draw.input("f", shape), *(draw.input("u", shape[1:2], True) for _ in "wb")]

    def run(xp: Any, x: Any, weight: Any, bias: Any) -> Any:
        if name == "group_norm":
            return xp.nn.functional.group_norm(x, 4, weight, bias)
        return xp.nn.functional.batch_norm(x, None, None, weight, bias, training=True)

    return Call(run, inputs)


@_recipe(LAYERS, "max_pool2d avg_pool2d")
def _pool(name: str, draw: Draw) -> Call:
    size = draw.setting("size", 2, 3, 5)
    run = _layer(name, size, draw.setting("stride", 1, 2), draw.setting("padding", 0, 1))
    return Call(run, [draw.input("f", _images(draw))])


@_recipe(LAYERS, "adaptive_avg_pool2d")
def _adaptive_pool(name: str, draw: Draw) -> Call:
    return Call(_layer(name, draw.setting("to", 1, 3, 7)), [draw.input("f", _images(draw))])


@_recipe(LAYERS, "interpolate")
def _interpolate(name: str, draw: Draw) -> Call:
    run = _layer(name, scale_factor=2, mode=draw.setting("mode", "nearest", "bilinear"))
    return Call(run, [draw.input("f", _images(draw, draw.size / 4))])


@_recipe(LAYERS, "pad")
def _pad(name: str, draw: Draw) -> Call:
    run = _layer(name, (1, 2, 3, 1), draw.setting("mode", "constant", "reflect", "replicate"))
    return Call(run, [draw.input("f", _images(draw))])


@_recipe(LAYERS, "conv2d depthwise conv_transpose2d")
def _convolution(name: str, draw: Draw) -> Call:
    shape = batch, channels, height, width = _images(draw, draw.size / 2)
    size, stride = draw.choice((1, 3, 3, 5)), draw.setting("stride", 1, 1, 2)
    outputs = round(channels * draw.uniform(0.5, 2))
    filters, groups = (outputs, channels, size, size), 1
    if name == "depthwise":
        name, filters, groups = "conv2d", (channels, 1, size, size), channels
    elif name == "conv_transpose2d":
        filters = (channels, outputs, size, size)
    run = _layer(name, stride=stride, padding=size // 2, groups=groups)
    inputs = [draw.input("f", shape), draw.input("f", filters, is_dense=True)]
    steps = batch * height * width / (stride**2 if name == "conv2d" else 1)
    return Call(run, inputs, 2 * steps * prod(filters))


@_recipe(LAYERS, "linear")
def _linear(name: str, draw: Draw) -> Call:
    inputs, outputs = (max(round(draw.size ** draw.uniform(0.25, 0.45)), 1) for _ in "io")
    shape = (*draw.shape(1, 2, size=draw.size / max(inputs, outputs)), inputs)
    parameters = [draw.input("f", each, is_dense=True) for each in ((outputs, inputs), (outputs,))]
    return Call(_layer(name), [draw.input("f", shape), *parameters], 2 * prod(shape) * outputs)


@_recipe(LAYERS, "scaled_dot_product_attention")
def _attention(name: str, draw: Draw) -> Call:
    width, length = draw.choice((32, 64, 80)), round(draw.size ** draw.uniform(0.25, 0.42))
    shape = (*draw.shape(2, size=draw.size / length / max(length, width)), length, width)
    run = _layer(name, is_causal=draw.setting("is_causal", False, True))
    return Call(run, [draw.input("f", shape, True) for _ in "qkv"], 4 * prod(shape) * length)


@_recipe(LAYERS, "embedding")
def _embedding(_: str, draw: Draw) -> Call:
    width = draw.choice((16, 100, 384))
    rows = round((draw.size / width) ** draw.uniform(0.5, 1)) + 2
    tokens = draw.indices(rows, draw.shape(2, size=draw.size / width))
    inputs = [draw.input("f", (rows, width), is_dense=True), tokens]
    return Call(lambda xp, table, tokens: xp.nn.functional.embedding(tokens, table), inputs)


@_recipe(LAYERS, "cross_entropy")
def _cross_entropy(name: str, draw: Draw) -> Call:
    shape = draw.shape(2)
    return Call(_layer(name), [draw.input("f", shape), draw.indices(shape[1], shape[:1])])


@_recipe(LAYERS, "mse_loss binary_cross_entropy_with_logits")
def _paired_loss(name: str, draw: Draw) -> Call:
    shape = draw.shape()
    return Call(_layer(name), [draw.input("f", shape), draw.input("u", shape)])


@lru_cache(4)
def _upstream(xp: Any, shape: tuple[int, ...], dtype: Any) -> Any:
    """Random, since a softmax or a norm keeps simple sums of its result constant."""
    values = np.random.default_rng(1000).standard_normal(shape, np.float32)  # Unlike any input.
    return xp.astype(xp.asarray(values), dtype)


def gradient(call: Call) -> Call:
    """The forward and backward passes of `call`, for each of its real inputs."""
    chosen = [index for index, x in enumerate(call.inputs) if x.dtype.startswith("float")]

    def loss(xp: Any, *inputs: Any) -> Any:
        result = call.run(xp, *inputs)
        return xp.sum(result * _upstream(xp, tuple(result.shape), result.dtype))

    def run(xp: Any, *inputs: Any) -> Any:
        if xp is ct:
            return ct.grad(partial(loss, ct), tuple(chosen))(*inputs)
        leaves = [x.detach().requires_grad_(i in chosen) for i, x in enumerate(inputs)]
        return xp.autograd.grad(loss(xp, *leaves), [leaves[index] for index in chosen])

    return Call(run, call.inputs, 3 * call.flops)


#: The functions whose gradients are timed, beside those of all layers.
DIFFERENTIATED = (
    "add multiply divide pow exp log tanh sqrt abs maximum where sum mean var std max prod "
    "cumulative_sum sort linalg.vector_norm vecdot concat stack roll repeat tile take "
    "take_along_axis mask_read slice_write diff tril matmul batched_matmul linalg.solve "
    "linalg.inv"
)
