"""Operators that the user supplies."""

import inspect
from collections.abc import Callable
from typing import Any

import cltensor as ct
from cltensor._tensor import Tensor, read, wrap
from cltensor.onnx._graph import TensorType
from cltensor.onnx._operators.registry import Lowering


def custom_lowering(function: Callable[..., Any]) -> Lowering:
    """Calls `function(*inputs, **attributes)`, with `output_types` if it has that parameter."""
    takes_types = _has_parameter(function, "output_types")

    def lower(
        *inputs: Tensor | None, attributes: dict[str, Any], output_types: tuple[TensorType, ...]
    ) -> list[Tensor]:
        # Handles of its own, so that what it writes reaches neither weights nor other nodes.
        own = [None if x is None else wrap(read(x)) for x in inputs]
        extra = {"output_types": output_types} if takes_types else {}
        result = function(*own, **attributes, **extra)
        results = list(result) if isinstance(result, tuple | list) else [result]
        return [*map(_checked, results, output_types)]

    return Lowering("custom", lower, is_pure=False)


def _checked(result: Any, declared: TensorType) -> Tensor:
    if result is None:
        raise TypeError("a custom operator must return its outputs, but returned None")
    tensor = ct.asarray(result)
    if declared.dtype is not None and tensor.dtype != declared.dtype:
        raise TypeError(
            f"a custom operator returned {tensor.dtype}, but the model declares {declared}"
        )
    if not declared._allows(tensor.shape):
        raise ValueError(
            f"a custom operator returned shape {tensor.shape}, but the model declares {declared}"
        )
    return tensor


def _has_parameter(function: Callable[..., Any], name: str) -> bool:
    try:
        return name in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False
