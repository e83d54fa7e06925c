"""Everything that is done once, at load time, to make a graph's runs short."""

import numpy as np

import cltensor as ct
from cltensor._tensor import Tensor
from cltensor.onnx._attention import recognise_attention
from cltensor.onnx._execution import on_device, run_step
from cltensor.onnx._graph import Graph
from cltensor.onnx._operators.registry import Role
from cltensor.onnx._patterns import recognise_gelu, recognise_log_softmax
from cltensor.onnx._rewrites import fold_batch_norms, join_projections

_REWRITES = (
    fold_batch_norms,
    join_projections,
    recognise_attention,
    recognise_gelu,
    recognise_log_softmax,
)


def prepare(graph: Graph) -> None:
    _simplify(graph)
    for rewrite in _REWRITES:
        rewrite(graph)
        _simplify(graph)
    _place_constants(graph)
    _mark_last_uses(graph)


def _simplify(graph: Graph) -> None:
    """Drop what no output needs, and run the steps whose inputs are all constants."""
    _prune(graph)
    graph.on_host = _read_on_host(graph)
    remaining = []
    for step in graph.steps:
        if step.lowering.is_pure and all(name in graph.constants for name in step.inputs if name):
            graph.constants |= run_step(graph, step, graph.constants, {})
        else:
            remaining.append(step)
    graph.steps = remaining
    _prune(graph)


def _prune(graph: Graph) -> None:
    needed, kept = set(graph.outputs), []
    for step in reversed(graph.steps):
        if not needed.isdisjoint(step.outputs):
            needed.update(filter(None, step.inputs))
            kept.append(step)
    graph.steps = kept[::-1]
    graph.constants = {name: x for name, x in graph.constants.items() if name in needed}


def _read_on_host(graph: Graph) -> set[str]:
    """The values that some step reads on the host, and those that NumPy can compute them from."""
    names: set[str] = set()
    for step in reversed(graph.steps):
        is_needed = step.lowering.runs_on_host and not names.isdisjoint(step.outputs)
        for at, name in enumerate(step.inputs):
            role = step.lowering.role(at)
            if name and (role.is_read_on_host or (is_needed and role is not Role.DESCRIBED)):
                names.add(name)
    return names


def _place_constants(graph: Graph) -> None:
    """Upload the weights. A single number stays, and becomes an argument of the kernels."""
    for name, x in graph.constants.items():
        is_kept = name in graph.on_host or x.size <= 1
        graph.constants[name] = np.asarray(x) if is_kept else on_device(x)
    ct.evaluate(*[x for x in graph.constants.values() if type(x) is Tensor])


def _mark_last_uses(graph: Graph) -> None:
    seen = {"", *graph.outputs}
    for step in reversed(graph.steps):
        step.last_uses = list({*step.inputs, *step.outputs} - seen)
        seen.update(step.last_uses)
