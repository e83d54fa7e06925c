"""Data type functions, constants and inspection."""

import itertools

import numpy as np
import pytest
from support import COMPLEX, DEVICE, DTYPES, FLOATS, INTEGERS, altered, assert_equal, covers

import cltensor as ct


@covers(ct.astype)
@pytest.mark.parametrize("source", [ct.bool, ct.int8, ct.uint64, *FLOATS, ct.complex64], ids=str)
def test_astype(source):
    array = np.resize([0, 1, 0.4, 2.5, 99.9, 127], 600).astype(source)
    x = ct.asarray(array)
    targets = [dtype for dtype in DTYPES if source.kind != "c" or dtype.kind in "bc"]
    results = [ct.astype(x, dtype) for dtype in targets]
    ct.evaluate(sum(result != 0 for result in results))  # One kernel for them all.
    for dtype, result in zip(targets, results, strict=True):
        assert_equal(result, array.astype(dtype))


def test_astype_copies_moves_and_refuses():
    x, single = ct.asarray([1.5, -2.5]), altered(has_float64=False)
    assert ct.astype(x, x.dtype, copy=False) is x
    ct.astype(x, x.dtype)[0] = 0
    moved = ct.astype(x, ct.int8, device=single)
    assert (moved.device, moved.tolist()) == (single, [1, -2])
    with pytest.raises(TypeError, match="has no float64"):
        ct.astype(moved, ct.float64)
    with pytest.raises(TypeError, match="imaginary"):
        ct.astype(x * 1j, ct.float32)


def test_astype_takes_host_data():
    converted = ct.astype(np.array([1.5, -2.5]), ct.float32, device=altered(has_float64=False))
    assert_equal(converted, np.float32([1.5, -2.5]))
    with pytest.raises(TypeError, match="imaginary"):
        ct.astype(np.array([1j]), ct.float32)


@covers(ct.can_cast, ct.result_type)
def test_promotion_is_that_of_arithmetic():
    for a, b in itertools.product(DTYPES, repeat=2):
        x, y = ct.zeros(1, dtype=a), ct.zeros(1, dtype=b)
        assert ct.result_type(a, b) == ct.result_type(x, y) == (x * y).dtype
        assert ct.can_cast(a, b) == ct.can_cast(x, b) == np.can_cast(a, b)
    for dtype, scalar in itertools.product(DTYPES, (True, 1, 1.0, 1j)):
        assert ct.result_type(dtype, scalar) == (ct.zeros(1, dtype=dtype) * scalar).dtype
    single = ct.zeros(1, dtype=ct.int32, device=altered(has_float64=False))
    assert ct.result_type(single, ct.float32) == ct.float32
    assert not ct.can_cast(single, ct.float64)
    with pytest.raises(ValueError, match="at least one"):
        ct.result_type(1, 2.0)


@covers(ct.finfo, ct.iinfo)
def test_limits():
    for dtype in FLOATS + COMPLEX + INTEGERS:
        name = "iinfo" if dtype in INTEGERS else "finfo"
        expected = getattr(np, name)(dtype)
        for field, value in vars(getattr(ct, name)(ct.zeros(1, dtype=dtype))).items():
            assert value == getattr(expected, field)
            assert isinstance(value, int | float | np.dtype)
    with pytest.raises(ValueError, match="use iinfo"):
        ct.finfo(ct.int8)
    with pytest.raises(ValueError, match="use finfo"):
        ct.iinfo(ct.float32)


@covers(ct.isdtype)
def test_isdtype():
    kinds = ["bool", "signed integer", "unsigned integer", "integral", "real floating"]
    kinds += ["complex floating", "numeric", ct.int8, (ct.uint8, "real floating")]
    for dtype, kind in itertools.product(DTYPES, kinds):
        assert ct.isdtype(dtype, kind) == np.isdtype(dtype, kind)
    with pytest.raises(ValueError, match="'integral'"):
        ct.isdtype(ct.int8, "integer")


@covers(ct.__array_namespace_info__)
def test_inspection_follows_the_device_and_the_defaults():
    info, single = ct.__array_namespace_info__(), altered(has_float64=False)
    assert info.default_device() is DEVICE
    assert info.devices() == tuple(ct.devices())
    assert info.capabilities()["max dimensions"] == ct.zeros((1,) * 64).ndim
    assert set(info.dtypes().values()) == set(DTYPES) - {ct.float16}
    assert info.dtypes(device=single, kind="real floating") == {"float32": ct.float32}
    assert info.default_dtypes()["real floating"] == ct.asarray(0.0).dtype
    assert info.default_dtypes(device=single)["real floating"] == ct.float32
    with ct.default_dtype(ct.float32):
        assert info.default_dtypes()["complex floating"] == ct.complex64


def test_constants():
    assert (ct.e, ct.pi, ct.inf, ct.newaxis) == (np.e, np.pi, np.inf, None)
    assert np.isnan(ct.nan)
