"""Makes cltensor the value of array-api-extra's `library` fixture, and so of its `xp`."""

from types import SimpleNamespace

import numpy as np
import pytest
from array_api_extra.testing import _testing

FULL = ["array_api_extra.tests.main"]
QUICK = [
    f"array_api_extra.tests.main.test_{name}"
    for name in ("at", "creation", "indexing", "linalg", "manipulation", "set", "testing")
]
KNOWN_FAILURES = {
    "TestNUnique::test_delegates": "array-api-extra has shortcuts only for libraries that it knows",
}

#: Stands for a member of the enumeration of backends, which cannot be extended.
_BACKEND = SimpleNamespace(modname="cltensor", like=lambda *others: False)


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if "library" in metafunc.fixturenames:
        mark = pytest.mark.parametrize("library", [_BACKEND], ids=["cltensor"], indirect=True)
        metafunc.definition.add_marker(mark)


def pytest_configure(config):
    config.addinivalue_line("filterwarnings", "error::DeprecationWarning")  # Its tests expect it.
    # Its assertions download with a bare `numpy.from_dlpack`, which takes only host memory. They
    # have a special case for each GPU library that they know; this is ours.
    _testing._as_numpy_array = lambda array, *, xp: np.asarray(array)
