"""Tools for testing array code and custom kernels.

`strategies` needs Hypothesis, and `plugin` needs pytest. The rest needs neither.
"""

import importlib as _importlib
import typing as _typing

from cltensor.testing._comparison import assert_allclose, assert_matches_numpy
from cltensor.testing._examples import as_code, random_array, strided
from cltensor.testing._gradients import check_gradients

__all__ = [
    "as_code",
    "assert_allclose",
    "assert_matches_numpy",
    "check_gradients",
    "random_array",
    "strided",
]

if _typing.TYPE_CHECKING:
    from cltensor.testing import strategies as strategies
else:

    def __getattr__(name: str) -> object:
        if name != "strategies":
            raise AttributeError(f"module 'cltensor.testing' has no attribute {name!r}")
        return _importlib.import_module("cltensor.testing.strategies")
