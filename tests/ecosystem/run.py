"""Runs another library's own tests, which are installed with it, on tensors.

    python tests/ecosystem/run.py LIBRARY [--quick | --only MODULE...] [PYTEST_ARGUMENTS]

`on_LIBRARY.py` is a pytest plugin that makes cltensor the backend of that library's tests. It also
defines:

- `FULL` and `QUICK`, pytest's arguments for everything and for the subset that CI runs;
- `KNOWN_FAILURES`, the cause of each failure, by a regular expression for the tests' names;
- `uses_tensors(item)`, unless the tests that do are those with "cltensor" among their parameters.
"""

import argparse
import importlib
import os
import re
import shlex
import sys
from pathlib import Path

import pytest

LIBRARIES = sorted(path.stem.removeprefix("on_") for path in Path(__file__).parent.glob("on_*.py"))


class Selection:
    """Leaves out the tests that would not see a tensor, and marks the known failures."""

    def __init__(self, plugin):
        self.uses_tensors = getattr(plugin, "uses_tensors", lambda item: "cltensor" in item.name)
        self.known_failures = plugin.KNOWN_FAILURES

    def pytest_collection_modifyitems(self, items):
        items[:] = filter(self.uses_tensors, items)
        for item in items:
            for pattern, cause in self.known_failures.items():
                if re.search(pattern, item.nodeid):
                    item.add_marker(pytest.mark.xfail(reason=cause))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0], allow_abbrev=False)
    parser.add_argument("library", choices=LIBRARIES)
    parser.add_argument("--quick", action="store_true", help="run only the subset that CI runs")
    parser.add_argument("--only", nargs="+", metavar="MODULE", help="such as scipy.fft")
    options, for_pytest = parser.parse_known_args()

    os.environ["SCIPY_ARRAY_API"] = "1"  # SciPy reads it once, when it is imported.
    plugin = importlib.import_module(f"on_{options.library}")
    packages = Path(importlib.import_module(options.library).__file__).parent.parent
    arguments = [
        f"--config-file={os.devnull}",  # Our settings and fixtures are not meant for these tests.
        f"--override-ini=pythonpath={shlex.quote(str(Path(__file__).resolve().parents[1]))}",
        f"--rootdir={packages}",
        f"--confcutdir={packages}",
        *("-p", "no:cacheprovider"),  # It would write among the installed packages.
        *("--quiet", "--disable-warnings", "--tb=short", "-rfEx", "--pyargs"),
        *(options.only or (plugin.QUICK if options.quick else plugin.FULL)),
        *for_pytest,
    ]
    return pytest.main(arguments, plugins=[plugin, Selection(plugin)])


if __name__ == "__main__":
    sys.exit(main())
