"""Activations, norms, lookups, dropout and attention, against their formulas in NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ACTIVATIONS,
    FLOATS,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    small_integers,
    widened,
)

import cltensor as ct
from cltensor.nn import functional
from cltensor.nn._functions import attention

floats = st.sampled_from(FLOATS)


def assert_rounded_once(result, expected, dtype, steps, scale=None):
    """Within `steps` roundings of values up to `scale`, in at least float32, and one to `dtype`."""
    scale = np.max(abs(expected), initial=1) if scale is None else scale
    computing = steps * np.finfo(np.result_type(dtype, np.float32)).eps * scale
    rounding = np.finfo(dtype).eps / 2 * abs(expected) + float(np.finfo(dtype).smallest_subnormal)
    assert_close(result, expected, computing + rounding, dtype)


def sigmoid(x):
    return np.exp(-np.logaddexp(0, -x))


def elu(x, alpha):
    return np.where(x > 0, x, alpha * np.expm1(x))


FORMULAS = [
    *[(getattr(functional, n), (), ACTIVATIONS[n]) for n in ("relu", "relu6", "tanh", "gelu")],
    (functional.sigmoid, (), sigmoid),
    (functional.silu, (), lambda x: x * sigmoid(x)),
    (functional.leaky_relu, (0.3,), lambda x: np.where(x > 0, x, 0.3 * x)),
    (functional.elu, (0.7,), lambda x: elu(x, 0.7)),
    (functional.selu, (), lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772)),
    (
        functional.gelu,
        ("tanh",),
        lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    ),
    (functional.mish, (), lambda x: x * np.tanh(np.logaddexp(0, x))),
    (functional.logsigmoid, (), lambda x: -np.logaddexp(0, -x)),
    (functional.softplus, (2, 9), lambda x: np.where(2 * x > 9, x, np.logaddexp(0, 2 * x) / 2)),
    (functional.hardtanh, (-0.3, 2), lambda x: np.clip(x, -0.3, 2)),
    (functional.hardsigmoid, (), lambda x: np.clip(x + 3, 0, 6) / 6),
    (functional.hardswish, (), lambda x: x * np.clip(x + 3, 0, 6) / 6),
]


@covers(*[function for function, _, _ in FORMULAS])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("case", FORMULAS, ids=lambda case: case[0].__name__)
def test_activations(case, dtype):
    function, arguments, formula = case
    x = np.r_[np.linspace(-12, 12, 601), -1000, -100, 100, 1000, np.nan, -np.inf, np.inf].astype(
        dtype
    )
    with np.errstate(all="ignore"):
        expected = formula(widened(x))
    expected[-2] = 0 if np.isnan(expected[-2]) else expected[-2]  # The limit, not inf * 0.
    scale = np.clip(abs(widened(x)), 1, 1000)
    assert_rounded_once(function(ct.asarray(x), *arguments), expected, dtype, 20, scale)


def test_an_activation_in_place_shows_through_views():
    array = random_array((4, 5, 6), ct.float32)
    for key in (..., slice(1, 3)):
        x, expected = ct.asarray(array), array.copy()
        view = x[key].mT
        assert functional.relu(view, inplace=True) is view
        expected[key] = np.maximum(array[key], 0)
        assert_equal(x, expected)
    with pytest.raises(TypeError, match="cannot be stored as int64"):
        functional.silu(ct.arange(3), inplace=True)


@covers(functional.prelu, functional.glu, functional.swiglu)
@given(st.data(), floats)
def test_slopes_and_gates(data, dtype):
    array, slopes = random_array((3, 4, 5), dtype), random_array(4, dtype, 1)
    x, wide = data.draw(laid_out(array)), widened(array)
    for weight in (slopes, slopes[:1]):
        expected = np.where(array > 0, array, array * weight[:, None])
        assert_equal(functional.prelu(x, ct.asarray(weight)), expected)
    a, b = np.split(wide, 2, 1)
    assert_rounded_once(functional.glu(x, 1), a * sigmoid(b), dtype, 8)
    assert_rounded_once(functional.swiglu(x, dim=1), a * sigmoid(a) * b, dtype, 8)
    assert_rounded_once(functional.swiglu(x[:, :2], x[:, 2:]), a * sigmoid(a) * b, dtype, 8)


@covers(functional.softmax, functional.log_softmax)
@given(
    st.data(), floats, shapes(1, 3), st.sampled_from([1, 0.3, -40, 0]), st.sampled_from([0, 900])
)
def test_softmax(data, dtype, shape, beta, offset):
    x = random_array(shape, dtype) + offset
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    scaled = beta * (widened(x) - offset)
    logs = scaled - np.logaddexp.reduce(scaled, axis, keepdims=True)
    tensor = data.draw(laid_out(x))
    assert_rounded_once(functional.log_softmax(tensor, axis, beta=beta), logs, dtype, 16)
    assert_rounded_once(functional.softmax(tensor, axis, beta=beta), np.exp(logs), dtype, 16)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_softmax_of_one_finite_value(device, dtype):
    x = np.r_[np.full(4095, -np.inf), 0].astype(dtype)
    assert_equal(functional.softmax(ct.asarray(x)), (x == 0).astype(dtype))
    assert_equal(functional.log_softmax(ct.asarray(x)), x)


def standardized(x, axes, eps=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


@covers(functional.layer_norm, functional.rms_norm)
@given(st.data(), floats, shapes(1, 3, min_side=3), st.sampled_from([1, 300]))
def test_layer_norm_and_rms_norm(data, dtype, shape, scale):
    x = random_array(shape, dtype) * scale  # The squares of 300 overflow float16.
    last = shape[-data.draw(st.integers(1, len(shape))) :]
    weight, bias = random_array((2, *last), dtype, 1)
    tensors = [data.draw(laid_out(array)) for array in (x, weight, bias)]
    axes, x = tuple(range(-len(last), 0)), widened(x)
    result = functional.layer_norm(tensors[0], last, *tensors[1:], 0.1)
    assert_rounded_once(result, standardized(x, axes, 0.1) * weight + bias, dtype, 32)
    expected = x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.1) * weight
    assert_rounded_once(functional.rms_norm(tensors[0], last, tensors[1], 0.1), expected, dtype, 32)


@covers(functional.group_norm)
@given(
    st.data(), floats, st.sampled_from([1, 2, 6]), st.sampled_from([(7,), (3, 5)]), st.booleans()
)
def test_group_norm(data, dtype, groups, size, is_last):
    x, (weight, bias) = random_array((2, 6, *size), dtype), random_array((2, 6), dtype, 1)
    expected = standardized(widened(x).reshape(2, groups, -1), 2).reshape(x.shape)
    expected = np.moveaxis(expected, 1, -1) * weight + bias
    x, expected = (
        (np.moveaxis(x, 1, -1), expected) if is_last else (x, np.moveaxis(expected, -1, 1))
    )
    tensor, *parameters = (data.draw(laid_out(array)) for array in (x, weight, bias))
    result = functional.group_norm(
        tensor, groups, *parameters, layout="NHWC" if is_last else "NCHW"
    )
    assert_rounded_once(result, expected, dtype, 32)


@covers(functional.batch_norm)
@given(st.data(), floats, st.sampled_from([(), (5,), (3, 4)]), st.booleans(), st.booleans())
def test_batch_norm(data, dtype, size, is_last, training):
    x = random_array((6, *size, 3), dtype)
    vectors = mean, var, weight, bias = abs(random_array((4, 3), dtype, 1)) + 0.5
    tensor = data.draw(laid_out(x if is_last else np.moveaxis(x, -1, 1)))
    state = [ct.asarray(vector) for vector in vectors]
    layout = "NHWC" if is_last else "NCHW"
    result = functional.batch_norm(tensor, *state, training, 0.25, layout=layout)
    x, mean, var, axes = widened(x), widened(mean), widened(var), tuple(range(x.ndim - 1))
    normal = standardized(x, axes) if training else (x - mean) / np.sqrt(var + 1e-5)
    result = result if is_last else ct.moveaxis(result, 1, -1)
    assert_rounded_once(result, normal * weight + bias, dtype, 32)
    share = 0.25 * training
    assert_rounded_once(state[0], mean + share * (x.mean(axes) - mean), dtype, 16)
    assert_rounded_once(state[1], var + share * (x.var(axes, ddof=1) - var), dtype, 16)


@pytest.mark.parametrize("dtype", [ct.float32, ct.float16], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda x, _: functional.softmax(x, beta=2),
        lambda x, _: functional.log_softmax(x.mT, -2),
        lambda x, w: functional.layer_norm(x, 256, w, w),
        lambda x, w: functional.rms_norm(x, 256, w),
        # Small, since a CPU is faster with two launches for a large one.
        lambda x, w: functional.group_norm(x[:1], 4, w[:32], w[:32]),
        lambda x, _: functional.interpolate(x[None], (50, 300)) + 1,
    ],
    ids=["softmax", "log_softmax", "layer_norm", "rms_norm", "group_norm", "interpolate"],
)
def test_one_launch(device, function, dtype):
    x, weight = ct.asarray(random_array((8, 32, 256), dtype)), ct.asarray(random_array(256, dtype))
    with ct.profile() as counts:
        ct.evaluate(function(x, weight))
    assert counts.launches == 1


@covers(functional.linear)
@given(st.data(), floats, shapes(1, 3))
def test_linear(data, dtype, shape):
    x, weight = small_integers(shape, dtype), small_integers((5, shape[-1]), dtype, 1)
    bias = small_integers(5, dtype, 2)
    result = functional.linear(
        *[data.draw(laid_out(a)) for a in (x, weight, bias)], activation="relu"
    )
    assert_equal(result, np.maximum(x @ weight.T + bias, 0))


@covers(functional.embedding)
@pytest.mark.parametrize("dtype", [ct.int64, ct.int8, ct.uint16], ids=str)
def test_embedding(dtype):
    table, indices = random_array((300, 4), ct.float32), np.array([[0, 9], [127, 9]], dtype)
    assert_equal(functional.embedding(ct.asarray(indices), ct.asarray(table)), table[indices])
    for bad in {-1, 300} - ({300} if dtype == ct.int8 else set()):
        wrong = ct.asarray(np.array([1, bad]).astype(dtype))
        with pytest.raises(IndexError, match=r"embedding.* 300"):
            functional.embedding(wrong, ct.asarray(table)).numpy()


@covers(functional.dropout)
@pytest.mark.parametrize("dtype", [ct.float32, ct.float16], ids=str)
def test_dropout(dtype):
    x = ct.full((200, 500), 3, dtype=dtype)
    first, again, transposed = (
        functional.dropout(tensor, 0.25, generator=ct.random.default_rng(1)).numpy()
        for tensor in (x, x, ct.full((500, 200), 3, dtype=dtype).T)
    )
    assert set(np.unique(first)) == {0, 4} and first.dtype == dtype
    assert abs((first == 0).mean() - 0.25) < 5 * math.sqrt(0.25 * 0.75 / first.size)
    assert np.array_equal(first, again) and np.array_equal(first, transposed)
    assert not ct.all(functional.dropout(x) == functional.dropout(x))
    assert functional.dropout(x, training=False) is x
    assert_equal(functional.dropout(x, 1), np.zeros(x.shape, dtype))


def attend(q, k, v, added, scale):
    powers = np.exp(widened(q) @ widened(k).mT * scale + added)
    return powers / np.maximum(powers.sum(-1, keepdims=True), 1e-300) @ widened(v)


@covers(functional.scaled_dot_product_attention)
@given(
    st.data(),
    floats,
    st.sampled_from([None, "boolean", "added"]),
    st.booleans(),
    st.sampled_from([1, 2, 4]),
    st.sampled_from([1, 150, 10**6]),
)
def test_attention(data, dtype, kind, is_causal, heads, most_scores):
    queries, keys = data.draw(st.sampled_from([(5, 7), (7, 3), (1, 6), (2, 0), (0, 2)]))
    q = random_array((2, 4, queries, 6), dtype)
    k, v = random_array((2, heads, keys, 6), dtype, 1), random_array((heads, keys, 3), dtype, 2)
    mask, added = None, np.zeros((queries, keys))
    if kind == "boolean":
        mask = random_array((4, queries, keys), ct.bool)
        mask[0] = False
        added = np.where(mask, 0, -np.inf)
    elif kind == "added":
        added = mask = random_array((2, 1, 1, keys), dtype, 3)
    if is_causal:
        added = added + np.where(np.tri(queries, keys), 0, -np.inf)
    scale = data.draw(st.sampled_from([None, -0.25]))
    tensors = [None if x is None else data.draw(laid_out(x)) for x in (q, k, v, mask)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(attention, "MOST_SCORES", most_scores)
        result = functional.scaled_dot_product_attention(*tensors, 0, is_causal, scale, heads == 2)
    k, v = (x.repeat(4 // heads, -3) for x in (k, v))
    assert_rounded_once(result, attend(q, k, v, added, scale or 6**-0.5), dtype, 32)


def test_attention_holds_a_chunk_of_scores_at_a_time(monkeypatch):
    monkeypatch.setattr(attention, "MOST_SCORES", 1 << 17)
    array = random_array((2048, 8), ct.float32)
    x = ct.asarray(array)
    before = ct.memory_stats(reset_peak=True).active
    result = functional.scaled_dot_product_attention(x, x, x)
    ct.evaluate(result)
    assert ct.memory_stats().peak - before < 2048 * 2048 * 4 / 4
    assert_rounded_once(result, attend(array, array, array, 0, 8**-0.5), ct.float32, 2048**0.5)


def test_attention_drops_weights():
    x, values = ct.zeros((64, 4), dtype=ct.float32), ct.eye(64, dtype=ct.float32)
    result = functional.scaled_dot_product_attention(x, x, values, dropout_p=0.5)
    assert set(np.unique(result.numpy())) == {0, 2 / 64}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("softmax", [[2, 3], 2], "axis 2"),
        ("glu", [[2, 3]], "even length"),
        ("gelu", [[2], "erf"], "'erf'"),
        ("prelu", [[2, 3], [2]], "one for each channel"),
        ("hardtanh", [[2], 1, 0], "must not exceed"),
        ("linear", [[2, 3], [3, 2]], r"\(2, 3\) and the weight \(3, 2\)"),
        ("dropout", [[2], 1.5], "from 0 to 1"),
        ("layer_norm", [[2, 3], 2], r"must end with normalized_shape \(2,\)"),
        ("layer_norm", [[2, 3], 3, [1]], r"weight has shape \(1,\)"),
        ("rms_norm", [[2, 3], 3, None, -1], "eps"),
        ("group_norm", [[2, 3], 2], "3 channels cannot be split into 2"),
        ("batch_norm", [[2, 3], None, None], "unless it is training"),
        ("batch_norm", [[1, 3], [3], [3], None, None, True], "more than one value"),
        ("batch_norm", [[2, 3], [2], [3]], r"running_mean has shape \(2,\)"),
        ("scaled_dot_product_attention", [[2, 3], [2, 4], [2, 4]], r"\(..., L, E\)"),
        ("scaled_dot_product_attention", [[4, 2, 3], [2, 2, 3], [2, 2, 3]], "do not broadcast"),
        ("scaled_dot_product_attention", [[2, 3]] * 4, r"must broadcast to \(2, 2\)"),
    ],
)
def test_bad_arguments_are_explained(name, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(functional, name)(*[ct.zeros(x) if isinstance(x, list) else x for x in arguments])
