"""`load`, and the callable that it returns."""

from collections.abc import Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

import cltensor as ct
from cltensor._runtime.selection import DeviceLike, resolve_device
from cltensor._tensor import Tensor
from cltensor.onnx._execution import on_device, run
from cltensor.onnx._files import Source, read_model
from cltensor.onnx._graph import Graph, TensorType
from cltensor.onnx._preparation import prepare
from cltensor.onnx._translation import translate

#: An input that decides shapes is traced once for each of its values, if it has at most this many.
_LARGEST_KEY = 64


def load(
    path_or_model: Source,
    device: DeviceLike | None = None,
    custom_ops: Mapping[str, Callable[..., Any]] | None = None,
) -> "Model":
    """An ONNX model as a function on tensors, with its weights on `device`.

    The model is a path, an `onnx.ModelProto` or the bytes of one. If it cannot run, one
    `ModelError` names every reason. External weights are read only from the model's folder.

    `custom_ops` maps "Name" or "domain.Name" to a function or custom kernel that stands for that
    operator. It is called as `function(*inputs, **attributes)`, and returns a tensor or a tuple of
    them. If it has a parameter `output_types`, that gets a `TensorType` for each output.
    """
    custom = dict(custom_ops or {})
    for name, function in custom.items():
        if not isinstance(name, str) or not callable(function):
            raise TypeError(f"custom_ops must map names to functions, not {name!r} to {function!r}")
    model, folder = read_model(path_or_model)
    with ct.default_device(resolve_device(device)) as chosen:
        graph = translate(model, folder, chosen, custom)
        del model  # It holds a second copy of the weights.
        prepare(graph)
    return Model(graph, chosen)


class Model:
    """A loaded model. Call it with its inputs, by position or name, for a tuple of its outputs.

    An input is a tensor, a NumPy array or Python data. The first call with each set of shapes is
    traced, and later ones replay it, as with `compile`.
    """

    def __init__(self, graph: Graph, device: ct.Device) -> None:
        #: Where the weights are, and where the model runs.
        self.device = device
        #: The declared types by name, in the graph's order.
        self.inputs = MappingProxyType({name: graph.type_of(name) for name in graph.inputs})
        self.outputs = MappingProxyType({name: graph.type_of(name) for name in graph.outputs})
        self._graph = graph
        self._compiled: Callable[..., tuple[Tensor, ...]] | None = ct.compile(partial(_run, graph))

    def __call__(self, /, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        with ct.default_device(self.device):
            inputs = [self._accept(name, x) for name, x in self._bind(args, kwargs).items()]
            if self._compiled is not None:
                try:
                    return self._compiled(*inputs)
                except RuntimeError as error:
                    if type(error) is not RuntimeError:
                        raise
            # A trace cannot read values, as NonZero must. Any other error happens again here.
            outputs = _run(self._graph, *inputs)
            self._compiled = None
            return outputs

    def __repr__(self) -> str:
        return f"Model({_listed(self.inputs)}) -> ({_listed(self.outputs)})"

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        given = dict(zip(self.inputs, args, strict=False))
        if len(args) > len(self.inputs):
            problem = f"{len(args)} inputs were given"
        elif repeated := [name for name in kwargs if name in given]:
            problem = f"{_quoted(repeated)} came both by position and by name"
        elif unknown := [name for name in kwargs if name not in self.inputs]:
            problem = f"there is no input {_quoted(unknown)}"
        elif missing := [name for name in self.inputs if name not in given and name not in kwargs]:
            problem = f"nothing was given for {_quoted(missing)}"
        else:
            given |= kwargs
            return {name: given[name] for name in self.inputs}
        raise TypeError(f"{problem}: the model takes {_listed(self.inputs) or 'no inputs'}")

    def _accept(self, name: str, x: Any) -> Any:
        """The input, checked, as a tensor or, if it decides shapes, as part of the signature."""
        declared = self.inputs[name]
        if type(x) is not Tensor:
            x = _as_array(x, declared)
        elif x.device is not self.device:
            raise ValueError(
                f"the input {name!r} is on {x.device}, but the model is on {self.device}: "
                "move it with to_device"
            )
        if declared.dtype is not None and x.dtype != declared.dtype:
            raise TypeError(
                f"the input {name!r} is {x.dtype}, but must be {declared}: convert it with astype"
            )
        if not declared._allows(x.shape):
            raise ValueError(f"the input {name!r} has shape {x.shape}, but must be {declared}")
        if name in self._graph.on_host and x.size <= _LARGEST_KEY:
            array = np.asarray(x)
            return array.tobytes(), array.dtype, array.shape
        return on_device(x)


def _run(graph: Graph, *inputs: Any) -> tuple[Tensor, ...]:
    values = [x if type(x) is Tensor else np.frombuffer(x[0], x[1]).reshape(x[2]) for x in inputs]
    return run(graph, dict(zip(graph.inputs, values, strict=True)))


def _as_array(x: Any, declared: TensorType) -> Any:
    """Python numbers take the declared dtype, unless that would drop a fraction."""
    array = np.asarray(x)
    if hasattr(x, "dtype") or declared.dtype is None:
        return array.astype(array.dtype.newbyteorder("="), copy=False)
    is_whole = array.dtype.kind in "iu" and declared.dtype.kind in "iu"
    if is_whole or not array.size or np.can_cast(array.dtype, declared.dtype, "same_kind"):
        return np.asarray(x, declared.dtype)
    return array


def _listed(types: Mapping[str, TensorType]) -> str:
    return ", ".join(f"{name}: {declared}" for name, declared in types.items())


def _quoted(names: list[str]) -> str:
    return ", ".join(map(repr, names))
