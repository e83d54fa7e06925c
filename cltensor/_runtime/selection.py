"""Which device, and which real dtype, a new tensor gets when the caller names none."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any, TypeAlias

from cltensor._core.dtypes import DOUBLE_PRECISION, DType, canonical, float32, float64
from cltensor._runtime import drivers, lifetime
from cltensor._runtime.device import Device, lock
from cltensor._runtime.errors import DeviceError
from cltensor._runtime.programs import build_kernel

DeviceLike: TypeAlias = Device | str | int

#: The devices found so far: empty until something asks for one.
known_devices: list[Device] = []
lifetime.watch(known_devices)

_device: ContextVar[Device | None] = ContextVar("default_device", default=None)
_real: ContextVar[DType | None] = ContextVar("default_dtype", default=None)


def devices() -> list[Device]:
    """Every OpenCL device, best first: discrete GPUs, integrated GPUs, then CPUs."""
    with lock:
        if not known_devices:
            known_devices.extend(Device(d, index) for index, d in enumerate(drivers.find_devices()))
        return list(known_devices)


def resolve_device(device: DeviceLike | None) -> Device:
    """The device that "gpu", "cpu", an index or part of a name picks; the default for `None`."""
    if device is None:
        return _device.get() or _process_default_device()
    return device if isinstance(device, Device) else _first_working(device)


@contextmanager
def default_device(device: DeviceLike) -> Iterator[Device]:
    """Within this block, put new tensors on `device`: a `Device`, "gpu", "cpu", an index or part
    of a name. Outside any block, `CLTENSOR_DEVICE` chooses in the same way."""
    chosen = resolve_device(device)
    token = _device.set(chosen)
    try:
        yield chosen
    finally:
        _device.reset(token)


@contextmanager
def default_dtype(dtype: Any) -> Iterator[None]:
    """Within this block, Python floats and promotions give `dtype`: float32 or float64.

    Outside any block, `CLTENSOR_DEFAULT_DTYPE` chooses in the same way.
    """
    token = _real.set(_check_default_real(dtype))
    try:
        yield
    finally:
        _real.reset(token)


def chosen_defaults() -> tuple[Device | None, DType | None]:
    """What the enclosing `default_device` and `default_dtype` blocks have set."""
    return _device.get(), _real.get()


def forget_process_defaults() -> None:
    """Read `CLTENSOR_DEVICE` and `CLTENSOR_DEFAULT_DTYPE` again when they are next needed."""
    _process_default_device.cache_clear()
    _process_default_real.cache_clear()


def default_real(device: Device) -> DType:
    if not device.traits.has_float64:
        return float32
    chosen = _real.get()
    return _process_default_real() if chosen is None else chosen


def check_dtype(dtype: Any, device: Device) -> DType:
    """The canonical form of `dtype`, which `device` must be able to compute with."""
    checked = canonical(dtype)
    if not device.traits.has_float64 and checked in DOUBLE_PRECISION:
        single = "float32" if checked == float64 else "complex64"
        raise TypeError(f"{device} has no {checked}: pass dtype=cltensor.{single}")
    return checked


def _check_default_real(dtype: Any) -> DType:
    if dtype not in (float32, float64):
        raise ValueError(f"the default dtype must be float32 or float64, not {dtype!r}")
    return canonical(dtype)


@cache
def _process_default_real() -> DType:
    return _check_default_real(os.environ.get("CLTENSOR_DEFAULT_DTYPE") or float64)


@cache
def _process_default_device() -> Device:
    return _first_working(os.environ.get("CLTENSOR_DEVICE", ""))


@cache
def _first_working(choice: str | int) -> Device:
    available = devices()
    if not available:
        raise DeviceError(f"no OpenCL device was found. {drivers.installation_advice()}")
    *preferred, last = _matching(str(choice).strip().lower(), available)
    for device in preferred:
        try:  # Some drivers list a device that they cannot open, or compile for.
            build_kernel(device, "kernel void probe(global int *x) { *x = 0; }", "probe")
        except DeviceError:
            continue
        return device
    return last


def _matching(choice: str, available: list[Device]) -> list[Device]:
    if choice in ("cpu", "gpu"):
        matches = [d for d in available if d.traits.kind == choice]
    elif choice.isdecimal() and int(choice) < len(available):
        matches = [available[int(choice)]]
    else:
        matches = [
            d
            for d in available
            if choice in f"{d.name} {d.driver}".lower()
            and (len(choice) > 2 or not choice.isdigit())
        ]
    if not matches:
        raise DeviceError(
            f"no OpenCL device matches {choice!r}: name 'gpu', 'cpu', an index or part of a name "
            f"among {', '.join(map(repr, available))}"
        )
    return matches
