"""Creation functions, and the ways in and out through DLPack."""

import array
import gc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DEVICE,
    DTYPES,
    altered,
    assert_close,
    assert_equal,
    covers,
    dense_arrays,
    laid_out,
    random_array,
    shapes,
)

import cltensor as ct
from cltensor._tensor import dlpack

REAL = ct.asarray(0.0).dtype
dtypes = st.sampled_from(DTYPES)
diagonals = st.integers(-7, 7) | st.sampled_from([-(2**70), 2**70])


class Producer:
    """An array of another library, that offers nothing but DLPack."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@covers(ct.zeros, ct.ones, ct.full, ct.empty)
@covers(ct.zeros_like, ct.ones_like, ct.full_like, ct.empty_like)
@given(shapes(), dtypes)
def test_filled(shape, dtype):
    x = ct.empty(shape, dtype=dtype)
    assert (ct.empty_like(x).shape, ct.empty_like(x).dtype) == (shape, dtype)
    for name, extra in (("zeros", ()), ("ones", ()), ("full", (3,))):
        expected = getattr(np, name)(shape, *extra, dtype=dtype)
        assert_equal(getattr(ct, name)(shape, *extra, dtype=dtype), expected)
        assert_equal(getattr(ct, f"{name}_like")(x, *extra), expected)


def test_full_takes_its_dtype_from_the_value():
    values = (True, 1, 1.5, np.float16(2), ct.asarray(3, dtype=ct.int8))
    assert [ct.full(2, v).dtype for v in values] == [ct.bool, ct.int64, REAL, ct.float16, ct.int8]
    with pytest.raises(OverflowError):
        ct.full(2, 256, dtype=ct.uint8)


@covers(ct.arange)
@given(st.integers(-50, 50), st.integers(-50, 50), st.integers(-9, 9).filter(bool), st.booleans())
def test_arange(start, stop, step, is_whole):
    numbers = (start, stop, step) if is_whole else (start / 4, stop / 4, step / 8)
    assert_equal(ct.arange(*numbers), np.arange(*numbers, dtype=None if is_whole else REAL))
    assert_equal(ct.arange(*numbers, dtype=ct.float16), np.arange(*numbers).astype(np.float16))


def test_arange_at_the_limits():
    assert ct.arange(2**64 - 2, 2**64, dtype=ct.uint64).tolist() == [2**64 - 2, 2**64 - 1]
    assert ct.arange(-(2**63), 2**63, 2**63 + 1).tolist() == [-(2**63), 1]
    assert ct.arange(np.int8(2), ct.asarray(4)).tolist() == [2, 3]
    with pytest.raises(OverflowError):
        ct.arange(300, dtype=ct.uint8)
    with pytest.raises(ZeroDivisionError):
        ct.arange(0, 1, 0)
    with pytest.raises(ValueError, match="cannot count"):
        ct.arange(ct.inf)


@covers(ct.linspace)
@given(
    st.floats(-99, 99, width=32), st.floats(-99, 99, width=32), st.integers(0, 40), st.booleans()
)
def test_linspace(start, stop, count, endpoint):
    result = ct.linspace(start, stop, count, endpoint=endpoint)
    bound = 2 * np.finfo(REAL).eps * (abs(start) + abs(stop)) + np.finfo(REAL).tiny
    assert_close(result, np.linspace(start, stop, count, endpoint), bound, REAL)
    if endpoint and count > 1:
        assert (result[0].item(), result[-1].item()) == (start, stop)


def test_linspace_of_other_kinds():
    assert ct.linspace(1, 2j, 3).tolist() == [1, 0.5 + 1j, 2j]
    assert ct.linspace(-1, 2, 3, dtype=ct.int8).tolist() == [-1, 0, 2]
    largest = ct.finfo(REAL).max
    assert ct.linspace(-largest, largest, 3).tolist() == [-largest, 0, largest]
    with ct.default_device(altered(has_float64=False)):
        assert_equal(ct.linspace(0, 1, 5), np.linspace(0, 1, 5, dtype=np.float32))
        largest = ct.finfo(ct.float32).max
        assert ct.linspace(-largest, largest, 3).tolist() == [-largest, 0, largest]


@covers(ct.eye)
@given(st.integers(0, 6), st.none() | st.integers(0, 6), diagonals, dtypes)
def test_eye(rows, columns, k, dtype):
    assert_equal(ct.eye(rows, columns, k=k, dtype=dtype), np.eye(rows, columns, k, dtype))


@covers(ct.tril, ct.triu)
@given(st.data(), shapes(min_dims=2), diagonals, dtypes)
def test_triangles(data, shape, k, dtype):
    values = data.draw(dense_arrays(dtype, shape))
    x, near = data.draw(laid_out(values)), max(-9, min(k, 9))
    assert_equal(ct.tril(x, k=k), np.tril(values, near))
    assert_equal(ct.triu(x, k=k), np.triu(values, near))


@covers(ct.meshgrid)
@given(st.lists(st.integers(0, 4), max_size=3), st.sampled_from(["xy", "ij"]))
def test_meshgrid(lengths, indexing):
    lines = [random_array(length, np.float32, seed) for seed, length in enumerate(lengths)]
    grids = ct.meshgrid(*map(ct.asarray, lines), indexing=indexing)
    for grid, expected in zip(grids, np.meshgrid(*lines, indexing=indexing), strict=True):
        assert_equal(grid, expected)
        grid += 1  # Not a read-only broadcast.


def test_patterns_fuse_and_upload_nothing(device):
    n = 300
    with ct.profile() as profile:
        result = (ct.tril(ct.ones((n, n), dtype=ct.int32)) * ct.arange(n) + ct.eye(n)).numpy()
    np.testing.assert_array_equal(result, np.tri(n) * np.arange(n) + np.eye(n))
    assert (profile.launches, profile.uploads) == (1, 0)


@covers(ct.asarray)
def test_asarray_of_arrays_as_people_have_them():
    plain = random_array((3, 4), np.float32)
    frozen = np.broadcast_to(plain[0], (3, 4))
    unaligned = np.frombuffer(b"0" + plain.tobytes(), np.float32, offset=1)
    for values in (plain.T, plain[::-1, ::2], plain.astype(">f4"), frozen, unaligned):
        assert_equal(ct.asarray(values), values.astype(np.float32))
    assert_equal(ct.asarray(Producer(plain)), plain)
    assert_equal(ct.asarray(memoryview(plain)), plain)
    assert_equal(ct.asarray(array.array("h", [1, -2])), np.array([1, -2], np.int16))
    assert_equal(ct.asarray(b"ab"), np.array([97, 98], np.uint8))
    assert_equal(ct.asarray(range(3)), np.arange(3))
    assert_equal(ct.asarray([[], []]), np.zeros((2, 0), REAL))


def test_asarray_copies_only_as_told():
    x = ct.asarray([1, 2])
    assert ct.asarray(x) is ct.asarray(x, copy=False) is x
    ct.asarray(x, copy=True)[0] = 9
    assert x.tolist() == [1, 2]
    for obj, dtype in ((x, ct.int8), (np.ones(2), None)):
        with pytest.raises(ValueError, match="copy"):
            ct.asarray(obj, dtype=dtype, copy=False)


def test_asarray_joins_tensors_in_lists_on_their_device():
    other = altered(has_float64=False)
    x = ct.asarray([1, 2], dtype=ct.int8, device=other)
    with ct.profile() as profile:
        joined = ct.asarray([[x[1], 0.5], x, (3, x[0])])
        ct.evaluate(joined)
    assert (joined.device, profile.downloads, profile.uploads) == (other, 0, 0)
    assert_equal(joined, np.array([[2, 0.5], [1, 2], [3, 1]], np.float32))
    assert ct.asarray([x, x], device=DEVICE).device is DEVICE


def test_asarray_refuses_what_is_no_array():
    x, endless = ct.asarray([1j, 2]), []
    endless.append(endless)
    for obj in ([x, [1]], [[1], [1, 2]], endless):
        with pytest.raises(ValueError, match=r"shape|axes"):
            ct.asarray(obj)
    for obj, dtype in (("text", None), ([None], None), (x, ct.float32), ([x], ct.float32)):
        with pytest.raises(TypeError):
            ct.asarray(obj, dtype=dtype)


@covers(ct.from_dlpack)
@given(st.data(), shapes(), dtypes)
def test_dlpack_by_way_of_the_host(data, shape, dtype):
    values = data.draw(dense_arrays(dtype, shape))
    x = data.draw(laid_out(values))
    np.testing.assert_array_equal(np.from_dlpack(x, device="cpu"), values, strict=True)
    assert_equal(ct.from_dlpack(Producer(values)), values)
    assert_equal(ct.from_dlpack(Producer(x)), values)


def test_dlpack_copies_only_where_allowed():
    x = ct.asarray([1, 2])
    ct.from_dlpack(x, copy=True)[0] = 8
    ct.from_dlpack(x, copy=False)[1] = 9
    assert x.tolist() == [1, 9]
    with pytest.raises(BufferError):
        np.from_dlpack(x, device="cpu", copy=False)
    with pytest.raises(BufferError):
        ct.from_dlpack(np.ones(2), copy=False)
    with pytest.raises(BufferError):
        x.__dlpack__(dl_device=(2, 0))
    with ct.forbid_transfers(), pytest.raises(RuntimeError):
        np.from_dlpack(x, device="cpu")


def test_a_device_capsule_keeps_its_buffer_unchanged():
    import pyopencl as cl

    x = ct.asarray(np.arange(1000, dtype=np.int32))
    capsule = x[10:].__dlpack__(max_version=(1, 0), copy=False)
    x[10] = -1
    ct.evaluate(x)
    del x
    gc.collect()
    ct.evaluate(ct.zeros(1000, dtype=ct.int32))
    address = dlpack._capsule_pointer(capsule, b"dltensor_versioned")
    tensor = dlpack._Versioned.from_address(address).description
    assert (tensor.device_type, tensor.device_id) == (4, DEVICE.index)
    seen = np.empty(990, np.int32)
    buffer = cl.Buffer.from_int_ptr(tensor.data)
    cl.enqueue_copy(DEVICE.queue, seen, buffer, src_offset=tensor.byte_offset)
    np.testing.assert_array_equal(seen, np.arange(10, 1000))
