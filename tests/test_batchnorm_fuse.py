"""`Tensor.batchnorm_fuse`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    FLOATS,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    widened,
)

import cltensor as ct

OPTIONAL = ("gamma", "beta", "bias")


def statistics(channels, dtype, optional=OPTIONAL):
    names = ("mean", "var", *optional)
    vectors = {name: random_array((channels,), dtype, seed) for seed, name in enumerate(names, 1)}
    return vectors | {"var": np.abs(vectors["var"])}


def on_device(vectors):
    return {name: ct.asarray(vector) for name, vector in vectors.items()}


def assert_fused(results, weight, vectors, axis=0, epsilon=1e-5):
    """Within the roundings of the formula in at least float32, and one to the weight's dtype."""
    wide = {"gamma": 1, "beta": 0, "bias": 0} | {k: widened(v) for k, v in vectors.items()}
    with np.errstate(all="ignore"):
        scale = wide["gamma"] / np.sqrt(wide["var"] + epsilon)
        scaled = np.moveaxis(np.moveaxis(weight, axis, -1) * scale, -1, axis)
        shifted = (wide["bias"] - wide["mean"]) * scale
        storage = np.finfo(weight.dtype)
        # Without correct rounding, OpenCL allows a square root 3 ulp and a division 2.5.
        slack = 8 * np.finfo(np.result_type(weight, np.float32)).eps
        for result, term, offset in zip(results, (scaled, shifted), (0, wide["beta"]), strict=True):
            bound = slack * np.abs(term) + storage.eps / 2 * np.abs(term + offset)
            assert_close(result, term + offset, bound + storage.smallest_subnormal, weight.dtype)


@covers(ct.Tensor.batchnorm_fuse)
@given(
    data=st.data(),
    dtype=st.sampled_from(FLOATS),
    shape=shapes(min_dims=1),
    optional=st.sets(st.sampled_from(OPTIONAL)).map(sorted),
    epsilon=st.sampled_from([1e-5, 1e-3, 0]),
    inplace=st.booleans(),
)
def test_the_formula(data, dtype, shape, optional, epsilon, inplace):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    array, vectors = random_array(shape, dtype), statistics(shape[axis], dtype, optional)
    weight = data.draw(laid_out(array))
    tensors = {name: data.draw(laid_out(vector)) for name, vector in vectors.items()}
    results = weight.batchnorm_fuse(**tensors, epsilon=epsilon, axis=axis, inplace=inplace)
    assert_fused(results, array, vectors, axis, epsilon)
    assert (results[0] is weight) == inplace
    assert (results[1] is tensors.get("bias")) == (inplace and "bias" in optional)
    for name, tensor in (tensors | {"weight": weight}).items():
        if not any(tensor is result for result in results):
            assert_equal(tensor, vectors.get(name, array))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((128, 64, 3, 3), 0), ((3, 3, 64, 128), -1), ((96, 1, 3, 3), 0), ((100, 77), 0), ((77, 9), 1)],
    ids=["channels_first", "channels_last", "depthwise", "linear", "transposed_linear"],
)
def test_layer_weights(device, shape, axis, dtype):
    array, vectors = random_array(shape, dtype), statistics(shape[axis], dtype)
    weight, tensors = ct.asarray(array), on_device(vectors)
    with ct.profile() as counts:
        results = weight.batchnorm_fuse(**tensors, axis=axis)
        ct.evaluate(*results)
    assert counts.launches <= 2 and counts.uploads == counts.downloads == 0
    assert_fused(results, array, vectors, axis)


def test_the_fused_layer_equals_the_layer_and_its_batch_norm():
    x, weight = random_array((5, 8), ct.float32), random_array((8, 6), ct.float32, 9)
    vectors = statistics(6, ct.float32)
    fused, offsets = ct.asarray(weight).batchnorm_fuse(**vectors, axis=1)
    mean, var, gamma, beta, bias = map(widened, vectors.values())
    scale = gamma / np.sqrt(var + 1e-5)
    magnitude = (np.abs(x) @ np.abs(weight) + np.abs(bias - mean)) * np.abs(scale) + np.abs(beta)
    expected = (widened(x) @ weight + bias - mean) * scale + beta
    bound = (8 + 8) * np.finfo(np.float32).eps * magnitude
    assert_close(ct.asarray(x).matmul(fused, bias=offsets), expected, bound, ct.float32)


@pytest.mark.parametrize("epsilon", [1e-5, 1e-12])
def test_float16_keeps_tiny_variances_and_epsilon(epsilon):
    # In float16, 1e-5 has two digits, 1e-12 is zero, and the scale that follows is infinite.
    weight = np.full((4, 3), 1e-3, np.float16)
    vectors = {"mean": np.full(4, 1e-3, np.float16), "var": np.float16([0, 6e-8, 1e-6, 6e4])}
    results = ct.asarray(weight).batchnorm_fuse(**on_device(vectors), epsilon=epsilon)
    assert np.isfinite(results[0].numpy()).all()
    assert_fused(results, weight, vectors, epsilon=epsilon)


@pytest.mark.parametrize(
    ("dtype", "others"), [(ct.float16, ct.float32), (ct.complex64, ct.float32)], ids=str
)
def test_results_keep_the_weights_dtype(dtype, others):
    weight, vectors = random_array((5, 4), dtype), statistics(5, others, ("gamma", "beta"))
    assert_fused(ct.asarray(weight).batchnorm_fuse(**on_device(vectors)), weight, vectors)


def test_bad_statistics_spoil_only_their_channels():
    weight, vectors = random_array((6, 4), ct.float32), statistics(6, ct.float32)
    vectors["var"][:4] = np.nan, -1, np.inf, 0
    results = ct.asarray(weight).batchnorm_fuse(**on_device(vectors), epsilon=0)
    assert_fused(results, weight, vectors, epsilon=0)


def test_in_place_writes_through_views_that_share_a_buffer():
    array = np.abs(random_array((300, 303), ct.float32))
    packed = ct.asarray(array)
    columns = {"mean": 0, "var": 1, "bias": 2}
    tensors = {name: packed[:, column] for name, column in columns.items()}
    packed[:, 3:].batchnorm_fuse(**tensors, inplace=True)
    vectors = {name: array[:, column] for name, column in columns.items()}
    assert_fused((packed[:, 3:], packed[:, 2]), array[:, 3:], vectors)
    assert_equal(packed[:, :2], array[:, :2])


def test_mistakes_are_raised_by_the_call_and_change_nothing():
    array, vectors = random_array((4, 3), ct.float32), on_device(statistics(4, ct.float32))
    weight = ct.asarray(array)
    for error, message, change in [
        (ValueError, r"gamma has shape \(3,\).*\(4,\)", {"gamma": ct.zeros(3)}),
        (ValueError, r"mean has shape \(4,\).*\(3,\)", {"axis": 1}),
        (ValueError, "axis 2", {"axis": 2}),
        (ValueError, "epsilon", {"epsilon": -1}),
        (ValueError, "read-only", {"bias": ct.broadcast_to(ct.zeros(1), (4,))}),
        (TypeError, "bias to be a Tensor", {"bias": np.zeros(4, np.float32)}),
    ]:
        with pytest.raises(error, match=message):
            weight.batchnorm_fuse(**(vectors | change), inplace=True)
    assert_equal(weight, array)
    with pytest.raises(TypeError, match="floating-point"):
        ct.zeros((4, 3), dtype=ct.int32).batchnorm_fuse(**vectors)
