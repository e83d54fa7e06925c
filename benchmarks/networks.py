"""Whole networks and single convolutions, with random weights and the batch norms folded.

Each peer's model is translated from ours, layer by layer, so both have the same weights. The peak
memory of both sides is printed after each network.
"""

import sys
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

import cltensor as ct
from benchmarks.harness import Case, Input, Row, median_seconds
from cltensor import nn

# (name, layer, (channels in, channels out, kernel size), options, image side), at batch 32
_LAYERS = [
    ("3x3", nn.Conv2d, (128, 128, 3), {"padding": 1}, 56),
    ("3x3, odd channels", nn.Conv2d, (67, 93, 3), {"padding": 1}, 45),
    ("1x1, odd channels", nn.Conv2d, (131, 77, 1), {}, 57),
    ("3x3 of RGB", nn.Conv2d, (3, 64, 3), {"padding": 1}, 224),
    ("3x3 to RGB", nn.Conv2d, (64, 3, 3), {"padding": 1}, 128),
    ("5x5", nn.Conv2d, (48, 128, 5), {"padding": 2}, 35),
    ("7x7, stride 2", nn.Conv2d, (32, 64, 7), {"padding": 3, "stride": 2}, 112),
    ("16x16 patches", nn.Conv2d, (3, 768, 16), {"stride": 16}, 224),
    ("3x3, dilation 6", nn.Conv2d, (256, 256, 3), {"padding": 6, "dilation": 6}, 33),
    ("3x3, 2 groups", nn.Conv2d, (192, 256, 3), {"padding": 1, "groups": 2}, 27),
    ("3x3, 32 groups", nn.Conv2d, (256, 256, 3), {"padding": 1, "groups": 32}, 28),
    ("7x7 depthwise", nn.Conv2d, (96, 96, 7), {"padding": 3, "groups": 96}, 56),
    ("5x5 depthwise, times 2", nn.Conv2d, (72, 144, 5), {"stride": 2, "groups": 72}, 57),
    ("4x4 transposed", nn.ConvTranspose2d, (128, 64, 4), {"padding": 1, "stride": 2}, 32),
]


def gpu_cases() -> Iterator[Case]:
    for name, build, dtype, batch, must in (
        ("ResNet-50", resnet50, "float32", 64, 1.5),
        ("ResNet-50", resnet50, "float32", 1, 1.3),
        ("ResNet-50", resnet50, "float16", 64, 0.8),
        ("MobileNetV2", mobilenet_v2, "float32", 64, 1.5),
    ):
        contest = _Contest(build, dtype)
        row = Row(f"{name} {dtype}, batch {batch}", must)
        yield contest.case(row, "224x224", (batch, 3, 224, 224))
        contest.report_memory(row)
    for name, layer, sizes, options, side in _LAYERS:
        contest = _Contest(partial(layer, *sizes, **options), "float32")
        case = contest.case(Row("single convolutions", None), name, (32, side, side, sizes[0]))
        # Inside a network, a layer's input is channels-last in memory.
        case.prepare = lambda xp, x: xp.permute_dims(x, (0, 3, 1, 2))
        yield case


def cpu_cases() -> Iterator[Case]:
    has_peer = find_spec("onnx") and find_spec("onnxruntime")
    for name, build, must in (("ResNet-50", resnet50, 0.65), ("MobileNetV2", mobilenet_v2, None)):
        contest, row = _Contest(build, "float32"), Row(f"{name} float32, batch 1", must)
        case = contest.case(row, "224x224", (1, 3, 224, 224))
        if has_peer:
            # ONNX Runtime has no float64 convolution, so its float32 result is the reference.
            case.instead = {"cltensor": contest.run, "numpy": contest.run_onnx}
            case.only, case.rival = ["numpy"], ("onnxruntime", contest.onnx_seconds)
        yield case
        contest.report_memory(row)


class Residual(nn.Module):
    def __init__(self, body: nn.Module, shortcut: nn.Module) -> None:
        self.body, self.shortcut = body, shortcut

    def forward(self, x: ct.Tensor) -> ct.Tensor:
        return self.shortcut(x) + self.body(x)


def resnet50() -> nn.Module:
    model = nn.Sequential(_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    channels = 64
    for width, blocks, first_stride in ((64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)):
        for stride in [first_stride] + [1] * (blocks - 1):
            body = nn.Sequential(_convolution(channels, width, 1), nn.ReLU())
            body.extend([_convolution(width, width, 3, stride), nn.ReLU()])
            body.append(_convolution(width, 4 * width, 1))
            is_same = channels == 4 * width
            shortcut = nn.Sequential() if is_same else _convolution(channels, 4 * width, 1, stride)
            model.extend([Residual(body, shortcut), nn.ReLU()])
            channels = 4 * width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)])


def mobilenet_v2() -> nn.Module:
    model = nn.Sequential(_convolution(3, 32, 3, 2), nn.ReLU6())
    channels = 32
    stages = ((16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1))
    for outputs, blocks, first_stride in stages:
        for stride in [first_stride] + [1] * (blocks - 1):
            body, hidden = nn.Sequential(), channels
            if outputs > 16:
                hidden = 6 * channels
                body.extend([_convolution(channels, hidden, 1), nn.ReLU6()])
            body.extend([_convolution(hidden, hidden, 3, stride, hidden), nn.ReLU6()])
            body.append(_convolution(hidden, outputs, 1))
            model.append(Residual(body, nn.Sequential()) if channels == outputs else body)
            channels = outputs
    model.extend([_convolution(channels, 1280, 1), nn.ReLU6()])
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(1280, 1000)])


def _convolution(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> Any:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups)
    layer.weight *= 2  # Or the image would fade away, and only the biases would be checked.
    return layer


class _Contest:
    """One model, prepared on each side by its first call."""

    def __init__(self, build: Callable[[], nn.Module], dtype: str) -> None:
        self._build, self._dtype = build, np.dtype(dtype)
        self._compiled: Any = None
        self._replay: Any = None
        #: By library, the most bytes in use at once beyond the weights and the input.
        self._peaks: dict[str, int] = {}

    @cached_property
    def model(self) -> nn.Module:
        nn.manual_seed(0)
        return self._build().eval().to(self._dtype)

    def case(self, row: Row, name: str, shape: tuple[int, ...]) -> Case:
        inputs = [Input(shape, self._dtype.name)]
        return Case(row, name, self.run, inputs, {"torch": self.run_torch}, ["torch"])

    def run(self, _: Any, x: ct.Tensor) -> ct.Tensor:
        if self._compiled is None:
            self._compiled = ct.compile(self.model)
            before = ct.memory_stats().active
            self._compiled(x)
            ct.memory_stats(reset_peak=True)
            ct.evaluate(self._compiled(x))
            after = ct.memory_stats()
            self._peaks["cltensor"] = after.peak - after.active
            self._peaks["our prepared weights, besides,"] = after.active - before
        return self._compiled(x)

    def run_torch(self, _: Any, x: Any) -> Any:
        import torch

        if x.dtype == torch.float64:  # The reference.
            torch.backends.cudnn.benchmark = False
            return _in_torch(self.model, x, torch.contiguous_format)(x)
        if self._replay is None:
            torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, False
            graphs = [
                _cuda_graph(_in_torch(self.model, x, order), x.contiguous(memory_format=order))
                for order in (torch.contiguous_format, torch.channels_last)
            ]
            self._replay, self._peaks["torch"] = min(
                graphs,
                key=lambda graph: median_seconds(graph[0], lambda _: torch.cuda.synchronize()),
            )
        return self._replay()

    def run_onnx(self, _: Any, x: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"input": x.astype(np.float32, copy=False)})[0]

    def onnx_seconds(self, x: np.ndarray) -> float:
        seconds = median_seconds(lambda: self.run_onnx(None, x), lambda _: None)
        del self._session  # Its threads spin for a while after a run, and would slow ours.
        return seconds

    @cached_property
    def _session(self) -> Any:
        import onnxruntime

        return onnxruntime.InferenceSession(
            _in_onnx(self.model), providers=["CPUExecutionProvider"]
        )

    def report_memory(self, row: Row) -> None:
        if self._peaks:
            weights = sum(p.size for p in self.model.parameters()) * self._dtype.itemsize
            peaks = ", ".join(f"{name} {peak / 1e6:.0f} MB" for name, peak in self._peaks.items())
            print(
                f"{row.name}: peak memory beyond the input and {weights / 1e6:.0f} MB of weights: "
                f"{peaks}",
                file=sys.stderr,
            )


def _cuda_graph(function: Callable[[Any], Any], x: Any) -> tuple[Callable[[], Any], int]:
    """A replay of `function(x)`, and its peak bytes."""
    import torch

    function(x)  # cuDNN tries its algorithms, which it cannot do during a capture.
    torch.cuda.synchronize()
    before, graph = torch.cuda.memory_allocated(), torch.cuda.CUDAGraph()
    torch.cuda.reset_peak_memory_stats()
    with torch.cuda.graph(graph):
        result = function(x)

    def replay(_keep_alive: Any = (function, x)) -> Any:
        graph.replay()
        return result

    return replay, torch.cuda.max_memory_allocated() - before


def _in_torch(module: nn.Module, like: Any, order: Any) -> Callable[[Any], Any]:
    """`module` as torchvision would run it, on the device and in the dtype of `like`."""
    import torch
    from torch.nn import functional

    parts = [_in_torch(child, like, order) for child in module.children()]
    tensors = [] if parts else [torch.from_numpy(p.numpy()).to(like) for p in module.parameters()]

    def in_turn(x: Any) -> Any:
        for part in parts:
            x = part(x)
        return x

    match module:
        case nn.Sequential():
            return in_turn
        case Residual():
            return lambda x: parts[0](x).add_(parts[1](x))
        case nn.Conv2d() | nn.ConvTranspose2d():
            return partial(
                functional.conv2d if type(module) is nn.Conv2d else functional.conv_transpose2d,
                weight=tensors[0].contiguous(memory_format=order),
                bias=tensors[1],
                **{n: getattr(module, n) for n in ("stride", "padding", "dilation", "groups")},
            )
        case nn.Linear():
            return lambda x: functional.linear(x, *tensors)
    return {
        nn.ReLU: torch.nn.ReLU(inplace=True),
        nn.ReLU6: torch.nn.ReLU6(inplace=True),
        nn.MaxPool2d: torch.nn.MaxPool2d(3, 2, 1),
        nn.AdaptiveAvgPool2d: torch.nn.AdaptiveAvgPool2d(1),
        nn.Flatten: torch.nn.Flatten(),
    }[type(module)]


def _in_onnx(model: nn.Module) -> bytes:
    from onnx import TensorProto, helper, numpy_helper

    nodes, constants = [], []

    def add(operator: str, *operands: Any, **attributes: Any) -> str:
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                constants.append(numpy_helper.from_array(np.asarray(operand), f"c{len(constants)}"))
            names.append(operand if isinstance(operand, str) else constants[-1].name)
        nodes.append(helper.make_node(operator, names, [f"n{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def translate(module: Any, x: str) -> str:
        match module:
            case nn.Sequential():
                for child in module:
                    x = translate(child, x)
                return x
            case Residual():
                return add("Add", translate(module.body, x), translate(module.shortcut, x))
            case nn.Conv2d() | nn.MaxPool2d():
                window = {"strides": [module.stride] * 2, "pads": [module.padding] * 4}
                if isinstance(module, nn.MaxPool2d):
                    return add("MaxPool", x, kernel_shape=[module.kernel_size] * 2, **window)
                return add("Conv", x, module.weight, module.bias, group=module.groups, **window)
            case nn.Linear():
                return add("Gemm", x, module.weight, module.bias, transB=1)
            case nn.ReLU6():
                return add("Clip", x, np.float32(0), np.float32(6))
        plain = {nn.ReLU: "Relu", nn.AdaptiveAvgPool2d: "GlobalAveragePool", nn.Flatten: "Flatten"}
        return add(plain[type(module)], x)

    output = translate(model, "input")
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, (1, 3, 224, 224))],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)],
        constants,
    )
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
