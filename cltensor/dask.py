"""Tensors as the chunks of Dask arrays. Importing this module registers them with Dask.

It adds the array backend "cltensor", and `local_cluster` gives each device a worker process.
"""
# Much of Dask has no annotations.
# mypy: allow-untyped-calls

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import dask.array as da
import numpy as np
from dask import config
from dask.array import backends, dispatch
from dask.sizeof import sizeof
from dask.tokenize import normalize_token

from cltensor._api.creation import asarray, empty
from cltensor._core.shapes import ShapeLike
from cltensor._runtime import selection
from cltensor._runtime.selection import DeviceLike
from cltensor._tensor import Tensor
from cltensor.random import Generator

if TYPE_CHECKING:
    from distributed import LocalCluster, Nanny

__all__ = ["local_cluster"]


def local_cluster(devices: Sequence[DeviceLike] | None = None, **options: Any) -> "LocalCluster":
    """A `distributed.LocalCluster` with one worker process for each of `devices`.

    They default to every GPU or, without one, to the default device. A device may be named twice.
    Worker `n` has `devices[n]` as its default device, also after a restart. `options` go to
    `LocalCluster`, where a worker now has one thread and there is no dashboard unless they say so.
    """
    from distributed import LocalCluster

    if devices is None:
        gpus = [device for device in selection.devices() if device.traits.kind == "gpu"]
        devices = gpus or [selection.resolve_device(None)]
    if isinstance(devices, str) or not isinstance(devices, Sequence) or not devices:
        raise ValueError(f"devices must be a list with one for each worker, not {devices!r}")
    indices = [selection.resolve_device(device).index for device in devices]
    defaults: dict[str, Any] = {"n_workers": len(indices), "threads_per_worker": 1}
    if options.get("dashboard_address") is None:
        # Even with no dashboard a scheduler serves HTTP, by default on a port that may be taken.
        quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
        options["scheduler_kwargs"] = quiet | (options.get("scheduler_kwargs") or {})
    return LocalCluster(
        processes=True, worker_class=_start_worker, device_indices=indices, **defaults | options
    )


def _start_worker(
    scheduler: str,
    *,
    device_indices: list[int],
    name: int,
    env: dict[str, str] | None = None,
    preload: str | Sequence[str] | None = None,
    **options: Any,
) -> "Nanny":
    from distributed import Nanny

    preload = config.get("distributed.worker.preload") if preload is None else preload
    return Nanny(
        scheduler,
        name=name,
        env={**(env or {}), "CLTENSOR_DEVICE": str(device_indices[name % len(device_indices)])},
        preload=[__name__, *([preload] if isinstance(preload, str) else preload)],
        **options,
    )


def dask_setup(worker: object) -> None:
    """What Dask calls in a worker that preloads this module."""
    # A worker imports the user's script, which may make tensors, before it gets its variables.
    selection.forget_process_defaults()


def _on_device(function: Callable[..., da.Array], keyword: str) -> Any:
    """One of Dask's creation functions, with chunks that are made on the device of their task."""

    def create(*args: Any, **kwargs: Any) -> da.Array:
        if kwargs.get(keyword) is None:
            kwargs[keyword] = empty((0,))
        with config.set({"array.backend": "numpy"}):
            return function(*args, **kwargs)

    return staticmethod(create)


class _Seeds(np.random.Philox):
    """Dask gives a chunk's bit generator to `random.default_rng` of the package that defines it."""


class _RandomState(Generator):
    """The older names of the methods, by which `dask.array.random`'s own functions call them."""

    random_sample = Generator.random

    def randint(self, low: Any, high: Any, size: ShapeLike, dtype: Any) -> Tensor:
        return self.integers(low, high, size, dtype)


class _Backend(backends.ArrayBackendEntrypoint):
    """Serves `x.to_backend("cltensor")`, and `dask.config.set({"array.backend": "cltensor"})`."""

    ones = _on_device(da.ones, "meta")
    zeros = _on_device(da.zeros, "meta")
    empty = _on_device(da.empty, "meta")
    full = _on_device(da.full, "meta")
    arange = _on_device(da.arange, "like")
    default_bit_generator = _Seeds
    RandomState = _RandomState

    @classmethod
    def to_backend_dispatch(cls) -> Callable[..., Tensor]:
        return asarray

    @classmethod
    def to_backend(cls, data: da.Array, **kwargs: Any) -> da.Array:
        return data if type(data._meta) is Tensor else data.map_blocks(asarray, **kwargs)


def _token(x: Tensor) -> object:
    """What names `x` in a graph. Dask's own way, by pickling, would copy it four times."""
    # Dask asks often about the empty and 0-d tensors that describe its arrays.
    values = None if not x.size else repr(x.item()) if x.size == 1 else normalize_token(x.numpy())
    return "cltensor", x.device.index, x.dtype.name, x.shape, values


da.register_chunk_type(Tensor)
backends.array_creation_dispatch.register_backend("cltensor", _Backend())
dispatch.to_numpy_dispatch.register(Tensor, Tensor.numpy)
dispatch.percentile_lookup.register(Tensor, backends.percentile)
normalize_token.register(Tensor, _token)
sizeof.register(Tensor, lambda x: x.nbytes)
