"""Reductions and running totals."""

import warnings
from math import log2

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    REALS,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    special_arrays,
)

import cltensor as ct

#: Shapes and axes that reach short and long rows and columns, split or not.
LARGE = [
    ((300_007,), 0),
    ((3, 70_001), 1),
    ((70_001, 3), 0),
    ((500, 301), 0),
    ((500, 301), 1),
    ((9001, 5), 1),
    ((7, 130, 33), 1),
]
#: For tests in which every example builds several kernels.
fewer_examples = settings(max_examples=settings().max_examples // 2)


@st.composite
def reductions(draw, dtypes, is_special=False, min_side=0):
    """An array, its tensor, and the `axis` and `keepdims` of a reduction."""
    dtype, shape = draw(st.sampled_from(dtypes)), draw(shapes(min_side=min_side))
    array = draw(special_arrays(dtype, shape)) if is_special else random_array(shape, dtype)
    axes = draw(st.permutations(range(array.ndim)))[: draw(st.integers(0, array.ndim))]
    axes = tuple(axis - array.ndim * draw(st.booleans()) for axis in axes)
    axis = draw(st.sampled_from([None, axes, *axes]))
    return array, draw(laid_out(array)), {"axis": axis, "keepdims": draw(st.booleans())}


def widened(array):
    return array.astype(np.result_type(array, np.longdouble))


def bound(dtype, roundings, scale):
    """`roundings` in the dtype that is computed in, and one to `dtype`, relative to `scale`."""
    computed, stored = np.finfo(np.result_type(dtype, np.float32)), np.finfo(dtype)
    return (roundings * computed.eps + stored.eps) * scale + stored.smallest_subnormal


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return function(*arguments, **options)


@covers(ct.sum, ct.prod)
@fewer_examples
@given(reductions([*INTEGERS, ct.bool]), st.sampled_from([None, None, ct.int8, ct.uint32]))
def test_integer_sums_and_products_wrap(case, dtype):
    array, x, options = case
    assert_equal(ct.sum(x, dtype=dtype, **options), np.sum(array, dtype=dtype, **options))
    assert_equal(ct.prod(x, dtype=dtype, **options), np.prod(array, dtype=dtype, **options))


@covers(ct.mean)
@fewer_examples
@given(reductions(FLOATS + COMPLEX))
def test_sum_prod_and_mean(case):
    array, x, options = case
    wide, dtype, steps = widened(array), array.dtype, log2(array.size + 2) + 2
    for ours, theirs in ((ct.sum, np.sum), (ct.mean, np.mean)):
        expected, scale = (quietly(theirs, values, **options) for values in (wide, abs(wide)))
        assert_close(ours(x, **options), expected, bound(dtype, steps, scale), dtype)
    near_one = (1 + array / 16).astype(dtype)
    product = np.prod(widened(near_one), **options)
    got = ct.prod(ct.asarray(near_one), **options)
    assert_close(got, product, bound(dtype, 2 * array.size, abs(product)), dtype)


@covers(ct.var, ct.std)
@given(reductions(FLOATS), st.sampled_from([0, 1, 0.5]))
def test_var_and_std(case, correction):
    array, x, options = case
    options["correction"] = correction
    variance = quietly(np.var, widened(array), **options)
    # An error in the mean enters through its product with the deviations.
    scale = variance + np.sqrt(variance) * abs(array).max(initial=0)
    steps, root = 4 * log2(array.size + 2), np.sqrt(variance)
    assert_close(ct.var(x, **options), variance, bound(array.dtype, steps, scale), array.dtype)
    scale = root + abs(array).max(initial=0)
    assert_close(ct.std(x, **options), root, bound(array.dtype, steps, scale), array.dtype)


@pytest.mark.parametrize("correction", [2, 2.5])
def test_a_variance_with_no_degrees_of_freedom_is_nan(correction):
    x = ct.asarray([1.0, 0.0])
    for function in (ct.var, ct.std):
        assert np.isnan(function(x, correction=correction).item())
        assert np.isnan(function(x, correction=correction, where=x < 2).item())


@covers(ct.min, ct.max, ct.argmin, ct.argmax)
@fewer_examples
@given(reductions([*REALS, ct.bool], is_special=True, min_side=1))
def test_extremes(case):
    array, x, options = case
    assert_equal(ct.min(x, **options), np.min(array, **options))
    assert_equal(ct.max(x, **options), np.max(array, **options))
    if isinstance(options["axis"], tuple):
        options["axis"] = None
    assert_equal(ct.argmin(x, **options), np.argmin(array, **options))
    assert_equal(ct.argmax(x, **options), np.argmax(array, **options))


@pytest.mark.parametrize("function", [ct.min, ct.max, ct.argmin, ct.argmax])
def test_an_empty_axis_has_no_extreme(function):
    assert function(ct.zeros((0, 3)), axis=1).shape == (0,)
    with pytest.raises(ValueError, match="length 0"):
        function(ct.zeros((0, 3)), axis=0)


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "var", "cumulative_sum"])
def test_values_that_are_not_finite(name):
    array = np.array([[1, np.nan, 2], [np.inf, 1, 2], [np.inf, -np.inf, 0], [1, 2, 3]], np.float32)
    expected = quietly(getattr(np, name), array, axis=1)
    assert_close(getattr(ct, name)(ct.asarray(array), axis=1), expected, bound(ct.float32, 4, 1))


@pytest.mark.parametrize(("shape", "axis"), [*LARGE, ((33, 7, 130), (0, 2))])
def test_large_reductions(device, shape, axis):
    array = random_array(shape, ct.float32) + 1000  # Running sums and sums of squares both fail.
    x, wide, steps = ct.asarray(array), array.astype(np.float64), log2(array.size)
    total, variance = wide.sum(axis), wide.var(axis)
    assert_close(ct.sum(x, axis=axis), total, bound(ct.float32, steps / 2, total), ct.float32)
    scale = 1000 * np.sqrt(variance)
    assert_close(ct.var(x, axis=axis), variance, bound(ct.float32, steps / 2, scale), ct.float32)
    if isinstance(axis, int):
        array = array.round()  # The first of equal elements wins, and so does the first NaN.
        for _ in range(2):
            assert_equal(ct.argmax(ct.asarray(array), axis=axis), array.argmax(axis))
            assert_equal(ct.min(ct.asarray(array), axis=axis), array.min(axis))
            array.flat[array.size // 2 :: 1009] = np.nan


@pytest.mark.parametrize(
    ("shape", "order", "axis"),
    [
        ((1400, 5, 3), (0, 1, 2), 1),
        ((71, 67, 37), (0, 1, 2), 2),
        ((3, 71, 67), (2, 1, 0), 2),
        ((210, 9, 20), (0, 1, 2), 1),
        ((71, 67, 3, 6), (1, 0, 2, 3), (2, 3)),
    ],
)
def test_many_short_rows(device, shape, order, axis):
    stored = np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32)
    stored.flat[::1009] = np.nan
    array, x = stored.transpose(order), ct.asarray(stored).transpose(order)
    mean, spread = ct.mean(x, axis), ct.var(x, axis)
    ct.evaluate(mean, spread)
    assert_close(mean, array.mean(axis, np.float64), 1e-6, np.float32)
    assert_close(spread, array.var(axis, np.float64), 1e-5, np.float32)
    assert_equal(ct.sum(x, axis) * 2 + ct.max(x, axis), array.sum(axis) * 2 + array.max(axis))
    assert_equal(x - ct.min(x, axis, keepdims=True), array - array.min(axis, keepdims=True))
    if type(axis) is int:
        assert_equal(ct.argmax(x, axis), array.argmax(axis))


def test_float16_is_summed_in_float32(device):
    x = ct.asarray(np.ones(100_000, np.float16))
    assert (ct.mean(x).item(), ct.var(x).item(), ct.sum(x[:60_000]).item()) == (1, 0, 60_000)
    assert_equal(ct.cumulative_sum(x[:60_000]), np.arange(1, 60_001).astype(np.float16))


@covers(ct.cumulative_sum, ct.cumulative_prod)
@given(st.data(), st.sampled_from(DTYPES), shapes(min_dims=1), st.booleans(), st.booleans())
def test_running_totals(data, dtype, shape, include_initial, is_product):
    name = "cumulative_prod" if is_product else "cumulative_sum"
    array, axis = random_array(shape, dtype), data.draw(st.integers(-len(shape), len(shape) - 1))
    options = {"axis": axis, "include_initial": include_initial}
    x, ours, theirs = data.draw(laid_out(array)), getattr(ct, name), getattr(np, name)
    if dtype.kind in "biu":
        options["dtype"] = data.draw(st.sampled_from([None, dtype, ct.int16]))
        assert_equal(ours(x, **options), theirs(array, **options))
    else:
        expected, scale = (
            theirs(values, **options) for values in (widened(array), abs(widened(array)))
        )
        assert_close(ours(x, **options), expected, bound(dtype, 2 * shape[axis], scale), dtype)


@pytest.mark.parametrize(("shape", "axis"), LARGE)
def test_large_running_sums(device, shape, axis):
    integers = random_array(shape, ct.int64)
    options = {"axis": axis, "include_initial": True}
    got = ct.cumulative_sum(ct.asarray(integers), **options)
    assert_equal(got, np.cumulative_sum(integers, **options))
    array = random_array(shape, ct.float32) + 1000
    expected = np.cumsum(array, axis, np.float64)
    got = ct.cumulative_sum(ct.asarray(array), axis=axis)
    assert_close(got, expected, bound(ct.float32, log2(array.size) / 2, expected), ct.float32)


def test_a_long_running_product(device):
    array = np.random.default_rng(0).choice(np.array([1, -1, 1j, -1j], np.complex64), 60_001)
    assert_equal(ct.cumulative_prod(ct.asarray(array)), np.cumprod(array))


def test_a_running_sum_keeps_a_negative_zero(device):
    got = ct.cumulative_sum(ct.asarray(np.array([-0.0, -0.0, 0], np.float32)), include_initial=True)
    assert np.signbit(got.numpy()).tolist() == [False, True, True, False]


def test_a_running_total_of_a_matrix_needs_an_axis():
    with pytest.raises(ValueError, match="needs an axis"):
        ct.cumulative_sum(ct.zeros((2, 3)))
