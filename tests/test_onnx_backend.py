"""The onnx package's own node tests: every case whose operators and dtypes are supported."""

import re
import warnings
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests
from support import DEVICE, DTYPES

import cltensor as ct

with warnings.catch_warnings():
    warnings.simplefilter("ignore")  # Making the cases overflows on purpose.
    ALL_CASES = load_model_tests(kind="node")

OPERATORS = set(ct.onnx.supported_operators())
CODES = {onnx.helper.np_dtype_to_tensor_dtype(dtype) for dtype in DTYPES}


def dtype_codes(graph):
    """Zero for a value that is not a tensor."""
    yield from (value.type.tensor_type.elem_type for value in (*graph.input, *graph.output))
    yield from (tensor.data_type for tensor in graph.initializer)
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        if attribute.name in ("to", "dtype", "softmax_precision"):
            yield attribute.i
        elif attribute.HasField("t"):
            yield attribute.t.data_type


def is_listed(case):
    graph = case.model.graph
    has_operators = all(not node.domain and node.op_type in OPERATORS for node in graph.node)
    return has_operators and CODES.issuperset(dtype_codes(graph))


CASES = {case.name: case for case in ALL_CASES if is_listed(case)}


def as_array(x):
    return onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)


@pytest.mark.parametrize("name", CASES)
def test_a_node_case(name):
    case = CASES[name]
    model = ct.onnx.load(case.model)
    for inputs, outputs in case.data_sets * 2:  # The second call is a replay.
        for got, expected in zip(model(*map(as_array, inputs)), outputs, strict=True):
            np.testing.assert_allclose(
                got.numpy(), as_array(expected), rtol=case.rtol, atol=case.atol, strict=True
            )


def test_every_other_case_is_refused_when_it_is_loaded():
    for case in ALL_CASES:
        if case.name not in CASES and DEVICE.traits.has_float64:
            with pytest.raises(ct.onnx.ModelError, match="is not supported"):
                ct.onnx.load(case.model)


def test_the_manual_lists_the_operators_and_counts_the_cases():
    page = (Path(__file__).parent.parent / "docs" / "onnx.md").read_text("utf-8")
    table = page.partition("## Operators")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| [^|]+ \| (.*) \|$", table, re.M)[1:]
    assert sorted(", ".join(rows).split(", ")) == sorted(OPERATORS)
    counted = re.search(r"([\d,]+) of the ([\d,]+) node tests of onnx (\S+) ", page)
    if counted[3] == onnx.__version__ and DEVICE.traits.has_float64:
        assert counted.groups()[:2] == (f"{len(CASES):,}", f"{len(ALL_CASES):,}")
