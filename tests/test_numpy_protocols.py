"""How tensors meet NumPy and Python: dispatch, conversion, pickling and whole scripts."""

import copy
import pickle
from pathlib import Path

import array_api_compat
import numpy as np
import pytest
from support import DEVICE, altered, assert_equal, covers, run_python

import cltensor as ct
from cltensor.testing import assert_allclose

HERE = Path(__file__).parent
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.skipif(not DEVICE.traits.has_float64, reason="the printed digits need float64")
@pytest.mark.parametrize("name", ["heat", "bodies", "k_means"])
def test_a_script_runs_with_only_its_import_changed(name, capsys, monkeypatch):
    source = (HERE / "numpy_scripts" / f"{name}.py").read_text()
    ours, theirs = {}, {}
    exec(source.replace("import numpy as np", "import cltensor as np"), ours)
    printed = capsys.readouterr().out
    monkeypatch.setattr(np.random, "seed", ct.random.seed)  # So that NumPy gets the same numbers.
    for draw in (ct.random.rand, ct.random.randn, ct.random.choice):
        monkeypatch.setattr(np.random, draw.__name__, lambda *a, f=draw, **k: f(*a, **k).numpy())
    exec(source, theirs)
    assert (type(ours["result"]), type(theirs["result"])) == (ct.Tensor, np.ndarray)
    assert_allclose(ours["result"], theirs["result"], rtol=1e-10, atol=1e-10)
    assert printed == capsys.readouterr().out


def test_an_array_beside_a_tensor_gives_a_tensor():
    x = ct.asarray(MATRIX)
    with ct.forbid_transfers():
        results = [MATRIX + x, np.float32(2) * x, MATRIX.T @ x, MATRIX[0] < x, 7 // MATRIX[1] ** x]
    expected = [
        MATRIX * 2,
        MATRIX * 2,
        MATRIX.T @ MATRIX,
        MATRIX[0] < MATRIX,
        7 // MATRIX[1] ** MATRIX,
    ]
    for result, array in zip(results, expected, strict=True):
        assert_equal(result, array)


def test_host_data_goes_to_the_tensors_device():
    x = ct.asarray(MATRIX, device=altered(compute_units=3))
    for xp in (np, ct):
        for result in (
            xp.concatenate([MATRIX, x]),
            xp.where(MATRIX > 1, 0, x),
            ct.take(MATRIX, x.argmax()),
            xp.dot(MATRIX, x.T),
            xp.select([MATRIX > 1], [x]),
            xp.select([x > 1], [MATRIX]),
            xp.histogram(MATRIX, weights=x)[0],
            xp.quantile(MATRIX, x[0] / 2),
            xp.interp(1.5, x[0], [1, 2, 3]),
        ):
            assert result.device is x.device
    for made in (
        np.zeros(2, like=x),
        np.arange(3, like=x),
        np.array([1], like=x),
        np.eye(2, like=x),
    ):
        assert made.device is x.device
    assert_equal(np.full((2,), 3, np.int8, like=x), np.int8([3, 3]))


def add_to_array(x):
    array = MATRIX.copy()
    array += x


@pytest.mark.parametrize(
    "call",
    [
        np.unwrap,
        np.spacing,
        np.frexp,
        np.subtract.reduce,
        add_to_array,
        lambda x: np.add.reduceat(x, [0]),
        lambda x: np.maximum.at(x, [0], 1),
        lambda x: np.linalg.lstsq(x, x),
        lambda x: np.linalg.svd(x, compute_uv=False),
        lambda x: np.sum(x, out=np.zeros(())),
        lambda x: np.add.at(MATRIX.copy(), [0], x[0]),
        lambda x: np.quantile(x, 0.5, weights=x),
    ],
)
def test_what_is_missing_raises_rather_than_runs_on_the_host(call):
    with ct.profile() as counts, pytest.raises(TypeError, match=r"\.numpy\(\)"):
        call(ct.asarray(MATRIX))
    assert counts.downloads == 0


def test_other_libraries_get_their_turn():
    class Foreign:
        def __array_ufunc__(self, *args, **kwargs):
            return "theirs"

        def __array_function__(self, *args):
            return "theirs"

        def __radd__(self, other):
            return "theirs"

    x = ct.ones(2)
    assert np.add(x, Foreign()) == np.concatenate([x, Foreign()]) == x + Foreign() == "theirs"


@covers(ct.erf, ct.erfc)
def test_the_error_functions():
    special = pytest.importorskip("scipy.special")
    values = np.float32([-np.inf, -3, -0.5, 0, 1e-20, 1, 8, np.nan])
    for name in ("erf", "erfc"):
        for function in (getattr(ct, name), getattr(special, name)):
            result = function(ct.asarray(values))
            assert type(result) is ct.Tensor
            assert_allclose(result, getattr(special, name)(values), atol=0)
        if DEVICE.traits.has_float64:
            ct.testing.check_gradients(getattr(ct, name), values[1:6], order=2)


def test_conversion_to_numpy_is_a_copy():
    x = ct.asarray(MATRIX)
    np.asarray(x)[:] = 0
    assert_equal(x, MATRIX)
    assert np.asarray(x, np.int8).dtype == np.int8 and x.tobytes() == MATRIX.tobytes()
    with pytest.raises(ValueError, match="copy"):
        np.asarray(x, copy=False)


def test_forbid_transfers_stops_every_download_but_of_a_scalar():
    x, other = ct.asarray(MATRIX), altered(compute_units=3)
    with ct.forbid_transfers():
        for download in (
            np.array,
            pickle.dumps,
            ct.Tensor.tobytes,
            lambda x: np.from_dlpack(x, device="cpu"),
            lambda x: x.to_device(other),
            lambda x: ct.asarray(x, device=other),
            lambda x: ct.astype(x, ct.int8, device=other),
            lambda x: MATRIX[x.argmax(0)],
        ):
            with pytest.raises(RuntimeError, match="forbid_transfers"):
                download(x)
        assert (f"{x.mean():.3f}", f"{x.argmax():03d}", round(x.mean() / 3, 1)) == (
            "2.500",
            "005",
            0.8,
        )
        assert not array_api_compat.is_lazy_array(x)


def test_a_scalar_is_formatted_as_numpys_is():
    assert str(ct.asarray(512, ct.float32)) == "512.0"
    assert (
        f"{ct.asarray(0.1, ct.float32)!s} {ct.asarray(True):>5}"
        == f"{np.float32(0.1)!s} {np.True_:>5}"
    )
    assert f"{ct.asarray(MATRIX)}" == f"{MATRIX}"


def test_array_api_compats_helpers():
    x, other = ct.asarray(MATRIX), altered(compute_units=3)
    assert array_api_compat.array_namespace(x, 1.0, None) is ct
    assert array_api_compat.is_array_api_obj(x) and array_api_compat.is_writeable_array(x)
    assert (array_api_compat.device(x), array_api_compat.size(x)) == (DEVICE, 6)
    assert array_api_compat.to_device(x, other).device is other


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field(array):
    records = np.zeros(array.shape, [("tag", "i1"), ("value", array.dtype)])
    records["value"] = array
    return records["value"]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::-2],
        lambda a: a.astype(">f4"),
        lambda a: a.astype(">i8").T,
        lambda a: np.broadcast_to(a[0], (4, 3)),
        read_only,
        unaligned,
        field,
        np.matrix,
        memoryview,
    ],
)
def test_asarray_takes_arrays_as_people_have_them(form):
    expected = np.array(form(MATRIX))
    x = ct.asarray(form(MATRIX))
    x += 1
    assert_equal(x, (expected + 1).astype(expected.dtype.newbyteorder("=")))


def test_asarray_copies_a_memory_map(tmp_path):
    np.save(tmp_path / "matrix.npy", MATRIX)
    mapped = np.load(tmp_path / "matrix.npy", mmap_mode="r+")
    x = ct.asarray(mapped[:, 1:])
    mapped[:] = 0
    assert_equal(x, MATRIX[:, 1:])


def test_asarray_joins_nested_tensors_on_the_device():
    x = ct.asarray(MATRIX)
    with ct.forbid_transfers():
        joined = ct.asarray([(x[0], MATRIX[1]), [[x[1, 2], x[0, 0], np.float32(7)], x[1]]])
    assert_equal(joined, np.float32([MATRIX, [[5, 0, 7], MATRIX[1]]]))


def test_asarray_takes_pytorch_tensors():
    torch = pytest.importorskip("torch")
    given = torch.from_numpy(MATRIX)
    assert_equal(ct.asarray(given.T), MATRIX.T)
    assert_equal(ct.ones(3, ct.float32) + ct.from_dlpack(given), MATRIX + 1)
    with pytest.raises(RuntimeError, match="detach"):
        ct.asarray(given.clone().requires_grad_())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("12", "not supported"),
        (["a", "b"], "not supported"),
        ([1, None], "not supported"),
        (np.array([1], "datetime64[s]"), "datetime64"),
        ({1, 2}, "object"),
        (np.ma.array([1, 2], mask=[0, 1]), "filled"),
        ([np.ma.array([1, 2], mask=[0, 1])], "filled"),
        ([["1.5"]], "not supported"),
    ],
)
@pytest.mark.parametrize("dtype", [None, ct.float32])
def test_asarray_refuses_what_is_not_numbers(data, message, dtype):
    with pytest.raises(TypeError, match=message):
        ct.asarray(data, dtype)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_duplicate_shares_no_writes(duplicate):
    x = ct.asarray(MATRIX)
    for view in (x, x.T, x[:, ::-2], x[:0], x[1, 1, ...], ct.broadcast_to(x, (2, 2, 3))):
        expected, twin = view.numpy(), duplicate(view)
        twin += 1
        assert_equal(twin, expected + 1)
    assert_equal(x, MATRIX)
    assert duplicate(ct.add) is ct.add


def test_a_pickle_sends_its_data_out_of_band():
    buffers = []
    header = pickle.dumps(ct.arange(1000), 5, buffer_callback=buffers.append)
    assert len(header) < 300
    assert_equal(pickle.loads(header, buffers=buffers), np.arange(1000))


def test_a_pickle_opens_on_the_default_device_of_another_process(tmp_path):
    x = ct.asarray(MATRIX, device=altered(compute_units=3))  # The other process has no such device.
    (tmp_path / "x").write_bytes(pickle.dumps(x))
    code = f"import pickle; print((pickle.load(open({str(tmp_path / 'x')!r}, 'rb')) + 1).tolist())"
    assert run_python(code) == str((MATRIX + 1).tolist())


def test_a_stored_pickle_of_format_1_opens():
    stored = (HERE / "data" / "tensors_format_1.pickle").read_bytes()
    with (
        ct.default_device(altered(has_float64=False)),
        pytest.warns(RuntimeWarning, match="rounded"),
    ):
        found = pickle.loads(stored)
    assert_equal(found["matrix"], MATRIX.T)
    assert_equal(found["flag"], True)
    assert_equal(found["double"], np.float32([0.1, -2]))


def test_a_pickle_of_a_later_format_is_refused():
    restore, (version, array) = ct.ones(2).__reduce__()
    with pytest.raises(pickle.UnpicklingError, match="format 2"):
        restore(version + 1, array, "more")


@covers(*[getattr(ct.random, name) for name in ct.random.__all__])
def test_the_shared_generator():
    def draws():
        x, random = ct.arange(9), ct.random
        random.shuffle(x)
        made = [random.rand(2, 3), random.randn(), random.randint(3, 9, 50), random.random(2), x]
        made += [random.uniform(2, 3, 4), random.normal(50, 1, 4), random.standard_normal(1)]
        return [each.numpy() for each in (*made, random.choice(5, 5, False), random.permutation(5))]

    ct.random.seed(1)
    first, second = draws(), draws()
    ct.random.seed(1)
    assert all(map(np.array_equal, first, draws())) and not np.array_equal(first[0], second[0])
    assert [x.shape for x in first[:4]] == [(2, 3), (), (50,), (2,)]
    assert set(first[2]) == set(range(3, 9)) and sorted(first[4]) == list(range(9))
    assert (first[5] // 1 == 2).all() and (abs(first[6] - 50) < 9).all()
    assert sorted(first[8]) == sorted(first[9]) == list(range(5))


def test_a_seed_reaches_a_compiled_function():
    noisy = ct.compile(lambda x: x + ct.random.rand(3))
    for seed in (1, 2, 1):
        ct.random.seed(seed)
        expected = ct.random.rand(3).numpy()
        ct.random.seed(seed)
        assert_equal(noisy(ct.zeros(3)), expected)
