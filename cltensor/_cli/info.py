"""`cltensor info`: what each device supports, and whether it computes correctly."""

import numpy as np

import cltensor as ct
from cltensor._compiler.matmul import selection, tiles
from cltensor._core.dtypes import DType
from cltensor._ops.matmul_cores import first_working
from cltensor._runtime.selection import resolve_device


def run(choice: str | None) -> None:
    """Describe the chosen device, or all. Raises if the one that would be used does not work."""
    used = resolve_device(choice)
    print(f"cltensor {ct.__version__}, NumPy {np.__version__}")
    failures = {}
    for device in ct.devices() if choice is None else [used]:
        mark = ", default" if device is used and choice is None else ""
        print(f"\n{device.index}: {device.name} ({device.traits.kind}{mark})")
        for label, text in _describe(device).items():
            _print_row(label, text)
        try:
            _print_row("matmul cores", _matmul_cores(device))
            _check(device)
            _print_row("self-check", "passed")
        except (ct.DeviceError, MemoryError) as error:
            failures[device] = error
            _print_row("self-check", f"FAILED: {error}")
    if used in failures:
        raise ct.DeviceError(f"{used} failed its self-check: choose another with CLTENSOR_DEVICE")


def _print_row(label: str, text: str) -> None:
    print(f"   {label:<16}{text}", flush=True)


def _describe(device: ct.Device) -> dict[str, str]:
    traits = device.traits
    memory, buffer = (
        f"{n / 2**30:.1f} GiB" for n in (device.memory_bytes, device.max_buffer_bytes)
    )
    return {
        "driver": device.driver,
        "compute units": str(traits.compute_units),
        "memory": f"{memory}, at most {buffer} in one tensor",
        "local memory": f"{traits.local_bytes // 1024} KiB" if traits.local_bytes else "none",
        "dtypes": "all" if traits.has_float64 else "all but float64 and complex128",
        "divide, sqrt": "correctly rounded" if traits.rounds_division else "within 3 ulp",
        "portable tiles": _tile_source(device),
    }


def _tile_source(device: ct.Device) -> str:
    path = tiles.saved_path()
    try:
        is_tuned = bool(tiles.read_saved(path).get(device.name))
    except ValueError as error:
        return f"as shipped ({error})"
    return f"tuned, in {path}" if is_tuned else "as shipped (see `cltensor tune`)"


def _floats(device: ct.Device) -> list[DType]:
    return [ct.float16, ct.float32] + [ct.float64] * device.traits.has_float64


def _matmul_cores(device: ct.Device) -> str:
    """The core that a large product of each dtype gets."""
    return ", ".join(
        f"{dtype}: {first_working(device, selection.cores_for(device.traits, dtype), dtype)}"
        for dtype in _floats(device)
    )


def _check(device: ct.Device) -> None:
    """Run each kind of kernel on whole numbers, whose results are exact, and compare with NumPy."""
    values = np.random.default_rng(0).integers(-3, 4, (67, 131))
    for dtype in _floats(device):
        a = values.astype(dtype)
        x = ct.asarray(a, device=device)
        for name, result, expected in (
            ("add", x.add(x[0] * 2, activation="relu"), np.maximum(a + a[0] * 2, 0)),
            ("concatenate", x.concatenate(x[::-1], axis=1), np.hstack([a, a[::-1]])),
            ("sum", ct.sum(x, axis=1), a.sum(axis=1)),
            ("matmul", x @ x.T, a @ a.T),
        ):
            if not np.array_equal(result.numpy(), expected):
                raise ct.DeviceError(f"{name} of {dtype} differs from NumPy's")
