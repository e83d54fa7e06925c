"""Runs a graph's steps: with NumPy while their inputs are on the host, otherwise on the device."""

from collections.abc import Mapping
from typing import Any

import numpy as np

import cltensor as ct
from cltensor._tensor import Tensor, read, wrap
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.registry import Role


def run(graph: Graph, inputs: Mapping[str, Any]) -> tuple[Tensor, ...]:
    values = {**graph.constants, **inputs}
    lengths = {
        declared: length
        for name, x in inputs.items()
        for declared, length in zip(graph.type_of(name).shape or (), x.shape, strict=False)
        if isinstance(declared, str)
    }
    for step in graph.steps:
        values.update(run_step(graph, step, values, lengths))
        # An intermediate that something still refers to is stored instead of fused.
        for name in step.last_uses:
            del values[name]
    # Handles of their own, since an output may be a view of an input, a weight or another output.
    return tuple([wrap(read(on_device(values[name]))) for name in graph.outputs])


def run_step(
    graph: Graph, step: Step, values: Mapping[str, Any], lengths: Mapping[str, int]
) -> dict[str, Any]:
    """The step's outputs by name. `lengths` are those of the inputs' named axes."""
    lowering = step.lowering
    inputs = [(values[n] if n else None, lowering.role(at)) for at, n in enumerate(step.inputs)]
    is_on_host = (
        lowering.runs_on_host
        and not any(type(x) is Tensor and role in (Role.EITHER, Role.UNMOVED) for x, role in inputs)
        and not (lowering.expands and graph.on_host.isdisjoint(step.outputs))
    )
    context: dict[str, Any] = {"xp": np if is_on_host else ct, "outputs": len(step.outputs)}
    if "output_types" in lowering.parameters:
        context["output_types"] = tuple(graph.type_of(n)._given(lengths) for n in step.outputs)
    try:
        with np.errstate(all="ignore" if is_on_host else None):
            result = lowering.function(
                *[_argument(x, role, is_on_host) for x, role in inputs],
                **step.attributes,
                **{name: x for name, x in context.items() if name in lowering.parameters},
            )
        results = result if isinstance(result, tuple | list) else [result]
        if len(results) < len(step.outputs):
            raise ValueError(f"{len(step.outputs)} outputs are needed, but it has {len(results)}")
    except Exception as error:
        given = ", ".join(f"{x.dtype}{list(x.shape)}" for x, _ in inputs if x is not None)
        error.add_note(f"in {step.label}, whose inputs are {given or 'none'}")
        raise
    return {
        name: x if type(x) is Tensor else np.asarray(x)
        for name, x in zip(step.outputs, results, strict=False)
        if name
    }


def on_device(x: Any) -> Tensor:
    return x if type(x) is Tensor else ct.asarray(x)


def _argument(x: Any, role: Role, is_on_host: bool) -> Any:
    if x is None or role in (Role.UNMOVED, Role.DESCRIBED):
        return x
    if not role.is_read_on_host:
        return x if is_on_host else on_device(x)
    array = x.numpy() if type(x) is Tensor else x
    if role is Role.NUMBER:
        return array.item() if array.size else None
    return array.reshape(-1).tolist() if role is Role.LIST else array
