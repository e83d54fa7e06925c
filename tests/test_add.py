"""`Tensor.add`, and `+=`."""

import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ACTIVATIONS,
    DTYPES,
    FLOATS,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    special_arrays,
    widened,
)

import cltensor as ct
from cltensor.testing.strategies import broadcastable_shapes

SHAPES = [(2, 3, 3, 3), (3, 4, 3, 4), (20, 55, 50, 55)]


@covers(ct.Tensor.add)
@given(data=st.data(), dtype=st.sampled_from(DTYPES), count=st.integers(1, 5))
def test_broadcast_sums_round_as_numpys_do(data, dtype, count):
    shapes = data.draw(broadcastable_shapes(count))
    arrays = [data.draw(special_arrays(dtype, shape)) for shape in shapes.input_shapes]
    first, *others = (data.draw(laid_out(array)) for array in arrays)
    with np.errstate(all="ignore"):
        assert_equal(first.add(*others), functools.reduce(np.add, arrays))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", [*FLOATS, ct.int8, ct.complex64], ids=str)
def test_sum_and_sum_in_place(device, shape, dtype):
    a, b, c = (random_array(s, dtype, seed) for seed, s in enumerate((shape, shape, shape[-1:])))
    x, y, z = map(ct.asarray, (a, b, c))
    assert_equal(x.add(y, z), a + b + c)
    seen = x[0]
    x += y
    assert_equal(seen, a[0] + b[0])
    assert_equal(x, a + b)


def test_several_operands_and_an_activation_are_one_launch(device):
    arrays = [random_array((30, 41), ct.float32, seed) for seed in range(6)]
    first, *others = map(ct.asarray, arrays)
    with ct.profile() as counts:
        result = first.add(*others, activation="relu")
        ct.evaluate(result)
    assert (counts.launches, counts.uploads, counts.downloads) == (1, 0, 0)
    assert_equal(result, np.maximum(sum(arrays), 0))


def test_a_thousand_operands():
    array = random_array((1000, 600), ct.int32)
    first, *others = map(ct.asarray, array)
    assert_equal(first.add(*others), array.sum(axis=0, dtype=np.int32))


def test_no_other_operand_still_gives_a_new_tensor():
    x = ct.asarray([1, 2, 3])
    result = x.add()
    result[0] = 9
    assert (x.tolist(), result.tolist()) == ([1, 2, 3], [9, 2, 3])


def test_scalars_are_weak_and_host_arrays_are_not():
    x = ct.asarray(np.int8([1, 2]))
    assert_equal(x.add(1, True), np.int8([3, 4]))
    assert_equal(x.add(np.int16([300, 0]), 1), np.int16([302, 3]))
    with pytest.raises(OverflowError):
        x.add(300)


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations(activation, dtype):
    array = np.append(np.linspace(-12, 12, 601), [np.nan, 6e4, -6e4]).astype(dtype)
    expected = ACTIVATIONS[activation](widened(array))
    # OpenCL allows erfc 16 ulp, and the reference has an absolute error of its own.
    epsilon = np.finfo(np.result_type(dtype, np.float32)).eps
    bound = (20 * epsilon + np.finfo(dtype).eps / 2) * np.abs(expected)
    bound += epsilon * (1 + np.abs(widened(array))) + np.finfo(dtype).smallest_subnormal
    assert_close(ct.asarray(array).add(0, activation=activation), expected, bound, dtype)


@pytest.mark.parametrize(
    ("activation", "limits"),
    {
        "relu": (0, np.inf),
        "relu1": (-1, 1),
        "relu6": (0, 6),
        "sigmoid": (0, 1),
        "tanh": (-1, 1),
        "gelu": (0, np.inf),
        "silu": (0, np.inf),
    }.items(),
)
def test_activations_of_infinities_are_their_limits(activation, limits):
    infinities = ct.asarray(np.float32([-np.inf, np.inf]))
    assert_equal(infinities.add(activation=activation), np.float32(limits))


@pytest.mark.parametrize("activation", ["relu", "relu1", "relu6"])
def test_clipping_activations_keep_integers(activation):
    array = np.arange(-8, 9, dtype=np.int8)
    assert_equal(ct.asarray(array).add(activation=activation), ACTIVATIONS[activation](array))


@pytest.mark.parametrize("axis", [0, 1, 3])
def test_adding_into_one_time_step(device, axis):
    array = random_array((6, 7, 20, 9), ct.float32)
    history = ct.asarray(array)
    for time in (0, 3, -1):
        key = (slice(None),) * axis + (time,)
        step = random_array(array[key].shape, ct.float32, time + 2)
        history[key] += ct.asarray(step)
        array[key] += step
    assert_equal(history, array)


def test_mistakes_are_raised_by_the_call_and_change_nothing():
    x = ct.asarray(np.int32([[1, 2, 3]]))
    with pytest.raises(ValueError, match=r"\(1, 3\).*\(2,\)"):
        x.add(ct.zeros(2))
    with pytest.raises(ValueError, match=r"\(2, 3\).*\(1, 3\)"):
        x += ct.zeros((2, 3), dtype=ct.int32)
    with pytest.raises(TypeError, match="int32"):
        x += 0.5
    with pytest.raises(ValueError, match="'softplus'"):
        x.add(x, activation="softplus")
    with pytest.raises(TypeError, match="complex64"):
        ct.zeros(2, dtype=ct.complex64).add(activation="relu")
    assert x.tolist() == [[1, 2, 3]]
