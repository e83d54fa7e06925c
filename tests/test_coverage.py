"""No public function goes without a test."""

import importlib
import inspect
from pathlib import Path

import pytest
from support import COVERED

import cltensor as ct


def public_functions(module):
    names = getattr(module, "__all__", None) or [n for n in vars(module) if not n.startswith("_")]
    members = {name: getattr(module, name) for name in names}
    return {
        name: member
        for name, member in members.items()
        if inspect.isfunction(inspect.unwrap(member)) and member.__module__.startswith("cltensor")
    }


@pytest.mark.parametrize(
    "module", [ct, ct.linalg, ct.fft, ct.random, ct.special], ids=lambda m: m.__name__
)
def test_every_public_function_is_covered(module):
    for path in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(path.stem)
    functions = public_functions(module)
    assert functions
    missing = sorted(name for name, function in functions.items() if function not in COVERED)
    assert not missing, f"no test is marked with @covers for {', '.join(missing)}"
