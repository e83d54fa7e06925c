"""A model as the runtime holds it: named values, and the steps that compute them, in order."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from cltensor._core.dtypes import DType
from cltensor.onnx._operators.registry import Lowering


class ModelError(ValueError):
    """A file is not a valid ONNX model, or the model uses something that is not supported."""


class TensorType(NamedTuple):
    """What a model declares about a value. `None` stands for whatever it leaves open."""

    dtype: DType | None
    #: A length that varies is the name that the model gives it, such as "batch".
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        lengths = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"{'any' if self.dtype is None else self.dtype}[{', '.join(map(str, lengths))}]"

    def _allows(self, shape: tuple[int, ...]) -> bool:
        return self.shape is None or (
            len(shape) == len(self.shape)
            and all(n == m for n, m in zip(shape, self.shape, strict=True) if type(m) is int)
        )

    def _given(self, lengths: Mapping[str, int]) -> "TensorType":
        """This type with the named lengths that are known filled in."""
        shape = self.shape and tuple(lengths.get(n, n) if type(n) is str else n for n in self.shape)
        return TensorType(self.dtype, shape)


@dataclass(eq=False)
class Step:
    """One node. An empty name stands for an optional input or output that is left out."""

    lowering: Lowering
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    #: How errors refer to it.
    label: str = ""
    #: The values that no later step reads.
    last_uses: list[str] = field(default_factory=list)


@dataclass(eq=False)
class Graph:
    inputs: list[str]
    outputs: list[str]
    steps: list[Step]
    #: NumPy arrays or tensors.
    constants: dict[str, Any]
    types: dict[str, TensorType]
    #: The values that decide shapes, axes and the like, and so must be known on the host.
    on_host: set[str] = field(default_factory=set)

    def type_of(self, name: str) -> TensorType:
        return self.types.get(name, TensorType(None, None))

    def readers(self) -> dict[str, list[Step | None]]:
        """The steps that read each value. `None` stands for the caller, who reads the outputs."""
        readers: dict[str, list[Step | None]] = defaultdict(list)
        for step in self.steps:
            for name in step.inputs:
                readers[name].append(step)
        for name in self.outputs:
            readers[name].append(None)
        return readers

    def producers(self) -> dict[str, Step]:
        return {name: step for step in self.steps for name in step.outputs if name}

    def replace(self, replaced: Mapping[Step, list[Step]]) -> None:
        self.steps = [new for step in self.steps for new in replaced.get(step, [step])]
