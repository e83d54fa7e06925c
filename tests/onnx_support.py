"""Small ONNX models from text, and ONNX Runtime as the reference."""

import numpy as np
import onnx
import onnxruntime

import cltensor as ct


def parse(text, opset=18, functions="", **weights):
    """A model from a graph in ONNX's text syntax, with `weights` as its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "my": 1]>'
    model = onnx.parser.parse_model(f"{header} graph {text} {functions}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def reference(model):
    """ONNX Runtime as a function from the inputs, by position, to a list of the outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def assert_like_reference(model, *inputs, tolerance=1e-5):
    """Both the traced call and its replay, relative to each output's largest element.

    Returns the profile of a further replay.
    """
    expected, loaded = reference(model)(*inputs), ct.onnx.load(model)
    for _ in range(2):
        for got, wanted in zip(loaded(*inputs), expected, strict=True):
            is_real = wanted.dtype.kind == "f"
            bound = tolerance * np.abs(wanted[np.isfinite(wanted)]).max(initial=0) if is_real else 0
            np.testing.assert_allclose(got.numpy(), wanted, rtol=0, atol=bound, strict=True)
    tensors = [ct.asarray(x) for x in inputs]
    with ct.profile() as profile:
        ct.evaluate(*loaded(*tensors))
    return profile
