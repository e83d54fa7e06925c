"""What whole programs cost: launches, compilations and memory."""

from contextlib import contextmanager

import numpy as np
import pytest
from support import altered, as_gpu, assert_close, assert_equal, random_array, widened

import cltensor as ct
from cltensor._compiler import planner

EPSILON = np.finfo(np.float32).eps


@contextmanager
def allocating_at_most(size):
    before = ct.memory_stats(reset_peak=True).active
    yield
    assert ct.memory_stats().peak - before <= size


def gelu(xp, x):
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def softmax(xp, x):
    exponentials = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return exponentials / xp.sum(exponentials, axis=-1, keepdims=True)


def layer_norm(xp, x):
    mean, var = xp.mean(x, axis=-1, keepdims=True), xp.var(x, axis=-1, keepdims=True)
    return (x - mean) / xp.sqrt(var + 1e-5) * x[0, 0] + x[0, 1]


def layer_norm_by_means(xp, x):
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    return centred / xp.sqrt(xp.mean(centred * centred, axis=-1, keepdims=True) + 1e-5)


@pytest.mark.parametrize("function", [gelu, softmax, layer_norm, layer_norm_by_means])
@pytest.mark.parametrize("shape", [(4, 100, 10), (2, 40, 1000), (2, 32, 4096)], ids=str)
def test_one_launch_that_allocates_only_its_result(device, function, shape):
    array = random_array(shape, ct.float32)
    x = ct.asarray(array)
    with ct.profile() as counts, allocating_at_most(1.25 * array.nbytes):
        result = function(ct, x)
        ct.evaluate(result)
    assert counts.launches == 1
    expected = function(np, widened(array))
    # About 12 levels of pairwise summation and 20 ulp of other steps, relative to the largest term.
    assert_close(result, expected, 32 * EPSILON * np.abs(expected).max(), ct.float32)


def test_a_reduction_takes_in_its_producer(device):
    a, b = (random_array((400, 500), ct.int32, seed) for seed in range(2))
    x, y = ct.asarray(a), ct.asarray(b)
    with ct.profile() as counts, allocating_at_most(a.nbytes // 8):
        assert_equal(ct.max((x - y) * x[0], axis=1), ((a - b) * a[0]).max(axis=1))
    assert counts.launches == 1


def heat_by_slices(xp, u):
    u[1:-1, 1:-1] += 0.1 * (
        u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
    )
    return u


def heat_into_a_copy(xp, u):
    new = xp.asarray(u, copy=True)
    new[1:-1, 1:-1] = 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])
    return new


def heat_by_roll(xp, u):
    neighbours = sum(xp.roll(u, shift, axis=axis) for shift in (-1, 1) for axis in (0, 1))
    return u + 0.1 * (neighbours - 4 * u)


@pytest.mark.parametrize("step", [heat_by_slices, heat_into_a_copy, heat_by_roll])
@pytest.mark.parametrize("side", [16, 64, 300])
def test_a_stencil_takes_two_launches_a_step_and_stops_compiling(step, side):
    array, steps = random_array((side, side), ct.float32), 60
    u = ct.asarray(array)
    for _ in range(2):
        with ct.profile() as counts, allocating_at_most(16 * array.nbytes):
            for _ in range(steps):
                u, array = step(ct, u), step(np, array)
    assert counts.launches <= 2 * steps and counts.compilations == 0
    assert_equal(u, array)


def accelerations(xp, positions, masses):
    offsets = positions[None] - positions[:, None]
    squares = xp.sum(offsets * offsets, axis=-1) + 0.01
    pulls = masses / (squares * xp.sqrt(squares))
    return xp.sum(offsets * pulls[..., None], axis=1)


def test_n_body_uses_linear_memory(device):
    bodies = 1000
    positions = random_array((bodies, 3), ct.float32)
    masses = np.abs(random_array((bodies,), ct.float32, 1))
    with allocating_at_most(200 * bodies):
        result = accelerations(ct, ct.asarray(positions), ct.asarray(masses))
        ct.synchronize()
    expected = accelerations(np, widened(positions), widened(masses))
    # The softening keeps the pull of a unit mass below 40.
    assert_close(result, expected, 32 * EPSILON * 40 * masses.sum(), ct.float32)


def k_means_step(xp, points, centres):
    offsets = points[:, None] - centres[None]
    labels = xp.argmin(xp.sum(offsets * offsets, axis=-1), axis=1)
    members = labels[:, None] == xp.arange(centres.shape[0])
    totals = xp.sum(xp.where(members[..., None], points[:, None], 0), axis=0)
    return labels, totals, xp.sum(members, axis=0)


def test_k_means_uses_linear_memory(device):
    points = random_array((4000, 8), ct.int8).astype(np.float32)  # Every sum is exact.
    centres = points[:400]
    x, c = ct.asarray(points), ct.asarray(centres)
    with allocating_at_most(4 * points.nbytes):
        results = k_means_step(ct, x, c)
        ct.synchronize()
    for result, expected in zip(results, k_means_step(np, points, centres), strict=True):
        assert_equal(result, expected)


def test_an_expanded_value_is_stored_only_once_it_is_read():
    array = random_array((600,), ct.int32)
    x = ct.asarray(array)
    with allocating_at_most(16 * array.nbytes):
        differences = x[:, None] - x
        assert_equal(ct.max(differences, axis=1), (array[:, None] - array).max(axis=1))
        ct.synchronize()
    x[0] = 0
    assert_equal(differences, array[:, None] - array)


def test_new_sizes_offsets_and_scalars_compile_nothing(device):
    def update(rows, columns, start, rate):
        array = random_array((rows, columns), ct.float32)
        x = ct.asarray(array)
        for xp, each in ((ct, x), (np, array)):
            each[start:] -= rate * each[:-start] + xp.max(each[start:], axis=1, keepdims=True)
        assert_equal(x, array)

    update(50, 41, 1, 0.1)
    with ct.profile() as counts:
        update(50, 41, 1, 0.003)
        update(53, 43, 3, 2.5)
        update(60, 47, 7, -1.0)
    assert counts.compilations == 0


def one_off_expressions(x):
    """Chains of the same three operations in many orders."""
    steps = [lambda y: y + x, lambda y: y * x, lambda y: y - x]
    for number in range(27):
        result = x
        for digit in (number % 3, number // 3 % 3, number // 9):
            result = steps[digit](result)
        yield result


@pytest.mark.parametrize(("size", "budget"), [(100, 10**9), (5000, 0)], ids=["tiny", "over_budget"])
def test_one_off_expressions_share_single_operation_kernels(monkeypatch, size, budget):
    monkeypatch.setattr(planner, "PROGRAM_BUDGET", budget)
    array = random_array((size,), ct.uint16)
    pairs = zip(one_off_expressions(ct.asarray(array)), one_off_expressions(array), strict=True)
    with ct.profile() as counts:
        for result, expected in pairs:
            assert_equal(result, expected)
    assert counts.compilations <= 6  # Each operation, of one tensor and of two.


def test_a_tiny_expression_that_repeats_earns_one_kernel():
    x = ct.asarray(random_array((100,), ct.float32))
    for _ in range(10):
        with ct.profile() as counts:
            result = gelu(ct, x)
            ct.evaluate(result)
    assert counts.launches == 1


def test_past_the_budget_expanded_values_are_still_not_stored(monkeypatch):
    monkeypatch.setattr(planner, "PROGRAM_BUDGET", 0)
    array = random_array((700,), ct.uint32)
    x = ct.asarray(array)
    with allocating_at_most(16 * array.nbytes):
        assert_equal(ct.min(x[:, None] * x - 7, axis=1), (array[:, None] * array - 7).min(axis=1))


def test_kernels_fit_a_device_with_few_argument_bytes():
    def total(xp):
        arrays = (xp.asarray(random_array((9, 9, 9, 11), ct.int32, seed)) for seed in range(45))
        return sum(array[::2, 1::2, ::-2, ::2] for array in arrays)

    with ct.default_device(as_gpu(max_argument_bytes=1024)), ct.profile() as counts:
        assert_equal(total(ct), total(np))
    assert 1 < counts.launches < 20  # Each view needs a pointer, an offset and four strides.


def test_a_device_without_local_memory_reduces_and_fuses_rows():
    array = random_array((300, 700), ct.int32)
    with ct.default_device(altered(kind="gpu", local_bytes=0, max_group_size=64)):
        x = ct.asarray(array)
        for axis in (0, 1, None):
            centred = x - ct.max(x, axis=axis, keepdims=True)
            assert_equal(centred, array - array.max(axis, keepdims=True))


def test_permuted_operands_keep_their_memory_order():
    array = random_array((6, 40, 50), ct.float32)
    permuted = array.transpose(2, 0, 1)
    x, row = ct.permute_dims(ct.asarray(array), (2, 0, 1)), ct.asarray(array[0, :, 0])
    cases = [
        (ct.abs(x * row) + x, abs(permuted * array[0, :, 0]) + permuted),
        (ct.where(x > 0, x, 0.0), np.where(permuted > 0, permuted, 0)),
        (ct.astype(x, ct.float16), permuted.astype(np.float16)),
        (x.concatenate(x, axis=1), np.concatenate([permuted] * 2, axis=1)),
    ]
    for result, expected in cases:
        in_memory = ct.reshape(ct.permute_dims(result, (1, 2, 0)), (-1,), copy=False)
        assert_equal(in_memory, expected.transpose(1, 2, 0).ravel())
    fortran = ct.asarray(np.asfortranarray(array))
    assert_equal(ct.reshape(fortran.T, (-1,), copy=False), array.T.ravel())


def test_each_of_two_added_products_keeps_its_own_epilogue(device):
    array = (random_array((200, 64), ct.int8) // 64).astype(np.float16)
    a, bias = ct.asarray(array), ct.asarray(array[:, 0])
    with ct.matmul_core("portable"), allocating_at_most(2 * 200 * 200 * 2):
        total = a.matmul(a.T, bias=bias) + a.matmul(a.T, activation="relu")
        ct.evaluate(total)
    product = array @ array.T
    assert_equal(total, product + array[:, 0] + np.maximum(product, 0))


def launches_for_one(x):
    with ct.profile() as counts:
        ct.evaluate(ct.var(x, axis=0))
    return counts.launches


@pytest.mark.parametrize("shape", [(40, 48), (20_000, 48)], ids=str)
def test_reductions_of_one_array_share_their_passes(device, shape):
    array = random_array(shape, ct.float32) + 3
    x = ct.asarray(array)
    results = [ct.mean(x, axis=0), ct.std(x, axis=0), ct.max(x, axis=0)]
    with ct.profile() as counts:
        ct.evaluate(*results)
    assert counts.launches == launches_for_one(x)
    for result, function in zip(results, (np.mean, np.std, np.max), strict=True):
        assert_close(result, function(widened(array), 0), 16 * EPSILON, ct.float32)


def test_reductions_stay_in_order_where_one_needs_the_other(device):
    def program(xp, x):
        low = xp.min(x, axis=0)
        shift = xp.sum(low)
        high, total = xp.max(x + shift, axis=0), xp.sum(x, axis=0)
        return low, high, total, xp.sum(x, axis=1), xp.max(x * xp.flip(total), axis=0)

    array = random_array((48, 48), ct.int64) % 100
    results = program(ct, ct.asarray(array))
    ct.evaluate(*results)
    for result, expected in zip(results, program(np, array), strict=True):
        assert_equal(result, expected)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((6, 10, 20, 20), (0, 2, 3)), ((3, 300, 8, 4), (1, 3)), ((2, 3, 70_000), (0, 2))],
    ids=["batch norm", "group norm with channels last", "long runs"],
)
def test_normalising_over_axes_that_lie_apart(device, shape, axes):
    def normalised(xp, x):
        return (x - xp.mean(x, axis=axes, keepdims=True)) / xp.std(x, axis=axes, keepdims=True)

    array = random_array(shape, ct.float32)
    result = normalised(ct, ct.asarray(array))
    assert_close(result, normalised(np, widened(array)), 16 * EPSILON, ct.float32)


def test_a_compiled_function_replays_tiny_expressions_fused():
    x = ct.asarray(np.float32([1, 2, 3]))
    compiled = ct.compile(lambda x: (x * 7 - 2) * x * x + 5)
    compiled(x)
    with ct.profile() as counts:
        result = compiled(x)
    assert counts.launches == 1
    assert_equal(result, np.float32([10, 53, 176]))


def test_a_replay_joins_small_kernels_of_one_shape(device):
    def program(*arrays):
        doubled = [2 * x + 1 for x in arrays]
        return [*doubled, doubled[0] - doubled[1][::-1]]

    arrays = [random_array(length, ct.float32, seed) for seed, length in enumerate([9, 9, 700] * 3)]
    tensors, compiled = [ct.asarray(x) for x in arrays], ct.compile(program)
    compiled(*tensors)
    with ct.profile() as counts:
        results = compiled(*tensors)
    assert counts.launches <= 3
    for result, expected in zip(results, program(*arrays), strict=True):
        assert_equal(result, expected)
