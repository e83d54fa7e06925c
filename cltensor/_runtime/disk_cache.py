"""Keeps compiled programs on disk. No state of that folder may fail or stall a computation.

pyopencl's own cache takes a lock file, which a killed process leaves behind, and hands a damaged
binary to the driver. Here each program is one file, put in place by renaming and led by a checksum.
"""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar

import platformdirs
import pyopencl as cl
from pyopencl.characterize import has_src_build_cache

Result = TypeVar("Result")

_CHECKSUM_BYTES = sha256().digest_size
#: Tens of thousands of programs.
_MOST_BYTES = 1 << 29
_UNCACHED: Any = False  # As `cache_dir`. pyopencl's annotations leave this value out.


def folder() -> Path:
    return Path(os.environ.get("CLTENSOR_CACHE_DIR") or platformdirs.user_cache_dir("cltensor"))


def build_program(
    context: cl.Context, device: cl.Device, source: str, options: list[str]
) -> cl.Program:
    """`source` built for `device`, from a saved binary unless the driver keeps its own."""
    program: cl.Program
    if has_src_build_cache(device):
        program = cl.Program(context, source).build(options, [device])
        return program
    driver = (device.platform.name, device.platform.version, device.name, device.driver_version)
    key = repr((driver, options, os.environ.get("PYOPENCL_BUILD_OPTIONS"), source))
    path = folder() / sha256(key.encode()).hexdigest()
    with suppress(OSError, cl.Error):
        if binary := _load(path):
            program = cl.Program(context, [device], [binary]).build(options, [device])
            return program
    program = cl.Program(context, source).build(options, [device], _UNCACHED)
    with suppress(OSError, cl.Error):
        _save(path, program.binaries[program.devices.index(device)])
        if path.name.startswith("00"):  # One time in 256, because it looks at every file.
            trim(path.parent)
    return program


def trim(cache: Path, most_bytes: int = _MOST_BYTES) -> None:
    """Delete the oldest programs until the rest fit. Other files are not ours to touch."""
    programs = [(path.stat(), path) for path in cache.glob("[0-9a-f]" * 2 * _CHECKSUM_BYTES)]
    for status, path in sorted(programs, key=lambda pair: -pair[0].st_mtime):
        most_bytes -= status.st_size
        if most_bytes < 0:
            path.unlink(missing_ok=True)


def despite_pyopencl_cache(call: Callable[..., Result], *arguments: Any) -> Result:
    """`call`, for which pyopencl looks in its database of argument setters.

    If that is damaged or cannot be written, pyopencl does without for the rest of the process.
    """
    try:
        return call(*arguments)
    except cl.Error:
        raise
    except Exception:  # From SQLite, the file system, or unpickling, which can raise anything.
        turn_off_pyopencl_cache()
        return call(*arguments)


def turn_off_pyopencl_cache() -> None:
    vars(cl)["_PYOPENCL_NO_CACHE"] = True  # What its environment variable sets, at import.


def is_writable(path: Path) -> bool:
    """Whether the folder `path` takes a file or, if it is missing, can be made."""
    nearest = next((each for each in (path, *path.parents) if os.path.exists(each)), path)
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(bytes(1 << 16))
    except OSError:
        return False
    return True


def _load(path: Path) -> bytes | None:
    contents = path.read_bytes()
    checksum, binary = contents[:_CHECKSUM_BYTES], contents[_CHECKSUM_BYTES:]
    return binary if sha256(binary).digest() == checksum else None


def _save(path: Path, binary: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(sha256(binary).digest() + binary)
        os.replace(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)
