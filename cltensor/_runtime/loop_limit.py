"""Turns the wrong results of Mesa's software device, llvmpipe, into errors.

It lets a work-item take 65,535 turns of all its loops together (`LP_MAX_TGSI_LOOP_ITERATIONS`),
and from then on leaves each loop after one turn, without a word. So every kernel is given one
last loop, which sets a flag if it was cut short; see `loop_limit.cl`.
"""

import re
from typing import Any

import numpy as np
import pyopencl as cl

from cltensor._runtime.device import Device
from cltensor._runtime.errors import BuildError, DeviceError

_CHECK = "check_loops(loop_flag);"


def with_check(source: str, name: str) -> str:
    """`source` with the check at each end of its kernel `name`, and every line where it was."""
    source = re.sub(r"//.*", "", source)
    # Conditional compilation may choose among several definitions.
    openings = list(re.finditer(rf"\b{name}\s*\((?:[^()]|\([^()]*\))*(\))\s*\{{", source))
    if not openings:
        raise BuildError(f"the kernel {name} needs a check on its loops, but a macro hides it")
    for opening in reversed(openings):
        start, end = opening.start(1), _closing_brace(source, opening.end())
        body = re.sub(r"\breturn *;", f"return {_CHECK}", source[start:end])
        source = f"{source[:start]}, volatile global int *loop_flag{body}{_CHECK}{source[end:]}"
    return source


def _closing_brace(source: str, start: int) -> int:
    depth = 1
    for brace in re.compile(r"[{}]").finditer(source, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(source)  # For the compiler to report.


class CheckedKernel:
    """Stands in for pyopencl's kernel: passes the flag, and reads it after each launch."""

    def __init__(self, handle: cl.Kernel, device: Device) -> None:
        self._handle, self._device = handle, device
        self.get_work_group_info = handle.get_work_group_info

    def set_scalar_arg_dtypes(self, types: list[Any]) -> None:
        self._handle.set_scalar_arg_dtypes([*types, None])

    def __call__(self, queue: cl.CommandQueue, *arguments: Any) -> cl.Event:
        flag = np.zeros(1, np.int32)
        access = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        buffer = cl.Buffer(self._device.context, access, hostbuf=flag)
        event = self._handle(queue, *arguments, buffer)
        cl.enqueue_copy(queue, flag, buffer)
        if flag[0]:
            raise DeviceError(
                f"{self._device} cut the kernel {self._handle.function_name} short, as it allows "
                "a work-item only 65,535 turns of its loops: use smaller tensors, or another driver"
            )
        return event
