"""Functions whose operations are recorded as one node behave as if they had run each time."""

import numpy as np
import pytest
from support import DEVICE, assert_equal

import cltensor as ct
from cltensor._tensor.memoise import memoised
from cltensor.nn import functional


def whole(*shape, seed=0):
    return np.random.default_rng(seed).integers(-9, 10, shape).astype(np.float32)


def counted(function):
    """`function` memoised, and the list that grows whenever its Python runs."""
    runs = []

    @memoised
    def noted(*args, **kwargs):
        runs.append(None)
        return function(*args, **kwargs)

    return noted, runs


def centred(x, y, factor=2):
    return (x - x.max(0)) * factor + y[::-1]


def test_python_runs_once_for_each_signature():
    function, runs = counted(centred)
    for seed in range(3):
        a, b = whole(40, 30, seed=seed), whole(40, 30, seed=seed + 9)
        x, y = ct.asarray(a), ct.asarray(b)
        assert_equal(function(x, y), centred(a, b))
        assert_equal(function(x, x), centred(a, a))
        assert_equal(function(x.T, y.T), centred(a.T, b.T))
        assert_equal(function(x, y, factor=3), centred(a, b, 3))
        assert_equal(function(x + 1, y), centred(a + 1, b))
    assert len(runs) == 5


def test_scalars_that_compare_equal_are_told_apart():
    function, _ = counted(lambda x, factor: x * factor)
    array = np.arange(1, 4, dtype=np.int8)
    for factor in (1, True, 1.0, 0.0, -0.0, 0):
        result = function(ct.asarray(array), factor).numpy()
        assert result.dtype.kind == (array * factor).dtype.kind
        np.testing.assert_array_equal(np.signbit(result), np.signbit(array * factor))


@pytest.mark.skipif(not DEVICE.traits.has_float64, reason="has one default dtype")
def test_the_default_dtype_is_part_of_the_signature():
    x = ct.arange(4)
    for dtype in (ct.float32, ct.float64, ct.float32):
        with ct.default_dtype(dtype):
            assert ct.mean(x).dtype == dtype


def test_the_operations_fuse_with_their_neighbours():
    x = ct.asarray(whole(64, 50))
    for _ in range(3):
        with ct.profile() as profile:
            ct.evaluate(functional.layer_norm(x + 1, 50) * 2)
        assert profile.launches == 1


def test_a_product_takes_operands_that_are_stored_or_not_and_the_forced_core(device):
    a, b = whole(70, 90), whole(80, 90, seed=1)
    x, weight = ct.asarray(a), ct.asarray(b)
    for _ in range(2):
        assert_equal(functional.linear(x, weight), a @ b.T)
        assert_equal(functional.linear(x + 1, weight), (a + 1) @ b.T)
        with ct.matmul_core("portable"), ct.profile() as profile:
            assert_equal(functional.linear(x, weight), a @ b.T)
        assert "matmul_portable" in profile.kernels


def test_a_function_that_reads_values_runs_every_time():
    function, _ = counted(lambda x: x + float(x[0]))
    for first in (1, 2, 3):
        assert_equal(function(ct.asarray(np.float32([first, 0]))), np.float32([2 * first, first]))


def test_a_function_that_writes_runs_every_time():
    def count_and_double(x, calls):
        calls += 1
        return x * 2

    function, _ = counted(count_and_double)
    x, calls = ct.asarray(whole(5)), ct.asarray(np.zeros(2, np.int32))
    for _ in range(4):
        function(x, calls)
    assert_equal(calls, np.int32([4, 4]))
    for seed in range(3):
        array, out = whole(3, 5, seed=seed), ct.asarray(whole(5))
        assert ct.sum(ct.asarray(array), 0, out=out) is out
        assert_equal(out, array.sum(0))


def test_results_are_independent_of_each_other_and_of_later_writes():
    array = whole(6, 4)
    x = ct.asarray(array)
    first, second, third = (ct.roll(x.T, 1, 0) for _ in range(3))
    second[0] = 99
    x[...] = 0
    assert_equal(first, np.roll(array.T, 1, 0))
    assert_equal(third, np.roll(array.T, 1, 0))


def test_each_call_has_its_own_errors():
    x = ct.asarray(np.float32([1, 2, 3]))
    before, bad, after = (x[ct.asarray(np.int32([0, last]))] for last in (1, 7, 2))
    with pytest.raises(IndexError, match="out of range"):
        bad.numpy()
    assert_equal(before, np.float32([1, 2]))
    assert_equal(after, np.float32([1, 3]))


def test_gradients_and_traces_see_the_operations():
    array = whole(8, 5)
    x = ct.asarray(array)
    ct.sum(x, 0)
    assert_equal(ct.grad(lambda x: ct.sum(ct.sum(x, 0)))(x), np.ones_like(array))
    compiled = ct.compile(lambda x: ct.sum(x, 0))
    for factor in (1, 2, 3):
        assert_equal(compiled(x * factor), array.sum(0) * factor)


def test_a_long_chain_stays_bounded():
    array = whole(600)
    x = ct.asarray(array)
    for _ in range(500):
        x = ct.nan_to_num(x)
        assert x._node.weight <= 200
    assert_equal(x, array)
