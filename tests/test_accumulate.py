"""The scatter-add behind `add.at`, weighted counts and the gradients of gathers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DTYPES, assert_close, assert_equal, random_array, small_integers

import cltensor as ct
from cltensor._compiler.graph import view
from cltensor._core.layout import Layout, contiguous
from cltensor._ops.indexing.accumulate import add_picks, summed_at
from cltensor._ops.indexing.gather import Pick, without
from cltensor._ops.launch import dense


def node(array):
    return ct.asarray(array)._read()


def tensor(value):
    return ct.Tensor._wrap(value)


def added_along(target, axis, indices, values):
    """`target` after `add.at` with a vector of indices for one axis."""
    base, layout = dense(node(target)), contiguous(target.shape)
    index = node(indices.reshape(-1, *[1] * (target.ndim - 1 - axis)))
    pick = Pick(index, target.shape[axis], layout.strides[axis])
    add_picks(base, without(layout, [axis], axis, 1), [pick], node(values), "add.at")
    return tensor(base)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype_adds_as_numpy_does(dtype):
    make = random_array if dtype.kind in "iu" else small_integers
    target, values = make((7, 3), dtype, 1), make((200, 3), dtype, 2)
    indices = np.random.default_rng(3).integers(-7, 6, 200)
    got = added_along(target, 0, indices, values)
    np.add.at(target, indices, values)
    assert_equal(got, target)


@given(
    count=st.sampled_from([1, 31, 32, 33, 64, 513, 1100, 9000]),
    length=st.sampled_from([1, 2, 40, 255, 256, 5000]),
    before=st.integers(1, 2),
    after=st.sampled_from([1, 3, 70]),
)
def test_runs_of_any_length(each_kind, count, length, before, after):
    indices = np.random.default_rng(count).integers(0, length, count)
    target = small_integers((before, length, after), ct.float32)
    values = small_integers((before, count, after), ct.float32, 1)
    with ct.default_device(each_kind):
        got = added_along(target, 1, indices, values)
    np.add.at(target, (slice(None), indices), values)
    assert_equal(got, target)


@pytest.mark.parametrize(
    "rest",
    [
        Layout((1, 4), (0, -1), 3),
        Layout((1, 4), (0, 0)),
        Layout((1, 9), (0, 1)),
        Layout((50, 2), (1, 50)),
    ],
    ids=["reversed", "broadcast", "overlapping", "moving with the index"],
)
@pytest.mark.parametrize("stride", [4, -4])
def test_any_view_is_a_target(device, rest, stride):
    rest = rest._replace(offset=rest.offset + 20)
    indices = np.random.default_rng(0).integers(0, 5, (50, 1))
    values = small_integers((50, rest.shape[1]), ct.float32)
    base = dense(node(np.zeros(200, np.float32)))
    add_picks(base, rest, [Pick(node(indices), 5, stride)], node(values), "add.at")
    expected = np.zeros(200, np.float32)
    starts = tensor(view(dense(node(np.arange(200))), rest)).numpy()
    np.add.at(expected, starts + indices * stride, values)
    assert_equal(tensor(base), expected)


def test_an_index_out_of_range_is_an_error_of_the_target(device):
    got = added_along(
        np.zeros((4, 2), np.float32), 0, np.array([1, 4]), np.ones((2, 2), np.float32)
    )
    with pytest.raises(IndexError, match=r"add\.at: an index is out of range"):
        got.numpy()


def test_invalid_positions_are_skipped(device):
    position = np.arange(-50, 150) % 101 - 20
    is_valid, values = (position >= 0) & (position < 60), small_integers(200, ct.float32)
    got = tensor(summed_at(60, node(position), node(values), node(is_valid)))
    assert_equal(got, np.bincount(position[is_valid], values[is_valid], 60).astype(np.float32))


@pytest.mark.parametrize(("dtype", "epsilons"), [(ct.float32, 8), (ct.float16, 0.51)])
def test_a_long_run_is_summed_as_a_tree_and_rounded_once(device, dtype, epsilons):
    values = np.full(300_000, 0.1, dtype)
    got = tensor(summed_at(2, node(np.ones(values.size, np.int64)), node(values)))
    expected = np.array([0, values.sum(dtype=np.float64)])
    assert_close(got, expected, epsilons * float(np.finfo(dtype).eps) * expected, dtype)


def test_it_can_be_compiled(device):
    count = ct.compile(lambda at, values: tensor(summed_at(9, at._read(), values._read())))
    for seed in range(2):
        at, values = np.random.default_rng(seed).integers(0, 9, 99), small_integers(99, ct.float32)
        expected = np.bincount(at, values, 9).astype(np.float32)
        assert_equal(count(ct.asarray(at), ct.asarray(values)), expected)


def test_the_gradient_of_a_sum_at_positions_is_a_gather():
    position, weights = np.array([2, 0, 9, 2]), ct.asarray([1.0, 2, 3], dtype=ct.float32)

    def weighted(values):
        sums = summed_at(3, node(position), values._read(), node(position < 3))
        return ct.sum(tensor(sums) * weights)

    assert_equal(ct.grad(weighted)(ct.ones(4, dtype=ct.float32)), np.float32([3, 1, 0, 3]))
