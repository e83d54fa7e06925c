"""Tensors as Dask's chunks, on threads and on a real cluster of two processes on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pytest
from dask.sizeof import sizeof
from dask.tokenize import tokenize
from distributed import Client
from distributed.protocol import deserialize, serialize
from support import DEVICE, as_gpu, assert_equal, random_array

import cltensor as ct
from cltensor._runtime import drivers, selection
from cltensor.dask import dask_setup, local_cluster
from cltensor.testing import assert_allclose

A = random_array((8, 6), np.float32)


def chunked(array=A):
    return da.from_array(array, chunks=(4, 3)).to_backend("cltensor")


def assert_computes(lazy, expected):
    """`lazy` says that it is made of tensors, is, and has the values and dtype of `expected`."""
    with ct.forbid_transfers():
        result = lazy.compute()
    assert type(lazy._meta) is type(result) is ct.Tensor
    assert result.dtype == expected.dtype
    assert_allclose(result, expected, rtol=1e-5, atol=1e-5)


CALLS = {
    "elementwise": lambda x: np.where(x > 0, np.exp(x), x[0] * 2),
    "matmul": lambda x: x @ x.T,
    "tensordot": lambda x: np.tensordot(x, x, axes=((0,), (0,))),
    "einsum": lambda x: np.einsum("ij,kj->ik", x, x),
    "sum": lambda x: x.sum(),
    "mean": lambda x: x.mean(axis=0),
    "std": lambda x: x.std(axis=1),
    "max": lambda x: x.max(axis=1),
    "any": lambda x: (x > 1).any(axis=0),
    "argmin": lambda x: x.argmin(axis=1),
    "nanmean": lambda x: np.nanmean(np.where(x > 1, np.nan, x)),
    "cumsum": lambda x: x.cumsum(axis=0),
    "slices": lambda x: x[1:7:2, ::-1],
    "rows": lambda x: x[[5, 0, 3]],
    "join": lambda x: np.concatenate([x, x]).reshape(-1),
}


@pytest.mark.parametrize("name", CALLS)
def test_threads_match_numpy_and_stay_on_the_device(name):
    assert_computes(CALLS[name](chunked()), CALLS[name](A))


def test_chunks_overlap_and_change_size():
    x = chunked().rechunk((3, 6))
    smoothed = x.map_overlap(lambda x: x + np.roll(x, 1, 0), depth={0: 1}, boundary="periodic")
    assert_computes(smoothed, A + np.roll(A, 1, 0))


def test_percentiles_are_those_of_numpy_chunks():
    x = da.from_array(A.ravel(), chunks=20)
    expected = da.percentile(x, [25, 50]).compute()
    assert_allclose(
        da.percentile(x.to_backend("cltensor"), [25, 50]).compute(), expected, atol=1e-6
    )


def test_a_tensor_is_split_and_mixes_with_dask_arrays():
    tensor = ct.asarray(A)
    with ct.forbid_transfers():
        x = da.from_array(tensor, chunks=(4, 3), name=False)
    assert x.to_backend("cltensor") is x
    assert_computes(tensor + x, A + A)
    assert_computes(x * tensor[0], A * A[0])
    back = x.to_backend("numpy").compute()
    np.testing.assert_array_equal(back, A, strict=True)
    assert type(back) is np.ndarray


def test_an_array_passes_through_a_device_that_cannot_hold_it():
    x = da.ones((64, 2**17), chunks=(1, -1), dtype=np.float32).to_backend("cltensor")
    with ct.memory_limit(ct.memory_stats().active + x.nbytes // 2):
        assert (x * 2).sum().compute(num_workers=2).item() == 2 * x.size


def test_threads_use_the_callers_default_device():
    with ct.default_device(as_gpu()):
        assert chunked().compute().device is as_gpu()


def test_the_backend_makes_chunks_on_the_device():
    options = {"chunks": 3, "dtype": np.float32}
    with dask.config.set({"array.backend": "cltensor"}):
        made = da.ones(8, **options) + da.zeros(8, **options) + da.full(8, 2, **options)
        made += da.arange(8, **options)
        assert type(da.empty(8, **options).compute()) is ct.Tensor
    with ct.profile() as profile:
        assert_computes(made, np.arange(3, 11, dtype=np.float32))
    assert profile.uploads == 0


@pytest.mark.parametrize(
    ("draw", "mean", "deviation"),
    [
        (lambda **o: da.random.default_rng(1).random(dtype=np.float32, **o), 0.5, 12**-0.5),
        (lambda **o: da.random.default_rng(1).normal(3, 2, **o), 3, 2),
        (lambda **o: da.random.RandomState(1).random_sample(**o), 0.5, 12**-0.5),
        (lambda **o: da.random.RandomState(1).randint(10, **o), 4.5, 8.25**0.5),
    ],
)
def test_random_chunks_are_independent_and_repeatable(draw, mean, deviation):
    with dask.config.set({"array.backend": "cltensor"}):
        x, again = (draw(size=(2, 5000), chunks=(1, 5000)).compute() for _ in range(2))
    values = x.numpy()
    assert_equal(again, values)
    assert abs(values.mean() - mean) < 0.05 * deviation
    assert abs(values.std() - deviation) < 0.05 * deviation
    assert abs(np.corrcoef(values)[0, 1]) < 0.07


def test_a_token_follows_the_values_the_dtype_and_the_device():
    x = ct.asarray(A)
    before = tokenize(x)
    assert tokenize(ct.asarray(A), ensure_deterministic=True) == before
    others = [x.T, x[0, 0], x[0, 1], x[:0], x[:0].astype(ct.int32), x.to_device(as_gpu())]
    tokens = [before, *map(tokenize, others)]
    x[1, 1] = 9
    assert len({*tokens, tokenize(x)}) == len(tokens) + 1


def test_a_chunk_is_sent_as_its_bytes():
    a = random_array((300, 200), np.float32)
    x = ct.asarray(a)
    assert sizeof(x) == a.nbytes
    with ct.profile() as profile:
        header, frames = serialize(x, on_error="raise")
        received = deserialize(header, frames)
    assert (profile.downloads, profile.uploads) == (1, 1)
    description, data = (memoryview(frame).nbytes for frame in frames)
    assert description < 300
    assert data == a.nbytes
    assert_equal(received, a)


def test_a_worker_takes_its_device_even_if_the_script_has_used_another(monkeypatch):
    try:
        with monkeypatch.context() as patch:
            patch.setenv("CLTENSOR_DEVICE", str(as_gpu().index))
            assert ct.ones(1).device is DEVICE
            dask_setup(None)
            assert ct.ones(1).device is as_gpu()
    finally:
        selection.forget_process_defaults()


@pytest.mark.parametrize(
    ("devices", "error", "message"),
    [
        ([], ValueError, "one for each worker"),
        ("cpu", ValueError, "one for each worker"),
        (0, ValueError, "one for each worker"),
        ([0, "no such"], ct.DeviceError, "no such"),
    ],
)
def test_a_bad_list_of_devices_is_refused(devices, error, message):
    with pytest.raises(error, match=message):
        local_cluster(devices)


@pytest.fixture(scope="module")
def indices():
    """Two devices, which differ if the machine has more than one."""
    return [DEVICE.index, (DEVICE.index + 1) % len(drivers.find_devices())]


@pytest.fixture(scope="module")
def client(indices):
    # The tests decide where chunks are, so the scheduler must not move them.
    settled = {"work-stealing": False, "active-memory-manager.start": False}
    with (
        dask.config.set({f"distributed.scheduler.{key}": x for key, x in settled.items()}),
        local_cluster(indices, host="127.0.0.1", memory_limit=0) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def on_workers(client, function):
    """What `function` returns in each worker, by the worker's name."""
    return dict(client.run(lambda dask_worker: (dask_worker.name, function())).values())


def spread(client, x):
    """`x`, with its upper chunks kept by one worker and its lower chunks by the other."""
    rows = [client.persist(x.blocks[n], workers=[n], allow_other_workers=True) for n in (0, 1)]
    client.gather(client.futures_of(rows))
    return da.concatenate(rows)


def test_a_cluster_keeps_tensors_on_each_workers_device(client, indices):
    x = spread(client, chunked())
    for name in ("matmul", "sum", "mean", "max"):
        result = client.compute(CALLS[name](x)).result()
        assert result.device is DEVICE
        assert_allclose(result, CALLS[name](A))

    def held(dask_worker):
        chunks = [x for x in dask_worker.data.values() if hasattr(x, "dtype")]
        return dask_worker.name, {(type(x), x.device.index) for x in chunks}

    assert dict(client.run(held).values()) == {n: {(ct.Tensor, indices[n])} for n in (0, 1)}


def test_a_killed_workers_chunks_are_recomputed(client, indices):
    x = spread(client, chunked(A + 1))
    makers = spread(client, x.map_blocks(lambda x: ct.full_like(x, os.getpid()), meta=x._meta))

    def pids():
        return {int(chunk[0, 0]) for chunk in client.gather(client.futures_of(makers))}

    victim = on_workers(client, os.getpid)[1]
    assert victim in pids()

    before = set(client.nthreads())
    os.kill(victim, signal.SIGKILL)
    deadline = time.monotonic() + 120
    while not set(client.nthreads()) - before:
        assert time.monotonic() < deadline, "the worker was not started again"
        time.sleep(0.1)
    assert victim not in pids()
    assert_allclose(client.compute(x @ x.T).result(), (A + 1) @ (A + 1).T)
    assert on_workers(client, lambda: ct.ones(1).device.index) == dict(enumerate(indices))


def test_the_manuals_cluster_runs_as_a_script(tmp_path):
    page = (Path(__file__).parent.parent / "docs" / "dask.md").read_text("utf-8")
    (script,) = [b for b in re.findall(r"```python\n(.*?)```", page, re.S) if "__main__" in b]
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "script.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout == "512.0\n", done.stderr
