"""Elementwise functions against NumPy, which computes the reference in a wider dtype."""

import functools
import itertools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    COMPLEX,
    DTYPES,
    FLOATS,
    INTEGERS,
    assert_close,
    assert_equal,
    covers,
    dense_arrays,
    laid_out,
    random_array,
)

import cltensor as ct
from cltensor._api import elementwise
from cltensor._compiler.primitive import Primitive
from cltensor._ops import arithmetic, primitives
from cltensor.testing.strategies import broadcastable_shapes

FUNCTIONS = {name: getattr(ct, name) for name in elementwise.__all__ if name != "clip"}

#: The error that OpenCL allows each real built-in, in units in the last place. The rest are exact.
# fmt: off
REAL_ULPS = {
    "acos": 4, "acosh": 4, "asin": 4, "asinh": 4, "atan": 5, "atan2": 6, "atanh": 5, "cos": 4,
    "cosh": 4, "divide": 2.5, "exp": 3, "expm1": 3, "hypot": 4, "log": 3, "log10": 3, "log1p": 2,
    "log2": 3, "logaddexp": 6, "pow": 16, "reciprocal": 2.5, "sin": 4, "sinh": 4, "sqrt": 3,
    "tan": 5, "tanh": 5,
}
# fmt: on
#: A complex function multiplies up to four results of built-ins, each of about 4 units.
COMPLEX_ULPS = 16
INEXACT_IF_COMPLEX = {*REAL_ULPS, "abs", "multiply", "sign", "square"}


@pytest.fixture(autouse=True)
def _quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def arity(name):
    function = FUNCTIONS[name]
    return getattr(function, "_function", function).__code__.co_argcount


def widened(array):
    return array.astype(np.clongdouble if array.dtype.kind == "c" else np.longdouble)


def edge_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        small = [0, 1, 2, 3, 7, info.bits - 1, info.bits, 65, -1, -2, -7, -info.bits]
        return np.array([info.min, info.max, *(n for n in small if n >= info.min)], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, info.eps, 0.1, 0.5, 1 - info.epsneg, 1]
    sizes += [
        1 + info.eps,
        1.5,
        2,
        2.5,
        21,
        np.log(info.max) + 0.25,
        1 / info.eps,
        info.max,
        np.inf,
    ]
    reals = np.array([*sizes, *np.negative(sizes), np.nan], info.dtype)
    if dtype.kind == "f":
        return reals
    return np.array([complex(x, y) for x, y in itertools.product(reals, reals)], dtype)


@functools.cache
def operands(dtype, count):
    """Every combination of edge values, then random values of many magnitudes."""
    edges = edge_values(dtype)
    grid = np.meshgrid(*[edges[:: 23 if len(edges) > 99 and count > 1 else 1]] * count)
    columns = []
    for seed, edge in enumerate(grid):
        dense = random_array(2000, dtype, seed)
        if dtype.kind in "fc":
            dense[:1000] *= np.exp2(np.random.default_rng(seed).integers(-12, 12, 1000))
        elif dtype.kind != "b":
            dense[:1000] >>= np.abs(dense[1000:] % (8 * dtype.itemsize))
        columns.append(np.concatenate([edge.ravel(), dense]))
    return columns


def evaluate_fused(tensors):
    """Evaluate `tensors` as the outputs of a few kernels, which build faster than one each."""
    for start in range(0, len(tensors), 16):
        ct.evaluate(functools.reduce(ct.logical_xor, tensors[start : start + 16]))


def reference(name, arrays):
    """NumPy's function, except where the standard, or cltensor's documentation, says otherwise."""
    dtype, a, b = arrays[0].dtype, arrays[0], arrays[-1]
    if dtype.kind == "c" and name.startswith(("less", "greater", "max", "min")):
        raise TypeError("complex numbers have no order")
    if name == "pow" and dtype.kind == "i":
        return np.where(b < 0, np.where(np.abs(a) == 1, a ** (b % 2), 0), a ** np.maximum(b, 0))
    result = getattr(np, name)(*arrays)
    if name == "floor_divide" and dtype.kind == "f":
        return np.where(np.isinf(a) | np.isinf(b), a / b, result)
    if name == "nextafter" and dtype.kind == "f":  # NumPy's float16 gives the first of two zeros.
        return np.where(a == b, b, result)
    if name == "reciprocal" and dtype.kind in "biu":
        return np.where(a == 0, 0, result)
    return a if name == "round" and dtype.kind == "b" else result


def check(name, arrays, got, expected):
    kind = arrays[0].dtype.kind
    if got.dtype == ct.float32 and expected.dtype == ct.float64 and kind in "biu":
        expected = expected.astype(ct.float32)  # The device has no float64.
    if name not in (INEXACT_IF_COMPLEX if kind == "c" else REAL_ULPS) or got.dtype.kind in "biu":
        assert_equal(got, expected)
        if kind == "f" and got.dtype.kind == "f" and name not in ("maximum", "minimum", "sign"):
            is_zero = expected == 0
            assert (np.signbit(got.numpy()) == np.signbit(expected))[is_zero].all()
        return
    arrays = [widened(a if kind == "c" else a.astype(got.dtype)) for a in arrays]
    precise, info = getattr(np, name)(*arrays), np.finfo(got.dtype)
    size = np.abs(precise)
    if name == "logaddexp":  # Its two terms may cancel.
        size = np.fmax(size, np.abs(np.maximum(*arrays)))
    ulps = COMPLEX_ULPS if kind == "c" else 1 if got.dtype == ct.float16 else REAL_ULPS[name]
    if kind != "c":
        assert_close(
            got, precise, ulps * (size * info.eps + info.smallest_subnormal), expected.dtype
        )
        return
    if name == "pow":  # exp turns the absolute error of b log a into a relative one.
        ulps = ulps * (1 + np.abs(arrays[1] * np.log(arrays[0])))
    if name in ("log1p", "expm1"):  # NumPy's cancel near zero.
        z = arrays[0]
        series = z + z * z / 2 * (1 if name == "expm1" else -1)
        precise = np.where(np.abs(z) < np.sqrt(info.eps), series, precise)
        size = np.fmax(np.abs(precise), (np.abs(z) >= np.sqrt(info.eps)) * 2**-52 / info.eps)
    values = got.numpy()
    assert values.dtype == expected.dtype
    # Arithmetic on infinite operands is unspecified, and a product's terms may overflow.
    is_finite = np.isfinite(arrays).all(axis=0) & (size <= info.max) & (ulps * info.eps < 1)
    bound = ulps * (size * info.eps + info.smallest_subnormal)
    is_wrong = is_finite & ~(np.abs(values - precise) <= bound)
    if arity(name) == 1 and name not in ("square", "reciprocal", "expm1", "log1p"):
        if name == "sign":  # The standard's rule; NumPy lets an infinite part win.
            precise = np.where(np.isnan(arrays[0]), complex(np.nan, np.nan), precise)
        for part in (np.real, np.imag):
            rounded = part(precise).astype(info.dtype)
            is_wrong |= np.isnan(part(values)) != np.isnan(rounded)
            is_wrong |= np.isinf(rounded) & (size > 2 * widened(info.max)) & ~np.isinf(part(values))
    found = [a[is_wrong][:4] for a in (*arrays, values, precise)]
    assert not is_wrong.any(), f"{name}: operands, result and reference are {found}"


@covers(*FUNCTIONS.values())
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("count", [1, 2])
def test_every_function_matches_numpy(dtype, count):
    arrays = operands(dtype, count)
    tensors = [ct.asarray(array) for array in arrays]
    cases = {}
    for name in filter(lambda name: arity(name) == count, FUNCTIONS):
        try:
            expected = reference(name, arrays)
        except TypeError:
            with pytest.raises(TypeError, match=name):
                FUNCTIONS[name](*tensors)
            continue
        cases[name] = FUNCTIONS[name](*tensors), expected
        if dtype.kind in "biu" and expected.dtype.kind == "f" and name not in ("sin", "divide"):
            # The same kernel as for floats, after a conversion: only the dtype is worth checking.
            assert cases.pop(name)[0].dtype in {expected.dtype, ct.asarray(0.0).dtype}
    evaluate_fused([got for got, _ in cases.values()])
    for name, (got, expected) in cases.items():
        check(name, arrays, got, expected)


def test_every_primitive_is_reached():
    records = {p for p in vars(primitives).values() if isinstance(p, Primitive)}
    others = {*arithmetic.CHEAP_POWERS.values(), primitives.WHERE}
    assert {record.name for record in records - others} <= set(FUNCTIONS)


@pytest.mark.parametrize("dtype", [ct.float32, ct.complex64], ids=str)
def test_a_function_gives_the_same_bits_alone_and_fused(dtype):
    tensors = [ct.asarray(array) for array in operands(dtype, 2)]
    records = [p for p in vars(primitives).values() if isinstance(p, Primitive)]
    names = [p.name for p in records if p.is_costly and p.code_for(dtype.kind)]
    names = [name for name in names if name in FUNCTIONS][:: 4 if dtype.kind == "c" else 1]
    fused = [FUNCTIONS[name](*tensors[: arity(name)]) for name in names]
    evaluate_fused(fused)
    for name, result in zip(names, fused, strict=True):
        assert_equal(result, FUNCTIONS[name](*tensors[: arity(name)]).numpy())


@pytest.mark.parametrize("dtype", [*FLOATS, ct.complex64], ids=str)
def test_a_chain_gives_the_same_bits_step_by_step(dtype, device):
    x, y = (ct.asarray(random_array(70_001, dtype, seed)) for seed in range(2))
    steps = [lambda v: v * y, lambda v: v + x, lambda v: v / y, lambda v: v**3, lambda v: v - 0.1]
    stepwise = x
    for step in steps:
        stepwise = step(stepwise)
        ct.evaluate(stepwise)
    with ct.profile() as profile:
        assert_equal(functools.reduce(lambda v, step: step(v), steps, x), stepwise.numpy())
    assert profile.launches == 1


@given(st.data(), st.sampled_from(["add", "multiply", "less", "maximum", "floor_divide"]))
def test_broadcasting_promotion_and_layouts(data, name):
    dtypes = st.sampled_from([d for d in DTYPES if d.kind != "c" and d.itemsize < 4])
    shapes = data.draw(broadcastable_shapes(max_dims=2))
    arrays = [data.draw(dense_arrays(data.draw(dtypes), shape)) for shape in shapes.input_shapes]
    tensors = [data.draw(laid_out(array)) for array in arrays]
    assert_equal(FUNCTIONS[name](*tensors), getattr(np, name)(*arrays))


@pytest.mark.parametrize("dtype", COMPLEX, ids=str)
def test_each_part_is_accurate_beside_a_branch_cut(dtype):
    info = np.finfo(dtype)
    along = [-1e6, -3, -1 - 4 * info.eps, -1 + 4 * info.eps, -0.3, 0.3, 1 + 4 * info.eps, 3, 1e6]
    points = [complex(x, y) for x in along for y in (0.0, -0.0, 1e-12, -1e-12)]
    circle = np.exp(1j * np.linspace(0.1, 6, 20))  # Where a logarithm's real part cancels.
    z = np.array([*points, *(complex(p.imag, p.real) for p in points), *circle], dtype)
    z = np.resize(z, operands(dtype, 1)[0].shape)
    names = ["sqrt", "log", "asin", "acos", "asinh", "acosh", "atan", "atanh"]
    results = [FUNCTIONS[name](ct.asarray(z)) for name in names]
    evaluate_fused(results)
    for name, result in zip(names, results, strict=True):
        for part in (np.real, np.imag):
            precise, got = part(getattr(np, name)(widened(z))), part(result.numpy())
            assert (np.abs(got - precise) <= COMPLEX_ULPS * info.eps * np.abs(precise)).all(), name
            assert (np.signbit(got) == np.signbit(precise)).all(), name


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_cheap_exponents_keep_the_special_cases_of_pow(dtype):
    (array,) = operands(dtype, 1)
    x, info = ct.asarray(array), np.finfo(dtype)
    results = [x**exponent for exponent in arithmetic.CHEAP_POWERS]
    evaluate_fused(results)
    for exponent, result in zip(arithmetic.CHEAP_POWERS, results, strict=True):
        # An array of exponents, because NumPy too takes a scalar 0.5 for a square root.
        precise = widened(array) ** np.full(array.shape, exponent, np.longdouble)
        bound = 4.5 * (np.abs(precise) * info.eps + info.smallest_subnormal)  # rsqrt and a division
        assert_close(result, precise, bound, dtype)
        assert (np.signbit(result.numpy()) == np.signbit(precise))[~np.isnan(precise)].all()


def test_other_exponents_share_one_kernel():
    x = ct.asarray(np.linspace(1, 2, 1000, dtype=np.float32))
    ct.evaluate(x**1.7)
    with ct.profile() as profile:
        ct.evaluate(x**2.3, x**-4)
    assert profile.compilations == 0


def test_integer_powers():
    x = ct.asarray([-3, 0, 7], dtype=ct.int8)
    assert_equal(x**3, x.numpy() ** 3)
    assert_equal(x**2.0, np.array([9, 0, 49], ct.asarray(0.0).dtype))
    for exponent in (-1, -2):
        with pytest.raises(ValueError, match="negative power"):
            x**exponent
        with pytest.raises(ValueError, match="negative power"):
            x **= exponent


@pytest.mark.parametrize("dtype", [ct.int8, ct.uint8], ids=str)
def test_every_division_of_bytes_by_a_python_integer(dtype):
    array = np.arange(1024).astype(dtype)
    x = ct.asarray(array)
    for divisor in range(np.iinfo(dtype).min, np.iinfo(dtype).max + 1):
        assert_equal(x // divisor, array // divisor)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_division_by_a_python_integer(dtype):
    (array,) = operands(dtype, 1)
    x, info = ct.asarray(array), np.iinfo(dtype)
    for divisor in [*edge_values(dtype).tolist(), 10, info.max // 2 + 1, info.max // 2 + 2]:
        results = divmod(x, divisor)
        evaluate_fused(results)
        assert_equal(results[0], array // divisor)
        assert_equal(results[1], array % divisor)


def test_floor_division_of_floats_with_large_quotients():
    random = np.random.default_rng(0)
    b = random.uniform(0.1, 10, 50_000).astype(np.float32)
    a = (b * random.integers(-(2**22), 2**22, b.shape)).astype(np.float32)
    assert_equal(ct.asarray(a) // ct.asarray(b), np.floor(widened(a) / b).astype(np.float32))


@pytest.mark.parametrize("compare", [operator.lt, operator.eq, operator.ge])
def test_integers_compare_exactly(compare):
    signed = np.array([-(2**63), -1, 0, 2**53 + 1, 2**63 - 1])[:, None]
    unsigned = np.array([0, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1], np.uint64)
    assert_equal(compare(ct.asarray(signed), ct.asarray(unsigned)), compare(signed, unsigned))
    assert_equal(compare(ct.asarray(unsigned), ct.asarray(signed)), compare(unsigned, signed))
    function = {"lt": ct.less, "eq": ct.equal, "ge": ct.greater_equal}[compare.__name__]
    for array in (signed, unsigned, np.array([-128, 0, 127], np.int8)):
        for number in (-(10**30), -129, -128, -1, 127, 128, 2**63, 2**64 - 1, 2**64):
            assert_equal(compare(ct.asarray(array), number), compare(array, number))
            assert_equal(function(number, ct.asarray(array)), compare(number, array))


@covers(ct.clip)
def test_clip():
    array = np.array([np.nan, -np.inf, -1, 0.5, 3], np.float32)
    x, bounds = ct.asarray(array), np.array([[0], [np.nan]], np.float32)
    assert_equal(ct.clip(x, 0, 1), np.clip(array, 0, 1))
    assert_equal(ct.clip(x, max=ct.asarray(bounds)), np.clip(array, None, bounds))
    assert_equal(ct.clip(x), array)
    pixels = ct.asarray([0, 9, 255], dtype=ct.uint8)
    assert_equal(ct.clip(pixels, -5, 300), pixels.numpy())
    assert_equal(ct.clip(pixels, 10, 5), np.full(3, 5, np.uint8))
    assert ct.clip(pixels, 0.5).tolist() == [0.5, 9, 255]
    assert ct.clip(ct.astype(x, ct.float16), x).dtype == ct.float16


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_operators_in_every_form(name):
    plain, in_place = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    a, b = np.array([5, 0, 3, 9], np.int32), np.array([2, 3, 0, 40], np.int32)
    for left, right in ((a, b), (a, 5), (5, b)):
        pair = [ct.asarray(v) if isinstance(v, np.ndarray) else v for v in (left, right)]
        assert_equal(plain(*pair), plain(left, right))
    assert_equal(plain(a, ct.asarray(b)), plain(a, b))
    for other in (b, 5):
        x = ct.asarray(a)
        view, before = x[...], +x
        assert in_place(x, other) is x
        assert_equal(view, plain(a, other))
        assert_equal(before, a)
    assert getattr(ct.Tensor, f"__r{name}__").__name__ == f"__r{name}__"


def test_unary_operators():
    array = np.array([-128, -1, 0, 5], np.int8)
    for function in (operator.neg, operator.pos, operator.invert, abs):
        assert_equal(function(ct.asarray(array)), function(array))


def test_membership_and_divmod():
    x = ct.asarray([[1, 2], [3, 4]])
    assert [value in x for value in (3, 3.5, 2**70, None)] == [True, False, False, False]
    assert [part.tolist() for part in divmod(7, x[1])] == [[2, 1], [1, 3]]


def test_bad_operands_raise_at_the_call():
    x = ct.asarray([1, 2], dtype=ct.uint8)
    with pytest.raises(TypeError, match="unsupported operand"):
        x // "2"
    with pytest.raises(OverflowError):
        x + 256
    with pytest.raises(OverflowError):
        x // -1
    with pytest.raises(TypeError, match="cannot be stored as uint8"):
        x /= 2
    assert x.tolist() == [1, 2]


@pytest.mark.parametrize("exponent", [-0.5, -1.5, 1.5, 2.3])
def test_a_broadcast_power_has_the_bits_of_a_stored_one(exponent):
    column = ct.asarray(np.random.default_rng(0).random((400, 1), np.float32) + 0.5)
    spread = column**exponent * ct.ones((400, 64), dtype=ct.float32)
    assert (spread.numpy() == (column**exponent).numpy()).all()
