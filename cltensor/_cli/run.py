"""`cltensor run`: an ONNX model, from `.npy` files to an `.npz` file."""

import argparse
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

import cltensor as ct
from cltensor._runtime.profiling import Profile


def add_arguments(command: argparse.ArgumentParser) -> None:
    command.add_argument("model", type=Path, metavar="MODEL.onnx")
    command.add_argument(
        "--input",
        action="append",
        default=[],
        dest="inputs",
        metavar="NAME=FILE.npy",
        help="once for each input; NAME= may be left out if there is only one",
    )
    command.add_argument(
        "--output", type=Path, metavar="OUT.npz", help="where to save the outputs, by name"
    )
    command.add_argument("--profile", action="store_true", help="print the time in each kernel")


def run(
    choice: str | None, model: Path, inputs: list[str], output: Path | None, profile: bool
) -> None:
    if output and not output.parent.is_dir():
        raise ValueError(f"--output {output}: there is no folder {output.parent}")
    loaded = ct.onnx.load(model, choice)
    arrays = _read_inputs(inputs, list(loaded.inputs))
    results = dict(zip(loaded.outputs, map(np.asarray, loaded(**arrays)), strict=False))
    if output:
        _save(output, results)
    for name, array in results.items():
        print(f"{name}: {ct.onnx.TensorType(array.dtype, array.shape)}")
    if profile:
        _profile(loaded, {name: ct.asarray(x, device=loaded.device) for name, x in arrays.items()})


def _read_inputs(options: list[str], names: list[str]) -> dict[str, Any]:
    arrays = {}
    for option in options:
        name, has_name, path = option.partition("=")
        if not has_name:
            if len(names) != 1:
                raise ValueError(f"--input {option} must be NAME=FILE.npy, with one of {names}")
            name, path = names[0], option
        if name in arrays:
            raise ValueError(f"--input {name} is given twice")
        with open(path, "rb") as file:
            try:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
            except ValueError as error:
                raise ValueError(f"{path} is not an array from numpy.save: {error}") from None
    return arrays


def _save(path: Path, arrays: dict[str, Any]) -> None:
    # `numpy.savez` takes the names as keywords, so it cannot save an output called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array)


def _profile(model: "ct.onnx.Model", inputs: dict[str, ct.Tensor]) -> None:
    for _ in range(2):  # The first replay prepares the weights, so the second is the one to time.
        start = time.perf_counter()
        ct.evaluate(*model(**inputs))
        ct.synchronize()
        elapsed = time.perf_counter() - start
    with ct.profile(time=model.device) as profile:
        ct.evaluate(*model(**inputs))
    print(f"\nOne run on {model.device.name} takes {elapsed * 1e3:.3f} ms.\n{_table(profile)}")


def _table(profile: Profile) -> str:
    seconds = profile.seconds()
    total = sum(seconds.values())
    rows = [(name, profile.kernels[name], each) for name, each in seconds.items()]
    rows = [*sorted(rows, key=lambda row: -row[2]), ("all", profile.launches, total)]
    lines = [f"{'kernel':<24}{'launches':>9}{'ms':>11}{'share':>7}"]
    for name, count, each in rows:
        lines.append(f"{name:<24}{count:>9}{each * 1e3:>11.3f}{each / (total or 1):>7.0%}")
    return "\n".join(lines)
