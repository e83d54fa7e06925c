"""Tensors and pyopencl arrays over the same memory."""

import gc

import numpy as np
import pyopencl as cl
import pyopencl.array as cl_array
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import DEVICE, assert_equal, covers, laid_out, run_python, shapes, small_integers

import cltensor as ct

VALUES = np.arange(1024, dtype=np.float32)


def send(array, values):
    """Overwrites a contiguous array as pyopencl code would, building no kernel."""
    array.set(np.asarray(values, array.dtype))


def imported(values=VALUES):
    array = cl_array.to_device(DEVICE.queue, values)
    return array, ct.from_pyopencl(array)


def exported(values=VALUES):
    x = ct.asarray(values) + 0
    return ct.to_pyopencl(x), x


both_ways = pytest.mark.parametrize("share", [imported, exported])


@covers(ct.to_pyopencl, ct.from_pyopencl)
@given(st.data(), shapes(), st.sampled_from([ct.float32, ct.int16]))
def test_offsets_and_strides_survive_both_conversions(data, shape, dtype):
    a = small_integers(shape, dtype)
    x = data.draw(laid_out(a))
    ct.evaluate(x)
    with ct.profile() as profile:
        array = ct.to_pyopencl(x)
        back = ct.from_pyopencl(array)
    assert (profile.launches, profile.uploads, profile.downloads) == (0, 0, 0)
    assert (array.queue, array.context) == (DEVICE.queue, DEVICE.context)
    assert back.device is DEVICE
    memory = np.empty(array.base_data.size, np.uint8)
    cl.enqueue_copy(array.queue, memory, array.base_data)
    np.testing.assert_array_equal(np.ndarray(shape, dtype, memory, array.offset, array.strides), a)
    assert_equal(back, a)


@both_ways
@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
def test_pyopencl_kernels_write_what_the_tensor_reads(share):
    array, x = share()
    tail = x[4:]
    array *= 2
    assert_equal(tail, 2 * VALUES[4:])


@both_ways
def test_every_kind_of_write_reaches_the_array(share):
    array, x = share()
    expected = VALUES.copy()
    for target, index in ((x, ct.asarray([1, 5])), (expected, np.asarray([1, 5]))):
        target += 1
        target[3] = -1
        target[1:] = target[:-1]
        target[index] = 7
        target[target > 1000] = 0
        target[...] = target[::-1] * 2
    np.testing.assert_array_equal(array.get(), expected)


@both_ways
def test_earlier_results_never_see_a_write(share):
    array, x = share()
    assigned = ct.empty_like(x)
    assigned[...] = x
    results = [
        x + 0,
        ct.asarray(x, copy=True),
        ct.astype(x, x.dtype),
        ct.reshape(x, (-1,), copy=True),
        ct.sum(x, axis=()),
        ct.take(x, ct.arange(x.size)),
        ct.concat([x]),
        ct.stop_gradient(x),
        ct.grad(lambda x: ct.sum(x * x) / 2)(x),
        ct.grad(lambda w: ct.sum(w * x))(ct.ones_like(x)),
        ct.compile(lambda x: x + 0)(x),
        assigned,
    ]
    total, element = ct.sum(x), x[5]
    send(array, -VALUES)
    for result in results:
        assert_equal(result, VALUES)
    assert (total.item(), element.item()) == (VALUES.sum(), 5)


def test_what_was_recorded_before_the_conversion_keeps_its_values():
    x = ct.asarray(VALUES)
    doubled, twin = x * 2, ct.empty_like(x)
    twin[...] = x
    send(ct.to_pyopencl(x), -VALUES)
    assert_equal(x, -VALUES)
    assert_equal(doubled, 2 * VALUES)
    assert_equal(twin, VALUES)


def test_two_tensors_over_one_array_may_overlap():
    array, x = imported()
    x[...] = ct.from_pyopencl(array)[::-1]
    np.testing.assert_array_equal(array.get(), VALUES[::-1])


def test_an_array_keeps_its_memory_from_the_pool():
    data = ct.to_pyopencl(ct.asarray(VALUES)).data
    gc.collect()
    others = [ct.asarray(-VALUES) for _ in range(8)]
    array = cl_array.Array(DEVICE.queue, VALUES.shape, VALUES.dtype, data=data)
    np.testing.assert_array_equal(array.get(), VALUES)
    assert_equal(others[0], -VALUES)


def test_fusion_resumes_when_the_last_array_is_gone():
    def launches():
        with ct.profile() as profile:
            ct.evaluate(x * 2 + 1)
        return profile.launches

    first, x = exported()
    second = ct.to_pyopencl(x)[1:]
    assert first.base_data.int_ptr == second.base_data.int_ptr
    del first
    assert launches() == 2
    del second
    assert launches() == 1


@both_ways
def test_compiled_functions_read_and_write_shared_memory(share):
    (array, x), (other_array, captured), (scale_array, scale) = share(), share(), share()

    @ct.compile
    def step(x):
        x += 1
        captured[:2] += 1
        return x + ct.cumulative_sum(scale)

    for turn in range(1, 4):
        send(scale_array, np.full(1024, turn))
        assert_equal(step(x), VALUES + turn + turn * (VALUES + 1))
        np.testing.assert_array_equal(array.get(), VALUES + turn)
        np.testing.assert_array_equal(other_array.get()[:3], [turn, turn + 1, 2])


def test_work_on_another_queue_comes_first():
    array = cl_array.zeros(cl.CommandQueue(DEVICE.context), 2**20, np.float32)
    array.set(np.ones(2**20, np.float32), async_=True)
    assert ct.sum(ct.from_pyopencl(array)).item() == 2**20


def test_an_array_from_another_context_brings_its_own_device():
    code = """
        import numpy as np, pyopencl as cl, pyopencl.array
        default = ct.zeros(1).device
        context = cl.Context([default.handle])
        queue = cl.CommandQueue(context)
        array = cl.array.to_device(queue, np.arange(4, dtype=np.float32))
        x, y = ct.from_pyopencl(array), ct.from_pyopencl(array[2:].with_queue(None))
        x[:2] = y
        print(x.device is y.device is not default, x.device.queue == queue, array.get())
    """
    assert run_python(code) == "True True [2. 3. 2. 3.]"


def raw(flags=cl.mem_flags.READ_WRITE, dtype=np.float32, hostbuf=None, **layout):
    buffer = cl.Buffer(DEVICE.context, flags, 16, hostbuf)
    return cl_array.Array(DEVICE.queue, (4,), dtype, data=buffer, **layout)


def test_arrays_that_cannot_be_written_give_read_only_tensors():
    for array in (raw(cl.mem_flags.READ_ONLY), raw(strides=(0,))):
        with pytest.raises(ValueError, match="read-only"):
            ct.from_pyopencl(array)[0] = 1
    with pytest.raises(ValueError, match="read-only"):
        ct.to_pyopencl(ct.broadcast_to(ct.ones(2), (3, 2)))


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: VALUES, TypeError, "not ndarray"),
        (lambda: raw(dtype="i2,i2"), TypeError, "not supported"),
        (lambda: raw(dtype=np.dtype("f4").newbyteorder()), TypeError, "byte order"),
        (lambda: raw(offset=2), ValueError, "multiples of its 4 bytes"),
        (lambda: raw(offset=4), ValueError, "from element 1 to 4 of a buffer that holds 4"),
        (lambda: raw(strides=(-4,)), ValueError, "from element -3"),
        (lambda: raw(cl.mem_flags.WRITE_ONLY), ValueError, "flags forbid"),
    ],
)
def test_an_unusable_array_is_refused(make, error, message):
    with pytest.raises(error, match=message):
        ct.from_pyopencl(make())


def test_host_memory_must_be_aligned():
    memory = np.zeros(4096, np.uint8)
    start = -memory.ctypes.data % 1024
    aligned, shifted = (
        raw(cl.mem_flags.USE_HOST_PTR, hostbuf=memory[at : at + 16]) for at in (start, start + 68)
    )
    assert_equal(ct.from_pyopencl(aligned), np.zeros(4, np.float32))
    with pytest.raises(ValueError, match="not aligned"):
        ct.from_pyopencl(shifted)


def test_nothing_is_lost_silently_in_a_conversion():
    array, x = exported()
    with pytest.raises(IndexError):
        ct.to_pyopencl(ct.take(x, ct.asarray([0, 5000])))
    with pytest.raises(NotImplementedError, match="no gradient rule"):
        ct.grad(lambda x: ct.sum(ct.from_pyopencl(ct.to_pyopencl(x))))(x)
    for function in (ct.to_pyopencl, lambda x: ct.from_pyopencl(array)):
        with pytest.raises(RuntimeError, match="a compiled function cannot call"):
            ct.compile(function)(x)
