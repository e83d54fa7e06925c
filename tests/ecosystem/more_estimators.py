"""scikit-learn's check, where its own suite does not apply it. `run.py sklearn` runs these."""

import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_array_api_input
from support import altered

import cltensor as ct

#: These declare support only with settings other than their defaults.
CONFIGURED = [
    CalibratedClassifierCV(LinearDiscriminantAnalysis(), method="temperature", cv=2),
    GaussianMixture(init_params="random"),
    PCA(2, svd_solver="randomized", power_iteration_normalizer="QR"),
]


def check(estimator, dtype):
    assert get_tags(estimator).array_api_support
    check_array_api_input(type(estimator).__name__, estimator, "cltensor", dtype_name=dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"], ids=lambda name: f"cltensor-{name}")
@pytest.mark.parametrize("estimator", CONFIGURED, ids=lambda x: type(x).__name__)
def test_a_configured_estimator(estimator, dtype):
    check(estimator, dtype)


def test_cltensor_with_only_float32():
    """The scaler accumulates in the widest dtype that the device says that it has."""
    with ct.default_device(altered(has_float64=False)):
        check(StandardScaler(), "float32")
