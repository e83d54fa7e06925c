"""Whole models against ONNX Runtime: the onnx package's light CNNs, and a sentence encoder."""

from math import prod
from pathlib import Path

import numpy as np
import onnx
import pytest
import tokenizers
from huggingface_hub import hf_hub_download
from onnx_support import assert_like_reference, normal, reference

import cltensor as ct

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
QUICK = ["inception_v1", "resnet50", "shufflenet", "squeezenet"]
SLOW = ["bvlc_alexnet", "densenet121", "inception_v2", "vgg19", "zfnet512"]

SENTENCES = [
    "Hello.",
    "A man is playing a guitar on the street.",
    "Someone makes music outdoors with a stringed instrument, and a small crowd stops to listen.",
    "The central bank raised its interest rate by a quarter of a point on Thursday, citing prices "
    "that have risen faster than wages for eleven months, and warned that it may have to do so "
    "again before the end of the year if the cost of imported energy does not fall.",
]


def with_random_weights(name):
    """The model up to its softmax. As shipped, each weight is one number repeated."""
    model = onnx.load(LIGHT / f"light_{name}.onnx")
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    shapes = {key: x.shape for key, x in stored.items() if x.dtype == np.float32}
    shapes |= {
        n.output[0]: stored[n.input[0]] for n in graph.node if n.op_type == "ConstantOfShape"
    }
    nodes = [node for node in graph.node if node.op_type not in ("ConstantOfShape", "Softmax")]
    sources = {node.output[0]: node.input[0] for node in nodes}
    factors = {node.input[at] for node in nodes if len(node.input) == 5 for at in (1, 4)}
    factors |= {sources[node.input[1]] for node in nodes if node.op_type == "Mul"}
    for key, shape in shapes.items():
        if key in factors:  # Scales and variances.
            stored[key] = random.uniform(0.8, 1.2, shape).astype(np.float32)
        else:  # Small biases, and filters that keep the image from fading away.
            inputs = prod(n for n in shape if n > 1) / next((n for n in shape if n > 1), 1)
            spread = (2 / inputs) ** 0.5 if len(shape) > 1 else 0.02
            stored[key] = random.standard_normal(shape, np.float32) * np.float32(spread)
    output = onnx.helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    inputs = [value for value in graph.input if value.name not in stored]
    weights = [onnx.numpy_helper.from_array(x, key) for key, x in stored.items()]
    graph = onnx.helper.make_graph(nodes, name, inputs, [output], weights)
    return onnx.helper.make_model(graph, opset_imports=model.opset_import, ir_version=4)


@pytest.mark.parametrize("name", QUICK + [pytest.param(n, marks=pytest.mark.slow) for n in SLOW])
def test_a_light_model(name):
    model, image = with_random_weights(name), normal(1, 3, 224, 224)
    profile = assert_like_reference(model, image)
    assert profile.uploads == profile.downloads == profile.compilations == 0
    run = reference(model)
    (scores,), (others,) = run(image), run(normal(1, 3, 224, 224, seed=1))
    # Or the comparison would check only the last biases.
    assert np.abs(scores - others).max() > 1e-3 * np.abs(scores).max()


def test_every_light_model_is_listed():
    assert sorted(path.stem[6:] for path in LIGHT.glob("*.onnx")) == sorted(QUICK + SLOW)


def test_minilm_on_sentences_of_different_lengths(device):
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    vocabulary = hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer, to_longest = tokenizers.Tokenizer.from_file(vocabulary), tokenizers.Padding()
    model, run, lengths = ct.onnx.load(path), reference(path), set()
    for batch in [*[[sentence] for sentence in SENTENCES], SENTENCES, SENTENCES[::-1]]:
        encoded = tokenizer.compile().encode_batch(batch, padding=to_longest)
        inputs = [
            np.array([getattr(each, field) for each in encoded])
            for field in ("ids", "attention_mask", "type_ids")
        ]
        (got,), (expected,) = model(*inputs), run(*inputs)
        np.testing.assert_allclose(got.numpy(), expected, rtol=0, atol=1e-4, strict=True)
        lengths.add(got.shape[1])
    assert len(lengths) == len(SENTENCES)
