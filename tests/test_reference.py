"""The API reference is complete, and up to date."""

import importlib
import runpy
import types
from pathlib import Path

import pytest

import cltensor as ct

BUILDER = types.SimpleNamespace(
    **runpy.run_path(str(Path(__file__).parent.parent / "docs" / "build_reference.py"))
)

SAMPLE = '''
"""A sample."""
import dataclasses as _dataclasses

def bare(x: int, /, *, then=object()) -> int: ...

def described(x, kind=float):
    """First.

    Second.
    """

alias = described

@_dataclasses.dataclass
class Record:
    size: int = 1

    def method(self, x): ...

    def _private(self): ...
'''


@pytest.fixture(scope="module")
def reference():
    return BUILDER.build()


def test_every_public_name_has_a_docstring(reference):
    assert reference.undocumented == []


def test_every_public_module_is_listed():
    root = Path(ct.__file__).parent
    paths = [path.relative_to(root.parent).with_suffix("") for path in root.rglob("*.py")]
    names = {".".join(path.parts).removesuffix(".__init__") for path in paths}
    public = [importlib.import_module(name) for name in names if "._" not in name]
    assert {m.__name__ for m in public if BUILDER.exports(m)} == set(BUILDER.MODULES)


def test_the_page_is_up_to_date(reference):
    written = BUILDER.PAGE.read_text("utf-8")
    assert written.split("\n") == reference.text.split("\n"), "run python docs/build_reference.py"


def test_a_missing_docstring_is_found():
    module = types.ModuleType("cltensor.sample")
    exec(SAMPLE, vars(module))
    sample = BUILDER.Reference([module])
    names = ["Record", "Record.method", "bare"]
    assert sample.undocumented == [f"cltensor.sample.{name}" for name in names]
    assert sample.text.endswith(
        "- **`alias`**: The same as `cltensor.sample.described`.\n"
        "- **`bare`**`(x, /, *, then=...)`: \n"
        "- **`described`**`(x, kind=float)`: First.\n\n  Second.\n"
    )
