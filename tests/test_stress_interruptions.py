"""A statement that is stopped anywhere, by Ctrl-C or for want of memory, leaves whole tensors.

Each statement runs once for every place at which it can be stopped.
"""

import itertools
import signal
import sys
from contextlib import contextmanager

import numpy as np
import pytest
from support import assert_equal, small_integers

import cltensor as ct
from cltensor._compiler import evaluation
from cltensor._core.cache import RecentCache

X, Y = (small_integers((260, 260), ct.float32, seed) for seed in (0, 1))
#: Enough repeats that adding at them takes several launches.
ROWS = np.arange(200) % 7

each_statement = pytest.mark.parametrize(
    "statement",
    [
        "x += y",
        "x += x.T",
        "x[1:] = x[:-1] + reader[1:]",
        "x[:, 3:] -= xp.max(x, axis=0)[3:]",
        "x[2:] += y[2:] @ y",
        "x[2:] = xp.concat([y[:100] * 2, x[102:]])",
        "x[x > 1] = 9",
        "x[rows] = y[:200]",
        "x[rows, 0] = y[0, :200]",
        "x[rows[:7]] += 1",
        "np.add.at(x, rows, y[:200])",
        "x[...] = xp.sort(x, axis=0)",
        "double(x)",
    ],
)


def double(x):
    x *= 2


@contextmanager
def ctrl_c_at(moment):
    """Python acts on a signal as a function starts, and as a built-in one returns."""
    moments = itertools.count()

    def watch(frame, event, _):
        is_ours = "cltensor" in frame.f_globals.get("__name__", "")
        # In a generator that is being closed, Python can only print the exception.
        is_moment = event in ("call", "c_return") and frame.f_code.co_name != "<genexpr>"
        if is_ours and is_moment and next(moments) == moment:
            signal.getsignal(signal.SIGINT)(signal.SIGINT, frame)

    outer = signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, outer)


@contextmanager
def no_memory_at(moment):
    device, moments = ct.zeros(()).device, itertools.count()

    def make_room(size, limit):
        if next(moments) >= moment:
            raise MemoryError

    with pytest.MonkeyPatch.context() as patch, ct.memory_limit(1 << 60):
        patch.setattr(device, "_make_room", make_room)
        yield


def check_every_moment(statement, stop_at, error):
    code = compile(statement, statement, "exec")
    new = X.copy()
    exec(
        code,
        {"x": new, "y": Y, "reader": X + 1, "rows": ROWS, "xp": np, "np": np} | {"double": double},
    )
    shared = {"y": ct.asarray(Y), "rows": ct.asarray(ROWS), "xp": ct, "np": np}
    shared["double"] = ct.compile(double)

    def attempt(moment):
        x = ct.asarray(X)
        names = {"x": x, "reader": x + 1} | shared
        caught = None
        try:
            with stop_at(moment):
                exec(code, names)
                ct.evaluate(x)
        except error as raised:
            caught = raised  # A prompt keeps the traceback, and with it the work that was recorded.
        seen = x.numpy()
        assert np.array_equal(seen, new) or (caught and np.array_equal(seen, X)), moment
        x[0] = seen[0] = 5
        ct.synchronize()
        assert np.array_equal(x.numpy(), seen), moment
        assert np.array_equal(names["reader"].numpy(), X + 1), moment
        was_stopped, caught = caught is not None, None  # Its traceback leads back to this frame.
        return was_stopped

    for _ in range(3):  # So that plans are made, and the moments are the same each time.
        attempt(10**9)
    list(itertools.takewhile(attempt, itertools.count()))
    assert_equal(shared["y"], Y)


@each_statement
def test_ctrl_c_at_any_moment(statement):
    check_every_moment(statement, ctrl_c_at, KeyboardInterrupt)


@each_statement
def test_no_memory_at_any_allocation(device, statement):
    check_every_moment(statement, no_memory_at, MemoryError)


def test_ctrl_c_while_plans_are_made_and_evicted(monkeypatch):
    monkeypatch.setattr(evaluation, "plans", RecentCache(2))
    x = ct.asarray(X)

    def totals():
        return [x[: 100 + n] * 2 for n in range(3)]

    for moment in itertools.count():
        first, second, third = totals()
        ct.evaluate(first, second)
        ct.evaluate(totals()[0])
        try:
            with ctrl_c_at(moment):
                ct.evaluate(third)
        except KeyboardInterrupt:
            assert np.array_equal(totals()[1].numpy(), X[:101] * 2)
            assert np.array_equal(third.numpy(), X[:102] * 2)
            assert len(evaluation.plans) <= 3
        else:
            break
    assert moment > 100
