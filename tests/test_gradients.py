"""How `grad` and its kin behave; test_gradient_rules.py checks the rules themselves."""

import collections
import gc
import threading
import weakref

import numpy as np
import pytest
from support import altered, assert_close, assert_equal, covers, small_integers

import cltensor as ct

EPSILON = np.finfo(np.float32).eps


def floats(values):
    return np.asarray(values, np.float32)


def tensor(values):
    return ct.asarray(floats(values))


@covers(ct.grad, ct.value_and_grad)
def test_gradients_have_the_structure_of_their_arguments():
    Pair = collections.namedtuple("Pair", "weight bias")
    tree = {"layers": [Pair(tensor([1, 2]), None)], "unused": (tensor([[3]]),)}

    def function(scale, tree, *, shift):
        return ct.sum(tree["layers"][0].weight ** 2) * scale + shift

    value, (of_tree, of_scale) = ct.value_and_grad(function, (1, 0))(tensor(3), tree, shift=1)
    assert_equal(value, floats(16))
    assert_equal(of_scale, floats(5))
    assert_equal(of_tree["layers"][0].weight, floats([6, 12]))
    assert of_tree["layers"][0].bias is None
    assert_equal(of_tree["unused"][0], floats([[0]]))


def test_extras_and_host_arguments():
    gradient, extra = ct.grad(lambda x: (ct.sum(x * x), {"x": x}), has_aux=True)(floats([1, 2]))
    assert_equal(gradient, floats([2, 4]))
    assert_equal(extra["x"], floats([1, 2]))
    assert float(ct.grad(ct.grad(ct.grad(lambda x: x**3)))(2.0)) == 6


def test_each_gradient_has_the_dtype_of_its_argument():
    half = ct.full((4096,), 32, dtype=ct.float16)
    found = ct.grad(lambda a, b: ct.sum(a * b, dtype=ct.float32), (0, 1))(half, tensor(0.5))
    assert_equal(found[0], np.full(4096, 0.5, np.float16))
    assert_equal(found[1], floats(4096 * 32))


def test_an_argument_is_told_from_the_same_tensor_reached_another_way():
    x = tensor([2, 3])
    assert_equal(ct.grad(lambda y: ct.sum(x * y))(x), floats([2, 3]))
    first, second = ct.grad(lambda a, b: ct.sum(a + 5 * b), (0, 1))(x, x)
    assert_equal(first, floats([1, 1]))
    assert_equal(second, floats([5, 5]))
    nested = ct.grad(lambda a: a * ct.grad(lambda b: a + b)(a))
    assert_equal(nested(tensor(7)), floats(1))


def test_writes_change_neither_the_caller_nor_saved_values():
    values = small_integers((300, 300), np.float32)
    x = ct.asarray(values)

    def function(x):
        y = x * x
        x[0] = 9
        x *= 0
        return ct.sum(y), x

    gradient, _ = ct.grad(function, has_aux=True)(x)
    x[1:] = 5
    assert_equal(gradient, 2 * values)
    assert_equal(x[0], values[0])


def test_an_argument_that_is_returned_can_be_written_alone():
    x = tensor(np.ones(70000))
    _, same = ct.grad(lambda x: (ct.sum(x), x), has_aux=True)(x)
    same[0] = 2
    x[1] = 3
    assert (x[:2].tolist(), same[:2].tolist()) == ([1, 3], [2, 1])


def test_conventions_at_kinks():
    def at(function, values):
        return ct.grad(lambda x: ct.sum(function(x)))(tensor(values)).tolist()

    assert at(ct.abs, [0]) == at(ct.nn.functional.relu, [0]) == at(lambda x: x**0, [0]) == [0]
    assert at(ct.max, [2, 1, 2]) == [0.5, 0, 0.5]
    assert at(ct.max, [2, np.nan]) == [0, 1]
    assert at(lambda x: ct.maximum(x, 1), [0, 1, 2]) == [0, 0.5, 1]
    assert at(lambda x: ct.hypot(x, x), [0]) == [0]
    assert at(lambda x: x[:0], [1]) == [0]
    assert at(lambda x: x, []) == []


@covers(ct.stop_gradient)
def test_stop_gradient():
    def function(x):
        fixed = ct.stop_gradient({"x": x, "square": x * x})
        assert fixed["x"].tolist() == [3]
        return ct.sum(x * fixed["x"] + fixed["square"])

    assert_equal(ct.grad(function)(tensor([3])), floats([3]))


@pytest.mark.parametrize(
    "read", [ct.Tensor.numpy, ct.Tensor.tolist, float, np.asarray, np.from_dlpack]
)
def test_leaving_the_device_is_no_silent_zero(read):
    with pytest.raises(TypeError, match="being differentiated"):
        ct.grad(lambda x: ct.sum(ct.asarray(read(x * 2))))(tensor(1))


def test_printing_and_branching_are_allowed(capsys):
    def function(x):
        print(x)
        return x * x * int(x) if x > 0 and x else -x

    assert_equal(ct.grad(function)(tensor(3)), floats(18))
    assert capsys.readouterr().out == "3.0\n"


def test_gradients_follow_a_tensor_to_another_device():
    x = tensor([1, 2])
    gradient = ct.grad(lambda x: ct.sum(x.to_device(altered(compute_units=3)) ** 2))(x)
    assert gradient.device is x.device
    assert_equal(gradient, floats([2, 4]))


@covers(ct.custom_gradient)
def test_custom_gradient():
    def through_numpy(x, power):
        return ct.asarray(x.numpy() ** power), ct.argmax(x)

    def rule(upstream, result, x, power):
        return upstream[0] * power * result[0] / x, None

    power = ct.custom_gradient(through_numpy, rule)
    slope = ct.grad(lambda x: ct.sum(power(x, 3)[0]))
    assert_equal(slope(tensor([1, 2])), floats([3, 12]))
    assert_equal(ct.grad(lambda x: ct.sum(slope(x)))(tensor([1, 2])), floats([6, 12]))
    same = ct.custom_gradient(lambda x: x, lambda upstream, result, x: -upstream)
    assert_equal(ct.grad(lambda x: 3 * same(x) + x)(tensor(1)), floats(-2))


def test_a_missing_rule_raises_only_if_it_is_needed():
    opaque = ct.custom_gradient(ct.sin, None)
    assert_equal(ct.grad(lambda x: (x * x, opaque(x)), has_aux=True)(tensor(2))[0], floats(4))
    with pytest.raises(NotImplementedError, match="sin has no gradient rule"):
        ct.grad(opaque)(tensor(2))


def test_custom_gradients_are_checked():
    def capturing(x):
        return ct.custom_gradient(lambda y: x * y, lambda g, result, y: g * x)(tensor(2))

    with pytest.raises(TypeError, match="not among its positional arguments"):
        ct.grad(capturing)(tensor(1))
    with pytest.raises(ValueError, match=r"has shape \(\) for argument 0, of shape \(2,\)"):
        ct.grad(ct.custom_gradient(ct.sum, lambda g, result, x: g))(tensor([1, 2]))
    with pytest.raises(ValueError, match="returned 1 values for 2 arguments"):
        ct.grad(ct.custom_gradient(ct.add, lambda g, *_: g))(tensor(1), tensor(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ct.grad(ct.sin)(tensor([1, 2])), r"one real .* shape \(2,\)"),
        (lambda: ct.grad(ct.argmax)(tensor([1, 2])), "dtype int64"),
        (lambda: ct.grad(lambda x: 1.0)(tensor(1)), "must return a tensor, not a float"),
        (lambda: ct.grad(ct.sin, has_aux=True)(tensor(1)), "must return a pair"),
        (lambda: ct.grad(ct.sum)(ct.arange(3)), "not a tensor of int64"),
        (lambda: ct.grad(ct.sum)(ct.nn.ReLU()), "not a ReLU"),
        (lambda: ct.grad(ct.sum, 1)(tensor(1)), "the call has 1 positional"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_an_index_out_of_range_reaches_the_gradient():
    gradient = ct.grad(lambda x: ct.sum(x[ct.asarray([0, 5])]))(tensor([1, 2]))
    with pytest.raises(IndexError, match="out of range"):
        gradient.numpy()


def test_compiled_gradients_and_gradients_of_compiled_functions():
    def function(x):
        x[1:] = x[:-1] * x[ct.argsort(x)[1:]]
        return ct.sum(x * x)

    outer, inner = ct.compile(ct.grad(function)), ct.grad(ct.compile(function))
    for seed in range(3):
        x = ct.asarray(small_integers((9,), np.float32, seed))
        expected = ct.grad(function)(x).numpy()
        assert expected.any()
        assert_equal(outer(x), expected)
        assert_equal(inner(x), expected)


def test_forward_and_backward_fuse_and_nothing_is_copied():
    values = np.linspace(-2, 2, 4096, dtype=np.float32)
    x = ct.asarray(values)
    with ct.profile() as profile:
        gradient = ct.grad(lambda x: ct.sum(ct.tanh(2 * x + 1) * 3))(x)
        ct.evaluate(gradient)
    assert (profile.launches, profile.uploads, profile.downloads) == (1, 0, 0)
    assert_close(
        gradient, 6 / np.cosh(2.0 * values.astype(float) + 1) ** 2, 40 * EPSILON, ct.float32
    )


def test_a_loop_over_rows_allocates_no_whole_copies():
    def function(x):
        for row in range(1, 40):
            x[row] = ct.sin(x[row - 1])
        return ct.sum(x[39])

    x = ct.ones((400, 1000), dtype=ct.float32)
    ct.evaluate(x)
    before = ct.memory_stats(reset_peak=True).active
    ct.evaluate(ct.grad(function)(x))
    assert ct.memory_stats().peak - before < 4 * x.size * 4


def test_long_chains_and_no_cycles():
    def function(x):
        for _ in range(3000):
            x = x * 1 + 1
        kept.append(weakref.ref(ct.exp(x * 0)._read()))
        return x

    kept = []
    gc.disable()
    try:
        assert_equal(ct.grad(function)(tensor(0)), floats(1))
        assert kept[0]() is None
    finally:
        gc.enable()


def test_threads_differentiate_at_once_and_help_one_another():
    x, results, barrier = tensor([1, 2]), {}, threading.Barrier(4)

    def work(factor):
        def function(y):
            barrier.wait()
            parts = []
            helper = threading.Thread(target=lambda: parts.append(y * x * factor))
            helper.start()
            helper.join()
            return ct.sum(parts[0])

        results[factor] = ct.grad(function)(x).tolist()

    threads = [threading.Thread(target=work, args=(factor,)) for factor in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert results == {factor: [factor, 2 * factor] for factor in range(4)}
