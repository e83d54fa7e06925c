"""Makes cltensor the only backend that einops's tests loop over."""

import inspect
import os
import re

import einops.tests
from einops._backends import get_backend

import cltensor as ct

FULL = [f"einops.tests.test_{name}" for name in ("einsum", "ops", "other", "packing")]
QUICK = FULL
KNOWN_FAILURES = {}


def uses_tensors(item):
    # These loops are empty, or pass over a backend that they do not know, and so check nothing.
    if re.search("symbolic|layer|callable|gradients", item.name):
        return False
    return re.search(r"_backends\b", inspect.getsource(item.function), re.I)


def _collect_backends(symbolic=False, layers=False):
    return [] if symbolic or layers else [get_backend(ct.empty(0))]


def pytest_configure():
    os.environ[einops.tests.ENVVAR_NAME] = "cltensor"
    einops.tests.collect_test_backends = _collect_backends


def pytest_collection_finish():
    from einops.tests import test_einsum

    test_einsum.valid_backends_functional.append("cltensor")
