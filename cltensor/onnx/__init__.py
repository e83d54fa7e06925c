"""Runs ONNX models. Each node is lowered onto the array functions, and the whole is compiled."""

from importlib.util import find_spec as _find_spec

if _find_spec("onnx") is None:
    raise ImportError("ONNX models need the onnx package: pip install 'cltensor[onnx]'")

from cltensor.onnx._graph import ModelError, TensorType
from cltensor.onnx._model import Model, load
from cltensor.onnx._operators import supported_operators

__all__ = ["Model", "ModelError", "TensorType", "load", "supported_operators"]
