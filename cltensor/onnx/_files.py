"""Reads a model and its weights."""

import os
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from numpy.typing import NDArray
from onnx.checker import ValidationError
from onnx.external_data_helper import uses_external_data

from cltensor.onnx._graph import ModelError

Source: TypeAlias = str | os.PathLike[str] | bytes | onnx.ModelProto
StoredTensor: TypeAlias = onnx.TensorProto | onnx.SparseTensorProto


def read_model(source: Source) -> tuple[onnx.ModelProto, Path | None]:
    """The model without its external weights, and the folder that those may be read from."""
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        return _parse(path.read_bytes(), str(path)), path.parent.resolve()
    if isinstance(source, bytes):
        return _parse(source, "the data"), None
    if not isinstance(source, onnx.ModelProto):
        raise TypeError(
            f"a model is a path, an onnx.ModelProto or its bytes, not {type(source).__name__}"
        )
    if not source.graph.output or not source.opset_import:
        raise ModelError("the model is incomplete: it needs a graph with outputs, and an opset")
    return source, None


def read_array(tensor: StoredTensor, folder: Path | None) -> NDArray[Any]:
    name = tensor.name if isinstance(tensor, onnx.TensorProto) else tensor.values.name
    try:
        if isinstance(tensor, onnx.SparseTensorProto):
            return _densified(tensor, folder)
        if uses_external_data(tensor):
            _check_location(tensor, folder)
        return onnx.numpy_helper.to_array(tensor, str(folder))
    except ModelError:
        raise
    except (IndexError, OSError, TypeError, ValidationError, ValueError) as error:
        raise ModelError(f"the tensor {name!r} cannot be read: {error}") from None


def _parse(data: bytes, origin: str) -> onnx.ModelProto:
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        model = onnx.ModelProto()
    # Data that ends between two fields still parses, but the opsets come after the graph.
    if model.graph.output and model.opset_import:
        return model
    if data.startswith(b"version https://git-lfs"):
        raise ModelError(f"{origin} is a Git LFS pointer, not an ONNX model: run `git lfs pull`")
    raise ModelError(f"{origin} is not an ONNX model, or is cut short ({len(data)} bytes)")


def _check_location(tensor: onnx.TensorProto, folder: Path | None) -> None:
    """A model must not be able to make its user's other files part of its outputs."""
    location = {entry.key: entry.value for entry in tensor.external_data}.get("location", "")
    problem = f"the tensor {tensor.name!r} is stored in {location!r}"
    if folder is None:
        raise ModelError(f"{problem}: load the model by its path, so that this can be found")
    if os.path.isabs(location) or not (folder / location).resolve().is_relative_to(folder):
        raise ModelError(
            f"{problem}, which is or links to a file outside the model's folder: external weights "
            f"are read only from {folder}"
        )
    if not (folder / location).is_file():
        raise ModelError(f"{problem}, but there is no such file in {folder}")


def _densified(tensor: onnx.SparseTensorProto, folder: Path | None) -> NDArray[Any]:
    values, indices = read_array(tensor.values, folder), read_array(tensor.indices, folder)
    dense = np.zeros(tensor.dims, values.dtype)
    if indices.ndim == 1:
        dense.reshape(-1)[indices] = values
    else:
        dense[tuple(indices.T)] = values
    return dense
