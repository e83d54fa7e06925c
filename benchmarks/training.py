"""Whole training steps: forward, loss, backward and SGD with momentum, beside eager PyTorch.

Both sides start from the same weights, and our first gradients are checked against
PyTorch's in float64. PyTorch has TF32 off, except in the row that says otherwise.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np

import cltensor as ct
from benchmarks.harness import Case, Input, Row, median_seconds
from benchmarks.networks import Residual
from cltensor import nn

_SETTINGS = {"lr": 0.01, "momentum": 0.9}


def gpu_cases() -> Iterator[Case]:
    contest = _Contest(64, 224)
    yield contest.case("ResNet-18 training step, float32, batch 64", 0.8)
    yield contest.case("The same step, not compiled", None, is_compiled=False)
    yield contest.case("The same step, against PyTorch's default TF32", None, has_tf32=True)
    yield _Contest(50, 100).case("ResNet-18 training step, float32, batch 50 at 100x100", None)


def cpu_cases() -> Iterator[Case]:
    if find_spec("torchvision"):
        yield _Contest(4, 224).case("ResNet-18 training step, float32, batch 4", None)


def resnet18() -> nn.Module:
    """With its tensors in the order of torchvision's."""

    def unit(inputs: int, outputs: int, size: int, stride: int) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
        return [convolution, nn.BatchNorm2d(outputs)]

    model = nn.Sequential(*unit(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1))
    channels = 64
    for width in (64, 64, 128, 128, 256, 256, 512, 512):
        stride = width // channels
        body = nn.Sequential(*unit(channels, width, 3, stride), nn.ReLU())
        body.extend(unit(width, width, 3, 1))
        shortcut = nn.Sequential(*(unit(channels, width, 1, stride) if stride > 1 else ()))
        model.extend([Residual(body, shortcut), nn.ReLU()])
        channels = width
    return model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 1000)])


class _Contest:
    def __init__(self, batch: int, side: int) -> None:
        self._shape = (batch, 3, side, side)
        self._labels = np.random.default_rng(0).integers(1000, size=batch)

    def case(
        self, name: str, must: float | None, is_compiled: bool = True, has_tf32: bool = False
    ) -> Case:
        def run(_: Any, x: ct.Tensor) -> ct.Tensor:
            return self.steps[is_compiled](x)

        def rival(x: np.ndarray) -> float:
            self._check(x)
            return self._torch_seconds(x, has_tf32)

        inputs, size = [Input(self._shape)], "x".join(map(str, self._shape[2:]))
        return Case(Row(name, must), size, run, inputs, only=[], rival=("torch", rival))

    @cached_property
    def model(self) -> nn.Module:
        nn.manual_seed(0)
        return resnet18().to(ct.float32)

    @cached_property
    def gradients(self) -> Callable[[ct.Tensor], Any]:
        model, labels = self.model, ct.asarray(self._labels)
        return nn.value_and_grad(model, lambda x: nn.functional.cross_entropy(model(x), labels))

    @cached_property
    def steps(self) -> tuple[Callable[[ct.Tensor], ct.Tensor], ...]:
        optimizer, gradients = ct.optim.SGD(self.model, **_SETTINGS), self.gradients

        def step(x: ct.Tensor) -> ct.Tensor:
            loss, found = gradients(x)
            optimizer.step(found)
            return loss

        return step, ct.compile(step)

    def _in_torch(self, x: np.ndarray, dtype: Any, order: Any) -> tuple[Any, Callable[[], Any]]:
        """Torchvision's model with our present weights, and a function for its loss."""
        import torch
        import torchvision

        device = "cuda" if torch.cuda.is_available() else "cpu"
        model = torchvision.models.resnet18()
        pairs = zip(model.state_dict(), self.model.state_dict().values(), strict=True)
        model.load_state_dict({key: torch.from_numpy(value.numpy()) for key, value in pairs})
        model.to(device, dtype, memory_format=order)
        images = torch.from_numpy(x).to(device, dtype, memory_format=order)
        labels = torch.from_numpy(self._labels).to(device)
        return model, lambda: torch.nn.functional.cross_entropy(model(images), labels)

    def _check(self, x: np.ndarray) -> None:
        """Our gradients must be about as near to float64's as PyTorch's float32 ones are."""
        import torch

        if "steps" in vars(self):
            return
        torch.backends.cudnn.benchmark = torch.backends.cudnn.allow_tf32 = False
        found = []
        for dtype in (torch.float64, torch.float32):
            model, loss = self._in_torch(x, dtype, torch.contiguous_format)
            parts = torch.autograd.grad(loss(), list(model.parameters()))
            found.append(np.concatenate([part.cpu().numpy().ravel() for part in parts]))
        parts = self.gradients(ct.asarray(x))[1].values()
        exact, theirs, ours = *found, np.concatenate([part.numpy().ravel() for part in parts])
        errors = [np.linalg.norm(each - exact) / np.linalg.norm(exact) for each in (ours, theirs)]
        print(f"gradient error: ours {errors[0]:.2g}, PyTorch's {errors[1]:.2g}")
        if not errors[0] <= 4 * errors[1]:
            raise AssertionError(f"the gradients are wrong by {errors[0]:.2g}")

    def _torch_seconds(self, x: np.ndarray, has_tf32: bool) -> float:
        import torch

        torch.backends.cudnn.benchmark, torch.backends.cudnn.allow_tf32 = True, has_tf32

        def seconds(order: Any) -> float:
            model, loss = self._in_torch(x, torch.float32, order)
            optimizer = torch.optim.SGD(model.parameters(), **_SETTINGS)

            def step() -> None:
                optimizer.zero_grad()
                loss().backward()
                optimizer.step()

            return median_seconds(
                step, lambda _: torch.cuda.is_available() and torch.cuda.synchronize()
            )

        return min(map(seconds, (torch.contiguous_format, torch.channels_last)))
