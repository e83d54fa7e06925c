import os

import pytest
from hypothesis import HealthCheck, settings
from support import DEVICE, as_gpu

import cltensor as ct
from cltensor.testing.plugin import device as device
from cltensor.testing.strategies import load_profile

# HYPOTHESIS_PROFILE=thorough searches harder.
_common = {"suppress_health_check": list(HealthCheck), "print_blob": True}
settings.register_profile("quick", max_examples=15, derandomize=True, database=None, **_common)
settings.register_profile("thorough", max_examples=300, derandomize=False, **_common)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))
load_profile()


@pytest.fixture(
    scope="module", params=["native", "as_gpu"] if DEVICE.traits.kind == "cpu" else ["native"]
)
def each_kind(request):
    """Runs a test on the default device and, if that is a CPU, again with a GPU's kernels."""
    return DEVICE if request.param == "native" else as_gpu()


@pytest.fixture
def each_device(each_kind):
    """What the `device` fixture makes the default."""
    return each_kind


@pytest.fixture(autouse=True)
def _unlimited_fusion(monkeypatch):
    """The suite builds more programs than any one application, and must still see them fused."""
    monkeypatch.setattr("cltensor._compiler.planner.PROGRAM_BUDGET", 10**9)
    ct.synchronize()
