"""cltensor and its peers behind one interface."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from types import ModuleType
from typing import Any

import array_api_compat
import numpy as np

import cltensor as ct


@dataclass(frozen=True)
class Library:
    name: str
    version: str
    #: Its array API namespace.
    xp: ModuleType
    upload: Callable[[np.ndarray], Any]
    download: Callable[[Any], np.ndarray]
    #: Waits until the given result has been computed.
    finish: Callable[[Any], object]


def ours() -> Library:
    def finish(result: Any) -> None:
        if type(result) is ct.Tensor:
            ct.evaluate(result)
        else:
            ct.evaluate(*[x for x in leaves(result) if type(x) is ct.Tensor])
        ct.synchronize()

    return Library("cltensor", ct.__version__, ct, ct.asarray, np.asarray, finish)


def peers(device: ct.Device, has_cpu_torch: bool = False) -> list[Library]:
    """PyTorch and CuPy beside an NVIDIA GPU, if they are installed; otherwise NumPy."""
    found = []
    if device.traits.compute_capability and find_spec("torch"):
        import torch

        if torch.cuda.is_available():
            found.append(_torch("cuda"))
    if device.traits.compute_capability and find_spec("cupy"):
        found.append(_cupy())
    if found:
        return found
    numpy = Library("numpy", np.__version__, np, np.array, np.asarray, lambda _: None)
    return [numpy, _torch("cpu")] if has_cpu_torch and find_spec("torch") else [numpy]


def leaves(result: Any) -> list[Any]:
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def _torch(device: str) -> Library:
    import torch

    torch.backends.cuda.matmul.allow_tf32 = False  # Equal accuracy; also PyTorch's default.
    torch.backends.cudnn.allow_tf32 = False
    if device == "cuda":
        torch.set_default_device(device)
    return Library(
        "torch",
        torch.__version__,
        array_api_compat.array_namespace(torch.empty(0)),
        lambda array: torch.from_numpy(array).to(device),
        lambda x: x.detach().resolve_conj().cpu().numpy(),
        (lambda _: torch.cuda.synchronize()) if device == "cuda" else lambda _: None,
    )


def _cupy() -> Library:
    import cupy

    return Library(
        "cupy",
        cupy.__version__,
        array_api_compat.array_namespace(cupy.empty(0)),
        cupy.asarray,
        cupy.asnumpy,
        lambda _: cupy.cuda.runtime.deviceSynchronize(),
    )
