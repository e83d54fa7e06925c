import collections
import threading

import numpy as np
import pytest
from support import assert_equal, covers, random_array

import cltensor as ct
from cltensor._compiler import tracing

SCALE = 2.0


def tensor(shape, seed=0):
    """Small integers as floats, so that every sum is exact."""
    return ct.asarray((random_array(shape, ct.int8, seed) // 16).astype(np.float32))


def counted(function):
    """`function` compiled, and how often its Python has run."""
    calls = collections.UserList()

    def body(*args, **kwargs):
        calls.append(None)
        return function(*args, **kwargs)

    return ct.compile(body), calls


@covers(ct.compile)
def test_a_replay_gives_what_the_function_does_and_earlier_results_stay(device):
    weight, bias = tensor((40, 50), 1), tensor((50,), 2)

    def model(x):
        hidden = x.matmul(weight * 2, bias=bias, activation="relu")
        return {"rows": ct.sum(hidden, axis=1), "parts": [hidden.T, ct.sort(hidden), 7]}

    compiled, calls = counted(model)
    inputs = [tensor((30, 40), seed) for seed in range(4)]
    results = [compiled(x) for x in inputs]
    assert len(calls) == 1
    for x, result in zip(inputs, results, strict=True):
        expected = model(x)
        assert_equal(result["rows"], expected["rows"].numpy())
        for got, wanted in zip(result["parts"][:2], expected["parts"], strict=False):
            assert_equal(got, wanted.numpy())
        assert result["parts"][2] == 7


def test_the_signature_has_shapes_layouts_aliasing_and_other_arguments():
    compiled, calls = counted(lambda x, y, k=1: x * k - y)
    a, b = tensor((4, 4), 1), tensor((4, 4), 2)
    cases = [(a, b), (a, a), (a.T, b), (a[1:], b[1:]), (a[:3], b[1:]), (a, b, 2), (a, b, 2.5)]
    for _ in range(2):
        for x, y, *k in cases:
            assert_equal(compiled(x, y, *k), x.numpy() * (k or [1])[0] - y.numpy())
    assert len(calls) == len(cases)


def test_weights_are_prepared_once_and_again_when_they_change():
    weight, x = tensor((64, 64), 1), tensor((64, 64), 2)
    compiled = ct.compile(lambda x: x @ (weight + 1))
    counts = []
    for step in range(5):
        if step == 3:
            weight[0] = 5
            ct.evaluate(weight)
        with ct.profile() as profile:
            result = compiled(x)
        counts.append(profile.launches)
        assert_equal(result, x.numpy() @ (weight.numpy() + 1))
    assert counts[2] == counts[4] == 1 < counts[3]


def test_writes_to_captured_tensors_and_arguments_are_replayed():
    total, log = ct.zeros(3, dtype=ct.float32), ct.zeros((2, 3), dtype=ct.float32)

    def step(x):
        total[...] += x
        log[1] = total
        x *= 2
        return x

    compiled, calls = counted(step)
    before = total + 0
    for count in range(1, 5):
        x = ct.ones(3, dtype=ct.float32)
        assert compiled(x) is x
        assert x.tolist() == [2] * 3
        assert log.tolist() == [[0] * 3, [count] * 3]
    assert len(calls) == 1
    assert before.tolist() == [0] * 3


def test_an_argument_that_was_also_captured_is_told_apart():
    weight = tensor((3,), 1)
    compiled = ct.compile(lambda x: x - weight)
    assert compiled(weight).tolist() == [0] * 3
    assert_equal(compiled(weight * 2), weight.numpy())

    def bump(x):
        x += 1
        return x - weight

    with pytest.raises(ValueError, match="both captures and takes"):
        ct.compile(bump)(weight)


def test_captured_tensors_that_share_a_value_are_told_apart():
    a, b = tensor((3,)), ct.zeros(3, dtype=ct.float32)
    b[...] = a
    compiled = ct.compile(lambda: a - b)
    assert compiled().tolist() == [0] * 3
    b += 1
    assert compiled().tolist() == [-1] * 3


def test_results_are_independent_of_inputs_and_of_each_other():
    def body(x):
        alias = ct.zeros_like(x)
        alias[...] = x
        return alias, ct.asarray([1.0, 2.0, 3.0]), ct.zeros(3), x[::-1], ct.zeros(0)

    compiled = ct.compile(body)
    for _ in range(3):
        x = ct.asarray([4.0, 5.0, 6.0])
        alias, uploaded, zeros, reversed_view, empty = compiled(x)
        for result in (alias, uploaded, zeros):
            result[0] += 1
        reversed_view[0] = 0
        assert [t.tolist() for t in (alias, uploaded, zeros, x, empty)] == [
            [5, 5, 6],
            [2, 2, 3],
            [1, 0, 0],
            [4, 5, 0],
            [],
        ]


def test_changed_globals_closures_and_containers_trace_again(monkeypatch):
    offset, table = 1.0, {"weight": ct.asarray(1.0)}
    compiled = ct.compile(lambda x: x * SCALE + offset + table["weight"])
    x = ct.asarray(1.0)
    assert [float(compiled(x)) for _ in range(2)] == [4, 4]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert float(compiled(x)) == 5
    offset = 2.0
    assert float(compiled(x)) == 6
    old, table["weight"] = table["weight"], ct.asarray(2.0)
    assert float(compiled(x)) == 6 + float(old)


def test_a_replaced_tensor_or_an_invalidation_traces_again():
    class Holder:
        weight, factor = None, 1

    holder = Holder()
    holder.weight = ct.asarray(1.0)
    compiled = ct.compile(lambda: holder.weight * holder.factor)
    assert float(compiled()) == 1
    holder.weight = ct.asarray(2.0)
    assert float(compiled()) == 2
    holder.factor = 3
    tracing.invalidate()
    assert float(compiled()) == 6


def test_state_made_in_the_first_call_is_not_frozen():
    state = collections.UserDict()

    def step():
        count = state.setdefault("count", ct.zeros(()))
        count += 1
        return count + 0

    compiled, calls = counted(step)
    assert [float(compiled()) for _ in range(4)] == [1, 2, 3, 4]
    assert len(calls) == 2


def test_a_function_that_always_keeps_tensors_runs_uncompiled():
    history = []
    compiled = ct.compile(lambda x: history.append(x + 1))
    with pytest.warns(UserWarning, match="runs uncompiled"):
        for value in range(5):
            compiled(ct.asarray(value))
    assert [int(x) for x in history] == [1, 2, 3, 4, 5]


def test_random_draws_continue_their_stream():
    def draws(generator):
        return generator.normal(size=5) + generator.integers(9, size=5)

    generator, twin = ct.random.default_rng(3), ct.random.default_rng(3)
    compiled, calls = counted(lambda: draws(generator))
    for _ in range(3):
        assert_equal(compiled(), draws(twin).numpy())
    assert_equal(draws(generator), draws(twin).numpy())
    assert len(calls) == 1


def test_each_replay_has_index_errors_of_its_own():
    table = ct.arange(4) * 10
    compiled = ct.compile(lambda index: ct.take(table, index))
    results = [compiled(ct.asarray(index)) for index in ([0, 1], [1, 9], [2, 3])]
    assert [results[0].tolist(), results[2].tolist()] == [[0, 10], [20, 30]]
    with pytest.raises(IndexError, match="take"):
        results[1].numpy()


@pytest.mark.parametrize("read", [float, print, lambda x: ct.nonzero(x[None])])
def test_reading_on_the_host_is_an_error_that_leaves_everything_usable(read):
    with pytest.raises(RuntimeError, match="cannot read a value on the host"):
        ct.compile(lambda x: read(ct.sum(x)))(ct.ones(3))
    assert float(ct.sum(ct.ones(3))) == 3


def test_compiled_functions_nest_and_take_numpy_arrays():
    inner = ct.compile(lambda x: x + 1)
    outer = ct.compile(lambda x: inner(inner(x)))
    for value in range(3):
        assert outer(np.full(2, value)).tolist() == [value + 2] * 2
    with pytest.raises(TypeError, match="cannot take a set"):
        outer({1})


def test_threads_share_a_compiled_function():
    weight = tensor((20, 20))
    compiled = ct.compile(lambda x: x @ weight)
    inputs, results = [tensor((20, 20), seed) for seed in range(8)], {}
    threads = [
        threading.Thread(target=lambda n=n: results.update({n: compiled(inputs[n] + 1).numpy()}))
        for n in range(8)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for n, x in enumerate(inputs):
        np.testing.assert_array_equal(results[n], (x.numpy() + 1) @ weight.numpy())


@covers(ct.memory_limit)
def test_a_memory_limit_covers_idle_buffers_too():
    ct.synchronize()
    ct.empty_cache()
    limit = sum(ct.memory_stats()[:2]) + 3_000_000
    with ct.memory_limit(limit):
        for size in range(1_000_000, 2_000_000, 100_000):
            ct.evaluate(ct.ones(size, dtype=ct.int8))
            assert sum(ct.memory_stats()[:2]) <= limit
        large = ct.ones(4_000_000, dtype=ct.int8)
        with pytest.raises(MemoryError, match="memory_limit allows"):
            ct.evaluate(large)
    assert int(ct.sum(large)) == 4_000_000
