"""Wrong answers that users of other GPU array libraries have reported, and our stated limits."""

import numpy as np
import pytest
from support import DEVICE, FLOATS, as_gpu, assert_equal, random_array, small_integers

import cltensor as ct

VIEWS = {
    "reversed": lambda x: x[::-1, ::-1],
    "sliced": lambda x: x[3:-2, 5:],
    "stepped": lambda x: x[::-2, 1::3],
    "transposed": lambda x: x.T[::-1],
}


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0), (2, 0, 5)], ids=str)
def test_reductions_of_nothing(device, shape):
    array = np.zeros(shape, np.float32)
    for x in (ct.asarray(array), ct.ones([n or 4 for n in shape])[tuple(map(slice, shape))]):
        x = ct.astype(x, ct.float32)
        for axis in (None, shape.index(0)):
            for name in ("sum", "prod", "all", "any", "count_nonzero"):
                expected = np.asarray(getattr(np, name)(array, axis=axis))
                assert_equal(getattr(ct, name)(x, axis=axis), expected)
            for function in (ct.max, ct.min, ct.argmax, ct.argmin):
                with pytest.raises(ValueError, match="length 0"):
                    function(x, axis=axis)


def test_a_float16_mean_whose_sum_overflows_float16(device):
    x = ct.asarray(np.full((4096, 3), 32, np.float16))
    assert_equal(ct.mean(x[:, 0]), np.float16(32))
    assert_equal(ct.mean(x, axis=0), np.full(3, 32, np.float16))
    assert_equal(ct.var(x * 100), np.float16(0))
    assert_equal(ct.linalg.vector_norm(x[:, 0]), np.float16(2048))


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_views_too_large_for_one_work_group(device, view):
    whole = small_integers((301, 283), ct.float32)
    x, array = view(ct.asarray(whole)), view(whole)
    for axis in (0, 1):
        assert_equal(ct.sort(x, axis=axis), np.sort(array, axis=axis))
        assert_equal(ct.sum(x, axis=axis), array.sum(axis=axis))
        assert_equal(ct.argmax(x, axis=axis), array.argmax(axis=axis))
    assert_equal(x @ x.T[:, ::-1], array @ array.T[:, ::-1])


@pytest.mark.parametrize("shape", [(3, 5), (301, 283), (17, 40, 33)], ids=str)
def test_c_order_meets_fortran_order(device, shape):
    a, b = random_array(shape, ct.float32), np.asfortranarray(random_array(shape, ct.float32, 1))
    x, y = ct.asarray(a), ct.asarray(b)
    assert_equal(x + y, a + b)
    y += x
    assert_equal(y, a + b)


@pytest.mark.parametrize("length", [9, 5000])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_nan_sorts_last_whatever_its_sign_and_payload(device, dtype, length):
    array = random_array((length,), dtype)
    bits = array.view(f"u{dtype.itemsize}")
    infinities = np.array([np.inf, -np.inf], dtype).view(bits.dtype)
    nans = [*infinities + 1, *infinities | np.iinfo(bits.dtype).max >> 1]
    bits[[0, 2, 3, 5, 6, 7]] = np.array([*nans, *infinities], bits.dtype)
    x = ct.asarray(array)
    assert_equal(ct.sort(x), np.sort(array))
    assert ct.argsort(x)[-4:].tolist() == [0, 2, 3, 5]


@pytest.mark.parametrize(
    "statement",
    [
        "x + y",
        "x == y",
        "x @ y",
        "x += y",
        "x[0] = y[0]",
        "x[j]",
        "x[y > 0]",
        "x[j] = 1",
        "x[y > 0] = 1",
        "x[i] = y",
        "x[x > 0] = y[0, 0]",
        "ct.where(y > 0, x, 0)",
        "ct.clip(x, y, None)",
        "ct.concat([x, y])",
        "ct.stack([x, y])",
        "ct.take(x, j, axis=0)",
        "ct.take_along_axis(x, j[None], axis=1)",
        "ct.repeat(x, j, axis=0)",
        "ct.searchsorted(x[0], y)",
        "ct.searchsorted(x[0], x, sorter=j)",
        "ct.isin(x, y)",
        "ct.diff(x, prepend=y)",
        "ct.tensordot(x, y)",
        "ct.vecdot(x, y)",
        "x.matmul(x, bias=y[0])",
        "x.batchnorm_fuse(x[0], y[0])",
        "ct.linalg.outer(x[0], y[0])",
        "ct.linalg.cross(x, y)",
        "ct.linalg.solve(x, y)",
        "F.linear(x, y)",
        "F.conv2d(x[None, None], y[None, None])",
        "F.embedding(j, x)",
        "F.layer_norm(x, (3,), y[0])",
        "ct.compile(ct.add)(x, y)",
    ],
)
def test_an_error_names_both_devices(statement):
    import cltensor.nn.functional as functional

    here, there = DEVICE, as_gpu()
    names = {"ct": ct, "F": functional}
    for matrix, indices, device in (("x", "i", here), ("y", "j", there)):
        names[matrix] = ct.asarray(np.eye(3, dtype=np.float32), device=device)
        names[indices] = ct.asarray([2, 0, 1], device=device)
    with pytest.raises(ValueError, match="different devices") as raised:
        exec(statement, names)
    assert repr(here) in str(raised.value) and repr(there) in str(raised.value)
    assert_equal(names["x"], np.eye(3, dtype=np.float32))


def test_sixty_four_axes_and_no_more():
    shape = (2,) * 14 + (1,) * 50
    array = random_array(shape, ct.int32)
    x = ct.asarray(array)
    assert_equal(
        x + ct.permute_dims(x, (*range(14)[::-1], *range(14, 64))), array + array.T.reshape(shape)
    )
    axes = tuple(range(0, 64, 2))
    assert_equal(ct.max(x, axis=axes), array.max(axis=axes))
    for grow in (
        lambda: x[None],
        lambda: ct.expand_dims(x, axis=0),
        lambda: ct.stack([x, x]),
        lambda: ct.reshape(x, (*shape, 1)),
        lambda: ct.zeros((1,) * 65),
    ):
        with pytest.raises((ValueError, IndexError), match="64"):
            grow()


@pytest.mark.parametrize(
    "statement",
    [
        "ct.zeros((10**7, 10**7))",
        "ct.ones(10**14, dtype=ct.bool)",
        "ct.empty((10**5,) * 3)",
        "ct.full(10**14, x[0])",
        "ct.zeros_like(ct.broadcast_to(x, (10**14, 2)))",
        "ct.arange(10**14)",
        "ct.linspace(0, 1, 10**14)",
        "ct.eye(10**7)",
        "ct.random.default_rng(0).normal(size=10**14)",
        "ct.evaluate(ct.tile(x, (10**14,)) + 1)",
        "ct.sort(ct.broadcast_to(x, (10**14, 2)))",
        "ct.broadcast_to(x, (10**14, 2)).numpy()",
    ],
)
def test_what_no_device_could_hold_is_refused_before_any_work(statement):
    x = ct.asarray([1, 2])
    with ct.profile() as counts, pytest.raises(MemoryError, match=r"[\d,]{19} bytes on .* it has"):
        exec(statement)
    assert counts.launches == 0 and x.tolist() == [1, 2]


@pytest.mark.parametrize(
    "statement",
    [
        "ct.zeros((2**40, 2**40))",
        "ct.zeros((0, 2**62, 2**62))",
        "ct.arange(10**30)",
        "ct.broadcast_to(x, (2**62, 2))",
        "wide[:, None] + wide",
        "wide[:, :1] @ wide[:, :1].T",
        "ct.tile(x, (2**62,))",
        "ct.repeat(x, 2**62)",
        "ct.concat([ct.broadcast_to(x, (2**55, 2))] * 2)",
        "ct.stack([ct.broadcast_to(x, (2**55, 2))] * 2)",
        "ct.take(wide.T, wide[:, 0], axis=0)",
    ],
)
def test_more_than_two_to_the_56_elements_are_refused_by_the_call(statement):
    x = ct.asarray([0, 1])
    with pytest.raises(ValueError, match=r"too large.*2\*\*56"):
        exec(statement, {"ct": ct, "x": x, "wide": ct.broadcast_to(x, (2**40, 2))})


@pytest.mark.huge
def test_argmax_past_two_to_the_31():
    x = ct.zeros(2**31 + 8, dtype=ct.int8)
    x[2**31 + 5], x[2**31 + 1] = 7, -7
    assert (ct.argmax(x).item(), ct.argmin(x).item()) == (2**31 + 5, 2**31 + 1)
    assert ct.argmax(x[::-1]).item() == 2


@pytest.mark.huge
def test_row_sums_past_two_to_the_32():
    x = ct.ones((65537, 65536), dtype=ct.bool)
    x[-1, 5:] = False
    x[32768, :9] = False
    expected = np.full(65537, 65536)
    expected[[-1, 32768]] = 5, 65536 - 9
    assert_equal(ct.sum(x, axis=1), expected)
    assert ct.sum(x).item() == expected.sum()
