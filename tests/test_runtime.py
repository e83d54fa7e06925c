"""Devices, defaults, transfers and the counters."""

import os
import platform
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    DEVICE,
    DTYPES,
    altered,
    as_gpu,
    assert_equal,
    covers,
    laid_out,
    random_array,
    run_python,
    shapes,
    special_arrays,
)

import cltensor as ct
from cltensor._runtime import drivers, programs, selection, transfers


@pytest.fixture
def choose_among(monkeypatch):
    """Makes devices with the given names and kinds the only ones, and returns the chooser."""

    def replace(*descriptions):
        devices = [
            SimpleNamespace(name=name, driver="Mesa", traits=SimpleNamespace(kind=kind))
            for name, kind in descriptions
        ]
        monkeypatch.setattr(selection, "devices", lambda: devices)
        monkeypatch.setattr(selection, "build_kernel", build_kernel)
        return lambda choice: selection._first_working.__wrapped__(choice).name

    def build_kernel(device, *_):
        if "broken" in device.name:
            raise ct.BuildError("unknown target")

    return replace


@covers(ct.devices)
def test_importing_opens_no_device_and_gpus_come_first():
    code = """
        from cltensor._runtime.selection import known_devices
        assert not known_devices
        kinds = [device.traits.kind for device in ct.devices()]
        assert kinds and kinds == sorted(kinds, reverse=True)
        assert [device.index for device in ct.devices()] == list(range(len(kinds)))
        assert not any(device.is_open for device in known_devices)
    """
    run_python(code)


def test_a_device_is_chosen_by_kind_index_or_name(choose_among):
    choose = choose_among(("Radeon 780M", "gpu"), ("Arc A1", "gpu"), ("Ryzen 9", "cpu"))
    for choices, name in [
        (["", "gpu", "GPU", 0, "780", "mesa"], "Radeon 780M"),
        ([1, "1", " arc "], "Arc A1"),
        (["cpu", "2", "ryzen 9"], "Ryzen 9"),
    ]:
        assert {choose(choice) for choice in choices} == {name}
    for choice in ("tesla", 9, -1):
        with pytest.raises(ct.DeviceError, match=f"'{choice}'.*Radeon 780M.*Ryzen 9"):
            choose(choice)


def test_a_device_that_cannot_compile_is_passed_over(choose_among):
    assert choose_among(("broken", "cpu"), ("working", "cpu"))("") == "working"


@pytest.mark.parametrize(
    ("system", "machine", "advice", "has_extra"),
    [
        ("linux", "x86_64", "pocl-opencl-icd", True),
        ("linux", "aarch64", "pocl-opencl-icd", False),
        ("win32", "AMD64", "graphics driver", True),
        ("darwin", "arm64", "conda", False),
    ],
)
def test_without_a_driver_the_error_says_how_to_get_one(
    monkeypatch, choose_among, system, machine, advice, has_extra
):
    monkeypatch.setattr(drivers, "sys", SimpleNamespace(platform=system))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    with pytest.raises(ct.DeviceError, match=f"no OpenCL device.*{advice}") as raised:
        choose_among()("")
    assert ("intel-opencl-rt" in str(raised.value)) == has_extra


def test_the_environment_sets_the_defaults():
    code = "x = ct.asarray([1.5]); print(x.device.index, x.dtype)"
    variables = {"CLTENSOR_DEVICE": str(DEVICE.index), "CLTENSOR_DEFAULT_DTYPE": "float32"}
    assert run_python(code, **variables) == f"{DEVICE.index} float32"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork()")
def test_a_forked_child_gets_an_error_and_not_a_hang():
    code = """
        import os, signal
        x = ct.asarray([1, 2]) + 1
        if os.fork() == 0:
            signal.alarm(60)
            import pyopencl as cl
            cl.Device.platform = property(lambda _: os.abort())  # Even a query may be fatal.
            try:
                x.numpy()
            except ct.DeviceError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(x.tolist())
    """
    output = run_python(code)
    assert "spawn" in output and output.endswith("[2, 3]")


@covers(ct.default_device)
def test_default_device_nests_and_is_restored():
    with ct.default_device(as_gpu()) as outer:
        with pytest.raises(KeyError), ct.default_device(DEVICE.index):
            assert ct.zeros(1).device is DEVICE
            raise KeyError
        assert ct.zeros(1).device is outer is as_gpu()
    assert ct.asarray([1]).device is DEVICE


@covers(ct.Tensor.to_device)
def test_tensors_on_two_devices_meet_only_after_a_move():
    array = random_array((3, 3), ct.int32)
    here, there = ct.asarray(array), ct.asarray(array, device=as_gpu())
    for call in (here.add, here.matmul, here.concatenate, here.__iadd__):
        with pytest.raises(ValueError, match=r"different devices.*to_device"):
            call(there)
    with pytest.raises(ValueError, match="different devices"):
        here[0] = there[0]
    sums = [here + 1, there + array]
    ct.evaluate(*sums)
    assert [total.device for total in sums] == [DEVICE, as_gpu()]
    assert here.to_device(DEVICE) is here
    assert_equal(here + sums[1].T.to_device(DEVICE), array + 2 * array.T)


def default_dtypes():
    """The dtypes of values whose precision nobody chose."""
    integers = ct.asarray([1, 2])
    values = [ct.asarray([1.5]), ct.zeros(2), integers / 2, integers * 0.5, ct.sqrt(integers)]
    values += [integers + ct.zeros(2, dtype=ct.float32), ct.asarray(np.float64(1))]
    return {x.dtype for x in values}, {ct.asarray(1j).dtype, (integers * 1j).dtype}


@covers(ct.default_dtype)
def test_default_dtype_chooses_the_precision_of_scalars_and_promotions():
    single, double = ({ct.float32}, {ct.complex64}), ({ct.float64}, {ct.complex128})
    for _ in range(2):  # Memoised promotions must not carry over.
        with ct.default_dtype(ct.float32):
            assert default_dtypes() == single
        with ct.default_dtype(ct.float64):
            assert default_dtypes() == (double if DEVICE.traits.has_float64 else single)
    with pytest.raises(ValueError, match="float32 or float64"), ct.default_dtype(ct.float16):
        pass


def test_a_device_without_float64_never_sees_one(monkeypatch):
    sources = []
    build = programs._build
    monkeypatch.setattr(programs, "_build", lambda *a: sources.append(a[1]) or build(*a))
    with ct.default_device(as_gpu(has_float64=False)):
        assert default_dtypes() == ({ct.float32}, {ct.complex64})
        integers = ct.asarray(np.arange(1024).reshape(32, 32))
        assert_equal(ct.mean(integers * 0.5), np.float32(255.75))
        assert_equal(ct.max((integers / 1024) @ (integers == 0)), np.float32(992 / 1024))
        with pytest.raises(TypeError, match=r"no float64: pass dtype=cltensor\.float32"):
            ct.asarray(np.zeros(2))
        with pytest.raises(TypeError, match=r"cltensor\.complex64"):
            ct.zeros(2, dtype=ct.complex128)
        assert_equal(ct.asarray(np.ones(2), dtype=ct.float32), np.ones(2, np.float32))
    assert sources and not any("double" in source for source in sources)


@covers(ct.Tensor.numpy, ct.Tensor.tolist, ct.Tensor.item)
@given(data=st.data(), dtype=st.sampled_from(DTYPES), shape=shapes())
def test_data_comes_back_unchanged(data, dtype, shape):
    array = data.draw(special_arrays(dtype, shape))
    x = data.draw(laid_out(array))
    assert_equal(x, array)
    assert repr(x.tolist()) == repr(array.tolist())
    if array.size:
        assert repr(x[(-1,) * x.ndim].item()) == repr(array.flat[-1].item())


def test_any_host_layout_and_byte_order_is_uploaded():
    array = random_array((5, 6), ct.int32)
    unaligned = np.frombuffer(b"." + array.tobytes(), np.int32, offset=1).reshape(5, 6)
    for source in (np.asfortranarray(array), array.astype(">i4"), unaligned):
        assert_equal(ct.asarray(source[::-1]), array[::-1])
        assert_equal(ct.asarray(source), array)


@pytest.mark.parametrize("chunks", [2, 3.3, 2 * transfers._THREADS + 1.1])
def test_large_transfers_go_through_pinned_chunks(monkeypatch, chunks):
    monkeypatch.setattr(transfers, "_is_staged", lambda device, data: len(data) > 100)
    array = np.arange(int(chunks * transfers._CHUNK_BYTES) // 4, dtype=np.int32)
    with ct.profile() as counts:
        x = ct.asarray(array)
        x += 1
        assert np.array_equal(x.numpy(), array + 1)
        assert np.array_equal(x[12345:].numpy(), array[12345:] + 1)
    assert (counts.uploads, counts.downloads) == (1, 2)


@covers(ct.forbid_transfers)
def test_forbid_transfers_stops_downloads_but_not_scalars():
    x = ct.asarray([1.0, 2.0])
    with ct.forbid_transfers():
        for download in (ct.Tensor.numpy, ct.Tensor.tolist, np.asarray, repr, str):
            with pytest.raises(RuntimeError, match="forbid_transfers"):
                download(x)
        assert float(ct.sum(x * 2)) == 6
    assert x.tolist() == [1, 2]


@covers(ct.profile)
def test_profiles_count_nest_and_print():
    array = random_array((1000,), ct.float32)
    with (
        ct.default_device(altered(vendor="a device that has built nothing")),
        ct.profile() as outer,
    ):
        x = ct.asarray(array)
        (x * 2 + 1).numpy()
        with ct.profile(time=x.device) as inner:
            result = x * 3 + 4
            ct.evaluate(result)
    assert_equal(result, array * 3 + 4)
    assert (outer.launches, outer.compilations, outer.uploads, outer.downloads) == (2, 1, 1, 1)
    assert (inner.launches, inner.compilations, inner.uploads, inner.downloads) == (1, 0, 0, 0)
    assert inner.seconds().keys() == inner.kernels.keys() and outer.seconds() == {}
    assert str(outer).split()[:2] == ["launches", "2"]
    assert " ms" in str(inner)


@covers(ct.memory_stats, ct.empty_cache)
def test_buffers_are_counted_reused_and_given_back():
    array = np.zeros(1 << 20, np.uint8)
    with ct.default_device(altered(vendor="a device that has allocated nothing")):
        x = ct.asarray(array)
        first = ct.memory_stats()
        held = first.active + first.cached  # The pool rounds sizes up.
        assert first.active == array.nbytes <= held <= 1.125 * array.nbytes
        del x
        assert ct.memory_stats()[:3] == (0, held, first.active)
        x = ct.asarray(array)
        assert ct.memory_stats() == first
        del x
        ct.empty_cache()
        ct.memory_stats(reset_peak=True)
        assert ct.memory_stats() == (0, 0, 0, DEVICE.memory_bytes)


def test_an_allocation_that_cannot_fit_leaves_the_device_usable():
    x = ct.asarray([1, 2]) + 1
    with pytest.raises(MemoryError, match="cannot allocate"):
        ct.evaluate(ct.zeros(1 << 50, dtype=ct.uint8))
    assert x.tolist() == [2, 3]


@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (3,), (2, 3), (2000,), (7, 6, 100)], ids=str)
@pytest.mark.parametrize("dtype", [ct.float32, ct.int8, ct.bool, ct.complex64], ids=str)
def test_printing_matches_numpy(shape, dtype):
    array = random_array(shape, dtype)
    assert str(ct.asarray(array)) == str(array)


def test_repr_names_the_dtype_the_device_and_a_shape_that_is_not_shown():
    ending = f"dtype=int8, device={DEVICE.name!r})"
    x = ct.asarray(np.int8([[1, 2], [3, 4]]))
    assert repr(x) == f"Tensor([[1, 2],\n        [3, 4]], {ending}"
    assert repr(x[:0]) == f"Tensor([], shape=(0, 2), {ending}"
    huge = ct.broadcast_to(x[0, 0], (1 << 40,))  # Only what is shown is computed.
    assert repr(huge) == f"Tensor([1, 1, 1, ..., 1, 1, 1], shape=({1 << 40},), {ending}"
    assert f"{ct.asarray(0.125):.2f}" == "0.12"
