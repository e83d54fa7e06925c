"""`Tensor.concatenate`."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, assert_equal, covers, laid_out, random_array, shapes, special_arrays

import cltensor as ct


def concatenate(tensors, axis):
    first, *others = tensors
    return first.concatenate(*others, axis=axis)


@covers(ct.Tensor.concatenate)
@given(
    data=st.data(),
    dtype=st.sampled_from(DTYPES),
    shape=shapes(min_dims=1),
    lengths=st.lists(st.integers(0, 5), min_size=1, max_size=5),
)
def test_any_dtype_axis_and_layout(data, dtype, shape, lengths):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    before, after = shape[: axis % len(shape)], shape[axis % len(shape) + 1 :]
    arrays = [data.draw(special_arrays(dtype, (*before, n, *after))) for n in lengths]
    tensors = [data.draw(laid_out(array)) for array in arrays]
    assert_equal(concatenate(tensors, axis), np.concatenate(arrays, axis))


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -1, -4])
@pytest.mark.parametrize("shape", [(3, 3, 3, 3), (8, 12, 16, 64)], ids=str)
def test_equal_shapes_join_along_the_axis_given(device, shape, axis):
    arrays = [random_array(shape, ct.float32, seed) for seed in range(3)]
    assert_equal(concatenate(map(ct.asarray, arrays), axis), np.concatenate(arrays, axis))


@pytest.mark.parametrize("dtype", [ct.uint8, ct.float16, ct.float32, ct.complex64], ids=str)
def test_large_pieces_at_odd_offsets(device, dtype):
    arrays = [random_array((300, n), dtype, n) for n in (1, 256, 0, 3, 300)]
    tensors = [*map(ct.asarray, arrays)]
    result = concatenate([*tensors, tensors[-1].T, tensors[1][::-1, ::2]], 1)
    assert_equal(result, np.concatenate([*arrays, arrays[-1].T, arrays[1][::-1, ::2]], 1))


@pytest.mark.parametrize("axis", [0, 1])
def test_a_thousand_inputs_need_few_kernels(device, axis):
    shapes = [np.roll((seed % 7, 5), axis) for seed in range(1000)]
    arrays = [random_array(shape, ct.float32, seed) for seed, shape in enumerate(shapes)]
    with ct.profile() as counts:
        assert_equal(concatenate(map(ct.asarray, arrays), axis), np.concatenate(arrays, axis))
    assert counts.compilations <= 7


def test_expressions_are_computed_straight_into_the_result(device):
    array = random_array((256, 256), ct.float32)
    x = ct.asarray(array)
    before = ct.memory_stats(reset_peak=True).active
    with ct.profile() as counts:
        result = (x * 2 + 1).concatenate(x - x.T, axis=1)
        ct.evaluate(result)
    assert counts.launches <= 2
    assert ct.memory_stats().peak - before < 3 * array.nbytes
    assert_equal(result, np.concatenate([array * 2 + 1, array - array.T], 1))


def test_dtypes_are_promoted_together():
    arrays = [np.int8([-1, 2]), np.uint8([200, 3]), np.bool([True, False])]
    assert_equal(ct.asarray(arrays[0]).concatenate(*arrays[1:]), np.concatenate(arrays))


def test_one_input_gives_a_copy():
    x = ct.asarray([1, 2])
    result = x.concatenate()
    x[0] = 5
    result[1] = 7
    assert (x.tolist(), result.tolist()) == ([5, 2], [1, 7])


@pytest.mark.parametrize(
    ("shapes", "axis", "message"),
    [
        ([(4, 5, 8), (4, 1, 8), (4, 3, 9)], 1, r"tensor 2 has shape \(4, 3, 9\).*axis 2 must be 8"),
        ([(2, 3), (2, 4)], 0, "axis 1 must be 3"),
        ([(2, 3), (3,)], 0, "2 axes"),
        ([(2, 3), (2, 3)], 2, "axis 2"),
        ([(2, 3), (2, 3)], -3, "axis -3"),
        ([(), ()], 0, "0-d"),
    ],
)
def test_mistakes_are_raised_by_the_call(shapes, axis, message):
    with pytest.raises(ValueError, match=message):
        concatenate(map(ct.zeros, shapes), axis)
