"""The questions that patterns ask about a graph."""

from collections import Counter
from collections.abc import Iterator

from cltensor._core.dtypes import float16, float32
from cltensor.onnx._graph import Graph, Step
from cltensor.onnx._operators.registry import Role

_NARROW = (float16, float32)


class Finder:
    """Looks back from a value to the steps that compute it for one reader alone."""

    def __init__(self, graph: Graph) -> None:
        self._constants, reads = graph.constants, Counter(graph.outputs)
        for step in graph.steps:
            for at, name in enumerate(step.inputs):
                reads[name] += step.lowering.role(at) is not Role.DESCRIBED
        self._producers = {n: s for n, s in graph.producers().items() if reads[n] == 1}

    def step(self, operator: str, name: str) -> Step | None:
        step = self._producers.get(name)
        return step if step and step.lowering.name == operator else None

    def operands(self, operator: str, name: str) -> Iterator[list[str]]:
        """Those of a commutative operator, in both orders."""
        if step := self.step(operator, name):
            yield from (step.inputs, step.inputs[::-1])

    def number(self, name: str) -> float | None:
        """A constant's value. Not of float64, where rounding a factor anew would do harm."""
        x = self._constants.get(name)
        return None if x is None or x.ndim or x.dtype not in _NARROW else float(x)

    def is_zero(self, name: str) -> bool:
        """Whether the value is one zero, which broadcasts to any vector."""
        cast = self.step("CastLike", name)
        x = self._constants.get(cast.inputs[0] if cast else name)
        return x is not None and x.shape in ((), (1,)) and not x.item()

    def uncast(self, name: str) -> str:
        """What the value was before any casts to float16 or float32."""
        while (cast := self.step("Cast", name)) and cast.attributes["to"] in _NARROW:
            name = cast.inputs[0]
        return name

    def scaled(self, name: str) -> tuple[str, float]:
        """The value as another one and a constant factor, which may be itself and 1."""
        for x, other in self.operands("Mul", name):
            if (factor := self.number(other)) is not None:
                return x, factor
        step = self.step("Div", name)
        divisor = step and self.number(step.inputs[1])
        return (step.inputs[0], 1 / divisor) if step and divisor else (name, 1.0)
