"""`examples/classify.py`, on a tiny random network that needs no download."""

import json
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from safetensors.numpy import load_file, save_file

import cltensor as ct

example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[1] / "examples/classify.py")))

CONFIG = {
    "model_type": "resnet",
    "embedding_size": 8,
    "hidden_sizes": [16, 32],
    "depths": [2, 1],
    "id2label": dict(enumerate("abcdefg")),
}
PREPROCESSING = {
    "size": 36,
    "crop_pct": 0.75,
    "image_mean": [0.5, 0.4, 0.3],
    "image_std": [0.2] * 3,
}
STEM = "resnet.embedder.embedder"
#: Each block's name and stride, and the channels that go in and come out.
BLOCKS = [
    ("resnet.encoder.stages.0.layers.0", 1, 8, 16),
    ("resnet.encoder.stages.0.layers.1", 1, 16, 16),
    ("resnet.encoder.stages.1.layers.0", 2, 16, 32),
]


@pytest.fixture
def folder(tmp_path):
    random = np.random.default_rng(0)
    weights = {"classifier.1.weight": random.normal(size=(7, 32))}
    weights["classifier.1.bias"] = random.normal(size=7)

    def add_layer(name, inputs, outputs, size):
        spread = (inputs * size * size) ** -0.5
        weights[f"{name}.convolution.weight"] = random.normal(
            0, spread, (outputs, inputs, size, size)
        )
        for part in ("running_mean", "running_var", "weight", "bias"):
            lowest = 0.5 if part in ("running_var", "weight") else -1
            weights[f"{name}.normalization.{part}"] = random.uniform(lowest, 1, outputs)

    add_layer(STEM, 3, 8, 7)
    for name, _, inputs, outputs in BLOCKS:
        width = outputs // 4
        for index, sizes in enumerate([(inputs, width, 1), (width, width, 3), (width, outputs, 1)]):
            add_layer(f"{name}.layer.{index}", *sizes)
        if inputs != outputs:
            add_layer(f"{name}.shortcut", inputs, outputs, 1)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(PREPROCESSING))
    save_file({k: v.astype(np.float16) for k, v in weights.items()}, tmp_path / "model.safetensors")
    return tmp_path


def reference_logits(folder, pixels):
    """The network as it is defined, batch norms and all, in float64."""
    weights = {k: v.astype(np.float64) for k, v in load_file(folder / "model.safetensors").items()}

    def neighbourhoods(x, size, stride, border):
        padded = np.pad(x, [(size // 2,) * 2] * 2 + [(0, 0)], constant_values=border)
        return sliding_window_view(padded, (size, size), (0, 1))[::stride, ::stride]

    def layer(x, name, stride=1):
        filters = weights[f"{name}.convolution.weight"]
        x = np.einsum("hwcij,ocij->hwo", neighbourhoods(x, filters.shape[-1], stride, 0), filters)
        norm = {k.rpartition(".")[2]: v for k, v in weights.items() if f"{name}.norm" in k}
        x = (x - norm["running_mean"]) / np.sqrt(norm["running_var"] + 1e-5)
        return x * norm["weight"] + norm["bias"]

    x = (pixels / 255 - PREPROCESSING["image_mean"]) / PREPROCESSING["image_std"]
    x = neighbourhoods(layer(x, STEM, 2).clip(0), 3, 2, -np.inf).max(axis=(3, 4))
    for name, stride, inputs, outputs in BLOCKS:
        y = layer(layer(x, f"{name}.layer.0").clip(0), f"{name}.layer.1", stride).clip(0)
        residual = x if inputs == outputs else layer(x, f"{name}.shortcut", stride)
        x = (layer(y, f"{name}.layer.2") + residual).clip(0)
    return weights["classifier.1.weight"] @ x.mean(axis=(0, 1)) + weights["classifier.1.bias"]


def test_the_logits_and_the_report_match_a_numpy_network(folder, capsys):
    classify = example.Classifier(folder)
    pixels = classify.preprocessor.crop(example.read_photo(example.DEFAULT_PHOTO))
    expected = reference_logits(folder, pixels)
    for _ in range(2):  # The trace, then a replay.
        with ct.profile() as counts:
            logits = classify(pixels)
        np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-4)
    assert not any("normalization" in key for key in classify.model.state_dict())
    assert (counts.uploads, counts.downloads, counts.status_reads) == (1, 1, 0)

    example.main(["--model", str(folder)])
    lines = capsys.readouterr().out.splitlines()
    assert [line[-1] for line in lines[2:7]] == ["abcdefg"[i] for i in np.argsort(-expected)[:5]]
    assert "1 upload" in lines[-1] and "1 download" in lines[-1]


@pytest.mark.parametrize("turn", [0, 90])
def test_the_crop_is_the_middle_of_the_resized_photo(turn):
    photo = example.read_photo(example.DEFAULT_PHOTO)
    resized, box = ((48, 72), (6, 18, 42, 54)) if turn else ((72, 48), (18, 6, 54, 42))
    photo = photo.rotate(turn, expand=True)
    expected = np.asarray(photo.resize(resized, Image.Resampling.BICUBIC).crop(box))
    assert np.array_equal(example.Preprocessor(PREPROCESSING).crop(photo), expected)


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "level"),
    [
        ("1", 1, "png", 255),
        ("L", 128, "jpg", 128),
        ("P", (128, 128, 128), "gif", 128),
        ("LA", (0, 0), "png", 255),
        ("RGBA", (0, 0, 0, 127), "png", 128),
        ("CMYK", (0, 0, 0, 127), "tiff", 128),
        ("I;16", 32896, "png", 128),
        ("F", 0.5, "tiff", 128),
    ],
)
def test_photos_of_any_mode(tmp_path, mode, colour, suffix, level):
    Image.new(mode, (3, 2), colour).save(path := tmp_path / f"photo.{suffix}")
    assert np.array_equal(example.read_photo(path), np.full((2, 3, 3), level))


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: a quarter turn.
    Image.new("RGB", (30, 20)).save(tmp_path / "photo.jpg", exif=exif)
    assert example.read_photo(tmp_path / "photo.jpg").size == (20, 30)


@pytest.mark.parametrize("length", [None, 0, 5000], ids=["missing", "empty", "cut_short"])
def test_a_bad_photo_is_a_short_error(tmp_path, length):
    if length is not None:
        (tmp_path / "cat.png").write_bytes(example.DEFAULT_PHOTO.read_bytes()[:length])
    with pytest.raises(SystemExit, match=r"cannot read the photo .*cat\.png"):
        example.main([str(tmp_path / "cat.png"), "--model", str(tmp_path)])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.safetensors", None, "model.safetensors"),
        ("model.safetensors", "not weights", "header"),
        ("config.json", '{"model_type": "vit"}', "'vit'"),
        ("config.json", json.dumps(CONFIG | {"depths": [3, 1]}), "layers.2.* is missing"),
        ("config.json", '{"model_type": "resnet"}', "has no 'embedding_size'"),
        ("preprocessor_config.json", "{}", "has no 'size'"),
    ],
)
def test_a_bad_model_is_a_short_error(folder, name, content, message):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_text(content)
    with pytest.raises(SystemExit, match=f"cannot load the model in .*{message}"):
        example.main(["--model", str(folder)])


def test_a_model_that_is_nowhere_is_a_short_error(monkeypatch, tmp_path):
    def refuse(name, **_):
        raise ConnectionError("offline")

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=refuse))
    with pytest.raises(
        SystemExit, match="nobody/nothing is not a folder, and downloading it failed"
    ):
        example.main(["--model", "nobody/nothing"])
    with pytest.raises(SystemExit, match="absent is not a folder"):
        example.main(["--model", str(tmp_path / "absent")])
