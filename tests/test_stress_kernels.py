"""Every portable kernel, on ragged sizes, in poisoned buffers that have no byte to spare.

Each launch must keep within its device's limits. Under Oclgrind, which also reports races and
accesses out of bounds, the kernels of every kind of device run, and any report fails its test:

    oclgrind --data-races python -m pytest tests/test_stress_kernels.py
"""

import dataclasses
import json
import re
from functools import partial
from importlib import resources
from math import prod

import numpy as np
import pyopencl as cl
import pytest
from support import DEVICE, assert_equal, random_array, small_integers
from test_nn_spatial import call, convolution
from test_spatial_gradients import convolution_gradients, pulled_back, summed_back, tap_positions

import cltensor as ct
from cltensor._compiler.graph import Matmul, Tile
from cltensor._compiler.matmul import tiles
from cltensor._compiler.schedule import record_nodes
from cltensor._ops.host import from_host, to_host
from cltensor._ops.linalg import eigen
from cltensor._runtime import programs
from cltensor._runtime.device import Device
from cltensor._runtime.selection import known_devices
from cltensor.nn import functional
from cltensor.testing import assert_allclose

IS_SIMULATED = DEVICE.handle.platform.name == "Oclgrind"
needs_oclgrind = pytest.mark.skipif(not IS_SIMULATED, reason="runs under Oclgrind")

GPU = {"kind": "gpu", "compute_units": 8, "compute_capability": None}
#: The traits in which each stand-in differs from the device itself.
KINDS = {
    "own": {},
    "small_gpu": GPU | {"max_group_size": 64, "local_bytes": 16384, "max_argument_bytes": 1024},
}
if IS_SIMULATED:  # Its own kernels are those of PoCL.
    KINDS |= {
        "vector_cpu": {"cpu_team": 8, "vector_bytes": 32, "compute_units": 4},
        "gpu": GPU | {"max_group_size": 256},
        "phone_gpu": GPU | {"max_group_size": 128, "local_bytes": 0, "has_float64": False},
    }
#: The files that only NVIDIA's driver, or only llvmpipe, is given, by how their names start.
NOT_PORTABLE = (
    *("hopper", "matmul_hopper", "matmul_mma", "matmul_split", "matmul_tensor", "attention_mma"),
    *("local_probe", "loop_limit"),
)
PADDINGS = ("constant", "reflect", "replicate", "circular")

launched = set()


class StrictDevice(Device):
    def allocate(self, size):
        """The pool would round the size up, which hides an access just past the end."""
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return cl.Buffer(self.context, flags, hostbuf=b"\xff" * max(size, 1))


def strict_device(**traits):
    traits = dataclasses.replace(DEVICE.traits, **traits)
    known_devices.append(StrictDevice(DEVICE.handle, len(known_devices), traits))
    return known_devices[-1]


@pytest.fixture(scope="module", params=KINDS)
def each_device(request):
    return strict_device(**KINDS[request.param])


@pytest.fixture(autouse=True)
def _checked_launches(monkeypatch, capfd):
    launch = programs.Kernel.launch

    def checked(kernel, items, group, *arguments):
        traits = kernel.device.traits
        required, local_bytes = kernel.demands()
        # NVIDIA and Mesa 22 understate a kernel's largest group, and overstate its local memory.
        is_exact = not (DEVICE.traits.compute_capability or DEVICE.cuts_loops)
        limit = kernel.max_group_size if is_exact and not required else traits.max_group_size
        assert prod(group or ()) <= limit, kernel.name
        assert local_bytes <= (traits.local_bytes or 16384) or not is_exact, kernel.name
        sizes = [len(x) if isinstance(x, bytes) else 8 for x in arguments]
        assert sum(sizes) <= traits.max_argument_bytes, kernel.name
        launched.add(kernel)
        launch(kernel, items, group, *arguments)

    monkeypatch.setattr(programs.Kernel, "launch", checked)
    yield
    ct.synchronize()
    reports = re.sub(r"\d+ warnings? generated.\n", "", capfd.readouterr().err)
    if IS_SIMULATED and reports:
        pytest.fail(reports[:3000], pytrace=False)


def check(function, *arrays, tolerance=0):
    """`function(xp, ...)` gives what NumPy does, to a `tolerance` of the largest element."""
    with np.errstate(all="ignore"):
        expected = np.asarray(function(np, *[array.copy() for array in arrays]))
    bound = tolerance * float(np.abs(expected).max())
    assert_allclose(function(ct, *map(ct.asarray, arrays)), expected, rtol=0, atol=bound)


def whole(*shape, dtype=ct.float32, seed=0):
    return small_integers(shape, dtype, seed)


def test_elementwise(device):
    check(lambda xp, x: x[::-1] * 2, whole(7, 9))
    check(lambda xp, x, y: x * y + 1, whole(37, 53), whole(53))
    check(lambda xp, x: x[:, 1:] + x.T[:, :-1], whole(41, 41))
    check(lambda xp, x: ~x[:, 1:], whole(3, 301, dtype=ct.int8))
    check(lambda xp, x: x[:, :3] - 1, whole(333, 5, dtype=ct.float16))
    for width in (8197, 8196):  # Enough for several elements a work-item: apart, and as a vector.
        check(lambda xp, x, y: x + y, whole(9, width), whole(9, 1))


def test_many_operands(device):
    arrays = [whole(5, 9, 7, 11, dtype=ct.int32, seed=seed) for seed in range(30)]
    check(lambda xp, *xs: sum(x[::2, 1:, ::-1, ::2] for x in xs), *arrays)
    check(lambda xp, *xs: xp.concat([x[..., n % 11 :] for n, x in enumerate(xs)], axis=3), *arrays)


def test_kernels_that_allow_a_smaller_group_than_their_device(monkeypatch):
    build = programs.Kernel.__init__

    def short_of_registers(kernel, *arguments):
        build(kernel, *arguments)
        kernel.max_group_size = 96

    monkeypatch.setattr(programs.Kernel, "__init__", short_of_registers)
    with ct.default_device(strict_device(**GPU, max_group_size=256)):
        check(lambda xp, x: x * 2, whole(13, 301))
        check(lambda xp, x: x - xp.max(x, axis=1, keepdims=True), whole(13, 301))


def test_mathematical_functions(device):
    x, n = random_array((601,), ct.float32), whole(601, dtype=ct.int32)
    check(lambda xp, x: xp.logaddexp(x, 1) + xp.tanh(x), x, tolerance=1e-5)
    check(lambda xp, x: xp.nextafter(x, 9 * x), x.astype(np.float16))
    check(lambda xp, n: (n * 99) // 7 + 50 % n + n**3, n)
    check(lambda xp, n: xp.gcd(n, 12), n.astype(np.uint32))  # Oclgrind 21 lacks `llvm.abs`.
    z = random_array((601,), ct.complex64) / 4
    check(lambda xp, z: xp.asin(z) / xp.exp(z), z, tolerance=1e-5)
    assert_allclose(functional.gelu(ct.asarray(x)) - functional.gelu(ct.asarray(-x)), x)
    halved = ct.custom_kernel("x / 2", inputs="x")
    assert_equal(halved(ct.asarray(x)), x / 2)


def test_widened_integers_keep_their_sign(device):
    n = whole(601, dtype=ct.int32)
    check(lambda xp, n: n[n] + xp.sign(xp.astype(n, xp.int64)) * (xp.astype(n, xp.int64) // 2), n)


@pytest.mark.parametrize("dtype", [ct.int8, ct.uint8], ids=str)
def test_choices_between_bytes_and_constants(device, dtype):
    x, y = np.arange(-12, 13).astype(dtype), np.arange(25, dtype=dtype) % 11
    for name in ("max", "min", "argmax", "argmin", "all"):
        check(lambda xp, x, name=name: getattr(xp, name)(x), x)
    check(lambda xp, x: xp.maximum.accumulate(x), x)
    check(lambda xp, x, y: (x << y) + (x >> y), x, y)
    assert_equal(ct.asarray(x).add(activation="relu6"), np.clip(x, 0, 6))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5, 7), 1),
        ((13, 301), 1),
        ((301, 13), 0),
        ((33, 68), 0),
        ((20011,), 0),
        ((5, 9, 37), (0, 2)),
    ],
    ids=str,
)
def test_reductions(device, shape, axis):
    check(lambda xp, x: xp.sum(x, axis=axis), whole(*shape))
    check(lambda xp, x: x - xp.max(x, axis=axis, keepdims=True), whole(*shape))


def test_reductions_with_several_fields_or_inside_a_loop(device):
    x = random_array((19, 132), ct.float32)
    check(lambda xp, x: xp.argmax(x, axis=1), x)
    check(lambda xp, x: xp.var(x, axis=0), x, tolerance=1e-5)
    check(lambda xp, x: xp.min(xp.sum(x[:, None] * x, axis=2), axis=1), whole(37, 5))
    check(lambda xp, x: xp.sum(x, axis=1), whole(1367, 2, 3))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((11, 29), 1), ((27001,), 0), ((4201, 3), 0), ((3, 7, 13), 1), ((2, 71, 11), 1)],
    ids=str,
)
def test_scans(device, shape, axis):
    check(lambda xp, x: xp.cumulative_sum(x, axis=axis, include_initial=True), whole(*shape))


@pytest.mark.parametrize("shape", [(23, 19), (2, 1103), (1, 4501)], ids=str)
def test_sorts(device, shape):
    x = random_array(shape, ct.float16)
    check(lambda xp, x: xp.sort(x), x)
    check(lambda xp, x: xp.argsort(x, stable=True), x)


def test_partitions(device):
    check(lambda xp, x: xp.partition(x, 77)[:, 77], random_array((3, 331), ct.float16))


@pytest.mark.skipif(DEVICE.cuts_loops, reason="takes more turns of a loop than llvmpipe allows")
def test_a_sort_longer_than_any_tile(device):
    check(lambda xp, x: xp.argsort(x, stable=True), random_array((65537,), ct.uint8))


def test_searches(device):
    x = whole(2203)
    check(lambda xp, x: xp.nonzero(x)[0], x)
    check(lambda xp, x, y: xp.searchsorted(x, y), np.sort(x), whole(601) * 1.5)


@pytest.mark.parametrize("bins", [7, 2051])
def test_counts(device, bins):
    numbers = np.arange(4507) ** 2 % bins
    check(lambda xp, x: xp.bincount(x), numbers)
    if device.traits.has_float64:
        check(lambda xp, x, weights: xp.bincount(x, weights), numbers, whole(4507))


@pytest.mark.parametrize("shape", [(53,), (5003,), (53, 19)], ids=str)
def test_gathers_and_scatters(device, shape):
    def write(xp, x, rows, values):
        x[rows] = values
        np.add.at(x, rows, values)
        return x[rows - 1]

    rows = np.random.default_rng(0).integers(0, 13, 131) * (shape[0] // 13)
    check(write, whole(*shape), rows, whole(131, *shape[1:], seed=1))


def test_indices_out_of_range_touch_nothing(device):
    x, rows = ct.asarray(whole(9, 17)), ct.asarray([3, 9, -10, 1 << 40, 3])
    taken, written, added = x[rows], x + 0, x + 0
    written[rows] = x[:5]
    np.add.at(added, rows, x[:5])
    for tensor in (taken, written, added):
        with pytest.raises(IndexError):
            tensor.numpy()


def test_random_numbers(device):
    numbers = ct.random.default_rng(0).standard_normal(1001, dtype=ct.float32).numpy()
    assert abs(numbers.mean()) < 0.15 and abs(numbers.std() - 1) < 0.1


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "dtype"),
    [(51, 19, 67, ct.float32), (9, 531, 11, ct.float32), (13, 21, 35, ct.float16)],
    ids=str,
)
def test_matrix_products(device, rows, depth, columns, dtype):
    a, b = whole(2, rows, depth, dtype=dtype), whole(depth, columns, dtype=dtype, seed=1)
    check(lambda xp, a, b: a @ b + 1, a, b)
    check(lambda xp, a, b: b.T @ a[1].T, a, b)


def test_every_shipped_tile(device):
    if device.traits.kind == "cpu":
        pytest.skip("tiles are for GPUs")
    tables = json.loads(programs.read_source("matmul_tiles.json"))
    for tile in {Tile(*sizes) for table in tables.values() for sizes in table.values()}:
        # Oclgrind is slow, so there each tile runs on one kind of device.
        is_due = not IS_SIMULATED or device.traits.max_group_size == (256 if tile.depth else 128)
        if is_due and tiles.fits(tile, device.traits, ct.float32):
            a, b = whole(tile.rows + 1, tile.depth + 3), whole(tile.depth + 3, tile.columns - 1)
            operands = tuple(from_host(x, ct.float32, device) for x in (a, b))
            product = record_nodes(Matmul("portable", tile), operands, (a @ b).shape, ct.float32)
            assert np.array_equal(to_host(product), a @ b), tile


@pytest.mark.parametrize(
    ("layout", "channels", "outputs", "groups", "stride"),
    [("NCHW", 3, 11, 1, (2, 1)), ("NHWC", 8, 12, 1, (1, 1)), ("NHWC", 6, 6, 6, (1, 2))],
    ids=str,
)
def test_convolutions_and_their_gradients(device, layout, channels, outputs, groups, stride):
    x, weight = whole(2, channels, 5, 7), whole(outputs, channels // groups, 3, 2, seed=1)
    options = (stride, 1, (1, 1), groups)

    def convolve(x, weight):
        return call(functional.conv2d, layout, x, weight, None, *options)

    expected = convolution(x, weight, *options)
    assert_equal(convolve(ct.asarray(x), ct.asarray(weight)), np.float32(expected))
    upstream, *gradients = convolution_gradients(x, weight, *options)
    for found, wanted in zip(pulled_back(convolve, upstream, x, weight), gradients, strict=True):
        assert_equal(found, wanted)


@pytest.mark.parametrize("channels", [5, 8])
def test_pools_and_their_gradients(device, channels):
    x = random_array((2, channels, 7, 9), ct.float32)
    positions = tap_positions(x.shape, (3, 3), (2, 2), 1, (1, 1)).reshape(2, channels, 4, 5, 9)
    taps, upstream = np.append(x, -np.inf)[positions], whole(2, channels, 4, 5)
    winners = np.take_along_axis(positions, taps.argmax(-1, keepdims=True), -1)
    assert_equal(functional.max_pool2d(ct.asarray(x), 3, 2, 1), np.float32(taps.max(-1)))
    for pool, places, shares in [
        (functional.max_pool2d, winners, upstream),
        (functional.avg_pool2d, positions, np.repeat(upstream, 9) / 9),
    ]:
        (found,) = pulled_back(lambda x, pool=pool: pool(x, 3, 2, 1), upstream, x)
        assert_allclose(found, np.float32(summed_back(x.shape, places, shares)))


@pytest.mark.parametrize(
    "resample",
    [
        *(partial(functional.pad, pad=(2, 1, 0, 3), mode=mode) for mode in PADDINGS),
        *(partial(functional.interpolate, size=(11, 4), mode=m) for m in ("nearest", "bilinear")),
        partial(functional.adaptive_avg_pool2d, output_size=(3, 4)),
    ],
)
def test_resampling_agrees_with_its_gradient(device, resample):
    x = whole(1, 3, 5, 7)
    result = resample(ct.asarray(x)).numpy()
    upstream = whole(*result.shape, seed=1)
    (gradient,) = pulled_back(resample, upstream, x)
    assert np.vdot(gradient.numpy(), x) == pytest.approx(np.vdot(upstream, result), abs=1e-3)


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention(device, is_causal):
    query, key, value = (random_array((2, n, 8), ct.float32, n) / 4 for n in (67, 37, 37))
    is_seen = np.tri(67, 37, dtype=bool) if is_causal else np.tri(67, 37, 5, dtype=bool)
    weights = np.exp(np.float64(query @ key.mT) / 8**0.5) * is_seen
    tensors = map(ct.asarray, (query, key, value) if is_causal else (query, key, value, is_seen))
    found = functional.scaled_dot_product_attention(*tensors, is_causal=is_causal)
    assert_allclose(found, np.float32(weights @ value / weights.sum(-1, keepdims=True)))


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((5, 60), 1), ((3, 77), 1), ((5, 128), 1), ((64, 5), 0), ((1, 257), 1), ((1, 4500), 1)],
    ids=str,
)
def test_fourier_transforms(device, shape, axis):
    z = random_array(shape, ct.complex64)
    check(lambda xp, z: xp.fft.fft(z, axis=axis), z, tolerance=1e-5)


@pytest.mark.parametrize("length", [45, 128, 2 * 257])
def test_real_fourier_transforms(device, length):
    x = random_array((3, length), ct.float32)
    check(lambda xp, x: xp.fft.rfft(x), x, tolerance=1e-5)
    check(lambda xp, z: xp.fft.irfft(z, n=length), np.fft.rfft(x), tolerance=1e-5)


@pytest.mark.parametrize(
    ("count", "size", "dtype"), [(11, 5, ct.complex64), (3, 13, ct.float32), (1, 37, ct.float32)]
)
def test_factorisations(device, count, size, dtype, monkeypatch):
    # So that a matrix which Oclgrind can factor in a second counts as large, and takes panels.
    monkeypatch.setattr("cltensor._ops.linalg.matrices._SMALL_STEPS", {"cpu": 32, "gpu": 32})
    a = random_array((count, size + 2, size), dtype)
    a = a / np.abs(a).max() / size + np.eye(size + 2, size, dtype=dtype)
    square = a[:, :size][:, ::-1]
    for sides in (a[:, 2:, :3], a[:, 2:, :1]):
        check(lambda xp, a, b: xp.linalg.solve(a, b), square, sides, tolerance=1e-5)
    check(lambda xp, a: xp.linalg.det(a), square, tolerance=1e-5)
    check(lambda xp, a: xp.linalg.cholesky(a), a.conj().mT @ a, tolerance=1e-5)
    q, r = (x.numpy() for x in ct.linalg.qr(ct.asarray(a)))
    assert_allclose([q @ np.triu(r), q.conj().mT @ q - np.eye(size, dtype=dtype)], [a, 0])


def test_a_panel_taller_than_a_group(device, monkeypatch):
    monkeypatch.setattr("cltensor._ops.linalg.matrices._SMALL_STEPS", {"cpu": 0, "gpu": 0})
    a = random_array((263, 7), ct.float32)
    q, r = (x.numpy() for x in ct.linalg.qr(ct.asarray(a)))
    assert_allclose(q @ np.triu(r), a, atol=1e-4)


def test_eigenvalues(device):
    traits = device.traits
    if not (traits.kind == "gpu" and traits.max_group_size >= 256 and traits.has_float64):
        pytest.skip("only a large GPU finds them itself")
    a = random_array((1, 9, 9), ct.float64)
    values, vectors = map(to_host, eigen.eigenpairs(from_host(a + a.mT, ct.float64, device)))
    assert_allclose(vectors * values @ vectors.mT, a + a.mT, atol=1e-10)


@needs_oclgrind
@pytest.mark.parametrize(
    ("right", "wrong", "report"),
    [
        ("column >= column_end || row", "column > column_end || row", "Invalid read"),
        ("/= 2) {\n        barrier(CLK_LOCAL_MEM_FENCE);", "/= 2) {", "data race"),
    ],
    ids=["one element too far", "a barrier left out"],
)
def test_a_planted_fault_is_reported(monkeypatch, capfd, right, wrong, report):
    """Comes late, and so shows too that Oclgrind has not fallen silent after 1,000 reports."""
    build = programs._build
    monkeypatch.setattr(programs, "_build", lambda on, text: build(on, text.replace(right, wrong)))
    x = ct.asarray(whole(601), device=strict_device(**KINDS["gpu"]))
    ct.evaluate(x * 2)
    ct.evaluate(ct.sum(x))
    ct.synchronize()
    assert report in capfd.readouterr().err


@needs_oclgrind
def test_no_kernel_was_left_out():
    """Comes last, and needs the others to have run in this process."""
    sources = {kernel._source for kernel in launched}

    def has_run(file):
        lines = [x for x in file.read_text().splitlines() if "$" not in x and "#include" not in x]
        return any(max(lines, key=len) in source for source in sources)

    files = [x for x in resources.files("cltensor.kernels").iterdir() if x.name.endswith(".cl")]
    assert not [
        file.name
        for file in files
        if not (file.name.startswith((*NOT_PORTABLE, "prelude", "custom_trial")) or has_run(file))
    ]
    built = [programs._programs[kernel.device, kernel._source] for kernel in launched]
    defined = {name for program in built for name in program.kernel_names.split(";")}
    assert not defined - {kernel.name for kernel in launched}
