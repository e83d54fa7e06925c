"""The kit that users test with. Above all, each check must fail when it should."""

import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from hypothesis.extra.array_api import make_strategies_namespace
from support import DTYPES, altered, assert_equal, run_python

import cltensor as ct
from cltensor.testing import (
    as_code,
    assert_allclose,
    assert_matches_numpy,
    check_gradients,
    random_array,
    strategies,
    strided,
)

X = np.array([[0.5, -1.25, 2.0], [1.5, 0.75, -0.25]])
Y = np.array([1.0, 2.5, -0.5])


def test_assert_allclose_takes_tensors_arrays_lists_and_trees():
    x = ct.asarray(np.float32([0.1, np.inf, np.nan]))
    with ct.forbid_transfers():
        assert_allclose(x, [0.1, np.inf, np.nan])
        assert_allclose({"a": (x, 1.0)}, {"a": [x, np.float64(1)]})
    assert_allclose(x, np.array([0.1, 1e300, np.nan]))  # Which float32 rounds to infinity.
    assert_allclose(np.float16([1.001]), [1.0])
    assert_allclose(np.array([10]), [11], atol=1)
    assert_allclose(ct.zeros((2, 3)), 0)
    assert_allclose(x.tolist(), x)


@pytest.mark.parametrize(
    ("actual", "expected", "message"),
    [
        (np.float32([1, 1.0001]), [1, 1], r"1 of 2 .*\n  at \(1,\): got 1.0001, expected 1$"),
        (np.float64(1 + 1e-10), 1.0, "rtol=1e-12"),
        (np.complex64([1]), [1 + 1j], "differs"),
        (np.float32([1]), [1 + 1j], "differs"),
        (np.float32([np.nan, 1]), [1, np.nan], "2 of 2"),
        (np.float32([np.inf]), [-np.inf], "differs"),
        (np.int64([2**60]), [2**60 + 1], "differs"),
        (np.int64([1]), [1.5], "differs"),
        (np.ones(3), np.ones(()), r"shape \(3,\), but expected \(\)"),
        (np.arange(3.0), 1.0, "2 of 3"),
        (np.float32(1), None, "got 1.0, expected None"),
        ([1.0, 2.0], np.ones(2), "1 of 2"),
        ((1.0, 2.0), (1.0,), "a tuple of 2, but expected a tuple of 1"),
        ({"a": 1.0}, {"b": 1.0}, r"keys \['a'\]"),
        ({"a": [1.0]}, {"a": [2.0]}, r"result\['a'\]\[0\] differs"),
    ],
)
def test_assert_allclose_fails(actual, expected, message):
    with pytest.raises(AssertionError, match=message):
        assert_allclose(actual, expected)


def test_assert_matches_numpy_finds_the_reference():
    def centre(x):
        x -= x.__array_namespace__().mean(x)
        return x, x.shape

    a = X.astype(np.float32)
    assert_matches_numpy(centre, a)
    assert_matches_numpy(ct.sum, ct.asarray(a), axis=1)
    assert_matches_numpy(ct.linalg.outer, a[0], a[1])
    assert_matches_numpy(ct.square, a, reference=lambda a: a * a)
    with ct.default_dtype(ct.float32):
        assert_matches_numpy(ct.divide, np.arange(3), np.arange(1, 4))
    np.testing.assert_array_equal(a, X)


def overwrite(x):
    x[0] = 9
    return x[1]


@pytest.mark.parametrize(
    ("function", "reference", "error", "message"),
    [
        (ct.negative, np.abs, AssertionError, "result differs"),
        (lambda x: ct.astype(x, ct.float16), np.positive, AssertionError, "dtype float16"),
        (np.asarray, None, AssertionError, "is a ndarray, not a tensor"),
        (overwrite, lambda a: a[1], AssertionError, r"after the call, args\[0\] differs"),
        (lambda x: ct.asarray(x), None, TypeError, "NumPy did not compute it"),
        (lambda x: x.mT.numpy(), None, AttributeError, "with NumPy arrays: pass reference="),
        (ct.stop_gradient, None, TypeError, "NumPy has no stop_gradient"),
    ],
)
def test_assert_matches_numpy_fails(function, reference, error, message):
    with pytest.raises(error, match=message):
        assert_matches_numpy(function, X.astype(np.float32), reference=reference)


@pytest.fixture
def double():
    """A device with float64, which the default one may lack."""
    with ct.default_device(next(d for d in ct.devices() if d.traits.has_float64)):
        yield


def test_check_gradients_takes_trees_constants_writes_and_infinities(double):
    def function(tree, index, scale):
        x, (y,) = tree["x"], tree["y"]
        x *= y
        masked = ct.where(ct.asarray([True, False, True]), y * scale, -ct.inf)
        return ct.sin(x)[index], masked, index, ct.exp(1j * y)

    x = ct.asarray(X.T).T
    tree = {"x": x, "y": [Y.astype(np.float32)], "unused": np.empty(0)}
    check_gradients(function, tree, ct.asarray([1, 1, 0]), 2.0, order=2)
    assert_equal(x, X)


def cube(rule):
    return ct.custom_gradient(lambda x: x * x * x, lambda upstream, _, x: rule(upstream, x))


@pytest.mark.parametrize(
    ("rule", "order", "message"),
    [
        (lambda g, x: 3.0003 * g * x * x, 1, r"order 1 by args\[0\] at \(0, 0\)"),
        (lambda g, x: 3 * x * x, 1, "order 1"),
        (lambda g, x: ct.where(x == 0.75, 0.0, 3 * g * x * x), 1, r"\(1, 1\), whose value is 0.75"),
        (lambda g, x: g * ct.nan, 1, "is nan"),
        (lambda g, x: 3 * g * x * ct.stop_gradient(x), 2, r"order 2 by args\[0\]"),
        (lambda g, x: 3 * ct.stop_gradient(g) * x * x, 2, "order 2 by the upstream gradient"),
    ],
)
def test_check_gradients_finds_a_wrong_rule(double, rule, order, message):
    if order > 1:
        check_gradients(cube(rule), X)
    with pytest.raises(AssertionError, match=message):
        check_gradients(cube(rule), X, order=order)


def test_check_gradients_finds_one_wrong_element_among_many(double):
    a = np.linspace(1, 2, 10_000)
    check_gradients(cube(lambda g, x: 3 * g * x * x), a)
    with pytest.raises(AssertionError, match="along a random direction"):
        check_gradients(cube(lambda g, x: ct.where(x == 2, 3.03, 3.0) * g * x * x), a)


def test_check_gradients_never_passes_for_want_of_anything_to_check(double):
    with pytest.raises(TypeError, match="no argument"):
        check_gradients(ct.sin, ct.arange(3))
    with pytest.raises(TypeError, match="no result"):
        check_gradients(ct.argmax, X)
    with pytest.raises(TypeError, match="returned float32"):
        check_gradients(lambda x: ct.astype(x, ct.float32), X)
    with pytest.raises(AssertionError, match="give nan"):
        check_gradients(ct.log, -np.abs(X))
    with pytest.raises(ValueError, match="at least 1"):
        check_gradients(ct.sin, X, order=0)
    with pytest.raises(TypeError, match="lacks"):
        check_gradients(ct.sin, ct.ones(2, device=altered(has_float64=False)))


@given(st.data(), st.sampled_from([ct.float32, ct.bool]), strategies.shapes(max_dims=3))
def test_laid_out_keeps_the_values(data, dtype, shape):
    a = random_array(shape, dtype)
    assert_equal(data.draw(strategies.laid_out(a)), a)


@pytest.mark.parametrize(
    "has",
    [
        lambda layout: min(layout.strides) < 0,
        lambda layout: 0 < layout.strides[0] < layout.strides[1],
        lambda layout: layout.strides[1] == 2,
        lambda layout: layout.offset == 1,
    ],
)
def test_laid_out_reaches_every_kind_of_view(has):
    views = strategies.laid_out(X.astype(np.float32))
    assert find(views, lambda x: has(x._layout), settings=settings(max_examples=500)).shape == (
        2,
        3,
    )


def test_strided_refuses_an_impossible_layout():
    for strides in [(1,), (3, -1), (1, 1)]:
        with pytest.raises(ValueError, match=r"shape \(2, 3\)"):
            strided(X, ct.float32, strides=strides)


@settings(max_examples=60)
@given(strategies.tensors(shape=strategies.shapes(max_dims=2, max_side=3)))
def test_an_example_as_code_makes_the_same_tensor(x):
    again = eval(as_code(x), {"ct": ct})
    assert as_code(again) == as_code(x)
    assert_equal(again, x.numpy())
    assert not x.size or again._layout == x._layout


def test_a_failure_shrinks_to_code():
    @settings(max_examples=200)
    @given(strategies.tensors(ct.float32, strategies.shapes(1, 1)))
    def check(x):
        assert x.size < 2 or min(x._layout.strides) >= 0

    with pytest.raises(AssertionError) as failure:
        check()
    expected = "x=ct.testing.strided([0.0, 0.0], ct.float32, strides=(-1,), offset=1)"
    assert expected in "\n".join(failure.value.__notes__)


@given(st.data())
def test_strategies_draw_only_what_the_device_has(data):
    single = altered(has_float64=False)
    assert set(strategies.supported_dtypes()) == set(DTYPES)
    assert strategies.supported_dtypes("real floating", device=single) == [ct.float32, ct.float16]
    either = strategies.tensors(st.sampled_from([ct.float64, ct.int8]), 2)
    with ct.default_device(single):
        assert data.draw(either).dtype == ct.int8
    x = data.draw(strategies.tensors(device=single))
    assert x.device is single
    assert x.dtype not in (ct.float64, ct.complex128)


@given(
    strategies.broadcastable_pairs(ct.float32, elements={"min_value": -4, "max_value": 4}),
    strategies.matmul_pairs(ct.float32, strategies.matmul_shapes(max_dims=1, max_side=2)),
)
def test_pairs_fit_together(broadcastable, multipliable):
    assert_matches_numpy(ct.add, *broadcastable)
    assert all(np.abs(x.numpy()).max(initial=0) <= 4 for x in broadcastable)
    assert_matches_numpy(ct.matmul, *multipliable)


@given(st.data())
def test_the_strategies_of_hypothesis_take_the_namespace(data):
    standard = make_strategies_namespace(ct)
    dtype = data.draw(st.sampled_from([ct.float32, ct.int16, ct.complex64, ct.bool]))
    shape = data.draw(standard.array_shapes(min_side=0, max_dims=2, max_side=3))
    x = data.draw(standard.arrays(dtype, shape))
    assert (type(x), x.dtype, x.shape) == (ct.Tensor, dtype, shape)
    key = data.draw(standard.indices(shape))
    assert_equal(x[key], x.numpy()[key])


def test_the_checks_need_neither_hypothesis_nor_pytest():
    code = """
        import sys
        ct.testing.assert_allclose(ct.ones(2), [1, 1])
        print({"hypothesis", "pytest"} & set(sys.modules), ct.testing.strategies.__name__)
    """
    assert run_python(code) == "set() cltensor.testing.strategies"


USERS_TESTS = """
import cltensor as ct
from cltensor.testing import strategies
from hypothesis import given, settings

@given(strategies.tensors(ct.int8, ()))
def test_on_each_device(device, x):
    assert x.device is device
    assert (settings().deadline, settings().max_examples) == (None, 3)
"""
USERS_CONFTEST = """
from hypothesis import settings
pytest_plugins = ["cltensor.testing.plugin"]
settings.register_profile("few", max_examples=3, deadline=200)
"""


def test_the_plugin_in_a_users_project(tmp_path):
    (tmp_path / "conftest.py").write_text(USERS_CONFTEST)
    (tmp_path / "test_mine.py").write_text(USERS_TESTS)
    command = [sys.executable, "-m", "pytest", "-q", "--hypothesis-profile=few"]
    variables = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)
    found = 1 if os.environ.get("CLTENSOR_DEVICE") else run_python("print(len(ct.devices()))")
    assert f"{found} passed in" in done.stdout, done.stdout + done.stderr
