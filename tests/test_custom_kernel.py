import inspect
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    REALS,
    altered,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
    small_integers,
)

import cltensor as ct
from cltensor._core import c_source
from cltensor._runtime import disk_cache

squared_plus = ct.custom_kernel(
    "x * x + y", "x, y", gradient=lambda upstream, _, x, y: (2 * x * upstream, upstream)
)

ROW_SUMS = """
kernel void row_sums(global const T *x, global T *sums, long x_shape1, T scale) {
    const long row = get_global_id(0);
    T total = 0;
    for (long column = 0; column < x_shape1; column++) total += x[row * x_shape1 + column];
    sums[row] = scale * total;
}
"""
row_sums = ct.custom_kernel(
    ROW_SUMS,
    shape=lambda x, scale: x.shape[0],
    gradient=lambda upstream, _, x, scale: ct.broadcast_to(scale * upstream[:, None], x.shape),
)

histogram = ct.custom_kernel(
    """
    __kernel void histogram(__global const uchar *restrict in,  // Not const: the next one.
                            volatile __global unsigned int *counts, const long in_size) {
        if (get_global_id(0) < in_size) atomic_inc(counts + in[get_global_id(0)]);
    }
    """,
    shape=256,
    items=lambda x: x.size,
    group=32,
    zeroed=True,
)

group_extremes = ct.custom_kernel(
    """
    kernel __attribute__((reqd_work_group_size(8, 1, 1)))
    void extremes(global const float *x, local float *held, global float *least, global int *at) {
        held[get_local_id(0)] = x[get_global_id(0)];
        barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0)) return;
        int best = 0;
        for (int i = 1; i < 8; i++) best = held[i] < held[best] ? i : best;
        least[get_group_id(0)] = held[best];
        at[get_group_id(0)] = best;
    }
    """,
    shape=lambda x, held: [(x.size // 8,), (x.size // 8, 1)],
    items=lambda x, held: x.size,
)


def floats(*shape, seed=0):
    return small_integers(shape, np.float32, seed)


@covers(ct.custom_kernel)
@given(st.data(), shapes(max_dims=3), st.sampled_from([ct.float32, ct.float16, ct.int16]))
def test_an_expression_broadcasts_and_promotes_as_a_built_in(data, shape, dtype):
    a, b = small_integers(shape, dtype), small_integers(shape[1:], np.int8, seed=1)
    x, y = data.draw(laid_out(a)), data.draw(laid_out(b))
    assert_equal(squared_plus(x, y), a * a + b)
    assert_equal(squared_plus(y=2, x=x), a * a + 2)


def test_an_expression_fuses_into_reductions_and_products(device):
    a, b = floats(64, 48), floats(48, 48, seed=1)
    x, y = ct.asarray(a), ct.asarray(b)
    with ct.profile() as profile:
        assert_equal(ct.sum(squared_plus(x + 1, 3.0), axis=1), ((a + 1) ** 2 + 3).sum(axis=1))
    assert profile.launches == 1
    with ct.profile() as plain:
        ct.evaluate(x @ y)
    with ct.profile() as profile:
        assert_equal(squared_plus(x @ y, x), (a @ b) ** 2 + a)
    assert profile.launches == plain.launches


def test_new_sizes_and_scalars_build_nothing():
    def run(size, scalar):
        ct.evaluate(squared_plus(ct.asarray(floats(size)), scalar))
        ct.evaluate(row_sums(ct.asarray(floats(size, 3)), scalar))

    run(1024, 1.0)
    with ct.profile() as profile:
        run(2048, 2.5)
    assert profile.compilations == 0


def test_expressions_that_declare_the_same_names_share_a_kernel():
    header = """
        #define STEP {0}
        enum {{ FIRST = {0}, SECOND }};
        typedef struct {{ T low, high; }} Pair;
        constant int table[2] = {{{0}, 0}}, unused = 0;
        T helper(T x) {{ Pair pair = {{x, STEP}}; return pair.low + pair.high; }}
    """
    one, two = (
        ct.custom_kernel("helper(x) * table[0] + SECOND", "x", header=header.format(n))
        for n in (1, 2)
    )
    a, b = floats(1000), small_integers(1000, np.int16)
    x, y = ct.asarray(a), ct.asarray(b)
    with ct.profile() as profile:
        assert_equal(one(x) + two(x) + one(y), (a + 3) + (2 * a + 7) + (b + 3))
    assert profile.launches == 1


def test_typed_inputs_statements_and_result_dtypes():
    source = "T power = 1;  // It's x ** n.\nwhile (n--) power *= x;\nreturn power;"
    power = ct.custom_kernel(source, ["x", "int n"], name="power")
    a, n = floats(6), np.arange(6)
    assert_equal(power(ct.asarray(a), n), (a**n).astype(np.float32))
    assert repr(power) == "<custom kernel power(x, n)>"
    for fraction in (0.5, ct.asarray(a)):
        with pytest.raises(TypeError, match="power declares 'int n', but got float"):
            power(ct.asarray(a), fraction)
    has_bit = ct.custom_kernel("x & 4", "x", dtype=ct.bool)
    assert_equal(ct.astype(has_bit(ct.arange(8)), ct.int8), np.int8([0] * 4 + [1] * 4))
    swapped = ct.custom_kernel("z.yx", "z")
    assert_equal(swapped(ct.asarray(np.complex64([1 + 2j, 3j]))), np.complex64([2 + 1j, 3]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"source": "x +\n  misspelt(x)"}, r"line 2 of its source: .*misspelt.*\n +misspelt\(x\)"),
        ({"source": "max(x, 0)"}, r"(?s)ambiguous.*write a literal as \(T\)"),
        ({"source": "x +"}, r"line 1 of its source: .*\n +x \+"),
        (
            {"source": "f(x)", "header": "/* Two\nlines. */\nT f(T x) { return g; }"},
            r"line 3 of its header: .*'g'.*\n +T f\(T x\) { return g; }",
        ),
        ({"source": "declared(x)", "header": "T declared(T x);"}, "declared"),
        (
            {"source": "f(x)", "header": "#define MAKE(n) T n(T x) { return x; }\nMAKE(f)"},
            "redefinition",
        ),
        (
            {
                "source": "kernel void k(global const T *x, global T *y) {\n *y = z;}",
                "inputs": None,
            },
            r"k for T = float:\nline 2 of its source: .*'z'.*\n +\*y = z;",
        ),
    ],
)
@pytest.mark.parametrize("heeds_line_directives", [True, False])
def test_a_build_error_comes_from_the_call_and_shows_the_line(
    options, message, heeds_line_directives, monkeypatch
):
    def build_as_nvidia(context, device, source, options, build=disk_cache.build_program):
        return build(context, device, source.replace("#line", "//"), options)

    if not heeds_line_directives:
        monkeypatch.setattr(disk_cache, "build_program", build_as_nvidia)
    function = ct.custom_kernel(**{"inputs": "x"} | options)
    with pytest.raises(ct.BuildError, match=message):
        function(ct.ones(1000, dtype=ct.float32))
    ct.synchronize()


@given(st.data(), shapes(2, 2), st.sampled_from([t for t in REALS if t.itemsize == 2]))
def test_a_whole_kernel_sees_any_layout_in_c_order(data, shape, dtype):
    a = small_integers(shape, dtype)
    assert_equal(row_sums(data.draw(laid_out(a)), 2), 2 * a.sum(axis=1, dtype=dtype))


def test_a_whole_kernel_computes_float16_in_float32():
    a = np.float16([[2048] + [1] * 8] * 2)
    assert_equal(row_sums(a, np.int64(1)), np.float16([2056, 2056]))


def test_zeroed_outputs_and_whole_groups():
    assert list(inspect.signature(histogram).parameters) == ["in_"]
    for size in (1001, 1001, 0):
        a = random_array(size, np.uint8)
        assert_equal(histogram(ct.asarray(a)), np.bincount(a, minlength=256).astype(np.uint32))


def test_local_memory_and_several_outputs():
    a = random_array((5, 8), np.float32)
    least, at = group_extremes(ct.asarray(a), held=8)
    assert_equal(least, a.min(axis=1))
    assert_equal(at, a.argmin(axis=1, keepdims=True).astype(np.int32))


def test_a_kernel_is_chosen_by_name_and_needs_no_tensor():
    source = """
        kernel void other(global int *y) { *y = 0; }
        kernel void pairs(global float2 *y, float first) {
            y[get_global_id(0)] = (float2)(first, get_global_id(0));
        }
    """
    pairs = ct.custom_kernel(source, name="pairs", shape=2)
    assert_equal(pairs(7), np.complex64([7, 7 + 1j]))
    pairs = ct.custom_kernel(source, name="pairs", shape=(2, 2), items=2, dtype=ct.float32)
    assert_equal(pairs(7), np.float32([[7, 0], [7, 1]]))


def test_a_result_inherits_the_errors_of_its_inputs():
    picked = ct.take(ct.asarray(floats(3, 3)), ct.asarray([0, 3]), axis=0)
    with pytest.raises(IndexError):
        row_sums(picked, 1).numpy()


def test_gradients_follow_the_rules_and_raise_without_one():
    a, b = floats(4, 3), floats(3, seed=1)
    x, y = ct.asarray(a), ct.asarray(b)

    def loss(x, y):
        return ct.sum(row_sums(squared_plus(x, y), 3))

    for found, expected in zip(ct.grad(loss, (0, 1))(x, y), (6 * a, 0 * b + 12), strict=True):
        assert_equal(found, expected)
    assert_equal(ct.grad(lambda x: ct.sum(ct.grad(loss)(x, y)))(x), 0 * a + 6)
    for function in (
        ct.custom_kernel("x * scale", "x, scale", name="row_sums"),
        ct.custom_kernel(ROW_SUMS, shape=4),
    ):
        with pytest.raises(NotImplementedError, match="row_sums has no gradient rule"):
            ct.grad(lambda x, function=function: ct.sum(function(x, 1)))(x)


def test_a_compiled_function_replays_custom_kernels():
    calls = itertools.count()

    @ct.compile
    def step(x, values):
        next(calls)
        return row_sums(squared_plus(x, 1), 2), histogram(values), group_extremes(x, 8)[0]

    for seed in range(3):
        a, b = floats(4, 8, seed=seed), random_array(99, np.uint8, seed)
        sums, counts, least = step(ct.asarray(a), ct.asarray(b))
        assert_equal(sums, 2 * (a * a + 1).sum(axis=1))
        assert_equal(counts, np.bincount(b, minlength=256).astype(np.uint32))
        assert_equal(least, a.min(axis=1))
    assert next(calls) == 1


def test_gradients_of_several_outputs_replay():
    source = """
        kernel void wave(global const T *x, T speed, global T *sine, global T *cosine) {
            const long at = get_global_id(0);
            sine[at] = sin(speed * x[at]);
            cosine[at] = cos(speed * x[at]);
        }
    """
    wave = ct.custom_kernel(
        source, gradient=lambda up, out, x, speed: speed * (up[0] * out[1] - up[1] * out[0])
    )
    slopes = ct.compile(ct.grad(lambda x: ct.sum(squared_plus(wave(x, 2.0)[0], x))))
    for seed in range(2):
        a = random_array(7, np.float32, seed)
        ct.testing.assert_allclose(slopes(ct.asarray(a)), 2 * np.sin(4 * a.astype(float)) + 1)


def test_a_custom_kernel_can_be_pickled():
    halve = pickle.loads(pickle.dumps(ct.custom_kernel("x / 2", "x")))
    assert_equal(halve(ct.asarray(floats(4))), floats(4) / 2)


COPY = "kernel void copy(global const float *x, global float *y{}) {{ }}"


@pytest.mark.parametrize(
    ("source", "options", "error", "message"),
    [
        (b"x", {}, TypeError, "strings of OpenCL C"),
        ("x + 1", {}, TypeError, "name its inputs"),
        ("x", {"inputs": "x", "group": 4}, TypeError, "for whole kernels"),
        ("// Nothing.", {"inputs": "x"}, ValueError, "is empty"),
        ("x *= 2; x + 1", {"inputs": "x"}, ValueError, "needs a return"),
        ("x + get_global_id(0)", {"inputs": "x"}, ValueError, "cannot call get_global_id"),
        ("x", {"inputs": "x", "gradient": "2 * x"}, TypeError, "a Python function"),
        ("x", {"inputs": "x, x"}, ValueError, "use a name twice"),
        ("x", {"inputs": "x y"}, ValueError, "cannot read the parameter 'x y'"),
        ("x", {"inputs": "global float *x"}, ValueError, "cannot be a pointer"),
        ("x0", {"inputs": [f"x{n}" for n in range(27)]}, ValueError, "at most 26"),
        (COPY.format(""), {"inputs": "x"}, TypeError, "leave out inputs"),
        (COPY.format(""), {"name": "other"}, ValueError, r"among .*\['copy'\]"),
        (COPY.format(", real scale"), {}, ValueError, "not a typedef"),
        (COPY.format(", float4 scale"), {}, ValueError, "the vector 'scale'"),
        (COPY.format(""), {"dtype": ct.int32}, TypeError, r"declares 'float \*y'"),
        (COPY.format(""), {"dtype": [ct.float32] * 2}, ValueError, "1 outputs, but 2"),
        ("kernel void f(global const int *x) {}", {}, ValueError, "has no output"),
    ],
)
def test_a_bad_declaration_is_refused(source, options, error, message):
    with pytest.raises(error, match=message):
        ct.custom_kernel(source, **options)


@pytest.mark.parametrize(
    ("extra", "options", "args", "error", "message"),
    [
        ("", {}, [1], TypeError, r"copy\(x\): too many"),
        (", global int *n", {}, [[1]], TypeError, "returns y, n: .* only if it is const"),
        (", int n", {}, [1.5], TypeError, "declares 'int n'"),
        (", int n", {}, [2**40], OverflowError, "out of bounds"),
        (", int n", {}, [[1, 2]], TypeError, "takes a Python number for 'n'"),
        (", constant int *n", {}, [1], TypeError, "takes a tensor for 'n'"),
        (", constant int *n", {}, [[1, 2]], TypeError, "got a tensor of int64"),
        (", local int *n", {}, [2**30], ValueError, "bytes of local memory"),
        (", local int *n", {}, [1.0], TypeError, "a number of elements"),
        (", long x_shape1", {}, [], ValueError, r"x has shape \(4,\)"),
        ("", {"shape": [(1,), (2,)]}, [], ValueError, "1 outputs, but 2 shapes"),
        ("", {"shape": -1}, [], ValueError, "negative size"),
        ("", {"items": (1,) * 4}, [], ValueError, "one to three axes"),
        ("", {"group": (2, 2)}, [], ValueError, "a positive size for each"),
        ("", {"group": 2**20}, [], ValueError, "too large"),
    ],
)
def test_a_bad_call_is_refused(extra, options, args, error, message):
    with pytest.raises(error, match=message):
        ct.custom_kernel(COPY.format(extra), **options)(ct.asarray(floats(4)), *args)


def test_devices_and_their_dtypes_are_checked():
    single = altered(has_float64=False)
    x = ct.asarray(floats(4), device=single)
    with pytest.raises(TypeError, match="has no float64"):
        ct.custom_kernel("x", "double x")(x)
    with pytest.raises(ValueError, match="different devices"):
        ct.custom_kernel(COPY.format(", constant float *z"))(x, ct.asarray(floats(4)))


@pytest.mark.parametrize(
    "log",
    [
        "source:2:7: error: no such name\n    2 | y\nsource:1:1: note: declared here",
        "error: source:2:7: no such name",
        "<kernel>:4:7: error: no such name\n  y\n  ^",
        "error: source:2:7 <Spelling=source:1:9>: no such name",
    ],
)
def test_each_drivers_log_is_understood(log):
    text = "x +\n  y"
    explained = c_source.explain_errors(log, c_source.numbered("source", text), {"source": text})
    assert explained == "line 2 of its source: no such name\n    y"


def test_a_function_that_only_the_linker_misses_gets_its_line():
    log = "ptxas fatal   : Unresolved extern function 'f'"
    explained = c_source.explain_errors(log, "", {"source": "fabs(x) +  // Not f.\n  f(x)"})
    assert explained == "line 2 of its source: the function 'f' is not defined\n    f(x)"
