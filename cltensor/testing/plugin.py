"""A pytest plugin: `pytest_plugins = ["cltensor.testing.plugin"]` in the top conftest.py.

It provides the `device` fixture and, if Hypothesis is installed, loads a profile without deadlines.
"""

import importlib.util
import os
from collections.abc import Iterator

import pytest

from cltensor._runtime.device import Device
from cltensor._runtime.selection import default_device, devices, resolve_device

__all__ = ["device", "each_device"]


@pytest.fixture(scope="session")
def each_device(_listed_device: Device) -> Device:
    """Runs a test on every device, or only on the one that `CLTENSOR_DEVICE` names.

    Override it to choose others.
    """
    return _listed_device


@pytest.fixture
def device(each_device: Device) -> Iterator[Device]:
    """`each_device`, as the default device for the length of the test."""
    with default_device(each_device):
        yield each_device


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # Devices are listed only here, so that a run which needs none opens no driver.
    if "_listed_device" in metafunc.fixturenames:
        is_one = os.environ.get("CLTENSOR_DEVICE") or not devices()
        chosen = [resolve_device(None)] if is_one else devices()
        names = [f"{each.traits.kind}{each.index}" for each in chosen]
        metafunc.parametrize("_listed_device", chosen, ids=names, scope="session")


@pytest.hookimpl(trylast=True)  # After Hypothesis has loaded the profile that the user chose.
def pytest_configure() -> None:
    if importlib.util.find_spec("hypothesis"):
        from cltensor.testing.strategies import load_profile

        load_profile()
