"""The gradients of convolutions and pools: exactly on small integers, and by finite differences."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DEVICE, assert_equal, laid_out, random_array, small_integers
from test_nn_spatial import call, layouts, margins, paddings, pairs, row, windows

import cltensor as ct
from cltensor._compiler.matmul import selection
from cltensor.nn import functional
from cltensor.testing import check_gradients

needs_float64 = pytest.mark.skipif(not DEVICE.traits.has_float64, reason="the device lacks float64")
#: Each example builds several kernels.
fewer_examples = settings(max_examples=settings().max_examples // 2)


def pulled_back(function, upstream, *arguments):
    """The gradient of every argument, if that of the result is `upstream`."""
    weights = ct.asarray(upstream)
    tensors = [ct.asarray(x) for x in arguments]
    return ct.grad(lambda tensors: ct.sum(function(*tensors) * weights))(tensors)


def tap_positions(shape, size, stride, padding, dilation):
    """(N, C, oh, ow, kh, kw): the flat position under each tap, or -1 in the padding."""
    extents = [d * (k - 1) + 1 for k, d in zip(size, dilation, strict=True)]
    borders = [(0, 0), (0, 0), *margins(padding, shape[2:], extents, stride)]
    numbered = np.pad(np.arange(np.prod(shape)).reshape(shape), borders, constant_values=-1)
    return windows(numbered, size, stride, dilation)


def summed_back(shape, positions, values):
    return np.bincount(positions.ravel() + 1, values.ravel(), np.prod(shape) + 1)[1:].reshape(shape)


def convolution_gradients(x, weight, stride, padding, dilation, groups):
    """An upstream gradient, and from it those of `x` and `weight`."""
    positions = tap_positions(x.shape, weight.shape[2:], stride, padding, dilation)
    patches = np.append(np.float64(x), 0)[positions]
    upstream = small_integers((len(x), len(weight), *positions.shape[2:4]), x.dtype, 2)
    parts = np.split(np.float64(upstream), groups, 1)
    of_patches, of_weight = (
        [np.einsum(terms, *pair, optimize=True) for pair in zip(parts, others, strict=True)]
        for terms, others in [
            ("nohw,ocij->nchwij", np.split(np.float64(weight), groups)),
            ("nohw,nchwij->ocij", np.split(patches, groups, 1)),
        ]
    )
    of_x = summed_back(x.shape, positions, np.concatenate(of_patches, 1))
    return upstream, of_x.astype(x.dtype), np.concatenate(of_weight).astype(x.dtype)


@fewer_examples
@given(st.data(), layouts, pairs(1, 3), pairs(1, 3), paddings, pairs(1, 2), pairs(1, 3))
def test_conv2d(device, data, layout, size, stride, padding, dilation, channels):
    groups, batch = data.draw(pairs(1, 3))
    x = small_integers((batch, groups * channels[0], *data.draw(pairs(5, 9))), ct.float32)
    weight = small_integers((groups * channels[1], channels[0], *size), ct.float32, 1)
    options = (stride, padding, dilation, groups)
    upstream, *expected = convolution_gradients(x, weight, *options)
    found = pulled_back(
        lambda *tensors: call(functional.conv2d, layout, *tensors, *options),
        upstream,
        *[data.draw(laid_out(array)) for array in (x, weight)],
        small_integers(len(weight), ct.float32),
    )
    for got, wanted in zip(found, [*expected, upstream.sum((0, 2, 3))], strict=True):
        assert_equal(got, wanted)


@pytest.mark.parametrize(
    ("dtype", "channels", "outputs", "size", "stride", "groups", "width"),
    [
        (ct.float32, 64, 136, 3, 1, 1, 24),
        (ct.float32, 64, 60, 3, 1, 1, 301),  # Enough for Hopper's tall tiles.
        (ct.float32, 3, 40, 7, 2, 1, 27),
        (ct.float16, 72, 48, 3, 2, 2, 29),
        (ct.float16, 128, 40, 2, 1, 2, 21),
        (ct.float32, 32, 64, 1, 2, 1, 24),
        (ct.float32, 48, 48, 3, 2, 48, 23),
        (ct.float16, 10, 20, 5, 1, 10, 23),
        (ct.float32, 16, 16, 7, 1, 16, 21),
    ],
    ids=str,
)
def test_convolutions_of_several_tiles_and_splits_on_every_core(
    device, dtype, channels, outputs, size, stride, groups, width
):
    x = small_integers((3, channels, 19, width), dtype)
    weight = small_integers((outputs, channels // groups, size, size), dtype, 1)
    options = ((stride, stride), size // 2, (1, 1), groups)
    upstream, *expected = convolution_gradients(x, weight, *options)
    cores = selection.cores_for(device.traits, dtype)
    for core in cores if device.traits.kind == "gpu" else cores[:1]:
        with ct.matmul_core(core):
            found = pulled_back(
                lambda *both: functional.conv2d(*both, None, *options), upstream, x, weight
            )
            for got, wanted in zip(found, expected, strict=True):
                assert_equal(got, wanted)


@needs_float64
@pytest.mark.parametrize(
    ("function", "weight", "options"),
    [
        (functional.conv2d, (6, 2, 3, 2), {"stride": (2, 1), "groups": 2, "activation": "tanh"}),
        (functional.conv2d, (8, 1, 2, 2), {"padding": 1, "groups": 4}),
        (functional.conv_transpose2d, (4, 3, 2, 2), {"stride": 2, "activation": "silu"}),
        (functional.conv_transpose2d, (4, 3, 3, 1), {"stride": (4, 2), "dilation": 2, "groups": 2}),
    ],
    ids=["grouped", "depthwise", "even phases", "uneven phases"],
)
def test_second_derivatives_of_convolutions(function, weight, options):
    outputs = weight[0] if function is functional.conv2d else weight[1] * options.get("groups", 1)
    shapes = [(2, 4, 5, 4), weight, outputs]
    arguments = [random_array(shape, ct.float64, seed) / 2 for seed, shape in enumerate(shapes)]
    check_gradients(lambda *tensors: function(*tensors, **options), *arguments, order=2)


def test_a_strided_gradient_does_not_multiply_by_absent_taps(device):
    weight = np.float32([[[[np.inf, 1, 2]]]])
    found = pulled_back(
        lambda x: functional.conv2d(x, ct.asarray(weight), stride=2), row(1, 1), row(*range(5))
    )
    assert_equal(found[0][..., :4], row(np.inf, 1, np.inf, 1).numpy())


def test_a_depthwise_gradient_takes_no_pixel_past_the_end_of_a_line(device):
    x = np.ones((1, 16, 1, 6), np.float32)
    x[..., -1] = np.inf
    found = pulled_back(
        lambda *both: functional.conv2d(*both, groups=16),
        np.float32(1),
        x,
        x[..., :2].reshape(16, 1, 1, 2),
    )
    assert_equal(found[1], np.broadcast_to(np.float32([5, np.inf]), (16, 1, 1, 2)))


def test_images_that_need_no_gradient_cost_no_product(device):
    x, weight = (ct.asarray(random_array(s, ct.float32)) for s in [(2, 8, 9, 9), (8, 8, 3, 3)])
    gradient = ct.grad(lambda weight: ct.sum(functional.conv2d(x, weight, stride=2)))
    with ct.profile() as profile:
        ct.evaluate(gradient(weight))
    products = [name for name in profile.kernels.elements() if name.startswith("matmul")]
    assert len([name for name in products if not name.endswith("pack")]) == 1


@fewer_examples
@given(st.data(), layouts, pairs(1, 3), pairs(1, 3), pairs(1, 2), st.sampled_from([1, 5, 32]))
def test_the_first_maximum_of_a_window_gets_its_gradient(
    device, data, layout, size, stride, dilation, channels
):
    dtype = data.draw(st.sampled_from([ct.float32, ct.float16]))
    x = small_integers((2, channels, *data.draw(pairs(5, 9))), dtype)
    padding = data.draw(st.tuples(*[pairs(0, k - 1) for k in size]))
    positions = tap_positions(x.shape, size, stride, padding, dilation)
    positions = positions.reshape(*positions.shape[:4], -1)
    taps = np.append(x, -np.inf)[positions].argmax(-1, keepdims=True)
    upstream = small_integers(positions.shape[:4], dtype, 1)
    (found,) = pulled_back(
        lambda x: call(functional.max_pool2d, layout, x, size, stride, padding, dilation),
        upstream,
        data.draw(laid_out(x)),
    )
    winners = np.take_along_axis(positions, taps, -1)
    assert_equal(found, summed_back(x.shape, winners, upstream).astype(dtype))


def test_nan_wins_a_window_and_padding_never_does(device):
    x = row(-np.inf, -np.inf, 5, np.nan, 7)
    (found,) = pulled_back(lambda x: functional.max_pool2d(x, (1, 3), 2, (0, 1)), row(1, 2, 4), x)
    assert_equal(found, row(1, 0, 0, 6, 0).numpy())


def test_a_window_of_more_taps_than_a_byte_counts(device):
    x = random_array((1, 2, 20, 20), ct.float32)
    (found,) = pulled_back(lambda x: functional.max_pool2d(x, 20), np.float32(1), x)
    assert_equal(found, np.float32(x == x.max((2, 3), keepdims=True)))


@needs_float64
@pytest.mark.parametrize(
    "pool",
    [
        lambda x: functional.max_pool2d(x, (3, 2), 2, (1, 0), (1, 2), ceil_mode=True),
        lambda x: functional.avg_pool2d(x, 3, (2, 4), 1, ceil_mode=True, count_include_pad=False),
        lambda x: functional.adaptive_avg_pool2d(x, (4, 3)),
    ],
    ids=["max", "average", "adaptive"],
)
def test_second_derivatives_of_pools(pool):
    check_gradients(pool, random_array((2, 3, 6, 7), ct.float64), order=2)


def test_the_gradient_of_a_pool_takes_in_that_of_its_activation(device):
    x = small_integers((2, 12, 12, 16), ct.float32)
    images = ct.asarray(x)
    gradient = ct.grad(
        lambda x: ct.sum(functional.max_pool2d(functional.relu(x), 1, 2, layout="NHWC"))
    )
    found = gradient(images)
    with ct.profile() as profile:
        ct.evaluate(found)
    assert profile.kernels == {"unpool": 1}
    expected = np.zeros_like(x)
    expected[:, ::2, ::2] = x[:, ::2, ::2] > 0
    assert_equal(found, expected)
