"""Makes cltensor the only namespace that scikit-learn's array API tests are generated for."""

from pathlib import Path

import sklearn
from sklearn.utils import _array_api, estimator_checks

_PACKAGE = Path(sklearn.__file__).parent
#: The checks of every estimator, then the tests of particular estimators, metrics and utilities.
FULL = ["sklearn.tests.test_common", "more_estimators"] + [
    ".".join(path.relative_to(_PACKAGE.parent).with_suffix("").parts)
    for path in sorted(_PACKAGE.glob("**/tests/test_*.py"))
    if "yield_namespace" in path.read_text("utf-8")
]
QUICK = [
    *FULL[:2],
    "sklearn.metrics.tests.test_common",
    *("-k", "float32 and (not compliance or accuracy or r2_score or euclidean or log_loss)"),
]
KNOWN_FAILURES = {}


def _namespaces(include_numpy_namespaces=True):
    return ["cltensor"]


def _combinations(include_numpy_namespaces=True):
    return [("cltensor", None, "float32"), ("cltensor", None, "float64")]


def _mixtures():
    ours, numpy = (_array_api.NamespaceAndDevice(name, None) for name in ("cltensor", "numpy"))
    return [(numpy, ours, "numpy to cltensor"), (ours, numpy, "cltensor to numpy")]


def pytest_configure():
    _array_api.yield_namespaces = _namespaces
    for module in (_array_api, estimator_checks):
        module.yield_namespace_device_dtype_combinations = _combinations
        module.yield_mixed_namespace_input_permutations = _mixtures
