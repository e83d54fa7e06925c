"""Searching and set functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DTYPES,
    REALS,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    special_arrays,
)

import cltensor as ct

dtypes = st.sampled_from(DTYPES)


@covers(ct.where)
@given(st.data(), dtypes, dtypes, shapes())
def test_where(data, dtype, condition_dtype, shape):
    condition = data.draw(special_arrays(condition_dtype, shape))
    a, b = random_array(shape[1:], dtype, 1), random_array(shape, dtype, 2)
    chooser, x, y = (data.draw(laid_out(array)) for array in (condition, a, b))
    assert_equal(ct.where(chooser, x, y), np.where(condition, a, b))
    assert_equal(ct.where(chooser, True, y), np.where(condition, True, b))


@covers(ct.nonzero, ct.count_nonzero)
@given(st.data(), dtypes, shapes(min_dims=1), st.booleans())
def test_nonzero(data, dtype, shape, keepdims):
    array = data.draw(special_arrays(dtype, shape))
    x, axis = data.draw(laid_out(array)), data.draw(st.sampled_from([None, 0, -1, ()]))
    for got, expected in zip(ct.nonzero(x), np.nonzero(array), strict=True):
        assert_equal(got, expected)
    counts = np.count_nonzero(array, axis, keepdims=keepdims)
    assert_equal(ct.count_nonzero(x, axis=axis, keepdims=keepdims), counts)


@pytest.mark.parametrize("size", [31, 32, 33, 300_013])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
def test_nonzero_reads_back_only_a_size(device, size, share):
    array = np.random.default_rng(0).random(size) < share
    with ct.profile() as counts:
        (got,) = ct.nonzero(ct.asarray(array))
    assert (counts.status_reads, counts.downloads) == (1, 0)
    assert_equal(got, np.flatnonzero(array))
    assert_equal(ct.count_nonzero(ct.asarray(array[None]), keepdims=True), [[array.sum()]])


@covers(ct.searchsorted)
@given(st.data(), st.sampled_from(REALS), st.integers(0, 40), shapes(max_dims=2))
def test_searchsorted(data, dtype, length, shape):
    array, side = (
        data.draw(special_arrays(dtype, length)),
        data.draw(st.sampled_from(["left", "right"])),
    )
    ordered, sorter = np.sort(array), np.argsort(array)
    for values in (array, data.draw(special_arrays(dtype, shape))):
        x, expected = data.draw(laid_out(values)), np.searchsorted(ordered, values, side)
        assert_equal(ct.searchsorted(data.draw(laid_out(ordered)), x, side=side), expected)
        got = ct.searchsorted(ct.asarray(array), x, side=side, sorter=ct.asarray(sorter))
        assert_equal(got, expected)


def test_searchsorted_promotes_and_checks():
    x = ct.asarray([1, 2, 2, 5])
    assert [ct.searchsorted(x, value).item() for value in (2, 2.5, 9)] == [1, 3, 4]
    with pytest.raises(ValueError, match="side"):
        ct.searchsorted(x, 1, side="middle")
    with pytest.raises(ValueError, match="vector"):
        ct.searchsorted(x[None], 1)
    with pytest.raises(IndexError, match="searchsorted"):
        ct.searchsorted(x, 1, sorter=x).item()


def check_unique(x, array):
    # The reference is spelled out, because NumPy's own order among NaNs is not stable.
    flat = array.ravel()
    order = np.argsort(flat, kind="stable")
    is_start = np.append(np.ones(min(flat.size, 1), bool), flat[order][1:] != flat[order][:-1])
    indices, inverse = order[is_start], np.empty_like(order)
    inverse[order] = np.cumsum(is_start) - 1
    expected = {
        "values": flat[indices],
        "indices": indices,
        "inverse_indices": inverse.reshape(array.shape),
        "counts": np.bincount(inverse),
    }
    assert_equal(ct.unique_values(x), np.unique(flat, equal_nan=False, return_counts=True)[0])
    for function in (ct.unique_all, ct.unique_counts, ct.unique_inverse):
        for field, got in function(x)._asdict().items():
            assert_equal(got, expected[field])


@covers(ct.unique_all, ct.unique_counts, ct.unique_inverse, ct.unique_values)
@given(st.data(), dtypes, shapes())
def test_unique(data, dtype, shape):
    array = data.draw(special_arrays(dtype, shape))
    check_unique(data.draw(laid_out(array)), array)


def test_unique_of_many_reads_back_only_a_size(device):
    array = random_array((300, 250), ct.float32).round(2)
    x = ct.asarray(array)
    check_unique(x, array)
    with ct.profile() as counts:
        ct.evaluate(*ct.unique_all(x))
    assert (counts.status_reads, counts.downloads) == (1, 0)


@covers(ct.isin)
@given(st.data(), dtypes, shapes(max_dims=3), st.sampled_from([0, 3, 40]), st.booleans())
def test_isin(data, dtype, shape, count, invert):
    array = data.draw(special_arrays(dtype, shape))
    candidates = np.append(data.draw(special_arrays(dtype, count)), array.ravel()[:count:2])
    got = ct.isin(data.draw(laid_out(array)), data.draw(laid_out(candidates)), invert=invert)
    assert_equal(got, (array[..., None] == candidates).any(-1) != invert)


@pytest.mark.parametrize(("lowest", "highest"), [(-90_000, 90_000), (-(2**63), 2**63 - 1)])
def test_isin_with_many_integers(device, lowest, highest):
    candidates = np.random.default_rng(0).integers(lowest, highest, 30_000)
    array = np.concatenate([candidates[::3], candidates + 1, [-(2**63), 2**63 - 1]])
    assert_equal(ct.isin(ct.asarray(array), ct.asarray(candidates)), np.isin(array, candidates))


def test_isin_with_scalars():
    x = ct.asarray([1, 2, 3])
    assert_equal(ct.isin(x, 2), [False, True, False])
    assert_equal(ct.isin(4, x), False)
