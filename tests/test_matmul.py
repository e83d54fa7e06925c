"""The matrix product: its rules, and every core that the device has."""

from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    ACTIVATIONS,
    DEVICE,
    DTYPES,
    FLOATS,
    altered,
    as_gpu,
    assert_close,
    assert_equal,
    covers,
    dense_arrays,
    laid_out,
    random_array,
    small_integers,
    widened,
)

import cltensor as ct
from cltensor._compiler.matmul import selection, tiles
from cltensor.testing.strategies import matmul_shapes


class Core(NamedTuple):
    name: str
    dtype: np.dtype
    has_local_memory: bool = True

    def __str__(self):
        return f"{self.name}{'' if self.has_local_memory else '_no_local'}-{self.dtype}"

    @property
    def device(self):
        traits = {} if self.has_local_memory else {"local_bytes": 0}
        if self.name == "portable" and DEVICE.traits.kind == "cpu":
            return as_gpu(**traits)
        return altered(**traits) if traits else DEVICE


def cores(*dtypes):
    found = [Core(name, t) for t in dtypes for name in selection.cores_for(DEVICE.traits, t)]
    return found + [Core("portable", t, has_local_memory=False) for t in dtypes]


def on_cores(chosen):
    return pytest.mark.parametrize("core", chosen, ids=str, indirect=True)


#: Every core once. The tensor cores have other code for each dtype, and come once for each.
each_core = on_cores(
    [c for c in cores(*FLOATS) if c.dtype == ct.float32 or c.name not in ("cpu", "portable")]
)
each_float32_core = on_cores(cores(ct.float32))


@pytest.fixture
def core(request):
    """Sends the test's products to one core, and fails the test unless that core ran."""
    core = request.param
    with ct.default_device(core.device), ct.matmul_core(core.name), ct.profile() as counts:
        yield core
    assert counts.kernels[f"matmul_{core.name}"]


def exact_product(a, b):
    """`a @ b` of `small_integers`, rounded once."""
    if a.dtype.kind in "biu":
        return a @ b
    return (a.astype(np.result_type(a, np.float64)) @ b).astype(a.dtype)


def assert_product(result, a, b, bias=None, activation=None):
    """Within the bound of a sum in any order, in at least float32, that is rounded once."""
    dtype = np.result_type(a, b)
    if dtype.kind in "biu":
        assert_equal(result, a @ b)
        return
    a, b = widened(a.astype(dtype)), widened(b.astype(dtype))
    bias = 0 if bias is None else widened(bias)
    expected = ACTIVATIONS[activation](a @ b + bias)
    roundings = a.shape[-1] + 2 + (16 if activation else 0)  # OpenCL allows erfc 16 ulp.
    epsilon = np.finfo(np.result_type(dtype, np.float32)).eps
    magnitude = np.abs(a) @ np.abs(b) + np.abs(bias) + (1 if activation else 0)
    storage = np.finfo(dtype)
    bound = roundings * epsilon * magnitude + storage.eps / 2 * np.abs(expected)
    assert_close(result, expected, bound + storage.smallest_subnormal, dtype)


@covers(ct.Tensor.matmul)
@given(data=st.data(), dtype=st.sampled_from(DTYPES))
def test_shapes_dtypes_and_layouts(each_kind, data, dtype):
    shapes = data.draw(matmul_shapes(max_side=12))
    a, b = (data.draw(dense_arrays(dtype, shape)) for shape in shapes.input_shapes)
    with ct.default_device(each_kind):
        assert_product(data.draw(laid_out(a)) @ data.draw(laid_out(b)), a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((3000,), (3000,)),
        ((300,), (300, 70)),
        ((70, 300), (300,)),
        ((3, 40, 50), (50,)),
        ((50,), (3, 50, 40)),
        ((40, 3), (3, 50)),
        ((2, 1, 20, 30), (3, 30, 10)),
        ((3, 20, 30), (1, 1, 30, 10)),
        ((500, 3, 3), (500, 3, 3)),
        ((4, 0), (0, 5)),
        ((0, 3), (3, 5)),
        ((0, 2, 3), (3, 5)),
    ],
    ids=str,
)
def test_the_standards_shape_rules(device, left, right):
    a, b = small_integers(left, ct.float32), small_integers(right, ct.float32, 1)
    assert_equal(ct.asarray(a) @ ct.asarray(b), a @ b)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_dtype(device, dtype):
    a, b = random_array((19, 23), dtype), random_array((23, 37), dtype, 1)
    assert_product(ct.asarray(a) @ ct.asarray(b), a, b)


@pytest.mark.parametrize(
    ("left", "right"),
    [(ct.int8, ct.uint8), (ct.float16, ct.float32), (ct.float32, ct.complex64), (ct.bool, ct.int8)],
    ids=str,
)
def test_operands_are_promoted(left, right):
    a, b = random_array((3, 4), left), random_array((4, 2), right)
    assert_product(ct.asarray(a) @ ct.asarray(b), a, b)


def test_booleans_do_not_wrap():
    ones = np.ones((2, 256), bool)
    assert_equal(ct.asarray(ones) @ ct.asarray(ones).T, np.ones((2, 2), bool))


def test_host_operands_and_the_in_place_operator():
    a, b = small_integers((3, 3), ct.float32), small_integers((3, 3), ct.float32, 1)
    x = ct.asarray(a)
    assert_equal(x @ b, a @ b)
    assert_equal(b @ x, b @ a)
    rows = x[1:]
    x @= x
    assert_equal(rows, (a @ a)[1:])


@pytest.mark.parametrize(
    ("left", "right", "options", "message"),
    [
        ((), (3,), {}, "at least one axis"),
        ((2, 3), (4, 2), {}, "3 columns, but the second has 4 rows"),
        ((2, 2, 3), (3, 3, 2), {}, "batch"),
        ((2, 3), (3, 4), {"bias": [1.0, 2.0]}, r"bias has shape \(2,\)"),
        ((2, 3), (3, 4), {"bias": np.ones((2, 4), np.float32)}, "1-D"),
        ((2, 3), (3, 4), {"activation": "swish"}, "'silu'.*'swish'"),
    ],
)
def test_mistakes_are_raised_by_the_call(left, right, options, message):
    with pytest.raises(ValueError, match=message):
        ct.zeros(left).matmul(ct.zeros(right), **options)


@covers(ct.matmul_core)
def test_an_unknown_core_is_refused():
    with pytest.raises(ValueError, match=r"portable.*'fastest'"), ct.matmul_core("fastest"):
        pass


@on_cores(cores(*FLOATS, ct.int32))
@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (129, 67, 131), (128, 128, 256), (35, 8300, 33)], ids=str
)
def test_whole_ragged_and_split_tiles(core, sizes):
    rows, depth, columns = sizes
    a = small_integers((rows, depth), core.dtype)
    b = small_integers((depth, columns), core.dtype, 1)
    assert_equal(ct.asarray(a) @ ct.asarray(b), exact_product(a, b))


@each_core
@pytest.mark.parametrize(
    "sizes", [(7, 90, 700), (700, 90, 7), (1412, 68, 1540), (25300, 72, 60)], ids=str
)
def test_thin_and_large_results(core, sizes):
    test_whole_ragged_and_split_tiles(core, sizes)


@each_core
@pytest.mark.parametrize(
    ("left", "right"),
    [
        (lambda x: x[0].T, lambda x: x[1]),
        (lambda x: x[0], lambda x: x[1].T),
        (lambda x: x[0, 1:, 3:].T, lambda x: x[1, 5:, 1:].T),
        (lambda x: x[0, ::-1, ::2], lambda x: x[1, ::-2, ::-1]),
        (lambda x: x, lambda x: x[::-1].mT),
        (lambda x: x[:, None, :40], lambda x: x[:2]),
        (lambda x: x[0], lambda x: x),
        (lambda x: x[:, 4:44], lambda x: x[0]),
    ],
    ids=["a.T", "b.T", "offset", "stepped", "batch", "crossed", "one_a", "one_b"],
)
def test_strided_and_batched_operands(core, left, right):
    array = small_integers((3, 72, 72), core.dtype)
    x = ct.asarray(array)
    assert_equal(left(x) @ right(x), exact_product(left(array), right(array)))


@each_core
def test_values_beside_an_operand_stay_out_of_the_product(core):
    array = np.full((80, 80), np.nan, core.dtype)
    inner = array[4:41, 4:41] = small_integers((37, 37), core.dtype)
    x = ct.asarray(array)[4:41, 4:41]
    assert_equal(x @ x, exact_product(inner, inner))


@each_core
@pytest.mark.parametrize("sizes", [(70, 40, 132), (33, 8300, 35)], ids=["whole", "split"])
def test_bias_residual_and_activation_cost_no_launch(core, sizes):
    rows, depth, columns = sizes
    shapes = (rows, depth), (depth, columns), (columns,), (rows, columns)
    a, b, c, d = (small_integers(shape, core.dtype, seed) for seed, shape in enumerate(shapes))
    x, weight, bias, residual = map(ct.asarray, (a, b, c, d))
    with ct.profile() as plain:
        ct.evaluate(x @ weight)
    with ct.profile() as fused:
        result = x.matmul(weight, bias=bias).add(residual, activation="relu")
        ct.evaluate(result)
    assert fused.launches == plain.launches
    assert_equal(result, np.maximum((widened(a) @ b + c).astype(core.dtype) + d, 0))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_activations(activation):
    dtype = FLOATS[list(ACTIVATIONS).index(activation) % len(FLOATS)]
    a, b, bias = (random_array(shape, dtype) for shape in ((2, 21, 9), (9, 35), (35,)))
    result = ct.asarray(a).matmul(ct.asarray(b), bias=ct.asarray(bias), activation=activation)
    assert_product(result, a, b, bias, activation)


@each_core
def test_a_product_is_written_into_a_slice_of_its_operand(core):
    array = small_integers((80, 80), core.dtype)
    x = ct.asarray(array)
    for each in (x, array):
        each[3:43, ::2] += each[:40, :24] @ each[:24, 40:]
    assert_equal(x, array)


@on_cores(cores(ct.float16))
def test_float16_sums_in_float32(core):
    # In float16 the sum would stop growing at 2048, and the products here would overflow.
    ones = ct.asarray(np.ones((40, 4096), np.float16))
    assert_equal(ones @ ones.T, np.full((40, 40), 4096, np.float16))
    large = np.full((40, 64), 1024, np.float16)
    signs = np.resize(np.float16([1024, -1024]), (40, 64))
    assert_equal(ct.asarray(large) @ ct.asarray(signs).T, np.zeros((40, 40), np.float16))


def plain_loop(a, b):
    """The float32 product by one fused multiply-add for each term, in order."""
    total = np.zeros((a.shape[0], b.shape[1]), np.float32)
    with np.errstate(all="ignore"):
        for column, row in zip(widened(a).T, widened(b), strict=True):
            total = (total + column[:, None] * row).astype(np.float32)
    return total


@each_float32_core
@pytest.mark.parametrize("depth", [8, 64, 500, 4096])
@pytest.mark.parametrize("transform", [np.positive, np.abs], ids=["signed", "positive"])
def test_float32_is_as_accurate_as_a_plain_loop(core, depth, transform):
    a = transform(random_array((64, depth), np.float32))
    b = transform(random_array((depth, 64), np.float32, 1))
    exact = widened(a) @ b
    ours, plain = (
        np.linalg.norm(result - exact) / np.linalg.norm(exact)
        for result in ((ct.asarray(a) @ ct.asarray(b)).numpy(), plain_loop(a, b))
    )
    assert ours <= plain + np.finfo(np.float32).eps


@each_core
@pytest.mark.parametrize("spread", [0, 0.5, 1], ids=["ordinary", "wide", "whole_range"])
def test_the_identity_changes_no_bit(core, spread):
    limits, random = np.finfo(core.dtype), np.random.default_rng(0)
    lowest, highest = limits.minexp - limits.nmant, limits.maxexp - 1
    exponents = random.integers(int(spread * lowest), int(spread * highest) + 1, (132, 132))
    array = np.ldexp(random.uniform(-1, 1, exponents.shape), exponents).astype(core.dtype)
    if spread == 1:
        array[0, :3] = limits.max, limits.min, limits.smallest_subnormal
    x, eye = ct.asarray(array), ct.asarray(np.eye(132, dtype=core.dtype))
    assert_equal(x @ eye, array)
    assert_equal(eye @ x, array)


@each_core
@pytest.mark.parametrize("depth", [68, 8300], ids=["whole", "split"])
def test_infinities_and_nans_reach_only_their_rows_and_columns(core, depth):
    a, b = small_integers((132, depth), core.dtype), small_integers((depth, 36), core.dtype, 1)
    a[0, 3], a[5, -1], a[130, 1], a[130, 66] = np.inf, np.nan, np.inf, -np.inf
    b[7, 2], b[-2, 35] = -np.inf, np.nan
    assert_equal(ct.asarray(a) @ ct.asarray(b), plain_loop(a, b).astype(core.dtype))


@each_float32_core
@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[(126, -100), (-120, 100), (100, -120), (-140, 120), (-58, -58), (-70, -70), (70, 70)],
        *[(-103, 3), (3, -103), (-104, 40), (-80, -20), (-20, -81), (-110, 0), (-90, -30)],
    ],
    ids=str,
)
def test_huge_and_tiny_values(core, left, right):
    random = np.random.default_rng(0)
    a = np.ldexp(random.uniform(1, 2, (132, 68)), left).astype(np.float32)
    b = np.ldexp(random.uniform(1, 2, (68, 36)), right).astype(np.float32)
    expected, limits = plain_loop(a, b), np.finfo(np.float32)
    # Either sum is rounded once a term, by half an ulp.
    bound = 68 * (limits.eps * widened(expected) + limits.smallest_subnormal)
    assert_close(ct.asarray(a) @ ct.asarray(b), expected, bound)
    with np.errstate(over="ignore"):  # With one term to each sum, there is one right answer.
        scaled = a * b[0, 0]
    diagonal = np.diag(np.full(68, b[0, 0]))
    bound = limits.eps * widened(scaled) + limits.smallest_subnormal
    assert_close(ct.asarray(a) @ ct.asarray(diagonal), scaled, bound)


@each_core
def test_every_run_gives_the_same_bits(core):
    x = ct.asarray(random_array((36, 8300), core.dtype))
    first = (x @ x.T).numpy()
    for _ in range(3):
        assert_equal(x @ x.T, first)


def test_a_new_size_compiles_nothing(device):
    def multiply(rows, depth, columns):
        a, b = small_integers((rows, depth), ct.float32), small_integers((depth, columns), "f4")
        assert_equal(ct.asarray(a) @ ct.asarray(b), a @ b)

    multiply(40, 36, 44)
    with ct.profile() as counts:
        multiply(44, 52, 36)
    assert counts.compilations == 0


@pytest.mark.parametrize("shape_class", tiles.SHAPE_CLASSES)
@pytest.mark.parametrize("local_bytes", [0, 1024, 16384])
def test_every_device_gets_a_tile_that_fits(shape_class, local_bytes):
    device = as_gpu(local_bytes=local_bytes, max_group_size=64)
    assert tiles.fits(tiles.tile_for(device, shape_class, ct.float64), device.traits, ct.float64)


@pytest.mark.skipif(DEVICE.traits.kind != "cpu", reason="only CPUs have this core")
@pytest.mark.parametrize("vector_bytes", [16, 32, 64])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_the_cpu_core_with_every_width_of_vector(vector_bytes, dtype):
    a, b = small_integers((131, 70), dtype), small_integers((70, 150), dtype, 1)
    with ct.default_device(altered(vector_bytes=vector_bytes)):
        x, y = ct.asarray(a), ct.asarray(b)
        assert_equal(x @ y, exact_product(a, b))
        assert_equal(y.T @ x.T, exact_product(a, b).T)
