"""The libraries' own tests, each in a process of its own: they change global settings."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import run
from support import run_python

MANUAL = Path(__file__).parents[2] / "docs" / "interoperation.md"


@pytest.mark.parametrize("library", run.LIBRARIES)
def test_a_subset_of_a_librarys_own_tests_passes(library, tmp_path):
    done = subprocess.run(
        [sys.executable, run.__file__, library, "--quick"],
        cwd=tmp_path,
        env={name: x for name, x in os.environ.items() if not name.startswith("PYTEST_")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"\b\d+ passed", done.stdout), done.stdout


def test_the_examples_that_need_scipys_switch_run():
    """They are fenced as `py`, so that test_docs.py does not run them in this process."""
    blocks = re.findall(r"^```py\n(.*?)^```", MANUAL.read_text("utf-8"), re.S | re.M)
    assert blocks
    run_python("".join(blocks), SCIPY_ARRAY_API="1")
