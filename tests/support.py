"""Strategies, comparisons and stand-in devices that the tests share."""

import dataclasses
import functools
import math
import os
import subprocess
import sys
import textwrap

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import cltensor as ct
from cltensor._runtime.device import Device
from cltensor._runtime.selection import known_devices, resolve_device

DEVICE = resolve_device(None)

_DOUBLE = DEVICE.traits.has_float64
INTEGERS = [ct.int8, ct.int16, ct.int32, ct.int64, ct.uint8, ct.uint16, ct.uint32, ct.uint64]
FLOATS = [ct.float32, ct.float16] + [ct.float64] * _DOUBLE
COMPLEX = [ct.complex64] + [ct.complex128] * _DOUBLE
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


def shapes(min_dims=0, max_dims=4, min_side=0, max_side=6):
    return hnp.array_shapes(
        min_dims=min_dims, max_dims=max_dims, min_side=min_side, max_side=max_side
    )


def random_array(shape, dtype, seed=0):
    """Dense values: normal floats, or integers over the dtype's whole range."""
    random, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind in "iu":
        return np.asarray(
            random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
        )
    values = random.normal(size=shape)
    return np.asarray(
        values + 1j * random.normal(size=shape) if dtype.kind == "c" else values, dtype
    )


def dense_arrays(dtype, shape):
    """Arrays of any size, at the cost of drawing one seed."""
    return st.integers(0, 2**16).map(lambda seed: random_array(shape, dtype, seed))


def special_arrays(dtype, shape):
    """Small arrays that are rich in zeros, extremes, infinities and NaNs."""
    return hnp.arrays(dtype, shape)


@st.composite
def laid_out(draw, array):
    """A tensor equal to `array`: contiguous, or a permuted, reversed, stepped or offset view."""
    if not array.ndim or draw(st.booleans()):
        return ct.asarray(array)
    order = draw(st.permutations(range(array.ndim)))
    steps = [draw(st.sampled_from([1, 1, -1, 2])) for _ in order]
    margin = draw(st.sampled_from([0, 1, 4]))
    permuted = array.transpose(order)
    sizes = [n * abs(step) for n, step in zip(permuted.shape, steps, strict=True)]
    key = tuple(slice(None, None, step) for step in steps)
    storage = random_array((*sizes[:-1], sizes[-1] + margin), array.dtype)
    storage[..., margin:][key] = permuted
    return ct.permute_dims(ct.asarray(storage)[..., margin:][key], np.argsort(order).tolist())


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
