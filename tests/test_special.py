import numpy as np
import pytest
import scipy.special
from support import FLOATS, altered, assert_close, assert_equal, covers

import cltensor as ct
from cltensor.testing import check_gradients

FUNCTIONS = [getattr(ct.special, name) for name in ct.special.__all__]
each_function = pytest.mark.parametrize("function", FUNCTIONS, ids=lambda f: f.__name__)

_NEAR_ZERO = np.geomspace(1e-4, 0.25, 50)
POINTS = np.concatenate(
    [np.linspace(-9, 9, 145), _NEAR_ZERO, 0.5 - _NEAR_ZERO, 0.5 + _NEAR_ZERO, 1 - _NEAR_ZERO]
)
EDGES = [0, -0.0, 1, np.inf, -np.inf, np.nan]


@covers(*FUNCTIONS)
@each_function
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_function_matches_scipys(function, dtype):
    x = np.concatenate([POINTS, EDGES]).astype(dtype)
    expected = getattr(scipy.special, function.__name__)(x.astype(np.float64))
    # OpenCL allows erf and erfc 16 ulp, and the normal tail magnifies a rounding of x by x * x.
    roundings = 16 + 2 * np.nan_to_num(x, posinf=0, neginf=0) ** 2 * (function is ct.special.ndtr)
    limits = np.finfo(dtype)
    epsilons = 1 if dtype == np.float16 else roundings
    bound = epsilons * limits.eps * np.abs(expected) + limits.smallest_subnormal
    assert_close(function(ct.asarray(x)), expected, bound, dtype)


@each_function
def test_integers_give_the_default_real_dtype(function):
    values = np.arange(-2, 3, dtype=np.int8)
    assert_equal(function(ct.asarray(values)), function(ct.asarray(values.astype(float))).numpy())
    assert function(ct.asarray(values, device=altered(has_float64=False))).dtype == ct.float32


@each_function
def test_complex_values_are_refused(function):
    with pytest.raises(TypeError, match=f"{function.__name__} is not defined for complex"):
        function(ct.zeros(2, dtype=ct.complex64))


@each_function
def test_gradients_match_finite_differences(function):
    check_gradients(function, np.array([0.1, 0.5, 0.8]), order=2)


@each_function
def test_scipys_function_runs_on_the_device(function):
    x = ct.asarray([0.25, 0.5], dtype=ct.float32)
    with ct.forbid_transfers():
        result = getattr(scipy.special, function.__name__)(x)
    assert_equal(result, function(x).numpy())
