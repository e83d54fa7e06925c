"""The ways other than the namespace in which users make a call."""

import operator
from collections.abc import Callable
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np

import cltensor as ct

_OPERATORS = SimpleNamespace(
    add=operator.add,
    multiply=operator.mul,
    divide=operator.truediv,
    less=operator.lt,
    bitwise_and=operator.and_,
    matmul=operator.matmul,
)
_METHODS = SimpleNamespace(
    **{
        name: getattr(ct.Tensor, name)
        for name in ("add", "matmul", "sum", "mean", "max", "var", "argmax", "any")
    }
)
_ONNX_TYPES = {
    "add": "Add",
    "multiply": "Mul",
    "tanh": "Tanh",
    "where": "Where",
    "matmul": "MatMul",
}


def _compiled(_: str, run: Callable[..., Any]) -> Callable[..., Any]:
    compiled = ct.compile(lambda *inputs: run(ct, *inputs))
    return lambda _, *inputs: compiled(*inputs)


def _through(namespace: Any) -> Callable[..., Callable[..., Any]]:
    return lambda _, run: lambda _, *inputs: run(namespace, *inputs)


def _as_graph(name: str, _: Callable[..., Any]) -> Callable[..., Any]:
    from onnx import helper

    @cache
    def load(*dtypes: np.dtype) -> Any:
        types = [helper.np_dtype_to_tensor_dtype(dtype) for dtype in dtypes]
        inputs = [helper.make_tensor_value_info(f"x{i}", t, None) for i, t in enumerate(types)]
        node = helper.make_node(_ONNX_TYPES[name], [x.name for x in inputs], ["y"])
        output = helper.make_tensor_value_info("y", types[-1], None)
        return ct.onnx.load(helper.make_model(helper.make_graph([node], name, inputs, [output])))

    return lambda _, *inputs: load(*[x.dtype for x in inputs])(*inputs)


#: For each, the functions to call through it, and what turns a call into its form.
INTERFACES = {
    "operator": (list(vars(_OPERATORS)), _through(_OPERATORS)),
    "method": (list(vars(_METHODS)), _through(_METHODS)),
    "NumPy": (["add", "exp", "where", "sum", "std", "sort", "roll", "matmul"], _through(np)),
    "compile": (["add", "exp", "sum", "var", "sort", "concat", "take", "matmul"], _compiled),
    "ONNX": (list(_ONNX_TYPES), _as_graph),
}
