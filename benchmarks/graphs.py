"""all-MiniLM-L6-v2 through `ct.onnx.load`, beside eager PyTorch or, on a CPU, ONNX Runtime.

The model comes from Hugging Face, unless `BENCHMARK_MINILM` names a copy of its ONNX file. PyTorch
runs the `BertModel` of transformers with the same weights, and in float64 is the reference.
"""

import os
from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

import cltensor as ct
from benchmarks.harness import Case, Input, Row, median_seconds

_VOCABULARY = 30522
_SIZES = {
    "hidden_size": 384,
    "intermediate_size": 1536,
    "num_attention_heads": 12,
    "num_hidden_layers": 6,
    "vocab_size": _VOCABULARY,
}


def gpu_cases() -> Iterator[Case]:
    contest = _Contest()
    for batch, length, must in ((64, 128, 1.3), (1, 128, None), (16, 512, None)):
        yield contest.case(batch, length, must)


def cpu_cases() -> Iterator[Case]:
    if find_spec("onnxruntime"):
        contest = _Contest()
        for batch in (1, 8):
            case = contest.case(batch, 128, None)
            case.instead, case.only = {"numpy": contest.run_onnx}, ["numpy"]
            case.rival = ("onnxruntime", contest.onnx_seconds)
            yield case


class _Contest:
    def case(self, batch: int, length: int, must: float | None) -> Case:
        shape = (batch, length)
        # Token numbers, a mask of the tokens to attend to, and sentence numbers.
        inputs = [Input(shape, "int64", *span) for span in ((0, _VOCABULARY), (0, 2), (0, 2))]
        row = Row(f"all-MiniLM-L6-v2 float32, {batch} x {length} tokens", must)
        case = Case(row, "ONNX", self.run, inputs, {"torch": self.run_torch}, ["torch"])
        case.rival = ("torch", self.torch_seconds)
        return case

    @cached_property
    def path(self) -> str:
        if path := os.environ.get("BENCHMARK_MINILM"):
            return path
        from huggingface_hub import hf_hub_download

        return hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")

    @cached_property
    def model(self) -> Any:
        return ct.onnx.load(self.path)

    def run(self, _: Any, *inputs: ct.Tensor) -> ct.Tensor:
        return self.model(*inputs)[0]

    def run_torch(self, _: Any, *inputs: Any) -> Any:
        return self._exact(*inputs).last_hidden_state

    def torch_seconds(self, *inputs: np.ndarray) -> float:
        import torch

        model = self._in_torch(torch.float32)
        tensors = [torch.from_numpy(x).to(model.device) for x in inputs]
        torch.set_default_device(None)  # Having one adds Python to each of PyTorch's calls.
        try:
            with torch.inference_mode():
                return median_seconds(lambda: model(*tensors), lambda _: torch.cuda.synchronize())
        finally:
            torch.set_default_device(model.device)

    def run_onnx(self, _: Any, *inputs: np.ndarray) -> np.ndarray:
        names = [each.name for each in self._session.get_inputs()]
        return self._session.run(None, dict(zip(names, inputs, strict=True)))[0]

    def onnx_seconds(self, *inputs: np.ndarray) -> float:
        seconds = median_seconds(lambda: self.run_onnx(None, *inputs), lambda _: None)
        del self._session  # Its threads spin for a while after a run, and would slow ours.
        return seconds

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        return onnxruntime.InferenceSession(self.path, providers=["CPUExecutionProvider"])

    @cached_property
    def _exact(self) -> Any:
        import torch

        return self._in_torch(torch.float64)

    def _in_torch(self, dtype: Any) -> Any:
        import torch
        from transformers import BertConfig, BertModel

        model = BertModel(BertConfig(**_SIZES), add_pooling_layer=False)
        model.load_state_dict(
            {name: torch.tensor(self._weights[name]) for name in model.state_dict()}
        )
        return model.to(dtype).eval().requires_grad_(False)

    @cached_property
    def _weights(self) -> dict[str, np.ndarray]:
        """By PyTorch's names. The exporter kept them, except for the transposed matrices."""
        import onnx

        graph = onnx.load(self.path).graph
        weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
        matrices = {
            node.output[0]: node.input[1] for node in graph.node if node.op_type == "MatMul"
        }
        for node in graph.node:
            if node.op_type == "Add" and node.input[0] in weights and node.input[1] in matrices:
                bias, product = node.input
                weights[bias.removesuffix("bias") + "weight"] = weights[matrices[product]].T
        return weights
