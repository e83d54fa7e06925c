"""Threads, long loops, many shapes, and devices that run out of memory, fall behind or fail."""

import gc
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest
from support import DEVICE, altered, assert_equal, random_array, run_python, small_integers

import cltensor as ct
from cltensor._compiler import evaluation, planner, schedule
from cltensor._core.cache import RecentCache
from cltensor._runtime import backlog

MEBIBYTE = 1 << 20
_serial = itertools.count()


@pytest.fixture
def fresh():
    """A default device with a pool, a queue and programs of its own."""
    with ct.default_device(altered(vendor=f"fresh {next(_serial)}")) as device:
        yield device


def in_eight_threads(work):
    """`work(number)` on threads that start together and take turns as often as Python allows."""
    start, interval = threading.Barrier(8), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(8) as threads:
            return list(threads.map(lambda number: (start.wait(), work(number))[1], range(8)))
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.parametrize("side", [8, 260])
def test_eight_threads_read_shared_tensors_and_write_their_own(side):
    array = small_integers((side, side), ct.int32)
    shared = ct.asarray(array) * 3  # Still only recorded.

    def work(xp, x, number):
        own = x + number
        for i in range(8):
            own[i] += xp.sort(x[i] * number) + (x[:4] @ x)[0]
            own[xp.asarray([i, 1])] = xp.max(own, axis=0) - x[i]
            own -= x.T
            own[0, 0] = int(own[i, 1])
        return own

    for number, own in enumerate(in_eight_threads(lambda number: work(ct, shared, number))):
        assert_equal(own, work(np, array * 3, number))


@pytest.mark.parametrize("width", [5, 9000])
def test_eight_threads_write_to_one_tensor_while_they_read_it(width):
    x = ct.zeros((9, width), dtype=ct.int32)

    def work(number):
        for turn in range(1, 41):
            x[number] += number
            x[8] += 1
            seen = (x * 1).numpy()
            assert (seen == seen[:, :1]).all() and seen[number, 0] == turn * number

    in_eight_threads(work)
    assert x[:, -1].tolist() == [40 * number for number in range(9)]


def test_eight_threads_differentiate_and_replay():
    weight = ct.asarray(small_integers((20, 20), ct.float32))
    compiled = ct.compile(lambda x: x @ weight + 1)

    def work(number):
        for turn in range(10):
            x = small_integers((20, 20), ct.float32, 10 * number + turn)
            assert_equal(ct.grad(lambda x: ct.sum(x * x * weight))(ct.asarray(x)), 2 * x * values)
            assert_equal(compiled(ct.asarray(x)), x @ values + 1)

    values = weight.numpy()
    in_eight_threads(work)


def test_running_out_frees_the_pool_and_garbage_before_it_raises(fresh, monkeypatch):
    def stored(mebibytes):
        x = ct.full(mebibytes * MEBIBYTE, mebibytes, dtype=ct.uint8)
        ct.evaluate(x)
        return x

    monkeypatch.setattr(fresh, "memory_bytes", 16 * MEBIBYTE)
    monkeypatch.setattr(fresh, "_high_water", 4 * MEBIBYTE)
    kept, cycle = stored(4), [stored(6)]
    cycle.append(cycle)
    stored(3)
    del cycle
    other = stored(10)
    assert sum(ct.memory_stats()[:2]) <= 16 * MEBIBYTE
    with pytest.raises(MemoryError, match=r"5,242,880 bytes .* 14,680,064 are in use.* 16,777,216"):
        stored(5)
    kept[0] = 9
    assert (kept[:2].tolist(), other[-1].item()) == ([9, 4], 10)
    del other
    assert stored(5)[0].item() == 5


def test_synchronize_reports_work_that_cannot_run_once():
    x = ct.asarray([1, 2])
    with ct.memory_limit(sum(ct.memory_stats()[:2]) + MEBIBYTE):
        small, large = x + 1, ct.arange(DEVICE.memory_bytes // 16) * x[0]
        with pytest.raises(MemoryError):
            ct.synchronize()
        ct.synchronize()
        with pytest.raises(MemoryError):
            ct.evaluate(large)
    assert small.tolist() == [2, 3]


def test_an_allocation_that_the_driver_refuses_is_tried_again(fresh):
    refusals = 0

    def allocate(size):
        nonlocal refusals
        if refusals:
            refusals -= 1
            cl.Buffer(fresh.context, cl.mem_flags.READ_WRITE, 0)  # Raises one of pyopencl's errors.
        return pool.allocate(size)

    class Pool:
        def __getattr__(self, name):
            return allocate if name == "allocate" else getattr(pool, name)

    pool, x = fresh.pool, ct.asarray([1, 2])
    fresh.pool, refusals = Pool(), 2
    assert (x + 1).tolist() == [2, 3]
    result, refusals = x + 2, 3
    with pytest.raises(MemoryError, match="cannot allocate"):
        result.tolist()
    assert result.tolist() == [3, 4]


@pytest.mark.parametrize(
    ("statement", "last"),
    [
        ("x = x + 1", 100_000),
        ("x[...] = 0", 0),
        ("x = x + 1\nif i % 10 == 0: x[0].item()", 100_000),
        ("x[...] = 0\nif i % 10 == 0: x.numpy()", 0),
        pytest.param("x[1:] += 1", 100_000, marks=pytest.mark.slow),
    ],
    ids=["add", "clear", "add and read", "clear and read", "update a part"],
)
def test_a_hundred_thousand_steps_take_no_more_memory_than_ten_thousand(statement, last):
    def use_after(steps):
        for names["i"] in range(steps):
            exec(step, names)
        assert len(schedule._recorded) <= 4096 and len(DEVICE.backlog) <= 1024
        ct.synchronize()
        gc.collect()
        return sys.getallocatedblocks(), ct.memory_stats(reset_peak=True).peak

    step, names = compile(statement, "step", "exec"), {"x": ct.zeros(1000, dtype=ct.int32)}
    ct.memory_stats(reset_peak=True)
    (blocks, peak), (later_blocks, later_peak) = use_after(10_000), use_after(90_000)
    assert later_blocks - blocks < 2000 and later_peak - peak <= 4000
    assert names["x"][-1].item() == last


def test_ten_thousand_scalars_share_one_plan():
    x = ct.asarray(np.arange(1000, dtype=np.int32))
    ct.evaluate(x * 2 + 2)
    plans = evaluation.plans._serial
    with ct.profile() as counts:
        for n in range(10_000):
            ct.evaluate(result := x * n + n)
    assert counts.compilations == 0 and evaluation.plans._serial - plans <= 1
    assert result[-1].item() == 9999 * 1000


def test_ten_thousand_shapes_take_a_few_kernels_and_bounded_memory(fresh, monkeypatch):
    monkeypatch.setattr(evaluation, "plans", RecentCache(100))
    array = small_integers((101, 101), ct.int32)
    x = ct.asarray(array)

    def blocks_after(heights):
        for rows, columns in itertools.product(heights, range(1, 101)):
            ct.evaluate(result := ct.max(x[:rows, :columns] * 2, axis=1))
        assert_equal(result, (array[:rows, :columns] * 2).max(axis=1))
        gc.collect()
        return sys.getallocatedblocks()

    with ct.profile() as counts:
        # By then the caches of layouts are full too.
        assert -blocks_after(range(1, 61)) + blocks_after(range(61, 101)) < 4000
    assert counts.compilations <= 40 and sum(ct.memory_stats()[:2]) < MEBIBYTE


def test_past_the_program_budget_new_layouts_build_nothing(fresh, monkeypatch):
    monkeypatch.setattr(planner, "PROGRAM_BUDGET", 0)
    array = random_array((30, 30, 30), ct.int32)
    x = ct.asarray(array)
    with ct.profile() as counts:
        for axes, key in itertools.product(
            itertools.permutations(range(3)), [np.s_[::-1], np.s_[:1], np.s_[:, :1], np.s_[..., :1]]
        ):
            assert_equal(x - ct.permute_dims(x, axes)[key], array - array.transpose(axes)[key])
    assert counts.compilations <= 2


@pytest.mark.parametrize(("seconds", "most"), [(1.0, 4), (1e-3, 64), (1e-6, 1024)])
def test_the_slower_the_kernels_the_fewer_are_in_flight(monkeypatch, seconds, most):
    class Event:
        """On a device that runs only while the host waits."""

        command_execution_status = cl.command_execution_status.QUEUED

        def __init__(self, number):
            self.end = number * seconds

        def wait(self):
            clock.now = max(clock.now, self.end)

    clock, queued = SimpleNamespace(now=0.0), backlog.Backlog()
    monkeypatch.setattr(backlog, "perf_counter", lambda: clock.now)
    lengths = []
    for number in range(5000):
        queued.append(Event(number))
        lengths.append(len(queued))
        if len(queued) >= queued.limit:
            queued.shorten()
    assert most // 2 <= max(lengths[2500:]) <= most


def test_a_lost_device_says_so_from_then_on_and_others_still_work(fresh):
    def fail():
        cl.Buffer(DEVICE.context, cl.mem_flags.READ_WRITE, 0)  # Raises one of pyopencl's errors.

    x = ct.asarray([1, 2]) + 1
    ct.evaluate(x)
    fresh.queue.finish()
    fresh.queue = SimpleNamespace(finish=fail)
    for use in (ct.synchronize, x.numpy, lambda: (x * 2).numpy(), lambda: ct.asarray([1, 2])):
        with pytest.raises(ct.DeviceError, match=r"was lost.*restart"):
            use()
    stranded, y = x * 3, ct.asarray([1, 2], device=DEVICE)
    results = [y + n for n in range(5000)]  # So many that everything recorded is run unasked.
    assert results[-1].tolist() == [5000, 5001]
    with pytest.raises(ct.DeviceError, match="was lost"):
        stranded.numpy()


def test_poisoned_buffers_hold_nan_whether_new_or_recycled():
    code = """
        from cltensor._ops.host import to_host
        from cltensor._ops.launch import allocate
        x = ct.asarray([1.0] * 100, dtype=ct.float32)
        device = x.device
        del x
        print(*[to_host(allocate((n,), ct.float32, device))[-1] for n in (100, 5000)])
    """
    assert run_python(code, CLTENSOR_POISON="1") == "nan nan"


@pytest.mark.parametrize("ending", ["", "return;"])
def test_a_long_loop_is_right_or_refused(ending):
    source = f"""
        kernel void count(global const int *x, global int *y, int turns) {{
            int total = 0;
            for (int turn = 0; turn < turns; turn++) total += x[turn % 2];
            *y = total;
            {ending}
        }}
    """
    count, x = ct.custom_kernel(source, shape=lambda x, turns: 1), ct.asarray(np.int32([1, 1]))
    if DEVICE.cuts_loops:
        with pytest.raises(ct.DeviceError, match=r"count short.*65,535"):
            count(x, 70_000)
    else:
        assert count(x, 70_000).tolist() == [70_000]
    assert count(x, 60_000).tolist() == [60_000]
