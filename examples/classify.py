"""Classify a photo with a ResNet from the Hugging Face hub, on an OpenCL device.

Every batch norm is folded into the convolution before it, and `compile` replays the launches.
Nothing crosses the bus between the photo going up and the scores coming down. CLTENSOR_DEVICE
chooses the device.
"""

import argparse
import json
import statistics
import sys
import textwrap
import time
from pathlib import Path

import numpy as np

import cltensor as ct
from cltensor import nn

try:
    from PIL import Image, ImageOps
except ImportError as error:
    sys.exit(f"classify: {error}: install the extra with pip install '.[examples]'")

DEFAULT_PHOTO = Path(__file__).with_name("chelsea.png")
MODEL_FILES = ["config.json", "preprocessor_config.json", "model.safetensors"]
TIMED_RUNS = 5


class InputError(Exception):
    """The photo or the model cannot be used."""


def convolution(inputs: int, outputs: int, size: int, stride: int, relu: bool) -> nn.Module:
    return nn.Sequential(
        {
            "convolution": nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False),
            "normalization": nn.BatchNorm2d(outputs),
            "activation": nn.ReLU() if relu else nn.Identity(),
        }
    )


class Block(nn.Module):
    """Convolutions whose result is added to their input."""

    def __init__(self, config: dict, inputs: int, outputs: int, stride: int) -> None:
        if config.get("layer_type") == "basic":
            layers = [(inputs, outputs, 3, stride, True), (outputs, outputs, 3, 1, False)]
        else:
            width = outputs // 4
            early, late = (stride, 1) if config.get("downsample_in_bottleneck") else (1, stride)
            layers = [(inputs, width, 1, early, True), (width, width, 3, late, True)]
            layers.append((width, outputs, 1, 1, False))
        is_same = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if is_same else convolution(inputs, outputs, 1, stride, False)
        self.layer = nn.Sequential(*[convolution(*layer) for layer in layers])

    def forward(self, x: ct.Tensor) -> ct.Tensor:
        # The bias, the residual and the ReLU all run in the last convolution's kernel.
        return self.shortcut(x).add(self.layer(x), activation="relu")


def resnet(config: dict) -> nn.Module:
    """What the Transformers library calls `ResNetForImageClassification`, with the same keys."""
    kind = (config.get("model_type"), config.get("hidden_act", "relu"))
    if kind != ("resnet", "relu"):
        raise ValueError(f"its type and activation are {kind}, not ('resnet', 'relu')")
    channels = config["embedding_size"]
    stem = {"embedder": convolution(3, channels, 7, 2, True), "pooler": nn.MaxPool2d(3, 2, 1)}
    stages = nn.Sequential()
    for width, depth in zip(config["hidden_sizes"], config["depths"], strict=True):
        stride = 2 if len(stages) or config.get("downsample_in_first_stage") else 1
        blocks = [Block(config, channels, width, stride)]
        blocks += [Block(config, width, width, 1) for _ in range(depth - 1)]
        stages.append(nn.Sequential({"layers": nn.Sequential(*blocks)}))
        channels = width
    body = {
        "embedder": nn.Sequential(stem),
        "encoder": nn.Sequential({"stages": stages}),
        "pooler": nn.AdaptiveAvgPool2d(1),
    }
    head = nn.Sequential(nn.Flatten(), nn.Linear(channels, len(config["id2label"])))
    return nn.Sequential({"resnet": nn.Sequential(body), "classifier": head})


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


class Classifier:
    """The model in a folder, ready to run."""

    def __init__(self, folder: Path) -> None:
        config_file, preprocessor_file, weights_file = (folder / name for name in MODEL_FILES)
        try:
            config = json.loads(config_file.read_bytes())
            self.model = resnet(config).eval()
            self.model.load_state_dict(nn.load(weights_file))
            self.labels = [config["id2label"][str(n)] for n in range(len(config["id2label"]))]
            self.preprocessor = Preprocessor(json.loads(preprocessor_file.read_bytes()))
        except KeyError as error:
            raise InputError(f"cannot load the model in {folder}: it has no {error}") from error
        except (OSError, ValueError, TypeError, AttributeError, ImportError) as error:
            reason = textwrap.shorten(str(error), 400)
            raise InputError(f"cannot load the model in {folder}: {reason}") from error
        nn.fuse_batchnorm(self.model)  # Calls `batchnorm_fuse` on each convolution's weight.
        self._compiled = ct.compile(self._logits)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """The logits for `pixels`, of shape (height, width, 3): one upload, and one download."""
        image = ct.asarray(pixels)
        with ct.forbid_transfers():
            logits = self._compiled(image)
        return logits.numpy()

    def _logits(self, image: ct.Tensor) -> ct.Tensor:
        batch = self.preprocessor.normalize(image)[None]
        return self.model(ct.permute_dims(batch, (0, 3, 1, 2)))[0]


def report(photo_path: Path, model_name: str) -> None:
    photo = read_photo(photo_path)
    print(f"Device: {ct.zeros(()).device.name}", flush=True)
    classify = Classifier(find_model(model_name))
    pixels = classify.preprocessor.crop(photo)
    seconds = []
    for _ in range(1 + TIMED_RUNS):
        start = time.perf_counter()
        with ct.profile() as counts:
            logits = classify(pixels)
        seconds.append(time.perf_counter() - start)

    odds = np.exp(logits - logits.max())
    print(f"{photo_path.name}, by {model_name}:")
    for index in np.argsort(-logits)[:5]:
        print(f"{odds[index] / odds.sum():8.1%}  {classify.labels[index]}")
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
