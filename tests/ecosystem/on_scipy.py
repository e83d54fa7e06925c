"""Makes cltensor the value of SciPy's `xp` fixture."""

import pytest

import cltensor as ct

FULL = ["scipy.cluster", "scipy.fft", "scipy.special", "scipy.stats"]
QUICK = [
    "scipy.cluster.tests.test_vq::TestVq",
    "scipy.fft.tests.test_basic",
    "scipy.special.tests.test_logsumexp::TestSoftmax",
    "scipy.special.tests.test_support_alternative_backends",
    *(
        f"scipy.stats.tests.test_stats::Test{name}"
        for name in ("Describe", "Kruskal", "Mode", "Pearsonr", "TTestInd", "Zscore")
    ),
]
KNOWN_FAILURES = {
    "test_circmean_accuracy_tiny_input": "it needs cos(1e-9) == 1, but OpenCL allows 4 ulp",
}
if len(ct.devices()) > 1:
    KNOWN_FAILURES[
        r"test_device_dtype.*(harrell-davis|ttest_|normaltest|jarque_bera|bartlett|pearsonr"
        r"|chisquare|power_divergence|combine_pvalues)"
    ] = "SciPy makes arrays without naming the input's device, so they go to the default one"


def pytest_sessionstart():
    from scipy import conftest

    conftest.xp_known_backends.add("cltensor")  # So that tests marked as NumPy's alone are skipped.


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    if "xp" in metafunc.fixturenames:
        metafunc.definition.add_marker(pytest.mark.parametrize("xp", [ct], indirect=True))
    if "devices" in metafunc.fixturenames:
        # SciPy's fixture adds a list to the standard's `devices()`, which 2025.12 made a tuple.
        everywhere = [*ct.__array_namespace_info__().devices(), None]
        metafunc.definition.add_marker(pytest.mark.parametrize("devices", [everywhere], ids=[""]))
