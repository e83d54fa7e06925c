"""Finds OpenCL drivers and their devices."""

import os
import platform
import sys
import warnings
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import pyopencl as cl

from cltensor._runtime import disk_cache, lifetime
from cltensor._runtime.device import is_software_gpu

_INTEL_RUNTIME_LIBRARIES = ("libintelocl.so", "intelocl64.dll")


def find_devices() -> list[cl.Device]:
    """Every device of every driver, each once, best first."""
    _register_cpu_extra()
    _avoid_unwritable_caches()
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    found: list[cl.Device] = []
    # A driver that is registered twice is listed twice, not always under the same handle.
    for driver in {(p.name, p.version): p for p in platforms}.values():
        try:
            found += [d for d in driver.get_devices() if d.available and d.compiler_available]
        except cl.Error:
            continue  # A driver whose hardware is absent.
    return sorted(found, key=_merit, reverse=True)


def installation_advice() -> str:
    """How to get a driver on this system."""
    extra = "pip install intel-opencl-rt intel-cmplr-lib-rt (cltensor's `cpu` extra)"
    if sys.platform == "darwin":
        return "macOS ships one for its GPU; for the CPU, run: conda install -c conda-forge pocl"
    if sys.platform == "win32":
        return f"For a GPU, install its maker's graphics driver. For the CPU, run: {extra}"
    pocl = "apt install pocl-opencl-icd (Fedora: dnf install pocl; Arch: pacman -S pocl)"
    return (
        "For a GPU, install its OpenCL driver (on Debian and Ubuntu: nvidia-opencl-icd, "
        "intel-opencl-icd, or mesa-opencl-icd for AMD and Mali). For the CPU, run: "
        + (f"{extra}, or: {pocl}" if platform.machine() == "x86_64" else pocl)
    )


def _register_cpu_extra() -> None:
    """Show the loader Intel's runtime wheel, whose own .icd file is wrong in a virtualenv."""
    try:
        files = metadata.files("intel-opencl-rt") or []
    except metadata.PackageNotFoundError:
        return
    known = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    for file in files:
        if file.name in _INTEL_RUNTIME_LIBRARIES:
            library = os.path.realpath(file.locate())
            if sys.platform == "linux" and " " in library:
                message = f"Intel's OpenCL runtime cannot run from a path with a space: {library}"
                warnings.warn(message, stacklevel=2)
            elif library not in known:
                os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*known, library])
            return


def _avoid_unwritable_caches() -> None:
    """PoCL compiles through files in its cache, and lists no device if it cannot make them."""
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    if not disk_cache.is_writable(caches / "pytools"):
        disk_cache.turn_off_pyopencl_cache()
    if "POCL_CACHE_DIR" not in os.environ and not disk_cache.is_writable(caches / "pocl/kcache"):
        with suppress(OSError):
            os.environ["POCL_CACHE_DIR"] = lifetime.temporary_folder()


def _merit(device: cl.Device) -> tuple[bool, bool, bool, bool, int]:
    is_gpu = not device.type & cl.device_type.CPU
    is_discrete = is_gpu and not device.host_unified_memory
    # On one CPU, Intel's runtime vectorises more kernels than PoCL, and builds them faster.
    is_intel_runtime = not is_gpu and device.platform.name.startswith("Intel")
    is_hardware = not is_software_gpu(device)
    return is_hardware, is_gpu, is_discrete, is_intel_runtime, device.max_compute_units
