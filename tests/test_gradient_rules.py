"""Every gradient rule against finite differences in float64, to the second derivative."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import ACTIVATIONS, DEVICE, laid_out, random_array, shapes

import cltensor as ct
from cltensor import nn
from cltensor._compiler.primitive import Primitive
from cltensor._ops import primitives
from cltensor.nn import functional as F
from cltensor.testing import check_gradients

pytestmark = pytest.mark.skipif(not DEVICE.traits.has_float64, reason="differences need float64")
few = settings(max_examples=max(settings().max_examples // 5, 1))
seeds = st.integers(0, 2**16)


def spaced(shape, seed, low=-2.0, high=2.0):
    """Distinct values on a grid that keeps away from the kinks at whole and half numbers."""
    random, size = np.random.default_rng(seed), int(np.prod(shape))
    grid = np.linspace(low, high, 8 * size + 50) + random.uniform(0, 1e-3)
    grid = grid[np.abs(2 * grid - np.round(2 * grid)) > 0.02]
    return random.choice(grid, size, replace=False).reshape(shape)


def tensors(*sizes, seed=0):
    return [ct.asarray(spaced(shape, seed + n)) for n, shape in enumerate(sizes)]


ANYWHERE = """abs asinh atan ceil conj cos cosh exp expm1 floor imag negative positive real
    reciprocal round sign sin sinh square tanh trunc"""
DOMAINS = {
    **dict.fromkeys(ANYWHERE.split(), (-2, 2)),
    **dict.fromkeys(["acos", "asin", "atanh", "tan"], (-0.9, 0.9)),
    **dict.fromkeys(["log", "log10", "log1p", "log2", "sqrt"], (0.2, 3)),
    "acosh": (1.2, 4),
}
BINARY = "add atan2 copysign divide hypot logaddexp maximum minimum multiply subtract".split()


def test_every_primitive_with_an_inexact_result_has_a_rule():
    records = [x for x in vars(primitives).values() if isinstance(x, Primitive)]
    inexact = [x for x in records if x.result != "bool" and x.code_for("f")]
    assert len(inexact) > 40
    assert [x.name for x in inexact if x.gradients is None] == []


@pytest.mark.parametrize("name", DOMAINS)
@few
@given(shape=shapes(max_dims=2, max_side=3), seed=seeds, data=st.data())
def test_unary(name, shape, seed, data):
    x = data.draw(laid_out(spaced(shape, seed, *DOMAINS[name])))
    check_gradients(getattr(ct, name), x, order=2)


@pytest.mark.parametrize("name", BINARY)
@few
@given(pair=hnp.mutually_broadcastable_shapes(num_shapes=2, max_side=3, max_dims=3), seed=seeds)
def test_binary_with_broadcasting(name, pair, seed):
    sizes = [int(np.prod(shape)) for shape in pair.input_shapes]
    values = np.split(spaced((sum(sizes),), seed), sizes[:1])
    a, b = (ct.asarray(x.reshape(s)) for x, s in zip(values, pair.input_shapes, strict=True))
    check_gradients(getattr(ct, name), a, b, order=2)


@pytest.mark.parametrize("exponent", [2, 3, -1, 0.5, 1.5, -0.5, -1.5, 0, 1, 2.7, -4])
def test_powers(exponent):
    check_gradients(lambda x: x**exponent, ct.asarray(spaced((4,), 0, 0.3, 2)), order=2)


NOT_ANALYTIC = ["abs", "conj", "imag", "real", "sign"]
ANALYTIC = """acos acosh asin asinh atan atanh cos cosh exp expm1 log log10 log1p log2 reciprocal
    sin sinh sqrt square tan tanh prod sum var cumulative_prod""".split()


@pytest.mark.parametrize("name", NOT_ANALYTIC + ANALYTIC)
def test_through_complex_values(name):
    def function(a, b):
        result = getattr(ct, name)(a + 1j * b) * (0.3 - 0.8j)
        return ct.real(result), ct.imag(result)

    check_gradients(function, *tensors((3,), (3,)), order=2 if name in NOT_ANALYTIC else 1)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "max", "min", "var", "std"])
@few
@given(shape=shapes(1, 3, 2, 3), seed=seeds, keepdims=st.booleans(), data=st.data())
def test_reductions(name, shape, seed, keepdims, data):
    axis = data.draw(st.none() | hnp.valid_tuple_axes(len(shape), min_size=1))
    x = data.draw(laid_out(spaced(shape, seed)))
    check_gradients(lambda x: getattr(ct, name)(x, axis=axis, keepdims=keepdims), x, order=2)


@pytest.mark.parametrize("function", [ct.cumulative_sum, ct.cumulative_prod])
@few
@given(shape=shapes(1, 2, 0, 6), seed=seeds, initial=st.booleans(), data=st.data())
def test_running_totals(function, shape, seed, initial, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    x = data.draw(laid_out(spaced(shape, seed)))
    check_gradients(lambda x: function(x, axis=axis, include_initial=initial), x, order=2)


@pytest.mark.parametrize("function", [ct.prod, ct.cumulative_prod])
@pytest.mark.parametrize("values", [[2.0, 0, 3, 4], [0.0, 2, 0, 5]])
def test_products_with_zeros(function, values):
    check_gradients(function, ct.asarray(values), order=2)


@given(shape=shapes(1, 3, 1, 4), seed=seeds, data=st.data())
def test_views(shape, seed, data):
    key = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
    other = data.draw(hnp.basic_indices(shape))
    x = data.draw(laid_out(spaced(shape, seed)))
    check_gradients(lambda x: (x[key] ** 2, ct.sin(x.T), x[other], x[key].T), x, order=2)


@given(shape=shapes(1, 3, 1, 4), seed=seeds, data=st.data())
def test_writes(shape, seed, data):
    key = data.draw(hnp.basic_indices(shape) | hnp.integer_array_indices(shape))
    x = data.draw(laid_out(spaced(shape, seed)))
    part = x[key].shape
    (value,) = tensors(part[data.draw(st.integers(0, len(part))) :], seed=seed + 1)

    def function(x, value):
        before = ct.sin(x)
        x[key] = value * x[key]
        x[key] *= value
        return before * x

    check_gradients(function, x, value, order=2)


def _recurrence(x, w):
    states = ct.zeros((4, 3))
    for t in range(1, 4):
        states[t] = ct.tanh(states[t - 1] @ w + x[t - 1, :3])
    return states


def _overlapping(x, _):
    x[1:] = x[:-1]
    x[:, :3] += x[:, :3].T
    return x * x


def _masked(x, w):
    x[x > 0] = w[0, 0]
    x[x < -1] *= 2
    return x[x != 0] ** 2


def _fused(x, w):
    ones = ct.ones(3)
    return x.batchnorm_fuse(w[0], w[1] ** 2 + ones, gamma=w[2], beta=w[:, 0], bias=w[:, 1])


#: Functions of a (3, 4) and a (3, 3) tensor.
COMPOSITES = {
    "add": lambda x, w: w.add(x[:, :1], w[0], 2.0),
    "concatenate": lambda x, w: x.concatenate(w, x * x, axis=1),
    "concatenate transposed": lambda x, w: ct.concat([x.T, w.T]) ** 2,
    "batchnorm_fuse": _fused,
    "matmul": lambda x, w: (w @ x, x.T @ w.T, w[0] @ x, x @ x[0], w[0] @ w[1]),
    "batched matmul": lambda x, w: (x.T[:, None] @ w, w @ ct.stack([x, -x]), w[:, None] @ x[None]),
    "tensordot": lambda x, w: (ct.tensordot(w, x, axes=1), ct.vecdot(x[:, :3], w)),
    "pow": lambda x, w: (ct.abs(w) ** x[:, 1:], 2.5**x, ct.pow(-ct.abs(x), ct.asarray(3.0))),
    "remainder": lambda x, w: (x % 0.37, x[:, :3] % w, x // 0.37 * x),
    "clip": lambda x, w: (ct.clip(x, -1, 1), ct.clip(w, x[:, :1] - 1, x[:, 1:2] + 3)),
    "where": lambda x, w: (ct.where(w > 0, x[:, 1:], w * w), ct.where(x > 0, 1.0, x)),
    "nextafter": lambda x, w: ct.nextafter(x, 5.0) ** 2,
    "broadcast": lambda x, w: (ct.broadcast_to(x[:, None], (2, 3, 5, 4)), *ct.meshgrid(x[0], w[0])),
    "reshape": lambda x, w: (ct.reshape(x.T, (-1,)) ** 2, ct.reshape(x[:, ::2], (2, 3))),
    "flip and roll": lambda x, w: ct.flip(x) * ct.roll(x, (1, -2), axis=(0, 1)) * ct.roll(x, 5),
    "stack": lambda x, w: ct.stack(ct.unstack(x * x, axis=1)[::2]),
    "tile": lambda x, w: ct.tile(x, (2, 1, 2)) ** 2,
    "repeat": lambda x, w: (ct.repeat(x, 2, axis=1), ct.repeat(x, ct.asarray([2, 0, 3]), axis=0)),
    "triangles": lambda x, w: ct.tril(x) * ct.triu(x, k=-1),
    "diff": lambda x, w: ct.diff(x, n=2, prepend=w) ** 2,
    "sort": lambda x, w: (ct.sort(x, axis=0) * x, ct.sort(w, descending=True)),
    "unique": lambda x, w: ct.unique_values(x) ** 2,
    "take": lambda x, w: ct.take(x, ct.asarray([3, 0, -1, 3]), axis=1) ** 2,
    "take_along_axis": lambda x, w: ct.take_along_axis(x, ct.argsort(w), axis=1) ** 2,
    "index arrays": lambda x, w: (x[[0, 0, 2], [1, 1, 3]] ** 2, x.T[::-1][ct.asarray([1, 1])]),
    "creation": lambda x, w: (ct.asarray([x[0, 0], w[1, 1]]) ** 2, ct.asarray(x, copy=True)),
    "masks": _masked,
    "overlapping writes": _overlapping,
    "recurrence": _recurrence,
}


@pytest.mark.parametrize("name", COMPOSITES)
def test_composites(name):
    check_gradients(COMPOSITES[name], *tensors((3, 4), (3, 3)), order=2)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_methods_with_activations(activation):
    def function(x, w, b):
        return x.matmul(w, bias=b, activation=activation), x.add(b, x, x, activation=activation)

    check_gradients(function, *tensors((2, 3), (3, 3), (3,)), order=2)


def _attending():
    layer = nn.MultiheadAttention(4, 2, batch_first=True)
    hidden = ct.asarray([[False, False, True], [False] * 3])
    return layer, lambda x: layer(x, x, x, key_padding_mask=hidden)


def _looking_up():
    layer = nn.Embedding(5, 3)
    return layer, lambda _: layer(ct.asarray([[4, 0], [4, 2]])) ** 2


IMAGES, ROWS = (2, 4, 5, 3), (2, 3, 4)
PLAIN = """ELU GELU GLU SELU Hardsigmoid Hardswish Hardtanh LeakyReLU LogSigmoid LogSoftmax Mish
    PReLU ReLU ReLU6 Sigmoid SiLU Softmax Softplus SwiGLU Tanh Identity Flatten""".split()
LAYERS = {
    **{name: (getattr(nn, name), ROWS) for name in PLAIN},
    "tanh GELU": (lambda: nn.GELU("tanh"), ROWS),
    "PReLU by channel": (lambda: nn.PReLU(4), IMAGES),
    "Softmax with beta": (lambda: nn.Softmax(1, beta=-0.7), ROWS),
    "Linear": (lambda: nn.Linear(4, 3), ROWS),
    "Embedding": (_looking_up, ()),
    "Conv1d": (lambda: nn.Conv1d(3, 2, 2, padding=1), ROWS),
    "Conv2d": (lambda: nn.Conv2d(4, 2, 3, stride=2, padding=1), IMAGES),
    "ConvTranspose2d": (lambda: nn.ConvTranspose2d(4, 2, 3, stride=2), IMAGES),
    "MaxPool2d": (lambda: nn.MaxPool2d(2, 1), IMAGES),
    "AvgPool2d": (lambda: nn.AvgPool2d(3, 2, 1), IMAGES),
    "AdaptiveAvgPool2d": (lambda: nn.AdaptiveAvgPool2d(2), IMAGES),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(3), ROWS),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(4), IMAGES),
    "BatchNorm2d in eval mode": (lambda: nn.BatchNorm2d(4).eval(), IMAGES),
    "BatchNorm2d without weights": (lambda: nn.BatchNorm2d(3, affine=False, layout="NHWC"), IMAGES),
    "GroupNorm": (lambda: nn.GroupNorm(2, 4), IMAGES),
    "LayerNorm": (lambda: nn.LayerNorm((3, 4)), ROWS),
    "RMSNorm": (lambda: nn.RMSNorm(4), ROWS),
    "MultiheadAttention": (_attending, ROWS),
    "nearest": (lambda: nn.Upsample(size=(7, 2)), IMAGES),
    "bilinear": (lambda: nn.Upsample(scale_factor=1.5, mode="bilinear"), IMAGES),
    **{
        f"{mode} Pad": (lambda mode=mode: nn.Pad((1, 2, 2, -1), mode), IMAGES)
        for mode in ("constant", "reflect", "replicate", "circular")
    },
}


@pytest.mark.parametrize("name", LAYERS)
def test_layers(name):
    build, shape = LAYERS[name]
    layer = build()
    layer, forward = layer if isinstance(layer, tuple) else (layer, layer)
    parameters = list(layer.to(ct.float64).parameters())

    def function(x, values):
        for parameter, value in zip(parameters, values, strict=True):
            parameter[...] = value
        return forward(x)

    x = ct.asarray(spaced(shape, 0, -4, 7))
    check_gradients(function, x, tensors(*[p.shape for p in parameters], seed=1), order=2)


def test_dropout():
    def function(x):
        return F.dropout(x * x, 0.4, generator=ct.random.default_rng(0))

    check_gradients(function, *tensors((3, 4)), order=2)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction):
    classes = ct.asarray(random_array((2, 4), ct.uint8) % 3)

    def function(x, target, weight):
        options = {"reduction": reduction, "label_smoothing": 0.1, "weight": weight**2}
        return (
            F.mse_loss(x, target, reduction=reduction),
            F.binary_cross_entropy_with_logits(x, target, x[0], reduction=reduction),
            F.cross_entropy(x, target, **options),
            F.cross_entropy(x, classes, ignore_index=1, **options),
        )

    check_gradients(function, *tensors(ROWS, ROWS, (3,)), order=2)
