"""Classify a photo with a ResNet from the Hugging Face hub, on an OpenCL device.

Every batch norm is folded into the convolution before it, and a convolution is slices,
`concatenate` and `matmul`. Nothing crosses the bus between the photo going up and the scores
coming down. CLTENSOR_DEVICE chooses the device.
"""

import argparse
import functools
import json
import statistics
import sys
import time
from pathlib import Path

import numpy as np

import cltensor as ct

try:
    from PIL import Image, ImageOps
    from safetensors import SafetensorError
    from safetensors.numpy import load_file
except ImportError as error:
    sys.exit(f"classify: {error}: install the extra with pip install '.[examples]'")

DEFAULT_PHOTO = Path(__file__).with_name("chelsea.png")
MODEL_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]
TIMED_RUNS = 5


class InputError(Exception):
    """The photo or the model cannot be used."""


def pad(x: ct.Tensor, margin: int) -> ct.Tensor:
    """`x`, of shape (height, width, channels), with a border of zeros."""
    height, width, channels = x.shape
    padded = ct.zeros((height + 2 * margin, width + 2 * margin, channels), dtype=x.dtype)
    padded[margin : margin + height, margin : margin + width] = x
    return padded


def windows(length: int, size: int, stride: int) -> list[slice]:
    """For each position in a window that slides along an axis, the elements that it passes."""
    return [slice(start, length - size + start + 1, stride) for start in range(size)]


def patches(x: ct.Tensor, size: int, stride: int) -> ct.Tensor:
    """Each pixel's `size` by `size` neighbourhood, as its channels."""
    if size == 1:
        return x[::stride, ::stride]
    x = pad(x, size // 2)
    # One axis at a time takes 2 * size slices, where both at once would take size ** 2.
    x = ct.concat([x[:, columns] for columns in windows(x.shape[1], size, stride)], axis=-1)
    return ct.concat([x[rows] for rows in windows(x.shape[0], size, stride)], axis=-1)


def max_pool(x: ct.Tensor) -> ct.Tensor:
    """The 3 by 3 maximum with stride 2. After a ReLU, a border of zeros cannot change it."""
    x = pad(x, 1)
    rows, columns = (windows(length, 3, 2) for length in x.shape[:2])
    return functools.reduce(ct.maximum, [x[r, c] for r in rows for c in columns])


def upload(weights: dict[str, np.ndarray], name: str) -> ct.Tensor:
    return ct.asarray(weights[name], dtype=ct.float32)


class Convolution:
    """A convolution with its batch norm folded in."""

    def __init__(self, weights: dict[str, np.ndarray], name: str, stride: int) -> None:
        mean, var, gamma, beta = (
            upload(weights, f"{name}.normalization.{part}")
            for part in ("running_mean", "running_var", "weight", "bias")
        )
        filters = upload(weights, f"{name}.convolution.weight")
        outputs, _, self.size, _ = filters.shape
        self.stride = stride
        # From (output, input, row, column) to the order of `patches`.
        matrix = ct.reshape(ct.permute_dims(filters, (2, 3, 1, 0)), (-1, outputs))
        self.weight, self.bias = matrix.batchnorm_fuse(mean, var, gamma=gamma, beta=beta, axis=1)
        ct.evaluate(self.weight, self.bias)

    def __call__(self, x: ct.Tensor, activation: str | None = None) -> ct.Tensor:
        columns = patches(x, self.size, self.stride)
        return columns.matmul(self.weight, bias=self.bias, activation=activation)


class Block:
    """Convolutions whose result is added to their input."""

    def __init__(self, weights: dict[str, np.ndarray], name: str, strides: list[int]) -> None:
        self.layers = [Convolution(weights, f"{name}.layer.{i}", s) for i, s in enumerate(strides)]
        self.shortcut = None
        if f"{name}.shortcut.convolution.weight" in weights:
            self.shortcut = Convolution(weights, f"{name}.shortcut", max(strides))

    def __call__(self, x: ct.Tensor) -> ct.Tensor:
        residual = self.shortcut(x) if self.shortcut else x
        for layer in self.layers[:-1]:
            x = layer(x, "relu")
        # The bias, the residual and the ReLU all run in the kernel that stores the product.
        return self.layers[-1](x).add(residual, activation="relu")


class ResNet:
    """The network that the Transformers library calls `ResNetForImageClassification`."""

    def __init__(self, config: dict, weights: dict[str, np.ndarray]) -> None:
        kind = (config.get("model_type"), config.get("hidden_act", "relu"))
        if kind != ("resnet", "relu"):
            raise ValueError(f"its type and activation are {kind}, not ('resnet', 'relu')")
        self.stem = Convolution(weights, "resnet.embedder.embedder", 2)
        self.blocks = []
        for stage, depth in enumerate(config["depths"]):
            for index in range(depth):
                strides = [1, 1] if config.get("layer_type") == "basic" else [1, 1, 1]
                if index == 0 and (stage > 0 or config.get("downsample_in_first_stage")):
                    strides[0 if config.get("downsample_in_bottleneck") else -2] = 2
                name = f"resnet.encoder.stages.{stage}.layers.{index}"
                self.blocks.append(Block(weights, name, strides))
        self.weight = upload(weights, "classifier.1.weight")
        self.bias = upload(weights, "classifier.1.bias")
        self.labels = [config["id2label"][str(index)] for index in range(len(self.bias))]

    def __call__(self, x: ct.Tensor) -> ct.Tensor:
        """The logits for an image of shape (height, width, 3)."""
        x = max_pool(self.stem(x, "relu"))
        for block in self.blocks:
            x = block(x)
        return ct.mean(x, axis=(0, 1)).matmul(self.weight.T, bias=self.bias)


def middle(photo: Image.Image, width: int, height: int) -> Image.Image:
    left, top = (photo.width - width) // 2, (photo.height - height) // 2
    return photo.crop((left, top, left + width, top + height))


class Preprocessor:
    """Prepares a photo as `preprocessor_config.json` says."""

    #: From this size on, the convention is to squeeze the whole photo rather than to crop it.
    UNCROPPED_SIZE = 384

    def __init__(self, config: dict) -> None:
        size = config["size"]
        self.size = int(size["shortest_edge"] if isinstance(size, dict) else size)
        self.crop_share = config.get("crop_pct") or 0.875
        self.filter = Image.Resampling(config.get("resample", Image.Resampling.BICUBIC))
        self.resizes = config.get("do_resize", True)
        self.scale = config.get("rescale_factor", 1 / 255) if config.get("do_rescale", True) else 1
        normalizes = config.get("do_normalize", True)
        self.mean = ct.asarray(config["image_mean"] if normalizes else 0, dtype=ct.float32)
        self.deviation = ct.asarray(config["image_std"] if normalizes else 1, dtype=ct.float32)

    def crop(self, photo: Image.Image) -> np.ndarray:
        """The middle of the resized photo, as bytes."""
        if not self.resizes:
            return np.asarray(photo)
        if self.size >= self.UNCROPPED_SIZE:
            return np.asarray(photo.resize((self.size, self.size), self.filter))
        shortest = min(photo.size)
        # A thin strip would otherwise be resized to gigabytes.
        photo = middle(photo, *(min(side, 16 * shortest) for side in photo.size))
        width, height = (int(self.size / self.crop_share) * side // shortest for side in photo.size)
        return np.asarray(middle(photo.resize((width, height), self.filter), self.size, self.size))

    def normalize(self, pixels: ct.Tensor) -> ct.Tensor:
        return (ct.astype(pixels, ct.float32) * self.scale - self.mean) / self.deviation


def read_photo(path: Path) -> Image.Image:
    """The photo upright, in 8-bit RGB, on white where it is transparent."""
    try:
        with Image.open(path) as file:
            photo = ImageOps.exif_transpose(file)
        if photo.mode.startswith(("I", "F")):  # Pillow would clip these to 255, not scale them.
            levels = np.nan_to_num(np.asarray(photo, np.float64)).clip(min=0)
            white = 65535 if photo.mode.startswith("I;16") else max(levels.max(), 1)
            photo = Image.fromarray(np.rint(levels * 255 / white).astype(np.uint8))
        if photo.has_transparency_data:
            background = Image.new("RGBA", photo.size, "white")
            photo = Image.alpha_composite(background, photo.convert("RGBA"))
        return photo.convert("RGB")
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"cannot read the photo {path}: {error}") from error


def find_model(name: str) -> Path:
    """The folder `name`, or the folder that the hub's model `name` is downloaded to."""
    if Path(name).is_dir():
        return Path(name)
    if Path(name).exists() or name.startswith((".", "/")):
        raise InputError(f"{name} is not a folder: a model is one with {', '.join(MODEL_FILES)}")
    try:
        from huggingface_hub import snapshot_download

        return Path(snapshot_download(name, allow_patterns=MODEL_FILES))
    except Exception as error:  # The hub's client passes on the errors of several libraries.
        raise InputError(f"{name} is not a folder, and downloading it failed: {error}") from error


def load_model(folder: Path) -> tuple[Preprocessor, ResNet]:
    config, preprocessing, weights = (folder / name for name in MODEL_FILES)
    try:
        model = ResNet(json.loads(config.read_bytes()), load_file(weights))
        return Preprocessor(json.loads(preprocessing.read_bytes())), model
    except KeyError as error:
        raise InputError(f"cannot load the model in {folder}: it has no {error}") from error
    except (OSError, ValueError, TypeError, AttributeError, SafetensorError) as error:
        raise InputError(f"cannot load the model in {folder}: {error}") from error


def classify(pixels: np.ndarray, preprocessor: Preprocessor, model: ResNet) -> np.ndarray:
    """The logits for `pixels`: one upload, and one download."""
    image = ct.asarray(pixels)
    with ct.forbid_transfers():
        logits = model(preprocessor.normalize(image))
    return logits.numpy()


def report(photo_path: Path, model_name: str) -> None:
    photo = read_photo(photo_path)
    print(f"Device: {ct.zeros(()).device.name}", flush=True)
    preprocessor, model = load_model(find_model(model_name))
    pixels = preprocessor.crop(photo)
    seconds = []
    for _ in range(1 + TIMED_RUNS):
        start = time.perf_counter()
        with ct.profile() as counts:
            logits = classify(pixels, preprocessor, model)
        seconds.append(time.perf_counter() - start)

    odds = np.exp(logits - logits.max())
    print(f"{photo_path.name}, by {model_name}:")
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():8.1%}  {model.labels[index]}")
    print(
        f"Time per image: {statistics.median(seconds[1:]) * 1e3:.1f} ms "
        f"(the first, which builds the kernels: {seconds[0]:.1f} s)"
    )
    print(
        f"Per image: {counts.uploads} upload (the photo), {counts.launches} launches, "
        f"{counts.downloads} download (the scores)"
    )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "photo", nargs="?", type=Path, default=DEFAULT_PHOTO, help="an image file (default: a cat)"
    )
    parser.add_argument(
        "--model",
        default="microsoft/resnet-50",
        metavar="NAME_OR_FOLDER",
        help="a ResNet on the hub, or a folder with its files (default: %(default)s)",
    )
    options = parser.parse_args(arguments)
    try:
        report(options.photo, options.model)
    except (InputError, ct.DeviceError, MemoryError) as error:
        sys.exit(f"classify: {error}")


if __name__ == "__main__":
    main()
