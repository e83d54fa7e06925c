"""Comparisons and stand-in devices that the tests share, and the public strategies."""

import dataclasses
import functools
import math
import os
import subprocess
import sys
import textwrap

import numpy as np

import cltensor as ct
from cltensor._runtime.device import Device
from cltensor._runtime.selection import known_devices, resolve_device
from cltensor.testing import random_array as random_array
from cltensor.testing.strategies import dense_arrays as dense_arrays
from cltensor.testing.strategies import laid_out as laid_out
from cltensor.testing.strategies import shapes as shapes
from cltensor.testing.strategies import special_arrays as special_arrays
from cltensor.testing.strategies import supported_dtypes

DEVICE = resolve_device(None)

INTEGERS = supported_dtypes("integral")
FLOATS = supported_dtypes("real floating")
COMPLEX = supported_dtypes("complex floating")
REALS = FLOATS + INTEGERS
NUMBERS = REALS + COMPLEX
DTYPES = [*NUMBERS, ct.bool]

#: The public functions that some test compares with a reference; see `covers`.
COVERED = set()


def covers(*functions):
    """Marks a test as the check of `functions`. A public function without one fails the suite."""
    COVERED.update(functions)
    return lambda test: test


@functools.cache
def altered(**traits):
    """The default device's hardware, as a separate device that claims other traits."""
    device = Device(DEVICE.handle, len(known_devices), dataclasses.replace(DEVICE.traits, **traits))
    known_devices.append(device)
    return device


def as_gpu(**traits):
    """A device that gets the kernels and launch shapes of a small GPU."""
    return altered(
        **{"kind": "gpu", "compute_units": 8, "max_group_size": 256, "local_bytes": 32768} | traits
    )


def assert_equal(tensor, expected):
    """The same shape, dtype and values, with NaN equal to NaN."""
    assert isinstance(tensor, ct.Tensor)
    np.testing.assert_array_equal(tensor.numpy(), np.asarray(expected), strict=True)


def assert_close(tensor, expected, bound, dtype=None):
    """Each element within `bound` of `expected`, and not finite exactly where it is not.

    `expected` may be more precise than the tensor, whose dtype must then be `dtype`.
    """
    expected = np.asarray(expected)
    assert (tensor.shape, tensor.dtype) == (expected.shape, dtype or expected.dtype)
    got = tensor.numpy()
    with np.errstate(all="ignore"):
        rounded = expected.astype(got.dtype)
        is_same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
        error = np.abs(got.astype(np.result_type(got, np.float64)) - expected)
        is_wrong = ~is_same & ~(np.isfinite(error) & (error <= bound))
    assert not is_wrong.any(), f"got {got[is_wrong][:5]}, expected {expected[is_wrong][:5]}"


def small_integers(shape, dtype, seed=0):
    """Whole numbers so small that their sums and products are exact in any order."""
    return np.asarray(np.random.default_rng(seed).integers(-3, 4, shape)).astype(dtype)


def widened(array):
    """`array` in a precision that makes its arithmetic a reference for the original dtype."""
    is_double = array.dtype in (np.float64, np.complex128)
    return array.astype(np.result_type(array.dtype, np.longdouble if is_double else np.float64))


def _erfc(x):
    return np.vectorize(math.erfc, otypes=[np.float64])(x.astype(np.float64))


#: NumPy versions of the activations. None has a slope above 1.13.
ACTIVATIONS = {
    None: lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu1": lambda x: np.clip(x, -1, 1),
    "relu6": lambda x: np.clip(x, 0, 6),
    "sigmoid": lambda x: (1 + np.tanh(x / 2)) / 2,
    "tanh": np.tanh,
    "gelu": lambda x: x / 2 * _erfc(-x / math.sqrt(2)),
    "silu": lambda x: x * (1 + np.tanh(x / 2)) / 2,
}


def run_python(code, **variables):
    """The output of `code`, which sees `ct` and must succeed, in a new process."""
    command = [sys.executable, "-c", "import cltensor as ct\n" + textwrap.dedent(code)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
