"""The gradients of `linalg` and `fft`, against finite differences, and `linalg` under `compile`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import DEVICE, assert_close, assert_equal, random_array

import cltensor as ct
from cltensor import fft, linalg
from cltensor.testing import check_gradients

needs_float64 = pytest.mark.skipif(not DEVICE.traits.has_float64, reason="differences need float64")
few = settings(max_examples=settings().max_examples // 4)
seeds = st.integers(0, 2**16)
batches = st.sampled_from([(), (2,), (2, 1)])
sizes = st.integers(1, 4)


@pytest.fixture(autouse=True)
def _unlimited_fusion(monkeypatch):
    """In place of the suite's fixture. Fusing each rule would build hundreds of kernels."""
    monkeypatch.setattr("cltensor._compiler.planner.PROGRAM_BUDGET", 0)


def total(results):
    """A real number that depends on every element of a tensor or of a tuple of them."""
    return sum(ct.sum(ct.real(x)) for x in (results if isinstance(results, tuple) else [results]))


def check(function, *arrays):
    """First and second derivatives. A complex array is two real variables."""

    def of_parts(*parts):
        return function(*[x[0] + 1j * x[1] if isinstance(x, list) else x for x in parts])

    parts = [[a.real, a.imag] if a.dtype.kind == "c" else a for a in arrays]
    check_gradients(of_parts, *parts, order=2)


def values(shape, is_complex=False, seed=0):
    return random_array(shape, np.dtype(complex if is_complex else float), seed)


def spaced(shape, is_complex=False, seed=0):
    """Matrices whose singular values are far from zero and from each other."""
    u, s, vh = np.linalg.svd(values(shape, is_complex, seed), full_matrices=False)
    return u * np.linspace(3, 1, s.shape[-1]) @ vh


def definite(shape, is_complex=False, seed=0):
    a = spaced(shape, is_complex, seed)
    return a @ a.conj().mT


def adjoint(x):
    return ct.conj(x.mT)


def rebuilt(left, middle, right):
    """Unlike the vectors themselves, this does not depend on their arbitrary signs or phases."""
    count = middle.shape[-1]
    return left[..., :count] * (middle + ct.arange(count))[..., None, :] @ right[..., :count, :]


def eigh_rebuilt(x):
    w, v = linalg.eigh(x)
    return rebuilt(v, w**2, adjoint(v))


def svd_rebuilt(x, is_full=False):
    u, s, vh = linalg.svd(x, full_matrices=is_full)
    return rebuilt(u, s**2, vh)


def qr_used(x):
    q, r = linalg.qr(x, mode="complete")
    return q[..., : min(x.shape[-2:])], r


OF_SQUARES = {
    "inv": linalg.inv,
    "det": linalg.det,
    "slogdet": lambda x: tuple(linalg.slogdet(x)),
    "powers": lambda x: tuple(linalg.matrix_power(x, n) for n in (-2, 0, 1, 3)),
}
OF_HERMITIAN = {
    "cholesky": linalg.cholesky,
    "upper cholesky": lambda x: linalg.cholesky(x, upper=True),
    "eigh": eigh_rebuilt,
    "eigvalsh": linalg.eigvalsh,
}
OF_MATRICES = {
    "qr": lambda x: tuple(linalg.qr(x)),
    "complete qr": qr_used,
    "svd": svd_rebuilt,
    "full svd": lambda x: svd_rebuilt(x, True),
    "svdvals": linalg.svdvals,
    "pinv": linalg.pinv,
    "norms": lambda x: tuple(
        linalg.matrix_norm(x, ord=n) for n in ("fro", "nuc", 2, -2, 1, -np.inf)
    ),
    "diagonals": lambda x: (linalg.trace(x) ** 2, linalg.diagonal(x, offset=1) ** 2),
}


@needs_float64
@pytest.mark.parametrize("name", [*OF_SQUARES, *OF_HERMITIAN, *OF_MATRICES])
@pytest.mark.parametrize("is_complex", [False, True])
@few
@given(batch=batches, rows=sizes, columns=sizes, seed=seeds)
def test_functions_of_a_matrix(name, is_complex, batch, rows, columns, seed):
    shape = (*batch, rows, columns if name in OF_MATRICES else rows)
    a = (definite if name in OF_HERMITIAN else spaced)(shape, is_complex, seed)
    check({**OF_SQUARES, **OF_HERMITIAN, **OF_MATRICES}[name], a)


@needs_float64
@pytest.mark.parametrize("shape", [(4, 2), (2, 4)], ids=str)
@pytest.mark.parametrize("function", [OF_MATRICES["qr"], svd_rebuilt, linalg.pinv])
def test_tall_and_wide(function, shape):
    check(function, spaced(shape, is_complex=True))


@needs_float64
@given(batches, batches, sizes, st.sampled_from([(), (2,)]), st.booleans(), seeds)
def test_solve(left, right, size, sides, is_complex, seed):
    a = spaced((*left, size, size), is_complex, seed)
    check(linalg.solve, a, values((*right, size, *sides) if sides else (size,), seed=seed))


@needs_float64
def test_matrices_that_are_factored_in_blocks():
    a = definite((100, 100))
    check(lambda x, b: linalg.solve(linalg.cholesky(x), b), a, values((2, 100, 3)))
    check(svd_rebuilt, spaced((1100, 4)))


@needs_float64
def test_products():
    a, b = values((2, 3), True), values((3,), seed=1)
    check(lambda x, y: (linalg.cross(x, y), linalg.vecdot(x, y), linalg.outer(x[0], y)), a, b)
    check(lambda x, y: (linalg.tensordot(x, y, axes=1), linalg.matmul(y, x.mT)), a, b)


@needs_float64
@pytest.mark.parametrize("order", [2, 1, 0, np.inf, -np.inf, 3, 0.5, -1.5])
def test_vector_norms(order):
    a = values((2, 3), is_complex=True)
    check(lambda x: linalg.vector_norm(x, ord=order, axis=0) + linalg.vector_norm(ct.real(x)), a)
    gradient = ct.grad(lambda x: linalg.vector_norm(x, ord=order))(ct.zeros(3, dtype=ct.float32))
    assert_equal(gradient + 0, np.zeros(3, np.float32))


@pytest.mark.parametrize("order", ["fro", "nuc", 2, 1])
def test_the_norm_of_a_zero_matrix_has_a_zero_gradient(order):
    assert not ct.any(ct.grad(lambda x: linalg.matrix_norm(x, ord=order))(ct.zeros((2, 3))))


@pytest.mark.parametrize(
    "rows", [[[1, 2, 3], [4, 5, 6], [7, 8, 9]], np.eye(3, k=1), np.ones((3, 3)), np.zeros((3, 3))]
)
def test_a_singular_determinant_has_its_cofactors(rows):
    a = np.array(rows, np.float32)
    cofactors = np.cross(np.roll(a, -1, 0), np.roll(a, -2, 0))
    bound = 16 * np.finfo(a.dtype).eps * np.sum(a**2)
    assert_close(ct.grad(linalg.det)(ct.asarray(a)), cofactors, bound, a.dtype)


@pytest.mark.parametrize("function", [lambda x: linalg.svd(x).S, lambda x: linalg.eigh(x)[0]])
@pytest.mark.parametrize("dtype", [ct.float16, ct.float32], ids=str)
def test_repeated_values_do_no_harm_if_the_vectors_are_unused(function, dtype):
    gradient = ct.grad(lambda x: ct.sum(function(x)))(ct.eye(3, dtype=dtype))
    assert_equal(gradient + 0, np.eye(3, dtype=dtype))


@pytest.mark.parametrize("name", [*OF_SQUARES, *OF_HERMITIAN, "qr", "svd", "pinv"])
@pytest.mark.parametrize("shape", [(0, 2, 2), (2, 0, 0)], ids=str)
def test_no_elements(name, shape):
    function = {**OF_SQUARES, **OF_HERMITIAN, **OF_MATRICES}[name]
    assert ct.grad(lambda x: total(function(x)))(ct.ones(shape)).shape == shape


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (linalg.eigvals, "eigvals has no gradient"),
        (lambda x: linalg.eig(x).eigenvectors, "eig has no gradient"),
        (lambda x: linalg.svd(x[:, :2]).U, "full_matrices=False"),
        (lambda x: linalg.qr(x[:, :2], mode="complete").Q, "reduced"),
    ],
)
def test_what_has_no_rule_raises(function, message):
    with pytest.raises(NotImplementedError, match=message):
        ct.grad(lambda x: total(function(x)))(ct.asarray(spaced((3, 3)), dtype=ct.float32))


def test_a_rank_is_a_constant():
    assert ct.grad(lambda x: x[0, 0] * linalg.matrix_rank(x))(ct.eye(2)).tolist() == [
        [2, 0],
        [0, 0],
    ]


@needs_float64
@pytest.mark.parametrize("name", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
@pytest.mark.parametrize(("n", "norm"), [(None, "backward"), (3, "ortho"), (12, "forward")])
def test_fourier_transforms(name, n, norm):
    a = values((4, 2), is_complex=name not in ("rfft", "ihfft"))
    check(lambda x: getattr(fft, name)(x, n=n, axis=0, norm=norm) ** 2, a)


@needs_float64
def test_a_filter_in_two_dimensions():
    def filtered(image, weights):
        return fft.fftshift(fft.irfft2(fft.rfft2(image) * fft.rfft2(weights, s=(4, 6))))

    check(filtered, values((4, 6)), values((3, 3), seed=1))


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize(
    "function",
    [
        linalg.cholesky,
        linalg.inv,
        lambda x: linalg.solve(x, x[0]),
        lambda x: linalg.matrix_power(x, -2),
    ],
)
def test_a_compiled_factorisation_raises_when_its_result_is_read(function, size):
    good = ct.asarray(definite((size, size)), dtype=ct.float32)
    compiled = ct.compile(function)
    results = [compiled(x) for x in (good * 0, good, good * 0, good)]
    for bad in results[::2]:
        with pytest.raises(linalg.LinAlgError):
            bad.numpy()
    for result in results[1::2]:
        assert_equal(result, function(good).numpy())


@pytest.mark.parametrize("is_bad", [False, True])
def test_a_compiled_function_may_factor_a_captured_matrix(is_bad):
    a, b = ct.eye(3) * 2, ct.ones(3)
    compiled = ct.compile(lambda b: linalg.solve(a, b))
    assert compiled(b).tolist() == compiled(b).tolist() == [0.5] * 3
    a[0, 0] = 0 if is_bad else 4
    if is_bad:
        with pytest.raises(linalg.LinAlgError, match="singular"):
            compiled(b).numpy()
        a[0, 0] = 4
    assert compiled(b).tolist() == [0.25, 0.5, 0.5]


def test_a_compiled_gaussian_likelihood_and_its_gradient():
    def loss(covariance, y):
        whitened = linalg.solve(linalg.cholesky(covariance), y)
        return ct.sum(whitened**2) + linalg.slogdet(covariance).logabsdet

    gradient = ct.grad(loss)
    compiled = ct.compile(gradient)
    for seed in range(3):
        a, y = (ct.asarray(x, dtype=ct.float32) for x in (definite((5, 5), seed=seed), values(5)))
        assert_close(compiled(a, y), gradient(a, y).numpy(), 64 * np.finfo(a.dtype).eps, a.dtype)
