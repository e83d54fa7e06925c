"""Manipulation and utility functions against NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import assert_equal, covers, dense_arrays, laid_out, random_array, shapes

import cltensor as ct
from cltensor.testing.strategies import broadcastable_shapes

#: One dtype of each size: moving an element depends on nothing else.
DTYPES = [ct.bool, ct.float16, ct.int32, ct.complex64]


@st.composite
def pairs(draw, min_dims=0):
    """An array, and a tensor equal to it."""
    array = draw(dense_arrays(draw(st.sampled_from(DTYPES)), draw(shapes(min_dims, max_side=4))))
    return array, draw(laid_out(array))


def axis_of(rank):
    return st.integers(-rank, rank - 1)


@covers(ct.expand_dims, ct.squeeze, ct.flip, ct.moveaxis, ct.permute_dims, ct.unstack)
@given(st.data(), pairs(min_dims=1))
def test_views(data, pair):
    array, x = pair
    axes, axis = data.draw(hnp.valid_tuple_axes(x.ndim)), data.draw(axis_of(x.ndim))
    order = tuple(data.draw(st.permutations(range(x.ndim))))
    added = data.draw(hnp.valid_tuple_axes(x.ndim + 2, min_size=2, max_size=2))
    assert_equal(ct.expand_dims(x, added), np.expand_dims(array, added))
    assert_equal(ct.squeeze(ct.expand_dims(x, axis), axis), array)
    assert_equal(ct.flip(x, axis=axes), np.flip(array, axes))
    assert_equal(ct.permute_dims(x, order), array.transpose(order))
    places = order[: len(axes)]
    assert_equal(ct.moveaxis(x, axes, places), np.moveaxis(array, axes, places))
    for got, expected in zip(ct.unstack(x, axis=axis), np.unstack(array, axis=axis), strict=True):
        assert_equal(got, expected)


def test_writes_show_through_views():
    x = ct.zeros((2, 3), dtype=ct.int32)
    with ct.profile() as profile:
        seen = ct.unstack(ct.moveaxis(ct.squeeze(ct.expand_dims(ct.flip(x), 0), 0), 0, 1))[0]
    seen[0] = 7
    assert (x.tolist(), profile.launches) == ([[0, 0, 0], [0, 0, 7]], 0)


def test_copies_share_no_writes():
    x = ct.asarray([[1, 2], [3, 4]])
    for result in (ct.roll(x, 0), ct.tile(x, ()), ct.stack([x]), ct.diff(x, n=0), ct.concat([x])):
        result[...] = 0
        result[0] = 5
    assert x.tolist() == [[1, 2], [3, 4]]


@covers(ct.reshape)
@given(pairs(), st.sampled_from([None, True]))
def test_reshape(pair, copy):
    array, x = pair
    for shape in (array.shape[::-1], (array.size,)):
        assert_equal(ct.reshape(x, shape, copy=copy), array.reshape(shape))


@covers(ct.broadcast_arrays, ct.broadcast_shapes, ct.broadcast_to)
@given(broadcastable_shapes(3))
def test_broadcasting(drawn):
    arrays = [random_array(shape, np.int32) for shape in drawn.input_shapes]
    assert ct.broadcast_shapes(*drawn.input_shapes) == drawn.result_shape
    for array, got in zip(arrays, ct.broadcast_arrays(*map(ct.asarray, arrays)), strict=True):
        expected = np.broadcast_to(array, drawn.result_shape)
        assert_equal(got, expected)
        assert_equal(ct.broadcast_to(ct.asarray(array), drawn.result_shape), expected)


@covers(ct.concat, ct.stack)
@given(st.data(), pairs(min_dims=1))
def test_joining(data, pair):
    array, x = pair
    axis, new_axis = data.draw(st.none() | axis_of(x.ndim)), data.draw(axis_of(x.ndim + 1))
    tensors, arrays = [x, ct.flip(x)], [array, np.flip(array)]
    assert_equal(ct.concat(tensors, axis=axis), np.concat(arrays, axis=axis))
    assert_equal(ct.stack(tensors, axis=new_axis), np.stack(arrays, axis=new_axis))


@covers(ct.roll)
@given(st.data(), pairs(min_dims=1))
def test_roll(data, pair):
    array, x = pair
    axes = tuple(data.draw(st.lists(axis_of(x.ndim), min_size=1, max_size=3)))
    shifts = tuple(data.draw(st.integers(-9, 9)) for _ in axes)
    for shift, axis in ((shifts, axes), (shifts[0], axes), (shifts[0], None)):
        assert_equal(ct.roll(x, shift, axis=axis), np.roll(array, shift, axis))


@covers(ct.tile)
@given(pairs(), st.lists(st.integers(0, 3), max_size=4))
def test_tile(pair, repetitions):
    array, x = pair
    assert_equal(ct.tile(x, tuple(repetitions)), np.tile(array, repetitions))


def test_tile_at_the_highest_rank():
    assert ct.sum(ct.tile(ct.ones((1,) * 64), (2, 3))).item() == 6


def test_a_tensor_can_be_overwritten_with_its_own_roll():
    array = random_array((600, 500), np.int32)
    x = ct.asarray(array)
    for target, roll in ((x, ct.roll), (array, np.roll)):
        target[1:] = roll(target[1:], 7, axis=1)
        target += roll(target, 1, axis=0)
        target[::2] **= 2
    assert_equal(x, array)


def test_roll_and_tile_fuse(device):
    """With rows that are short, since a CPU is faster if it copies long ones."""
    array, patch = random_array((1300, 60), np.int32), random_array((3, 64), np.int32)
    x, small = ct.asarray(array), ct.asarray(patch)
    moves = [(1, 0), (-1, 0), (1, 1), (-1, 1)]
    with ct.profile() as profile:
        stencil = sum(ct.roll(x, shift, axis=axis) for shift, axis in moves)
        tiled = ct.tile(small + 1, (100, 4))
        ct.evaluate(stencil, tiled)
    assert_equal(stencil, sum(np.roll(array, *move) for move in moves))
    assert_equal(tiled, np.tile(patch + 1, (100, 4)))
    assert profile.launches == 2


@covers(ct.all, ct.any)
@given(st.data(), pairs(), st.booleans())
def test_all_and_any(data, pair, keepdims):
    array, x = pair
    options = {"axis": data.draw(st.none() | hnp.valid_tuple_axes(x.ndim)), "keepdims": keepdims}
    assert_equal(ct.all(x), np.all(array))
    assert_equal(ct.all(ct.real(x) > 0, **options), np.all(array.real > 0, **options))
    assert_equal(ct.any(ct.real(x) > 0, **options), np.any(array.real > 0, **options))


@covers(ct.diff)
@given(st.data(), pairs(min_dims=1), st.integers(0, 5), st.booleans())
def test_diff(data, pair, n, has_ends):
    array, x = pair
    axis, one = data.draw(axis_of(x.ndim)), array.dtype.type(1)
    ends = {"prepend": one, "append": array} if has_ends and n else {}
    given_ends = {name: ct.asarray(end) for name, end in ends.items()}
    assert_equal(ct.diff(x, axis=axis, n=n, **given_ends), np.diff(array, n, axis, **ends))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ct.squeeze(x, 0), "length is not 1"),
        (lambda x: ct.expand_dims(x, 3), "out of bounds"),
        (lambda x: ct.moveaxis(x, (0, 1), 0), "same length"),
        (lambda x: ct.roll(x, (1, 2, 3), axis=(0, 1)), "one for each"),
        (lambda x: ct.tile(x, (-1,)), "negative"),
        (lambda x: ct.stack([x, x.T]), r"tensor 1 has shape \(3, 2\)"),
        (lambda x: ct.stack([]), "at least one"),
        (lambda x: ct.reshape(x.T, (6,), copy=False), "without a copy"),
        (lambda x: ct.diff(x, n=-1), "0 or more"),
        (lambda x: ct.tril(x[0]), "two axes"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(ct.zeros((2, 3)))
