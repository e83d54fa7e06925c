import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    COMPLEX,
    DTYPES,
    as_gpu,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    special_arrays,
)

import cltensor as ct


def stable_order(array, axis, descending):
    """NumPy's stable order, of the negated values where it descends, so that NaN stays last."""
    keys = array if not descending else -array if array.dtype.kind in "fc" else ~array
    return np.argsort(keys, axis, kind="stable")


def check_sorting(x, array, axis, descending):
    order = stable_order(array, axis, descending)
    assert_equal(ct.argsort(x, axis=axis, descending=descending), order)
    got = ct.sort(x, axis=axis, descending=descending).numpy()
    # As bytes, to see the signs of zeros and NaNs.
    assert got.shape == array.shape
    assert got.tobytes() == np.take_along_axis(array, order, axis).tobytes()


def with_ties(shape, dtype):
    """Random values, a third of them from a few special ones."""
    array, random = random_array(shape, dtype), np.random.default_rng(1)
    if dtype.kind in "fc":
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1.0], dtype)
    else:
        special = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    return np.where(random.random(shape) < 1 / 3, random.choice(special, shape), array)


@covers(ct.sort, ct.argsort)
@given(st.data(), st.sampled_from(DTYPES), shapes(min_dims=1), st.booleans())
def test_sorting(data, dtype, shape, descending):
    array = data.draw(special_arrays(dtype, shape))
    axis = data.draw(st.integers(-array.ndim, array.ndim - 1))
    x = data.draw(laid_out(array))
    check_sorting(x, x.numpy(), axis, descending)


@pytest.mark.parametrize("dtype", [ct.float32, ct.int64, ct.uint8])
@pytest.mark.parametrize(
    "shape", [(5000, 1), (1500, 7), (30, 320), (9, 321), (3, 2100), (2, 3700), (2, 70_001)]
)
def test_rows_of_every_length(device, dtype, shape):
    array = with_ties(shape, dtype)
    for descending in (False, True):
        check_sorting(ct.asarray(array), array, 1, descending)


def test_complex_numbers_with_nan_parts():
    parts = np.array([np.nan, 1, -1, 0, np.inf])
    array = np.stack(np.meshgrid(parts, parts), -1).astype(np.float32).view(COMPLEX[0]).ravel()
    for descending in (False, True):
        check_sorting(ct.asarray(array), array, 0, descending)


@pytest.mark.parametrize("local_bytes", [0, 16384])
def test_gpus_with_little_local_memory(local_bytes):
    small = as_gpu(local_bytes=local_bytes)
    for shape in ((20, 400), (1, 70_001)):
        array = with_ties(shape, ct.int16)
        check_sorting(ct.asarray(array, device=small), array, 1, False)


def test_the_indices_of_rows_past_two_to_the_31(device, monkeypatch):
    monkeypatch.setattr("cltensor._ops.sorting.sort.index_dtype", lambda length: ct.int64)
    array = with_ties((70_001,), ct.uint8)
    assert_equal(ct.argsort(ct.asarray(array)), stable_order(array, 0, False))


def test_sorting_copies_and_reads_nothing_back(device):
    x = ct.asarray(np.array([2, 1], np.float32))
    with ct.profile() as counts:
        ordered = ct.sort(x)
    ordered[0] = 5
    assert (counts.launches, counts.status_reads, counts.downloads) == (1, 0, 0)
    assert x.tolist() == [2, 1]
