"""Indexing with arrays, and the functions that are built on the same gathers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from support import DTYPES, INTEGERS, assert_equal, covers, laid_out, random_array, shapes

import cltensor as ct


@st.composite
def index_arrays(draw, length, shape):
    dtype = draw(st.sampled_from([ct.int64, *INTEGERS]))
    lowest = 0 if dtype.kind == "u" else -length
    return draw(hnp.arrays(dtype, shape, elements=st.integers(lowest, length - 1)))


@st.composite
def keys(draw, shape):
    """A valid key of any mixture of kinds, for NumPy and for a tensor."""
    common = draw(shapes(max_dims=2, min_side=1, max_side=3))
    has_mask = draw(st.booleans())  # Its count is then what the other arrays broadcast to.
    key, axis, has_ellipsis = [], 0, False
    while axis < len(shape) or has_mask:
        kind = draw(st.sampled_from(["array", "array", "mask", "slice", "int", "new", "ellipsis"]))
        if kind == "new":
            key.append(None)
        elif kind == "ellipsis" and not has_ellipsis:
            has_ellipsis = True
            key.append(...)
            axis += draw(st.integers(0, len(shape) - axis))
        elif has_mask and (kind == "mask" or axis == len(shape)):
            covered = shape[axis : axis + draw(st.sampled_from([1, 1, 2, 3, 0]))]
            key.append(random_array(covered, ct.bool, draw(st.integers(0, 99))))
            axis, has_mask = axis + len(covered), None
        elif axis < len(shape):
            if kind == "array" and shape[axis]:
                own = [draw(st.sampled_from([n, 1])) for n in common]
                key.append(draw(index_arrays(shape[axis], own if has_mask is False else (1,))))
            elif kind == "int" and shape[axis]:
                key.append(
                    draw(st.sampled_from([int, np.int16]))(draw(index_arrays(shape[axis], ())))
                )
            else:
                key.append(draw(st.slices(shape[axis])))
            axis += 1
    forms = st.sampled_from(
        [ct.asarray, ct.asarray, np.asarray, lambda a: a.tolist() if a.size else a]
    )
    return tuple(key), tuple(draw(forms)(k) if isinstance(k, np.ndarray) else k for k in key)


@st.composite
def selections(draw):
    dtype = draw(st.sampled_from([ct.float32] * 8 + DTYPES))
    array = random_array(draw(shapes(min_side=1, max_side=4) | shapes(max_side=3)), dtype)
    return array, draw(laid_out(array)), *draw(keys(array.shape))


@settings(max_examples=3 * settings().max_examples)
@given(selections())
def test_reading(selection):
    array, x, key, own_key = selection
    assert_equal(x[own_key], array[key])


@given(data=st.data())
def test_writing(each_kind, data):
    with ct.default_device(each_kind):
        array, x, key, own_key = data.draw(selections())
        shape = np.shape(array[key])
        shape = shape[data.draw(st.integers(0, len(shape))) :]
        value = random_array([data.draw(st.sampled_from([n, n, 1])) for n in shape], array.dtype, 1)
        before, expected = ct.asarray(x, copy=True), array.copy()
        x[own_key] = data.draw(laid_out(value))
    # NumPy does not promise an order for every key, so the reference writes one element at a time.
    targets = np.arange(array.size).reshape(array.shape)[key]
    for target, element in np.broadcast(targets, value):
        expected.flat[target] = element
    assert_equal(x, expected)
    assert_equal(before, array)


def test_anything_with_an_index_method_is_an_integer():
    class Two:
        def __index__(self):
            return 2

    array = np.arange(20).reshape(4, 5)
    x = ct.asarray(array)
    x[Two(), np.uint8(1) : ct.asarray(4) : Two()][...] = -1
    array[2, 1:4:2] = -1
    assert_equal(x, array)
    for key in (True, False, (np.True_, 1), [], range(1, 3), ((0, 1), (1, 2))):
        assert_equal(x[key], array[key])


@pytest.mark.parametrize(
    "key",
    [1.0, "a", [0.5], [4], [-5], ([0], [5]), ([0, 1], [0, 1, 2]), [True], ([0], 0, 0), [2**70]],
)
def test_bad_keys_raise_at_the_call(key):
    x = ct.zeros((4, 5))
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1


def test_bad_writes_change_nothing():
    x = ct.zeros((4, 5), dtype=ct.float32)
    for key in ([0, 1], ct.asarray([True, True, False, False])):
        with pytest.raises(ValueError, match="shape"):
            x[key] = ct.ones(3)
        with pytest.raises(ValueError, match="read-only"):
            ct.broadcast_to(x, (4, 5))[key] = 1
    with pytest.raises(IndexError, match="float32"):
        x[x]
    assert_equal(x, np.zeros((4, 5), np.float32))


@pytest.mark.parametrize(
    "bad", [np.int64(4), np.int8(-5), np.int64(-(2**63)), np.int64(2**32), np.uint64(2**64 - 1)]
)
def test_an_index_out_of_range_marks_the_result(bad):
    x, indices = ct.asarray([1, 2, 3, 4]), ct.asarray(np.array([0, bad], bad.dtype))
    for name, result in (
        ("indexing", x[indices]),
        ("take", ct.sort(ct.take(x, indices))),
        ("take_along_axis", ct.cumulative_sum(ct.take_along_axis(x, indices))),
    ):
        for reader in (result, result + 1, result):
            with pytest.raises(IndexError, match=f"{name}: .* size 4"):
                reader.numpy()
    assert_equal(x, [1, 2, 3, 4])


@pytest.mark.parametrize("width", [1, 20])
@pytest.mark.parametrize("varies", [False, True])
def test_a_write_out_of_range_is_skipped_and_marks_the_target(device, width, varies):
    x = ct.asarray(np.zeros((6, width), np.int32))
    earlier = x + 1
    x[:4][ct.asarray([1, 4, -5])] = ct.asarray(np.full((3, 1), 7)) if varies else 7
    with pytest.raises(IndexError, match="indexed assignment"):
        x.numpy()
    assert_equal(earlier, np.ones((6, width), np.int32))
    x._cell._node.faults = ()
    assert x[:, 0].tolist() == [0, 7, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("shape", "count"), [((300,), 5000), ((200_000,), 3000), ((50, 40), 30), ((900, 64), 700)]
)
def test_the_last_write_wins(device, shape, count):
    array, values = (
        random_array(shape, ct.float32),
        random_array((count, *shape[1:]), ct.float32, 1),
    )
    indices = np.random.default_rng(0).integers(-shape[0], shape[0], count)
    indices[count // 2 :: 2] = indices[: count // 2 : 2]
    x = ct.asarray(array)
    x[ct.asarray(indices)] = ct.asarray(values)
    for index, value in zip(indices, values, strict=True):
        array[index] = value
    assert_equal(x, array)


def test_writes_that_read_their_target(device):
    def program(xp):
        x = xp.asarray([3, 2, 1, 0, 4, 5])
        x[[1, 2, 3]] = x[:3]
        x[x] = x[::-1]
        x[[0, 1]] = x[[1, 0]]
        x[xp.asarray([2, 2, 4])] += 10
        x[x[::-1] > 4] = x[0]
        x[1:][x[:-1] > 3] = -1
        return x

    assert_equal(program(ct), program(np))


def test_a_scatter_needs_no_memory_of_the_targets_size(device):
    x, indices, values = ct.zeros(1 << 20), ct.asarray([5, 9, 5]), ct.asarray([1.0, 2.0, 3.0])
    ct.evaluate(x)
    before = ct.memory_stats(reset_peak=True).active
    with ct.profile() as counts:
        x[indices] = values
        x[indices] += 1
        x[indices + 1] = x[:3]
    assert ct.memory_stats().peak - before < 1 << 16
    assert counts.status_reads == counts.downloads == 0
    assert x[5].item() == 4


def test_what_indexing_launches_and_reads_back():
    array = random_array((40, 50), ct.float32)
    x, indices = ct.asarray(array), ct.asarray(np.arange(40)[::-1])
    with ct.profile() as gathering:
        ct.evaluate(x[indices] * 2 + x)
    with ct.profile() as filling:
        x[x < 0] = 0
        ct.evaluate(x)
    with ct.profile() as selecting:
        positive = x[x > 0]
    assert (gathering.launches, gathering.status_reads) == (1, 0)
    assert (filling.launches, filling.status_reads, filling.uploads) == (1, 0, 0)
    assert (selecting.status_reads, selecting.downloads) == (1, 0)
    assert_equal(positive, array[array > 0])


@covers(ct.take)
@given(st.data(), st.sampled_from(DTYPES), shapes(min_dims=1, min_side=1), shapes(max_dims=2))
def test_take(data, dtype, shape, index_shape):
    array = random_array(shape, dtype)
    axis = data.draw(st.none() | st.integers(-array.ndim, array.ndim - 1))
    length = array.size if axis is None else shape[axis]
    indices = data.draw(index_arrays(min(length, 100), index_shape))
    got = ct.take(data.draw(laid_out(array)), data.draw(laid_out(indices)), axis=axis)
    assert_equal(got, np.take(array, indices.astype(np.intp), axis))


@covers(ct.take_along_axis)
@given(st.data(), st.sampled_from(DTYPES), shapes(min_dims=1, min_side=1), st.integers(0, 5))
def test_take_along_axis(data, dtype, shape, count):
    array, axis = random_array(shape, dtype), data.draw(st.integers(-len(shape), len(shape) - 1))
    index_shape = [data.draw(st.sampled_from([n, 1] if n > 1 else [1, 3])) for n in shape]
    index_shape[axis] = count
    indices = data.draw(index_arrays(shape[axis], index_shape))
    got = ct.take_along_axis(data.draw(laid_out(array)), data.draw(laid_out(indices)), axis=axis)
    assert_equal(got, np.take_along_axis(array, indices.astype(np.intp), axis))


@covers(ct.repeat)
@given(st.data(), st.sampled_from(DTYPES), shapes(max_dims=3), st.sampled_from(INTEGERS))
def test_repeat(data, dtype, shape, count_dtype):
    array = random_array(shape, dtype)
    axis = data.draw(st.sampled_from([None, *range(-array.ndim, array.ndim)]))
    length = array.size if axis is None else shape[axis]
    count_shape = data.draw(st.sampled_from([(length,), (1,), ()]))
    counts = data.draw(hnp.arrays(count_dtype, count_shape, elements=st.integers(0, 3)))
    got = ct.repeat(
        data.draw(laid_out(array)), ct.asarray(counts) if counts.ndim else int(counts), axis=axis
    )
    assert_equal(got, np.repeat(array, counts.astype(np.intp), axis))


def test_repeat_with_uneven_counts(device):
    array, counts = random_array(9000, ct.float32), np.random.default_rng(0).integers(0, 3, 9000)
    counts[:50], counts[4000] = 0, 40_000
    with ct.profile() as seen:
        got = ct.repeat(ct.asarray(array), ct.asarray(counts))
    assert (seen.status_reads, seen.downloads) == (1, 0)
    assert_equal(got, np.repeat(array, counts))


@pytest.mark.parametrize("counts", [-1, [-1], [2, -1, 0, 0], [2**62] * 4, [1, 2]])
def test_bad_repeats(counts):
    with pytest.raises(ValueError, match="repeats"):
        ct.repeat(ct.zeros(4), counts if counts == -1 else ct.asarray(counts))


def test_checked_gathers_share_a_plan(monkeypatch):
    x, indices = ct.asarray(np.arange(1000)), ct.asarray(np.arange(1000))
    assert_equal(x[indices], np.arange(1000))
    monkeypatch.setattr("cltensor._compiler.evaluation.make_plan", None)
    assert_equal(x[indices], np.arange(1000))


def test_part_of_a_marked_result_is_marked():
    x, indices = ct.asarray(np.arange(1000)), ct.asarray(np.arange(1, 1001))
    with pytest.raises(IndexError, match="indexing"):
        x[indices][0].item()
