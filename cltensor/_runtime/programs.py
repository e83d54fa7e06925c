"""Builds kernels from source, once each, and launches them."""

import re
import warnings
from functools import cache, partial
from importlib import resources
from string import Template
from typing import Any

import numpy as np
import pyopencl as cl

from cltensor._runtime import disk_cache, loop_limit, profiling, tape
from cltensor._runtime.device import Device, lock
from cltensor._runtime.errors import BuildError

#: Marks a line of inline PTX that only the `sm_90a` target accepts; see `_retarget`.
_HOPPER_ONLY = "//@ "

_kernels: dict[tuple[Device, str, str], "Kernel"] = {}
_programs: dict[tuple[Device, str], cl.Program] = {}


class Kernel:
    """A compiled kernel.

    Its arguments are buffers, Python integers (passed as `long`), NumPy scalars and `bytes`
    (passed as a struct), and keep their types from one launch to the next.
    """

    __slots__ = ("_handle", "_is_typed", "_source", "device", "max_group_size", "name")

    def __init__(self, device: Device, program: cl.Program, source: str, name: str) -> None:
        self.device = device
        self._source = source
        self.name = name
        self._is_typed = False
        try:  # Some drivers finish compiling only here.
            self._handle: Any = disk_cache.despite_pyopencl_cache(cl.Kernel, program, name)
            if device.cuts_loops:
                self._handle = loop_limit.CheckedKernel(self._handle, device)
            largest: int = self._handle.get_work_group_info(
                cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle
            )
        except cl.Error as error:
            raise BuildError(f"{device} could not build the kernel {name}: {error}") from error
        #: Can be below the device's limit, where the kernel needs many registers.
        self.max_group_size = min(largest, device.traits.max_group_size)

    def demands(self) -> tuple[tuple[int, ...] | None, int]:
        """The group that the source insists on, if any, and the local memory that it declares."""
        query, info = self._handle.get_work_group_info, cl.kernel_work_group_info
        group = tuple(query(info.COMPILE_WORK_GROUP_SIZE, self.device.handle))
        return group if any(group) else None, query(info.LOCAL_MEM_SIZE, self.device.handle)

    def launch(
        self, items: tuple[int, ...], group: tuple[int, ...] | None, *arguments: Any
    ) -> None:
        """Queue `items` work-items in groups of `group`. The caller holds the runtime's lock."""
        device = self.device
        if not self._is_typed:  # Typed arguments are set ten times faster.
            types = [_scalar_type(argument) for argument in arguments]
            disk_cache.despite_pyopencl_cache(self._handle.set_scalar_arg_dtypes, types)
            self._is_typed = True
        try:
            event = self._handle(device.queue, items, group, *arguments)
        except cl.Error as error:
            raise device.failure(error) from error
        backlog = device.backlog  # `device.track`, without the cost of a call.
        backlog.append(event)
        if len(backlog) >= backlog.limit:
            device.throttle()
        if profiling.active:
            profiling.note_launch(self.name, device.queue, event)
        if tape.current is not None:
            tape.current.add_command(
                partial(self.launch, items, group), arguments, self._writes(arguments)
            )

    def _writes(self, arguments: tuple[Any, ...]) -> list[bool | None]:
        """Whether the kernel may write each buffer: yes, unless its parameter is plainly const."""
        match = re.search(rf"void\s+{self.name}\s*\(([^()#]*)\)", self._source)
        parameters = match[1].split(",") if match else []
        if len(parameters) != len(arguments):
            parameters = [""] * len(arguments)
        return [
            "const" not in parameter.split("*")[0].split()
            if isinstance(argument, cl.MemoryObjectHolder)
            else None
            for parameter, argument in zip(parameters, arguments, strict=True)
        ]


@cache
def read_source(name: str) -> str:
    """The text of a file in `cltensor.kernels`.

    Includes are pasted in, because drivers key their caches on the text that they are given.
    """
    text = resources.files("cltensor.kernels").joinpath(name).read_text(encoding="utf-8")
    return re.sub(r'^#include "(.+)"$', lambda match: read_source(match[1]), text, flags=re.M)


def fill_source(name: str, /, **slots: object) -> str:
    """The text of a kernel file with its `$slots` filled."""
    return Template(read_source(name)).substitute(slots)


def local_argument(size: int) -> object:
    """The argument that gives a `local` pointer `size` bytes."""
    return cl.LocalMemory(size)


def is_built(device: Device, source: str) -> bool:
    return (device, source) in _programs


def program_count() -> int:
    return len(_programs)


def everything_built() -> list[object]:
    return [*_programs.values(), *_kernels.values()]


def build_kernel(device: Device, source: str, name: str) -> Kernel:
    """The kernel `name` of `source`, which follows `prelude.cl`."""
    with lock:
        kernel = _kernels.get((device, source, name))
        if kernel is None:
            if device.cuts_loops:
                checked = read_source("loop_limit.cl") + loop_limit.with_check(source, name)
                _programs[device, source] = _build(device, checked)
            elif not is_built(device, source):
                _programs[device, source] = _build(device, source)
            kernel = _kernels[device, source, name] = Kernel(
                device, _programs[device, source], source, name
            )
        return kernel


def _build(device: Device, source: str) -> cl.Program:
    traits = device.traits
    options = ["-w"]  # PoCL prints a count of warnings, such as one about vector ABIs.
    if traits.rounds_division:
        options.append("-cl-fp32-correctly-rounded-divide-sqrt")
    prelude = fill_source(
        "prelude.cl",
        has_float64=int(traits.has_float64),
        is_cpu=int(traits.kind == "cpu"),
        vectorises_loops=int(traits.kind == "cpu" and traits.cpu_team == 1),
        has_ptx=int(traits.compute_capability is not None),
        is_mesa=int(device.handle.platform.name == "rusticl"),
    )
    context = device.queue.context
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)  # Some drivers log every success.
            program = disk_cache.build_program(context, device.handle, prelude + source, options)
            if _HOPPER_ONLY in source:
                program = cl.Program(context, [device.handle], [_retarget(program)]).build()
    except cl.Error as error:
        message = f"{device} could not build a kernel: {error}"
        raise BuildError(message, prelude + source) from error
    profiling.note("compilations")
    return program


def _retarget(program: cl.Program) -> bytes:
    """The program's PTX for `sm_90a`, which NVIDIA's driver loads but will not compile C for."""
    ptx: bytes = program.binaries[0]
    return re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx).replace(_HOPPER_ONLY.encode(), b"")


def _scalar_type(argument: Any) -> Any:
    if isinstance(argument, bytes):
        return np.dtype("V8")  # Any structure: the length is taken from the argument.
    if isinstance(argument, np.generic):
        return argument.dtype
    return np.int64 if isinstance(argument, int) else None
