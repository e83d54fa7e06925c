"""Eigenvalues and singular values on the device, on matrices that are hard for its methods."""

import numpy as np
import pytest
from support import DEVICE, random_array

import cltensor as ct
from cltensor import linalg
from cltensor.linalg import _hermitian, _singular

pytestmark = pytest.mark.skipif(not DEVICE.traits.has_float64, reason="these work in float64")
SIZE = 41


@pytest.fixture(autouse=True)
def _on_any_device(monkeypatch):
    monkeypatch.setattr(_hermitian, "is_fast_gpu", lambda device: True)
    monkeypatch.setattr(_hermitian, "_SMALLEST_ON_DEVICE", 1)


def orthogonal(rows, columns, seed=0):
    return np.linalg.qr(random_array((rows, columns), ct.float64, seed)).Q


def with_eigenvalues(values):
    q = orthogonal(len(values), len(values))
    return q * values @ q.T


def tridiagonal(diagonal, coupling):
    return np.diag(diagonal) + coupling * (np.eye(len(diagonal), k=1) + np.eye(len(diagonal), k=-1))


def check_eigh(a):
    """Returns how often the vectors took the host. The upper triangle must go unread."""
    size = a.shape[-1]
    x = ct.asarray(np.where(np.tri(size, dtype=bool), a, np.nan))
    with ct.profile() as profile:
        result = linalg.eigh(x)
    assert result.eigenvalues.dtype == result.eigenvectors.dtype == a.dtype
    values, vectors = (m.numpy().astype(float) for m in result)
    wide = np.tril(a).astype(float) + np.tril(a, -1).mT
    expected = np.linalg.eigvalsh(wide)
    relative = 4 * np.sqrt(size) * np.finfo(float).eps + np.finfo(a.dtype).eps
    bound = relative * np.abs(expected).max()
    for got in (values, linalg.eigvalsh(x).numpy()):
        assert np.abs(got - expected).max() <= bound and (np.diff(got) >= 0).all()
    assert np.abs(wide @ vectors - vectors * values[..., None, :]).max() <= bound
    assert np.abs(vectors.mT @ vectors - np.eye(size)).max() <= relative
    return profile.host_calls


RANDOM = random_array((SIZE, SIZE), np.dtype(float))
SEPARATE = {
    "random": RANDOM,
    "a batch": random_array((2, 1, SIZE, SIZE), np.dtype(float)),
    "one": RANDOM[:1, :1],
    "two": RANDOM[:2, :2],
    "wider than a group": random_array((270, 270), np.dtype(np.float32)),
    "half precision": RANDOM.astype(np.float16),
    "ill-conditioned": with_eigenvalues(np.logspace(0, -13, SIZE)),
    "clustered": with_eigenvalues(1 + 1e-13 * np.arange(SIZE)),
    "rank-deficient float32": (RANDOM[:, :5] @ RANDOM[:, :5].T).astype(np.float32),
    "zero pivots": tridiagonal(np.zeros(SIZE), 1),
    "large": RANDOM * 1e100,
    "small": RANDOM * 1e-100,
}
INSEPARABLE = {
    "identity": np.eye(SIZE),
    "zero": np.zeros((SIZE, SIZE)),
    "Wilkinson": tridiagonal(np.abs(np.arange(SIZE) - 20.0), 1),
    "huge": RANDOM * 1e200,
    "tiny": RANDOM * 1e-200,
}
EITHER = {
    "rank-deficient": RANDOM[:, :5] @ RANDOM[:, :5].T,
    "repeated": with_eigenvalues(np.arange(SIZE) // 2),
    "ones": np.ones((SIZE, SIZE)),
    "Hilbert": 1 / (1 + np.add.outer(np.arange(SIZE), np.arange(SIZE))),
    "graded": RANDOM * np.outer(*[np.logspace(0, -150, SIZE)] * 2),
}


@pytest.mark.parametrize("name", SEPARATE)
def test_separate_eigenvalues_stay_on_the_device(name):
    assert check_eigh(SEPARATE[name]) == 0


@pytest.mark.parametrize("name", INSEPARABLE)
def test_the_host_takes_over(name):
    assert check_eigh(INSEPARABLE[name]) == 1


@pytest.mark.parametrize("name", EITHER)
def test_eigenvalues_that_differ_by_rounding(name):
    check_eigh(EITHER[name])


def test_a_diagonal_matrix_has_exact_eigenvalues():
    diagonal = [3, -1e-9, 0, 1 / 3, -7]
    assert linalg.eigvalsh(ct.asarray(np.diag(diagonal))).tolist() == sorted(diagonal)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["eigvalsh", "svdvals"])
def test_what_is_not_finite_ends_as_it_does_in_numpy(name, value):
    a = RANDOM.astype(np.float32)
    a[30, 7] = value
    try:
        expected = getattr(np.linalg, name)(a)
    except np.linalg.LinAlgError:
        with pytest.raises(linalg.LinAlgError):
            getattr(linalg, name)(ct.asarray(a))
    else:
        np.testing.assert_array_equal(getattr(linalg, name)(ct.asarray(a)).numpy(), expected)


@pytest.mark.parametrize("shape", [(300, SIZE), (SIZE, 300), (SIZE, SIZE)], ids=str)
@pytest.mark.parametrize(
    ("least", "uses_host"), [(0.1, False), (1e-4, False), (1e-6, True), (0, True)]
)
def test_svd_is_as_accurate_at_any_condition_number(shape, least, uses_host, monkeypatch):
    monkeypatch.setattr(_singular, "_WIDENED_ELEMENTS", 1)
    spectrum = np.geomspace(1, least, SIZE) if least else np.arange(SIZE) < 7
    a = orthogonal(shape[0], SIZE) * spectrum @ orthogonal(shape[1], SIZE, 1).T
    a = a.astype(np.float32)
    with ct.profile() as profile:
        u, values, vh = (
            m.numpy().astype(float) for m in linalg.svd(ct.asarray(a), full_matrices=False)
        )
    assert bool(profile.host_calls) == uses_host
    expected, bound = np.linalg.svdvals(a.astype(float)), 8 * np.finfo(a.dtype).eps
    for got in (values, linalg.svdvals(ct.asarray(a)).numpy()):
        assert (np.abs(got - expected) <= bound * (1 if uses_host else expected)).all()
    for error in (u * values @ vh - a, u.T @ u - np.eye(SIZE), vh @ vh.T - np.eye(SIZE)):
        assert np.abs(error).max() <= bound
