"""Adds cltensor to the array libraries that xarray checks its methods to preserve."""

import pytest

FULL = ["xarray.tests.test_duck_array_wrapping"]
QUICK = FULL
KNOWN_FAILURES = {}


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    attributes = {"array": "Tensor", "constructor": "asarray"}
    metafunc.module.NAMESPACE_ARRAYS["cltensor"] = {"attrs": attributes, "xfails": {}}
    metafunc.module.NAMESPACES[:] = ["cltensor"]
