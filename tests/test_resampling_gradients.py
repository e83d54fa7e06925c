"""The gradients of padding and resizing, which have loops of their own."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cltensor as ct
from cltensor.nn import functional
from cltensor.testing import assert_allclose, check_gradients

lengths = st.tuples(st.integers(1, 9), st.integers(1, 9))


def assert_is_transposed(function, lengths, device, is_channels_last=False):
    """`function` is linear, so its images of all unit inputs are its matrix."""
    size = lengths[0] * lengths[1]
    units = ct.reshape(ct.eye(size, dtype=ct.float32, device=device), (size, 1, *lengths))
    images = function(units).numpy()[:, 0]
    upstream = np.random.default_rng(0).standard_normal((2, 3, *images.shape[1:]), np.float32)
    x = ct.ones((2, *lengths, 3), dtype=ct.float32, device=device).transpose(0, 3, 1, 2)
    gradient = ct.grad(lambda x: ct.sum(function(x) * upstream))(x if is_channels_last else x + 0)
    expected = np.einsum("ncij,sij->ncs", upstream, images, dtype=np.float64)
    assert_allclose(gradient, expected.reshape(x.shape).astype(np.float32), rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@given(lengths=lengths, data=st.data(), is_last=st.booleans())
def test_padding(device, mode, lengths, data, is_last):
    widths = []
    for length in reversed(lengths):
        crop = (length - 1) // 2
        widest = {"reflect": length - 1, "circular": length - crop}.get(mode, 70)
        widths += [data.draw(st.integers(-crop, widest)) for _ in range(2)]
    assert_is_transposed(lambda x: functional.pad(x, widths, mode), lengths, device, is_last)


@pytest.mark.parametrize(
    "options",
    [
        {"mode": "nearest"},
        {"mode": "nearest-exact"},
        {"mode": "bilinear"},
        {"mode": "bilinear", "align_corners": True},
    ],
    ids=str,
)
@given(lengths=lengths, size=st.tuples(st.integers(1, 40), st.integers(1, 40)))
def test_resizing(device, options, lengths, size):
    assert_is_transposed(lambda x: functional.interpolate(x, size, **options), lengths, device)


@given(lengths=lengths, size=lengths, is_last=st.booleans())
def test_adaptive_pooling(device, lengths, size, is_last):
    assert_is_transposed(
        lambda x: functional.adaptive_avg_pool2d(x, size), lengths, device, is_last
    )


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_no_gradient_is_lost_where_float32_cannot_count_the_pixels(mode):
    def total(x):
        return ct.sum(functional.interpolate(x, 2**24 + 5000, mode=mode))

    gradient = ct.grad(total)(ct.ones((1, 1, 5_000_011), dtype=ct.float32))
    assert gradient.numpy().sum(dtype=np.float64) == pytest.approx(2**24 + 5000, abs=1)


def test_second_derivatives():
    def function(x):
        padded = functional.pad(x, (1, 2, 0, 1), "reflect")
        resized = functional.interpolate(ct.sin(padded), scale_factor=1.7, mode="bilinear")
        return functional.adaptive_avg_pool2d(resized**2, 3) ** 2

    check_gradients(function, ct.asarray(np.random.default_rng(0).random((1, 2, 3, 4))), order=2)
