"""The `cltensor` command, and the file that `cltensor tune` saves."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_support import parse
from support import DEVICE, as_gpu

import cltensor as ct
from cltensor._cli import info, main, tune
from cltensor._compiler.graph import Matmul, Tile
from cltensor._compiler.matmul import tiles

FORMAT_1 = Path(__file__).parent / "data" / "tiles_format_1.json"
SLOW, FAST, BROKEN = Tile(32, 32, 8, 4, 4), Tile(16, 32, 0, 4, 4), Tile(32, 16, 0, 4, 4)


@pytest.fixture(autouse=True)
def saved(monkeypatch, tmp_path):
    """Where the tiles are saved, away from the user's own."""
    monkeypatch.setenv("CLTENSOR_CONFIG_DIR", str(tmp_path))
    tiles._tables.cache_clear()
    yield tiles.saved_path()
    tiles._tables.cache_clear()


@pytest.fixture
def short_search(monkeypatch):
    monkeypatch.setattr(tune, "_SIDES", (64, 128))
    monkeypatch.setattr(tune, "candidates", lambda *_: [SLOW, BROKEN, FAST])


def pretend_times(monkeypatch, time_of):
    monkeypatch.setattr(tune.Trial, "seconds", lambda _, method, to_beat=0: time_of(method.tile))


def test_info_describes_and_checks_a_device():
    command = [sys.executable, "-m", "cltensor", "info", "--device", str(DEVICE.index)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    for text in (DEVICE.name, DEVICE.driver, "matmul cores    float16: ", "self-check      passed"):
        assert text in done.stdout


@pytest.mark.parametrize("is_default_broken", [False, True])
def test_info_goes_on_past_a_broken_device(monkeypatch, capsys, is_default_broken):
    other = as_gpu(has_float64=False, local_bytes=0, compute_capability=None)

    def check(device):
        if (device is DEVICE) == is_default_broken:
            raise ct.BuildError("unknown target CPU")

    monkeypatch.setattr(ct, "devices", lambda: [other, DEVICE])
    monkeypatch.setattr(info, "_check", check)
    assert main(["info"]) == is_default_broken
    output, errors = capsys.readouterr()
    for text in ("FAILED: unknown target CPU", "passed", ", default)", "all but float64"):
        assert text in output
    assert ("CLTENSOR_DEVICE" in errors) == is_default_broken


def test_the_self_check_notices_a_wrong_result(monkeypatch, capsys):
    monkeypatch.setattr(ct, "sum", ct.max)
    assert main(["info", "--device", str(DEVICE.index)]) == 1
    assert "FAILED: sum of float16" in capsys.readouterr().out


@pytest.mark.parametrize("command", ["info", "tune"])
def test_an_unknown_device_is_a_one_line_error(capsys, command):
    assert main([command, "--device", "abacus"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cltensor: error: no OpenCL device matches 'abacus'")


@pytest.mark.parametrize("arguments", [[], ["benchmark"], ["tune", "--fast"]], ids=str)
def test_a_wrong_command_prints_the_usage(capsys, arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: cltensor" in capsys.readouterr().err


def test_a_trial_times_right_tiles_and_rejects_the_rest(monkeypatch):
    trial = tune.Trial(DEVICE, (2, 40, 48, 32))
    assert 0 <= trial.seconds(Matmul("portable", FAST)) < float("inf")
    assert trial.seconds(Matmul("portable", Tile(2, 32, 0, 2, 2))) == float("inf")  # Cannot build.
    monkeypatch.setattr(trial, "_b", trial._b * 2)
    assert trial.seconds(Matmul("portable", FAST)) == float("inf")


def test_tune_saves_the_fastest_tiles_beside_other_devices(
    monkeypatch, capsys, saved, short_search
):
    shutil.copy(FORMAT_1, saved)
    pretend_times(monkeypatch, lambda tile: {FAST: 1e-6, BROKEN: float("inf")}.get(tile, 2e-6))
    assert main(["tune"]) == 0
    output = capsys.readouterr().out
    assert "3/3 tried, 1 skipped" in output and f"Saved in {saved}" in output
    before, after = map(float, output.split("after")[1].splitlines()[1].split()[-2:])
    assert after == pytest.approx(2 * before, abs=0.2)
    assert {tiles.tile_for(DEVICE, name, ct.float32) for name in tiles.SHAPE_CLASSES} == {FAST}
    others = json.loads(FORMAT_1.read_text())["devices"]
    assert others.items() <= json.loads(saved.read_text())["devices"].items()


def test_tune_keeps_tiles_that_were_better(monkeypatch, capsys, short_search):
    in_use = tiles.tile_for(DEVICE, "large", ct.float32)
    pretend_times(monkeypatch, lambda tile: 1e-3 if tile in (SLOW, FAST, BROKEN) else 1e-6)
    assert main(["tune"]) == 0
    assert "kept" in capsys.readouterr().out
    assert tiles.tile_for(DEVICE, "large", ct.float32) == in_use


def test_tune_saves_nothing_if_no_tile_works(monkeypatch, capsys, saved, short_search):
    pretend_times(monkeypatch, lambda tile: float("inf"))
    assert main(["tune"]) == 1
    assert "no large tile" in capsys.readouterr().err and not saved.exists()


@pytest.mark.parametrize("shape_class", tiles.SHAPE_CLASSES)
@pytest.mark.parametrize("local_bytes", [0, 16384])
def test_candidates_fit_the_device_and_the_file(shape_class, local_bytes):
    device = as_gpu(local_bytes=local_bytes, max_group_size=128)
    found = tune.candidates(shape_class, device)
    assert all(tiles.fits(tile, device.traits, ct.float32) for tile in found)
    assert {tile.depth > 0 for tile in found} == {False, local_bytes > 0}
    for tile in found:
        tiles.save(device, {shape_class: tile})
        assert tiles.tile_for(device, shape_class, ct.float32) == tile


def test_a_file_of_format_1_keeps_loading(monkeypatch, saved):
    shutil.copy(FORMAT_1, saved)
    monkeypatch.setattr(as_gpu(), "name", "Mali-G610")
    assert tiles.tile_for(as_gpu(), "large", ct.float32) == Tile(32, 64, 0, 4, 8)
    assert tiles.tile_for(as_gpu(), "small", ct.float32) == Tile(16, 32, 0, 4, 4)
    assert tiles.tile_for(as_gpu(), "few_rows", ct.float32).rows <= 16  # Not in the file.


@pytest.mark.parametrize(
    "content",
    [
        b'{"version": 1, "devi',
        b"\xff\xfe\x00",
        b"[]",
        b'{"version": 2, "devices": {}}',
        b'{"version": 1, "devices": {"x": {"large": [64, 64]}}}',
        b'{"version": 1, "devices": {"x": {"large": [64, 64, "8", 4, 4]}}}',
        b'{"version": 1, "devices": {"x": {"large": [64, 64, 8, 0, 4]}}}',
    ],
)
def test_a_corrupt_file_is_reported_ignored_and_left_alone(capsys, saved, content):
    shipped = tiles.tile_for(DEVICE, "large", ct.float32)
    tiles._tables.cache_clear()
    saved.write_bytes(content)
    with pytest.warns(UserWarning, match="tiles.json.*default tiles"):
        assert tiles.tile_for(DEVICE, "large", ct.float32) == shipped
    assert main(["tune"]) == 1
    assert str(saved) in capsys.readouterr().err
    assert saved.read_bytes() == content


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """The current folder, with a model and its inputs."""
    text = """(float[N, 3] x, float[3] shift) => (float[N, 3] file, int64[N] best) {
        file = Add(x, shift)  best = ArgMax<axis = 1, keepdims = 0>(file)
    }"""
    monkeypatch.chdir(tmp_path)
    onnx.save(parse(text), "model.onnx")
    np.save("x.npy", np.eye(2, 3, dtype=np.float32))
    np.save("shift.npy", np.float32([0, 0.5, 0.75]))
    np.save("whole.npy", np.arange(3))
    np.save("objects.npy", np.array([{}]))
    Path("empty.npy").touch()
    return tmp_path


def test_run_saves_the_outputs_by_name_and_profiles(capsys, folder):
    line = "run model.onnx --input shift=shift.npy --input x=x.npy --output out.npz --profile"
    assert main(line.split()) == 0
    with np.load("out.npz") as saved:
        assert {name: x.tolist() for name, x in saved.items()} == {
            "file": [[1, 0.5, 0.75], [0, 1.5, 0.75]],
            "best": [0, 1],
        }
    output = capsys.readouterr().out
    assert output.startswith("file: float32[2, 3]\nbest: int64[2]\n")
    assert re.search(r"^reduce +1 +\d+\.\d{3} +\d+%$", output, re.M)


def test_run_needs_no_name_for_an_only_input(capsys, folder):
    onnx.save(parse("(float[3] x) => (y) { y = Neg(x) }"), "one.onnx")
    assert main(["run", "one.onnx", "--input", "shift.npy"]) == 0
    assert capsys.readouterr().out == "y: float32[3]\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("absent.onnx", "absent.onnx"),
        ("x.npy", "x.npy is not an ONNX model"),
        ("model.onnx --input x=x.npy", "nothing was given for 'shift'"),
        ("model.onnx --input x.npy", "must be NAME=FILE.npy"),
        ("model.onnx --input x=x.npy --input x=x.npy", "given twice"),
        ("model.onnx --input x=absent.npy", "absent.npy"),
        ("model.onnx --input x=empty.npy", "empty.npy is not an array"),
        ("model.onnx --input x=objects.npy", "objects.npy is not an array"),
        ("model.onnx --input x=x.npy --input shift=whole.npy", "'shift' is int64"),
        ("model.onnx --input x=x.npy --input shift=x.npy", "'shift' has shape (2, 3)"),
        ("model.onnx --output absent/out.npz", "there is no folder absent"),
    ],
)
def test_run_explains_a_mistake_in_one_line(capsys, folder, arguments, message):
    assert main(["run", *arguments.split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("cltensor: error: ") and message in line
