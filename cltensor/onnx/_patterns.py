"""Finds the functions that exporters spell out in several nodes, and that are better run whole.

The last step of each is replaced. The others then have no readers, and are pruned.
"""

from collections.abc import Callable, Iterator
from math import isclose, nan, sqrt

import numpy as np

from cltensor._core.shapes import broadcast_shapes
from cltensor._ops.layers.attention import can_fuse, fused_attention
from cltensor._tensor import Tensor, read, wrap
from cltensor.nn import functional
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.registry import Lowering


def recognise_attention(graph: Graph) -> None:
    """`softmax(query @ keys * scale + mask) @ value`, with or without the scale and the mask."""
    finder, replaced = _Finder(graph), {}
    for step in graph.steps:
        softmax = step.lowering.name == "MatMul" and finder.step("Softmax", step.inputs[0])
        if not softmax:
            continue
        for scores, *mask in (softmax.inputs, *finder.operands("Add", softmax.inputs[0])):
            unscaled, scale = finder.scaled(scores)
            if product := finder.step("MatMul", unscaled):
                inputs = [*product.inputs, step.inputs[1], *mask]
                options = {"scale": scale, "softmax": softmax.lowering.function}
                label = f"the attention that ends in {step.label}"
                replaced[step] = [
                    Step(_ATTEND, inputs, step.outputs, options | softmax.attributes, label)
                ]
    graph.replace(replaced)


def recognise_gelu(graph: Graph) -> None:
    """`x * (erf(x / sqrt(2)) + 1) * 0.5`, with the factors in any order."""
    finder, replaced = _Finder(graph), {}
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
    finder, replaced = _Finder(graph), {}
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


class _Finder:
    """Looks back from a value to the steps that compute it for one reader alone."""

    def __init__(self, graph: Graph) -> None:
        self._constants, readers = graph.constants, graph.readers()
        self._producers = {n: s for n, s in graph.producers().items() if len(readers[n]) == 1}

    def step(self, operator: str, name: str) -> Step | None:
        step = self._producers.get(name)
        return step if step and step.lowering.name == operator else None

    def operands(self, operator: str, name: str) -> Iterator[list[str]]:
        """Those of a commutative operator, in both orders."""
        if step := self.step(operator, name):
            yield from (step.inputs, step.inputs[::-1])

    def number(self, name: str) -> float | None:
        """A constant's value. Only float32, in which rounding a factor anew does no harm."""
        x = self._constants.get(name)
        return None if x is None or x.ndim or x.dtype != np.float32 else float(x)

    def scaled(self, name: str) -> tuple[str, float]:
        """The value as another one and a constant factor, which may be itself and 1."""
        for x, other in self.operands("Mul", name):
            if (factor := self.number(other)) is not None:
                return x, factor
        step = self.step("Div", name)
        divisor = step and self.number(step.inputs[1])
        return (step.inputs[0], 1 / divisor) if step and divisor else (name, 1.0)


def _is_gate(finder: _Finder, name: str, x: str) -> bool:
    """Whether the value is `erf(x / sqrt(2)) + 1`."""
    for term, one in finder.operands("Add", name):
        if finder.number(one) == 1 and (erf := finder.step("Erf", term)):
            unscaled, factor = finder.scaled(erf.inputs[0])
            return unscaled == x and isclose(factor, sqrt(0.5), rel_tol=2**-23)
    return False


def _attend(
    query: Tensor,
    keys: Tensor,
    value: Tensor,
    mask: Tensor | None = None,
    *,
    scale: float,
    softmax: Callable[..., Tensor],
    axis: int,
) -> Tensor:
    """`keys` has one key in each column. Whatever is not plain attention runs as it is written."""
    if query.ndim >= 2 and axis in (-1, query.ndim - 1) and _is_plain(query, keys, value, mask):
        operands = read(query), read(keys.mT), read(value), None if mask is None else read(mask)
        if can_fuse(*operands):
            return wrap(fused_attention(*operands, scale, blind=nan))
    scores = query @ keys if scale == 1 else query @ keys * scale
    return softmax(scores if mask is None else scores + mask, axis=axis) @ value


def _is_plain(query: Tensor, keys: Tensor, value: Tensor, mask: Tensor | None) -> bool:
    batch, scores = query.shape[:-2], (*query.shape[:-1], *keys.shape[-1:])
    if mask is not None and broadcast_shapes(mask.shape, scores) != scores:
        return False
    return (
        keys.shape == (*batch, query.shape[-1], scores[-1])
        and value.shape[:-1] == (*batch, scores[-1])
        and (mask is None or mask.dtype == query.dtype)
    )


_ATTEND = Lowering("attend", _attend)
_GELU = Lowering("gelu", functional.gelu)
_LOG_SOFTMAX = Lowering("log softmax", functional.log_softmax)
