"""Which matmul core a product gets, and the test that a vendor's core passes before it is used."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from math import prod

import numpy as np

from cltensor._compiler.graph import Matmul, Window
from cltensor._compiler.matmul import selection
from cltensor._compiler.schedule import record_nodes
from cltensor._core.dtypes import DType, compute_dtype
from cltensor._core.shapes import Shape
from cltensor._ops.host import from_host, to_host
from cltensor._runtime import profiling, tape
from cltensor._runtime.device import Device
from cltensor._runtime.errors import DeviceError

_VENDOR_CORES = ("hopper", "hopper_direct", "mma")

_forced = ContextVar("matmul_core", default=os.environ.get("CLTENSOR_MATMUL") or None)
forced_core = _forced.get


@contextmanager
def matmul_core(name: str) -> Iterator[None]:
    """Within this block, run every product that the core `name` can take on that core.

    The cores are "cpu", "portable", "mma", "hopper" and "hopper_direct". Outside any block,
    `CLTENSOR_MATMUL` chooses in the same way. For comparing and testing cores: the default is the
    fastest.
    """
    token = _forced.set(_check_name(name))
    try:
        yield
    finally:
        _forced.reset(token)


@lru_cache(1024)
def choose_method(
    device: Device,
    shape: Shape,
    depth: int,
    operand: DType,
    dtype: DType,
    forced: str | None,
    is_along_depth: bool = False,
    window: Window | None = None,
    is_transposed: bool = False,
) -> Matmul:
    sizes = (prod(shape[:-2]), shape[-2], shape[-1], depth)
    cores = selection.cores_for(device.traits, operand)
    if window:  # These would pack the patches, which repeat each pixel many times.
        cores = [core for core in cores if core not in ("hopper", "mma")]

    def method_on(core: str) -> Matmul:
        reading = (is_along_depth, window, is_transposed)
        return selection.method_on(core, device, sizes, operand, dtype, *reading)

    if forced is not None and _check_name(forced) in cores:
        cores = cores[cores.index(forced) :]
    elif window is None and (folded := selection.fold_for(sizes)):
        return folded
    elif device.traits.kind == "gpu":
        cores = [core for core in cores if is_along_depth or window or core != "hopper_direct"]
        cores.sort(
            key=lambda core: selection.cycles(method_on(core), device.traits, sizes, operand)
        )
    return method_on(first_working(device, cores, operand))


def first_working(device: Device, cores: list[str], operand: DType) -> str:
    return next(c for c in cores if c not in _VENDOR_CORES or _passes_test(device, c, operand))


def _check_name(name: str) -> str:
    if name not in selection.CORES:
        raise ValueError(f"the matmul core must be one of {selection.CORES}, not {name!r}")
    return name


@cache
def _passes_test(device: Device, core: str, operand: DType) -> bool:
    """Whether `core`, which relies on more than the driver documents, matches the portable one."""
    sizes = _, rows, columns, depth = (1, 150, 270, 200)
    dtype = compute_dtype(operand)
    random = np.random.default_rng(0)
    methods = [selection.method_on(c, device, sizes, operand, dtype) for c in (core, "portable")]
    try:
        with profiling.paused(), tape.writing(None):
            shapes = ((rows, depth), (depth, columns))
            a, b = (from_host(random.normal(size=shape), operand, device) for shape in shapes)
            got, expected = (
                to_host(record_nodes(m, (a, b), (rows, columns), dtype)) for m in methods
            )
        if np.linalg.norm(got - expected) <= 16 * np.finfo(dtype).eps * np.linalg.norm(expected):
            return True
        reason = "its results differ from the portable core's"
    except DeviceError as error:
        reason = str(error)
    warnings.warn(
        f"the {core} matmul core is off for {operand} on {device}: {reason}", stacklevel=2
    )
    return False
