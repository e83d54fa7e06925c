"""Finds the functions that exporters spell out in several nodes, and that are better run whole.

The last step of each is replaced. The others then have no readers, and are pruned.
"""

from math import isclose, sqrt

import numpy as np

from cltensor.nn import functional
from cltensor.onnx._finder import Finder
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.registry import Lowering


def recognise_gelu(graph: Graph) -> None:
    """`x * (erf(x / sqrt(2)) + 1) * 0.5`, with the factors in any order."""
    finder, replaced = Finder(graph), {}
    for step in graph.steps:
        if step.lowering.name != "Mul":
            continue
        for inner, third in (step.inputs, step.inputs[::-1]):
            for first, second in finder.operands("Mul", inner):
                for gate, x, half in (
                    (first, second, third),
                    (first, third, second),
                    (third, first, second),
                ):
                    if finder.number(half) == 0.5 and _is_gate(finder, gate, x):
                        replaced[step] = [Step(_GELU, [x], step.outputs, {}, step.label)]
    graph.replace(replaced)


def recognise_log_softmax(graph: Graph) -> None:
    """`x - log(sum(exp(x)))`, which as written overflows, and rounds a small result to zero."""
    finder, replaced = Finder(graph), {}
    for step in graph.steps:
        log = step.lowering.name == "Sub" and finder.step("Log", step.inputs[1])
        total = log and finder.step("ReduceSum", log.inputs[0])
        power = total and finder.step("Exp", total.inputs[0])
        if total and power and power.inputs == step.inputs[:1] and total.attributes["keepdims"]:
            axes = total.attributes.get("axes", graph.constants.get(total.inputs[-1], []))
            if np.size(axes) == 1:
                options = {"dim": np.asarray(axes).item()}
                replaced[step] = [
                    Step(_LOG_SOFTMAX, power.inputs, step.outputs, options, step.label)
                ]
    graph.replace(replaced)


def _is_gate(finder: Finder, name: str, x: str) -> bool:
    """Whether the value is `erf(x / sqrt(2)) + 1`."""
    for term, one in finder.operands("Add", name):
        if finder.number(one) == 1 and (erf := finder.step("Erf", term)):
            unscaled, factor = finder.scaled(erf.inputs[0])
            return unscaled == x and isclose(factor, sqrt(0.5), rel_tol=2**-23)
    return False


_GELU = Lowering("gelu", functional.gelu)
_LOG_SOFTMAX = Lowering("log softmax", functional.log_softmax)
