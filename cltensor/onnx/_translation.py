"""Checks a model against the operator specifications and the lowerings, and makes it a `Graph`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, SupportsInt, cast

import onnx
import onnx.inliner
from onnx.checker import ValidationError

from cltensor._core.dtypes import DOUBLE_PRECISION, DType
from cltensor._runtime.device import Device
from cltensor.onnx._custom import custom_lowering
from cltensor.onnx._files import StoredTensor, read_array
from cltensor.onnx._graph import Graph, ModelError, Step, TensorType
from cltensor.onnx._operators import FIRST_OPSET, LAST_OPSET, find_lowering
from cltensor.onnx._operators.registry import Lowering

CustomOperators = Mapping[str, Callable[..., Any]]

_DTYPE_NAMES = (
    "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE COMPLEX64 "
    "COMPLEX128"
)
_DTYPES = {
    code: onnx.helper.tensor_dtype_to_np_dtype(code)
    for code in map(onnx.TensorProto.DataType.Value, _DTYPE_NAMES.split())
}
_MOST_PLACES_NAMED = 3


def translate(
    model: onnx.ModelProto, folder: Path | None, device: Device, custom: CustomOperators
) -> Graph:
    """Raises one `ModelError` for everything in the model that cannot run."""
    return _Translator(_inlined(model, custom), folder, device, custom).graph()


class _Translator:
    def __init__(
        self, model: onnx.ModelProto, folder: Path | None, device: Device, custom: CustomOperators
    ) -> None:
        self._graph, self._folder, self._device, self._custom = model.graph, folder, device, custom
        self._opset = max([o.version for o in model.opset_import if _is_standard(o)], default=0)
        #: For each problem, the nodes or values that have it.
        self._problems: dict[str, list[str]] = {}
        self._place = ""

    def graph(self) -> Graph:
        graph = self._graph
        if self._opset > onnx.defs.onnx_opset_version():
            raise ModelError(
                f"the model uses opset {self._opset}, but onnx {onnx.__version__} knows only "
                f"opsets up to {onnx.defs.onnx_opset_version()}: pip install --upgrade onnx"
            )
        stored: dict[str, StoredTensor] = {tensor.name: tensor for tensor in graph.initializer}
        stored |= {tensor.values.name: tensor for tensor in graph.sparse_initializer}
        constants = {}
        for name, tensor in stored.items():
            self._place = f"initializer {name!r}"
            constants[name] = self._array(tensor)
        inputs = [value for value in graph.input if value.name not in constants]
        types = {value.name: _declared(value) for value in graph.value_info}
        for role, values in (("input", inputs), ("output", graph.output)):
            for value in values:
                self._place = f"{role} {value.name!r}"
                types[value.name] = self._interface(value)

        defined = {"", *constants, *[value.name for value in inputs]}
        steps = []
        for number, node in enumerate(graph.node):
            self._place = f"node {node.name or number!r}"
            for name in [name for name in node.input if name not in defined]:
                self._report(f"the value {name!r} is read before anything computes it")
            for name in defined.intersection(node.output) - {""}:
                self._report(f"the value {name!r} is defined twice")
            defined.update(node.output)
            if step := self._step(node):
                steps.append(step)
        outputs = [value.name for value in graph.output]
        for name in [name for name in outputs if not name or name not in defined]:
            self._place = f"output {name!r}"
            self._report("nothing computes it")
        if self._problems:
            raise ModelError(self._summary())
        return Graph([value.name for value in inputs], outputs, steps, constants, types)

    def _step(self, node: onnx.NodeProto) -> Step | None:
        inputs, outputs = _without_trailing_gaps(node.input), _without_trailing_gaps(node.output)
        label = f"{self._place} ({node.op_type})"
        if function := _custom_function(node.domain, node.op_type, self._custom):
            given = {each.name: self._attribute(each) for each in node.attribute}
            return Step(custom_lowering(function), inputs, outputs, {"attributes": given}, label)
        if not (found := self._standard(node)):
            return None
        schema, lowering = found
        if not schema.min_input <= len(inputs) <= schema.max_input:
            self._report(f"{node.op_type} cannot have {len(inputs)} inputs")
        if not 1 <= len(outputs) <= schema.max_output:
            self._report(f"{node.op_type} cannot have {len(outputs)} outputs")
        for at in [at for at, name in enumerate(inputs[: schema.max_input]) if not name]:
            formal = schema.inputs[min(at, len(schema.inputs) - 1)]
            if formal.option != onnx.defs.OpSchema.FormalParameterOption.Optional:
                self._report(f"{node.op_type} needs the input {formal.name}")
        return Step(lowering, inputs, outputs, self._attributes(node, schema, lowering), label)

    def _standard(self, node: onnx.NodeProto) -> tuple[onnx.defs.OpSchema, Lowering] | None:
        name = node.op_type
        if not _is_standard(node) or not find_lowering(name, LAST_OPSET):
            qualified = name if _is_standard(node) else f"{node.domain}.{name}"
            self._report(f"the operator {qualified} is not supported: add it to custom_ops")
        elif not onnx.defs.has(name, self._opset):
            self._report(f"opset {self._opset} has no operator {name}")
        elif (schema := onnx.defs.get_schema(name, self._opset)).since_version > LAST_OPSET:
            self._report(f"{name} changed after opset {LAST_OPSET}, the newest that is supported")
        elif schema.since_version < _first_version(name):
            self._report(
                f"{name} of opset {self._opset} is not supported: bring the model to opset "
                f"{FIRST_OPSET} or later with onnx.version_converter"
            )
        elif lowering := find_lowering(name, self._opset):
            return schema, lowering
        return None

    def _attributes(
        self, node: onnx.NodeProto, schema: onnx.defs.OpSchema, lowering: Lowering
    ) -> dict[str, Any]:
        """The node's attributes, and the defaults that its opset gives the others."""
        declared = schema.attributes
        given = {name: a.default_value for name, a in declared.items() if a.default_value.type}
        given |= {attribute.name: attribute for attribute in node.attribute}
        for name in sorted({n for n, a in declared.items() if a.required} - given.keys()):
            self._report(f"{node.op_type} needs the attribute {name}")
        values = {}
        for name, attribute in given.items():
            subject = f"{node.op_type}'s attribute {name}"
            if name not in declared or name not in lowering.parameters:
                self._report(f"{subject} is not supported in opset {self._opset}")
            elif attribute.type != (code := int(cast(SupportsInt, declared[name].type))):
                self._report(f"{subject} must be of type {attribute.AttributeType.Name(code)}")
            else:
                value = values[name] = self._attribute(attribute)
                if name in lowering.dtype_parameters:
                    values[name] = self._dtype(value)
                elif (choices := lowering.choices.get(name)) and value not in choices:
                    allowed = ", ".join(map(repr, choices))
                    self._report(f"{subject}={value!r} is not supported, only {allowed}")
        return values

    def _attribute(self, attribute: onnx.AttributeProto) -> Any:
        def converted(value: Any) -> Any:
            if isinstance(value, list):
                return [converted(item) for item in value]
            if isinstance(value, bytes):
                return value.decode(errors="surrogateescape")
            return self._array(value) if isinstance(value, StoredTensor) else value

        return converted(onnx.helper.get_attribute_value(attribute))

    def _array(self, tensor: StoredTensor) -> Any:
        dense = tensor if isinstance(tensor, onnx.TensorProto) else tensor.values
        return None if self._dtype(dense.data_type) is None else read_array(tensor, self._folder)

    def _interface(self, value: onnx.ValueInfoProto) -> TensorType:
        kind, declared = value.type.WhichOneof("value"), _declared(value)
        if kind not in ("tensor_type", None):
            self._report(f"a {kind.removesuffix('_type')} is not supported, only a tensor")
        elif code := value.type.tensor_type.elem_type:
            is_double = self._dtype(code) in DOUBLE_PRECISION
            if is_double and not self._device.traits.has_float64:
                self._report(f"{self._device} has no {declared.dtype}")
        return declared

    def _dtype(self, code: int) -> DType | None:
        if code not in _DTYPES:
            names = {number: name for name, number in onnx.TensorProto.DataType.items()}
            self._report(f"the dtype {str(names.get(code, code)).lower()} is not supported")
        return _DTYPES.get(code)

    def _report(self, problem: str) -> None:
        self._problems.setdefault(problem, []).append(self._place)

    def _summary(self) -> str:
        lines = ["this model cannot run:"]
        for problem, places in self._problems.items():
            others = len(places) - _MOST_PLACES_NAMED
            more = f" and {others} more" if others > 0 else ""
            lines.append(f"  {problem} ({', '.join(places[:_MOST_PLACES_NAMED])}{more})")
        return "\n".join(lines)


def _inlined(model: onnx.ModelProto, custom: CustomOperators) -> onnx.ModelProto:
    """`model` with the bodies of its functions in place of the calls, unless they are custom."""
    names = [(function.domain, function.name) for function in model.functions]
    inlined = [name for name in names if not _custom_function(*name, custom)]
    try:
        return onnx.inliner.inline_selected_functions(model, inlined) if inlined else model
    except (RuntimeError, ValidationError) as error:
        raise ModelError(f"the model's functions cannot be inlined: {error}") from None


def _custom_function(domain: str, name: str, custom: CustomOperators) -> Callable[..., Any] | None:
    return custom.get(f"{domain}.{name}") or custom.get(name)


def _is_standard(item: onnx.NodeProto | onnx.OperatorSetIdProto) -> bool:
    return item.domain in ("", "ai.onnx")


def _first_version(name: str) -> int:
    """The version of an operator that the first supported opset has, which older ones may share."""
    is_old = onnx.defs.has(name, FIRST_OPSET)
    return onnx.defs.get_schema(name, FIRST_OPSET).since_version if is_old else FIRST_OPSET


def _declared(value: onnx.ValueInfoProto) -> TensorType:
    def length(dimension: onnx.TensorShapeProto.Dimension) -> int | str | None:
        is_fixed = dimension.HasField("dim_value") and dimension.dim_value >= 0
        return dimension.dim_value if is_fixed else dimension.dim_param or None

    tensor = value.type.tensor_type
    shape = tuple(map(length, tensor.shape.dim)) if tensor.HasField("shape") else None
    return TensorType(_DTYPES.get(tensor.elem_type), shape)


def _without_trailing_gaps(names: Any) -> list[str]:
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept
