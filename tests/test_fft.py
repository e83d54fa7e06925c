"""`cltensor.fft` against NumPy in higher precision."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    COMPLEX,
    DEVICE,
    FLOATS,
    altered,
    as_gpu,
    assert_close,
    assert_equal,
    covers,
    dense_arrays,
    laid_out,
    random_array,
    shapes,
)

import cltensor as ct

ONE_AXIS = ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"]
MANY_AXES = ["fftn", "ifftn", "rfftn", "irfftn"]
TWO_AXES = ["fft2", "ifft2", "rfft2", "irfft2"]
NORMS = st.sampled_from(["backward", "ortho", "forward"])


def functions(names):
    return [getattr(ct.fft, name) for name in names]


def takes_real(name):
    return name.startswith(("rfft", "ihfft"))


def check(name, array, tensor=None, **options):
    """Compares in norm. A transform's rounding errors add up as a random walk over its stages."""
    got = getattr(ct.fft, name)(ct.asarray(array) if tensor is None else tensor, **options)
    expected = getattr(np.fft, name)(array.astype(np.result_type(array, np.longdouble)), **options)
    dtype = np.result_type(array, np.complex64)
    precision = np.finfo(dtype)
    assert got.dtype == (dtype if expected.dtype.kind == "c" else precision.dtype)
    assert got.shape == expected.shape
    bound = precision.eps * np.sqrt(4 + np.log2(max(expected.size, 1)))
    assert np.linalg.norm(got.numpy() - expected) <= bound * np.linalg.norm(expected), name


def check_all(shape, axis, dtype=ct.complex64):
    array = random_array(shape, dtype)
    for name in ONE_AXIS:
        check(name, array.real if takes_real(name) else array, axis=axis, n=shape[axis])


def arrays_for(name, min_dims=1):
    dtypes = st.sampled_from(FLOATS if takes_real(name) else COMPLEX + FLOATS)
    return st.tuples(dtypes, shapes(min_dims, 3, 2, 9)).flatmap(lambda pair: dense_arrays(*pair))


@covers(*functions(ONE_AXIS))
@pytest.mark.parametrize("name", ONE_AXIS)
@given(data=st.data(), n=st.none() | st.integers(1, 30), norm=NORMS)
def test_one_axis(each_kind, name, data, n, norm):
    array = data.draw(arrays_for(name))
    axis = data.draw(st.integers(-array.ndim, array.ndim - 1))
    with ct.default_device(each_kind):
        check(name, array, n=n, axis=axis, norm=norm)


@covers(*functions(MANY_AXES))
@pytest.mark.parametrize("name", MANY_AXES)
@given(data=st.data(), norm=NORMS)
def test_many_axes(name, data, norm):
    array = data.draw(arrays_for(name))
    axes = data.draw(st.none() | st.lists(st.integers(0, array.ndim - 1), min_size=1, unique=True))
    s = None
    if axes is not None and data.draw(st.booleans()):
        s = [data.draw(st.just(-1) | st.integers(1, 12)) for _ in axes]
    check(name, array, data.draw(laid_out(array)), s=s, axes=axes, norm=norm)


@covers(*functions(TWO_AXES))
@pytest.mark.parametrize("name", TWO_AXES)
def test_two_axes(name):
    check(name, random_array((2, 6, 5), ct.float32))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        pytest.param((19, 1000), 1, id="mixed radices"),
        pytest.param((3, 2 * 3 * 7 * 9 * 5), 1, id="odd radices"),
        pytest.param((3, 4 * 11 * 13), 1, id="two prime stages"),
        pytest.param((41, 251), 1, id="largest prime stage"),
        pytest.param((700, 4), 1, id="short rows"),
        pytest.param((70, 64), 1, id="two stages of a power of two"),
        pytest.param((2, 4096), 1, id="three stages of a power of two"),
        pytest.param((2, 6000, 9), 1, id="middle axis in two passes"),
        pytest.param((30, 37), 0, id="first axis"),
        pytest.param((2, 30030), 1, id="long rows"),
        pytest.param((3, 1031), 1, id="prime"),
        pytest.param((2, 2 * 1031), 1, id="twice a prime"),
        pytest.param((1031, 11), 0, id="prime along the first axis"),
    ],
)
def test_kernel_paths(device, shape, axis):
    check_all(shape, axis)


@pytest.mark.parametrize("dtype", COMPLEX[1:])
@pytest.mark.parametrize("length", [512, 30030, 127])
def test_double_precision(device, dtype, length):
    check_all((2, length), 1, dtype)


@pytest.mark.parametrize("dtype", COMPLEX)
@pytest.mark.parametrize("length", [2**18, 100_003])
def test_long_transforms_keep_their_accuracy(dtype, length):
    check_all((length,), 0, dtype)


@pytest.mark.parametrize("length", [1031, 2 * 1031, 30030])
@pytest.mark.parametrize("given_length", [700, 701, 31000])
def test_cutting_and_padding_long_rows(device, length, given_length):
    array = random_array((2, given_length), ct.complex64)
    for name in ONE_AXIS:
        check(name, array.real if takes_real(name) else array, n=length)


def test_a_small_gpu_without_float64():
    """Its small tiles also make a length of this size take three passes."""
    small = as_gpu(local_bytes=0, max_group_size=64, has_float64=False)
    with ct.default_device(small), ct.profile() as profile:
        check("fft", random_array((3**12,), ct.complex64))
    assert profile.launches == 3
    with ct.default_device(small):
        check_all((3, 251), 1)
        assert ct.fft.fft(ct.asarray([1, 2, 3])).dtype == ct.complex64


@pytest.mark.parametrize("n", [6, 7])
@pytest.mark.parametrize("axis", [0, 1])
def test_irfft_ignores_what_a_real_signal_cannot_have(device, n, axis):
    spectrum = random_array((4, 4), ct.complex64)
    spoilt = spectrum.copy()
    np.moveaxis(spoilt, axis, 0).imag[[0] if n % 2 else [0, -1]] = np.nan
    check("irfft", spectrum, ct.asarray(spoilt), n=n, axis=axis)


@pytest.mark.parametrize("name", ONE_AXIS)
def test_nan_stays_in_its_row(device, name):
    array = random_array((5, 12), ct.float32)
    array[2, 3] = np.nan
    result = getattr(ct.fft, name)(ct.asarray(array)).numpy()
    assert np.isnan(result).any(axis=1).tolist() == [False, False, True, False, False]


def test_empty_input():
    empty = ct.zeros((0, 3), dtype=ct.float32)
    assert_equal(ct.fft.rfft(empty), np.zeros((0, 2), np.complex64))
    assert_equal(ct.fft.fft(empty, n=2, axis=0), np.zeros((2, 3), np.complex64))


def test_integers_take_the_default_dtype():
    with ct.default_dtype(ct.float32):
        assert_equal(ct.fft.fft(ct.asarray([1, 2])), np.array([3, -1], np.complex64))


def test_the_input_is_not_shared():
    x = ct.asarray([1j, 2j], dtype=ct.complex64)
    results = [ct.fft.fftn(x, axes=()), ct.fft.fftshift(x, axes=())]
    x[0] = 0
    for result in results:
        assert result.tolist() == [1j, 2j]


def test_errors_of_the_input_carry_over():
    x = ct.take(ct.asarray([1, 2], dtype=ct.float32), ct.asarray([0, 5]))
    with pytest.raises(IndexError):
        ct.fft.fft(x).numpy()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ct.fft.fft(x, n=0), ValueError, "at least 1, not 0"),
        (lambda x: ct.fft.irfft(x[:, :1]), ValueError, "at least 1, not 0"),
        (lambda x: ct.fft.fft(x, n=2.0), TypeError, "integer"),
        (lambda x: ct.fft.fft(x, n=2**60), ValueError, "too large"),
        (lambda x: ct.fft.fft(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: ct.fft.fft(x, norm="unit"), ValueError, "'unit'"),
        (lambda x: ct.fft.rfft(x), TypeError, "real values"),
        (lambda x: ct.fft.fftn(x, s=(2, 2, 2)), np.exceptions.AxisError, "axis -3"),
        (lambda x: ct.fft.fftn(x, s=(2,), axes=(0, 1)), ValueError, "one length for each"),
        (lambda x: ct.fft.irfftn(x, axes=()), ValueError, "at least one axis"),
        (lambda x: ct.fft.fftfreq(0), ValueError, "at least 1"),
        (lambda x: ct.fft.fftfreq(4, dtype=ct.int32), TypeError, "floating-point"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(ct.zeros((2, 3), dtype=ct.complex64))


def test_a_row_that_fits_on_chip_is_one_launch_and_a_new_length_compiles_nothing(device):
    x = ct.asarray(random_array((3, 1000), ct.float32))
    ct.fft.fft(x)
    with ct.profile() as profile:
        for n in (24, 143, 360, 502):
            ct.fft.irfft(ct.fft.rfft(x, n=n), n=n)
    assert (profile.launches, profile.compilations, profile.downloads) == (8, 0, 0)


def test_tables_are_kept_but_bounded():
    device = altered(local_bytes=min(DEVICE.traits.local_bytes, 16384), kind="cpu")
    x = ct.asarray(random_array((4,), ct.complex64), device=device)
    ct.fft.fft(x, n=257)
    with ct.profile() as profile:
        ct.fft.fft(x, n=257)
    assert profile.uploads == 0
    assert "fft_chirp" not in profile.kernels
    used = []
    for start in (1, 11):  # Each of these lengths is padded to the same one.
        for n in [p for p in range(897, 1025) if np.all(p % np.arange(2, 33))][start : start + 8]:
            ct.fft.fft(x, n=n)
        used.append(ct.memory_stats(device).active)
    assert used[1] <= used[0]


@covers(ct.fft.fftfreq, ct.fft.rfftfreq)
@pytest.mark.parametrize("name", ["fftfreq", "rfftfreq"])
@given(n=st.integers(1, 2000), d=st.floats(0.01, 100), dtype=st.sampled_from(FLOATS))
def test_frequencies(name, n, d, dtype):
    expected = getattr(np.fft, name)(n, d)
    precision = np.finfo(dtype)
    bound = precision.eps * np.abs(expected) + precision.smallest_subnormal
    assert_close(getattr(ct.fft, name)(n, d=d, dtype=dtype), expected, bound, dtype)


@covers(ct.fft.fftshift, ct.fft.ifftshift)
@pytest.mark.parametrize("name", ["fftshift", "ifftshift"])
@given(data=st.data(), shape=shapes(1, 3))
def test_shifts(name, data, shape):
    array = random_array(shape, ct.float32)
    axis = st.integers(0, len(shape) - 1)
    axes = data.draw(st.none() | axis | st.lists(axis, min_size=1, unique=True))
    expected = getattr(np.fft, name)(array, axes)
    assert_equal(getattr(ct.fft, name)(data.draw(laid_out(array)), axes=axes), expected)


@pytest.mark.parametrize("length", [77, 263])
def test_compiled_transforms_share_their_tables_safely(length):
    """The tables for these lengths are first made inside a trace, and then used by others."""
    arrays = [random_array((2, length), ct.complex64, seed) for seed in range(3)]
    for _ in range(2):
        compiled = ct.compile(lambda x: ct.fft.ifft(ct.fft.fft(x) * 2))
        for array in arrays:
            got = compiled(ct.asarray(array))
            assert_equal(got, ct.fft.ifft(ct.fft.fft(ct.asarray(array)) * 2).numpy())
            check("fft", array)
