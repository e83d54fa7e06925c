"""Checkpoints as safetensors files. Nothing here unpickles, so a file cannot run code."""

import json
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from math import prod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._core.dtypes import DType
from cltensor._core.shapes import Shape

_DTYPES = {
    "BOOL": "bool",
    "BF16": "float32",
    "C64": "complex64",
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
}


@dataclass(frozen=True, eq=False)
class SavedArray:
    """An array that is still in its file. `cltensor.asarray` and `numpy.asarray` read it."""

    shape: Shape
    dtype: DType
    read: Callable[[], NDArray[Any]] = field(repr=False)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a saved array is in its file, and NumPy can only have a copy")
        return np.asarray(self.read(), dtype)


def save(
    state_dict: Mapping[str, Any],
    path: str | os.PathLike[str],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write tensors or arrays to a safetensors file. If that fails, `path` is left as it was."""
    writer = _library("safetensors.numpy")
    if not isinstance(state_dict, Mapping):
        raise TypeError(f"save takes model.state_dict(), not a {type(state_dict).__name__}")
    arrays = {key: np.asarray(value, order="C") for key, value in state_dict.items()}
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}")
    draft.touch(exist_ok=False)
    try:
        mode = (target if target.exists() else draft).stat().st_mode
        writer.save_file(arrays, draft, None if metadata is None else dict(metadata))
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.chmod(mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> dict[str, SavedArray]:
    """The arrays in a safetensors file, for `Module.load_state_dict`. bfloat16 becomes float32.

    Each is read only when it is used, so the host never holds more than one, even if the keys
    are renamed first.
    """
    library = _library("safetensors")
    with open(path, "rb") as raw:
        try:
            file = library.safe_open(path, "numpy")
        except library.SafetensorError as error:
            raise ValueError(f"{path} is not a valid safetensors file: {error}") from error
        # The library has checked the header, but gives NumPy no way to the bytes of bfloat16.
        header = json.loads(raw.read(int.from_bytes(raw.read(8), "little")))
        start = raw.tell()
        contents = np.memmap(raw, np.uint8, "r")[start:]
    arrays = {}
    for key in file.offset_keys():
        entry = header[key]
        shape, code = tuple(entry["shape"]), entry["dtype"]
        if code not in _DTYPES:
            raise ValueError(f"{key!r} in {path} has dtype {code}, which is not supported")
        read = partial(file.get_tensor, key)
        if code == "BF16":
            read = partial(_widen_bfloat16, contents, entry["data_offsets"][0], shape)
        arrays[key] = SavedArray(shape, np.dtype(_DTYPES[code]), read)
    return arrays


def _widen_bfloat16(contents: NDArray[Any], offset: int, shape: Shape) -> NDArray[Any]:
    """A bfloat16 is the upper half of a float32."""
    bits = np.frombuffer(contents, "<u2", prod(shape), offset).astype(np.uint32)
    bits <<= 16
    return bits.view(np.float32).reshape(shape)


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(
            "checkpoints need safetensors: pip install 'cltensor[safetensors]'"
        ) from error
