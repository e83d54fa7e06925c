"""Changes to a graph that fusion cannot make, because they rearrange the weights.

Each adds steps whose inputs are all constants, and leaves running those to constant folding.
"""

from collections import defaultdict
from itertools import accumulate, pairwise
from typing import Any

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.common import per_channel
from cltensor.onnx._operators.registry import Lowering


def fold_batch_norms(graph: Graph) -> None:
    """Merge each batch norm into the layer before it, or else reduce it to a scale and a shift."""
    readers, producers = graph.readers(), graph.producers()
    replaced: dict[Step, list[Step]] = {}
    for norm in graph.steps:
        if not _is_frozen_norm(graph, norm):
            continue
        (x, *statistics), output = norm.inputs, norm.outputs[0]
        folded = [_derived(output, "weight"), _derived(output, "bias")]
        layer = producers.get(x)
        options = {"epsilon": norm.attributes["epsilon"]}
        if layer and len(readers[x]) == 1 and (axis := _output_axis(graph, layer)) is not None:
            weights, options = layer.inputs[1:], options | {"axis": axis}
            last = Step(layer.lowering, [layer.inputs[0], *folded], [output], layer.attributes)
        else:
            weights, last = [], Step(_SCALE_AND_SHIFT, [x, *folded], [output])
        last.label = layer.label if layer and weights else norm.label
        replaced[norm] = [Step(_FOLD, statistics + weights, folded, options, norm.label), last]
    graph.replace(replaced)


def join_projections(graph: Graph) -> None:
    """Make one product of linear layers that share an input, such as query, key and value."""
    readers = graph.readers()
    groups: dict[tuple[Any, ...], list[tuple[Step, str, str]]] = defaultdict(list)
    for step in graph.steps:
        weight = graph.constants.get(step.inputs[1]) if step.lowering.name == "MatMul" else None
        if weight is not None and weight.ndim == 2:
            bias, output = _bias_and_output(graph, step, readers[step.outputs[0]])
            key = (step.inputs[0], weight.shape[0], weight.dtype, bool(bias))
            groups[key].append((step, bias, output))
    replaced: dict[Step, list[Step]] = {}
    for (x, *_, has_bias), members in groups.items():
        if len(members) < 2:
            continue
        products, biases, outputs = map(list, zip(*members, strict=True))
        weights, label = [step.inputs[1] for step in products], products[0].label
        joined = [_derived(outputs[0], "weight"), _derived(outputs[0], "bias")][: 1 + has_bias]
        widths = [graph.constants[name].shape[1] for name in weights]
        for step in products:
            replaced[step] = []
            if has_bias:
                replaced |= {add: [] for add in readers[step.outputs[0]] if add}
        replaced[products[0]] = [
            *[
                Step(_JOIN, names, [name])
                for names, name in zip((weights, biases), joined, strict=False)
            ],
            Step(_PROJECT, [x, *joined], outputs, {"widths": widths}, label),
        ]
    graph.replace(replaced)


def _is_frozen_norm(graph: Graph, step: Step) -> bool:
    return (
        step.lowering.name == "BatchNormalization"
        and len(step.outputs) == 1
        and not step.attributes.get("training_mode")
        and all(name in graph.constants for name in step.inputs[1:])
    )


def _output_axis(graph: Graph, layer: Step) -> int | None:
    """The axis of the layer's weight that has its output channels, if a norm can be folded in."""
    name, attributes = layer.lowering.name, layer.attributes
    if not all(name in graph.constants for name in layer.inputs[1:]):
        return None
    if name == "Conv":
        return 0
    return 1 if name == "ConvTranspose" and attributes["group"] == 1 else None


def _bias_and_output(graph: Graph, product: Step, readers: list[Step | None]) -> tuple[str, str]:
    """The bias that is added to a product, if one is, and the name of the finished layer."""
    add = readers[0] if len(readers) == 1 else None
    if add and add.lowering.name == "Add":
        weight = graph.constants[product.inputs[1]]
        for name in add.inputs:
            bias = graph.constants.get(name)
            if bias is not None and (bias.shape, bias.dtype) == (weight.shape[1:], weight.dtype):
                return name, add.outputs[0]
    return "", product.outputs[0]


def _derived(name: str, role: str) -> str:
    return f"{name}\udc80{role}"  # The model's own names are UTF-8, which has no such character.


def _fold(
    gamma: Tensor,
    beta: Tensor,
    mean: Tensor,
    var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    epsilon: float,
    axis: int = 0,
) -> tuple[Tensor, Tensor]:
    if weight is None:
        weight = ct.ones_like(gamma, dtype=ct.result_type(gamma, var, ct.float32))
    weight, bias = weight.batchnorm_fuse(
        mean, var, gamma=gamma, beta=beta, bias=bias, epsilon=epsilon, axis=axis
    )
    return weight, ct.astype(bias, weight.dtype, copy=False)


def _scale_and_shift(x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
    return ct.astype(x * per_channel(scale, x) + per_channel(shift, x), x.dtype, copy=False)


def _join(*pieces: Tensor) -> Tensor:
    return ct.concat(pieces, axis=-1)


def _project(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, *, widths: list[int]
) -> list[Tensor]:
    joined = x.matmul(weight, bias=bias)
    return [joined[..., start:end] for start, end in pairwise([0, *accumulate(widths)])]


_FOLD = Lowering("fold", _fold)
_SCALE_AND_SHIFT = Lowering("scale and shift", _scale_and_shift)
_JOIN = Lowering("join", _join)
_PROJECT = Lowering("project", _project)
