"""Tensors mean what NumPy's arrays mean, and recording work changes nothing but its cost."""

import copy
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import FLOATS, altered, assert_equal, covers, random_array, run_python

import cltensor as ct
from cltensor._compiler import schedule

#: The shapes of a tiny, a middling and a large value, each of which the planner treats differently.
each_size = pytest.mark.parametrize("shape", [(6, 6), (40, 40), (300, 300)], ids=str)


def overlapping_writes():
    statements = [
        "x += x.T",
        "x[...] = x.T",
        "x[1:] = x[:-1]",
        "x[:-1] -= x[1:] * 2",
        "x[::-1] = x",
        "x[:, 1:] += x[:, :-1]",
        "x -= x[0]",
        "x *= x[:, :1]",
        "x += x",
        "x[0] = x[:, 1]",
        "x[1:-1] = x[2:] + x[:-2]",
        "x -= xp.max(x, axis=0)",
        "x[1:] = xp.concat([x[:2], x[1:-2]])",
        "x[0], x[1] = x[1], x[0]",
        "x[0, 0], x[1, 1] = x[1, 1], x[0, 0]",
    ]
    return pytest.mark.parametrize("statement", statements)


@each_size
@overlapping_writes()
def test_overlapping_writes_give_numpys_result(shape, statement):
    array = random_array(shape, ct.int32)
    x = ct.asarray(array)
    exec(statement, {"x": x, "xp": ct})
    exec(statement, {"x": array, "xp": np})
    assert_equal(x, array)


def test_writes_show_through_views_but_not_through_copies():
    x = ct.asarray(np.arange(6, dtype=np.int32)) + 0
    matrix = ct.reshape(x, (2, 3))
    column, element, flattened = matrix.T[1], matrix[0, 1], ct.reshape(matrix.T, (6,))
    duplicates = [copy.copy(x), copy.deepcopy(x), ct.asarray(x, copy=True)]
    column[0] = 10
    x[4] = 40
    flattened[0] = -1
    assert matrix.tolist() == [[0, 10, 2], [3, 40, 5]]
    assert column.tolist() == [10, 40]
    assert (element.shape, element.item()) == ((), 1)
    assert flattened.tolist() == [-1, 3, 1, 4, 2, 5]
    assert [duplicate.tolist() for duplicate in duplicates] == [[0, 1, 2, 3, 4, 5]] * 3


def test_views_launch_nothing():
    x = ct.asarray(random_array((40, 40), ct.float32))
    with ct.profile() as counts:
        ct.evaluate(x.T, x[3, ::-2], ct.reshape(x, (4, -1)), ct.broadcast_to(x, (2, 40, 40)))
    assert counts.launches == 0


def test_broadcast_views_are_read_only():
    wide = ct.broadcast_to(ct.zeros(3), (2, 3))
    with pytest.raises(ValueError, match="read-only"):
        wide[0][1] = 1
    with pytest.raises(ValueError, match="read-only"):
        wide += 1


@each_size
def test_a_write_does_not_reach_values_computed_before_it(shape):
    array = random_array(shape, ct.int32)
    source = array.copy()
    x = ct.asarray(source)
    readers = [x + 1, ct.max(x.T, axis=0), x[:5] @ x[:, :5], x.concatenate(x), x[0, 0]]
    source[...] = 0
    x[0] = 5
    x *= 2
    expected = [array + 1, array.max(1), array[:5] @ array[:, :5], np.vstack([array] * 2)]
    for reader, values in zip(readers, [*expected, array[0, 0]], strict=True):
        assert_equal(reader, values)


def test_a_download_is_a_copy():
    x = ct.asarray([1, 2])
    x.numpy()[0] = np.asarray(x)[1] = 9
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("key", [np.s_[:], np.s_[3:-2], np.s_[::-3]], ids=str)
def test_a_chain_gives_the_same_bits_fused_or_not(device, dtype, key):
    steps = [
        lambda y: y * x,
        lambda y: y + x,
        lambda y: y / 3.3,
        ct.tanh,
        ct.exp,
        lambda y: y * 0.1,
        ct.sqrt,
    ]
    whole = ct.asarray(random_array((4096,), dtype))
    x = fused = whole[key]
    for step in steps:
        fused = step(fused)
    x = stepwise = whole
    for step in steps:
        stepwise = step(stepwise)
        ct.evaluate(stepwise)
    assert_equal(fused, stepwise.numpy()[key])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_fused_step_is_rounded_as_in_numpy(dtype):
    a, b, c = (random_array((5000,), dtype, seed) for seed in range(3))
    x, y, z = map(ct.asarray, (a, b, c))
    assert_equal((x * y + z) * 0.1 - x * x, (a * b + c) * 0.1 - a * a)
    if x.device.traits.rounds_division:
        with np.errstate(all="ignore"):
            assert_equal(ct.sqrt(x * x + 1) / y, np.sqrt(a * a + 1) / b)


@covers(ct.evaluate)
def test_work_runs_once_and_only_when_needed():
    x = ct.asarray(random_array((1000,), ct.float32))
    with ct.profile() as counts:
        result, unused = (x + 1) * 2, x * 3
        assert counts.launches == 0
        ct.evaluate(result)
        assert counts.launches == 1
        del unused
        ct.evaluate(result, result[::2])
        ct.synchronize()
        result.numpy()
    assert counts.launches == 1


@covers(ct.synchronize)
def test_synchronize_launches_what_is_still_referenced():
    x = ct.asarray(random_array((1000,), ct.float32))
    result = (x + 1) * 2
    with ct.profile() as counts:
        ct.synchronize()
        assert counts.launches == 1
        result.numpy()
    assert counts.launches == 1


@pytest.mark.parametrize(
    "statement",
    [
        "x[i] = v",
        "x[i] += v",
        "x[i] = 1.5",
        "x[:, i] = v[:64] * 2",
        "x[i, i] += 1",
        "x[i] = x[i - 1] + v",
        "x[i] -= x[0] * x[i, 0]",
        "row = x[i] * 2; x[i] = row",
        "x *= 0.5",
        "x += v",
    ],
)
def test_writing_in_a_loop_does_not_copy_the_tensor(statement):
    array, row = random_array((64, 8192), ct.float32) / 8, random_array((8192,), ct.float32, 1)
    x = ct.asarray(array)
    ours, numpys = {"x": x, "v": ct.asarray(row)}, {"x": array, "v": row}
    before = ct.memory_stats(reset_peak=True).active
    with ct.profile() as counts:
        for i in range(20):
            for names in (ours, numpys):
                names["i"] = i
                exec(statement, names)
        ct.synchronize()
    assert ct.memory_stats().peak - before < array.nbytes // 4
    assert counts.launches <= 3 * 20 and counts.uploads == counts.downloads == 0
    assert_equal(x, array)


@pytest.mark.parametrize("size", [10, 1000])
def test_a_long_loop_records_a_bounded_graph_and_stops_compiling(size):
    array = random_array((size,), ct.int32)
    x = ct.asarray(array)
    for _ in range(2):
        with ct.profile() as counts:
            for i in range(3000):
                x, array = x * 3 + i, array * 3 + i
                assert x._node.weight <= 2 * schedule.MAX_WEIGHT
    assert counts.compilations == 0 and counts.launches < 300
    assert_equal(x, array)


def test_a_graph_that_doubles_at_each_step_stays_cheap():
    array = random_array((1000,), ct.int32)
    x = ct.asarray(array)
    with ct.profile() as counts:
        for _ in range(200):
            x, array = x * x + x, array * array + array
        assert_equal(x, array)
    assert counts.launches < 40


def test_recorded_work_does_not_keep_every_input_alive(monkeypatch):
    array = random_array((1 << 18,), ct.int32)
    device = altered(vendor="a device with little memory")
    monkeypatch.setattr(device, "_growth_step", 4 * array.nbytes)
    with ct.default_device(device):
        ct.memory_stats(reset_peak=True)
        totals = [ct.sum(ct.asarray(array), dtype=ct.int32) for _ in range(40)]
        assert ct.memory_stats().peak < 10 * array.nbytes
    assert {total.item() for total in totals} == {array.sum(dtype=np.int32)}


def test_many_pending_results_stay_correct():
    x = ct.asarray([0, 1])
    results = [x + i for i in range(5000)]
    x[0] = 7
    assert [results[i].tolist() for i in (0, 2500, 4999)] == [[0, 1], [2500, 2501], [4999, 5000]]


def test_threads_share_inputs_and_get_their_own_results():
    array = random_array((50, 50), ct.int32)
    shared = ct.asarray(array) * 3

    def work(x, number):
        total = x + number
        for i in range(50):
            total[i] += (x * i)[0]
            total = total - x.T
        return total

    with ThreadPoolExecutor(4) as threads:
        for number, total in enumerate(threads.map(work, [shared] * 8, range(8))):
            assert_equal(total, work(array * 3, number))


def test_eager_mode_runs_and_checks_each_operation_at_its_call():
    code = """
        x = ct.asarray([1.0, 2.0, 3.0])
        with ct.profile() as counts:
            y = x * 2 + 1
        x[1:] += x[:-1]
        print(counts.launches, y.tolist(), x.tolist())
        try:
            ct.take(x, ct.asarray([0, 3]))
        except IndexError:
            print("checked")
    """
    assert run_python(code, CLTENSOR_EAGER="1") == "2 [3.0, 5.0, 7.0] [1.0, 3.0, 5.0]\nchecked"


def test_a_bad_index_spoils_what_is_computed_from_it_and_nothing_else():
    x, written = ct.asarray([1.0, 2.0, 3.0]), ct.zeros(4)
    taken = ct.take(x, ct.asarray([0, 3]))
    unrelated = x + 1
    derived = [taken, ct.sum(taken * 2), taken.concatenate(x)[3:], taken @ taken, written]
    written[:2] = taken
    ct.evaluate(unrelated, *derived)
    for tensor in derived * 2:
        with pytest.raises(IndexError, match="take"):
            tensor.numpy()
    assert unrelated.tolist() == [2, 3, 4]
    with pytest.raises(IndexError, match="3"):
        x[3]


@pytest.mark.huge
def test_sizes_past_two_to_the_31():
    x = ct.zeros((3, 1 << 30), dtype=ct.int8)
    x[-1, -1] = 5
    x[1] += 1
    doubled = x * 2
    ct.evaluate(doubled)
    assert doubled[:, -1].tolist() == [0, 2, 10]
    assert ct.sum(doubled).item() == 2**31 + 10
    assert ct.argmax(doubled).item() == x.size - 1
