"""Cholesky, LU and QR. Each is held to its backward error, which no conditioning can excuse."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    COMPLEX,
    FLOATS,
    as_gpu,
    assert_close,
    assert_equal,
    covers,
    laid_out,
    random_array,
    shapes,
)

import cltensor as ct
from cltensor import linalg
from cltensor._ops.linalg import lu

dtypes = st.sampled_from(FLOATS + COMPLEX)
batches = shapes(max_dims=2, max_side=3)
sizes = st.integers(0, 4)
seeds = st.integers(0, 2**16)

#: Too large to be a small matrix on any device, and not a whole number of panels.
LARGE = 133


def exact(x):
    array = x.numpy() if isinstance(x, ct.Tensor) else x
    return array.astype(np.result_type(array, np.float64))


def norm(array):
    return np.linalg.norm(array, axis=(-2, -1), keepdims=True)


def roundoff(dtype, size):
    """Relative to the operands' norms: sums of `size` terms, and then the results' own rounding."""
    computed = np.finfo(np.promote_types(dtype, np.float32)).eps
    return 4 * np.sqrt(size) * computed + np.finfo(dtype).eps


def definite(shape, dtype, seed=0):
    a = exact(random_array(shape, dtype, seed))
    return (a @ a.conj().mT / max(shape[-1], 1) + np.eye(shape[-1])).astype(dtype)


def invertible(shape, dtype, seed=0):
    """Matrices with singular values from 1 to 2, which still need pivoting."""
    q = np.linalg.qr(exact(random_array(shape, dtype, seed))).Q
    return (q * np.linspace(1, 2, shape[-1])).astype(dtype)


def check_cholesky(x, a, upper):
    factor = linalg.cholesky(x, upper=upper)
    assert (factor.shape, factor.dtype) == (a.shape, a.dtype)
    lower = exact(factor).conj().mT if upper else exact(factor)
    diagonal = np.linalg.diagonal(lower)
    assert (np.tril(lower) == lower).all() and (diagonal.real > 0).all() and not diagonal.imag.any()
    assert (norm(lower @ lower.conj().mT - a) <= roundoff(a.dtype, a.shape[-1]) * norm(a)).all()


def check_solution(solution, a, b):
    assert solution.dtype == np.result_type(a, b)
    x, a = exact(solution), exact(a)
    assert x.shape == np.broadcast_shapes(a.shape[:-2], b.shape[:-2]) + b.shape[-2:]
    assert (norm(a @ x - b) <= roundoff(solution.dtype, a.shape[-1]) * norm(a) * norm(x)).all()


def check_determinants(x, a):
    """For `invertible` matrices, each of whose pivots has a small relative error."""
    sign, logarithm = np.linalg.slogdet(exact(a))
    bound = max(a.shape[-1], 1) * roundoff(a.dtype, a.shape[-1])
    result = linalg.slogdet(x)
    assert_close(result.sign, sign, bound, a.dtype)
    assert_close(result.logabsdet, logarithm, bound, a.real.dtype)
    assert_close(linalg.det(x), sign * np.exp(logarithm), bound * np.exp(logarithm), a.dtype)


def check_qr(x, a, mode="reduced"):
    result, expected = linalg.qr(x, mode=mode), np.linalg.qr(exact(a), mode)
    assert [(m.shape, m.dtype) for m in result] == [(m.shape, a.dtype) for m in expected]
    q, r, bound = exact(result.Q), exact(result.R), roundoff(a.dtype, a.shape[-2])
    assert (np.triu(r) == r).all()
    assert (norm(q.conj().mT @ q - np.eye(q.shape[-1])) <= 2 * bound * norm(q)).all()
    assert (norm(q @ r - a) <= bound * norm(exact(a))).all()
    return r, expected.R


@covers(linalg.cholesky)
@given(st.data(), dtypes, batches, sizes, seeds, st.booleans())
def test_cholesky(data, dtype, batch, size, seed, upper):
    a = definite((*batch, size, size), dtype, seed)
    check_cholesky(data.draw(laid_out(a)), a, upper)


@covers(linalg.solve)
@given(st.data(), dtypes, batches, sizes, sizes, seeds)
def test_solve(data, dtype, batch, size, sides, seed):
    a = invertible((*data.draw(st.sampled_from([batch, batch[1:], ()])), size, size), dtype, seed)
    b = random_array((*data.draw(st.sampled_from([batch, ()])), size, sides), dtype, seed)
    check_solution(linalg.solve(data.draw(laid_out(a)), data.draw(laid_out(b))), a, b)


@covers(linalg.inv)
@given(st.data(), dtypes, batches, sizes, seeds)
def test_inv(data, dtype, batch, size, seed):
    a = invertible((*batch, size, size), dtype, seed)
    check_solution(linalg.inv(data.draw(laid_out(a))), a, np.eye(size, dtype=dtype))


@covers(linalg.det, linalg.slogdet)
@given(st.data(), dtypes, batches, sizes, seeds)
def test_determinants(data, dtype, batch, size, seed):
    a = invertible((*batch, size, size), dtype, seed)
    check_determinants(data.draw(laid_out(a)), a)


@covers(linalg.qr)
@given(st.data(), dtypes, batches, sizes, sizes, seeds, st.sampled_from(["reduced", "complete"]))
def test_qr(data, dtype, batch, rows, columns, seed, mode):
    a = random_array((*batch, rows, columns), dtype, seed)
    check_qr(data.draw(laid_out(a)), a, mode)


@covers(linalg.matrix_power)
@given(st.data(), dtypes, batches, sizes, seeds, st.integers(-5, 5))
def test_matrix_power(data, dtype, batch, size, seed, n):
    a = invertible((*batch, size, size), dtype, seed)
    expected = np.linalg.matrix_power(exact(a), n)
    bound = 2 * abs(n) * roundoff(dtype, size) * 2.0 ** max(n, 0)
    assert_close(linalg.matrix_power(data.draw(laid_out(a)), n), expected, bound, dtype)


def test_integers():
    a = np.array([[1, 1], [1, 0]], np.int32)
    x = ct.asarray(a)
    assert_equal(linalg.matrix_power(x, 40), np.linalg.matrix_power(a, 40))
    assert_equal(linalg.det(x), ct.asarray(-1.0).numpy())
    assert_equal(linalg.matrix_power(x, -1), ct.asarray([[0.0, 1.0], [1.0, -1.0]]).numpy())


@pytest.mark.parametrize(
    ("dtype", "shape"),
    [
        (ct.float32, (19, 3, 3)),
        (COMPLEX[-1], (3, 21, 21)),
        (ct.float32, (2, LARGE, LARGE)),
        (COMPLEX[-1], (2, LARGE, LARGE)),
    ],
    ids=str,
)
def test_every_kernel(device, dtype, shape):
    a = definite(shape, dtype)
    check_cholesky(ct.asarray(a), a, upper=False)
    a, b = invertible(shape, dtype), random_array(shape, dtype)
    x = ct.asarray(a)
    for sides in (b, b[..., :1]):
        check_solution(linalg.solve(x, ct.asarray(sides)), a, sides)
    check_determinants(x, a)
    r, expected = check_qr(x, a)
    assert (np.linalg.diagonal(r * expected).real > 0).all()  # LAPACK's signs.


def test_wide_blocks_of_panels(device, monkeypatch):
    monkeypatch.setattr(lu, "_WIDE_FROM", {device.traits.kind: 0})
    monkeypatch.setattr(lu, "_WIDE_BLOCK", 96)
    a = invertible((300, 300), ct.float32)
    check_solution(linalg.inv(ct.asarray(a)), a, np.eye(300, dtype=a.dtype))


def test_a_device_without_local_memory():
    with ct.default_device(as_gpu(local_bytes=0, max_group_size=64)):
        a = definite((70, 70), ct.float32)
        check_cholesky(ct.asarray(a), a, upper=True)


@pytest.mark.parametrize(
    ("shape", "mode"),
    [
        ((150, 40), "complete"),
        ((100, 300), "reduced"),
        ((2, 4500, 33), "reduced"),
        ((9001, 2), "reduced"),
    ],
    ids=str,
)
def test_qr_far_from_square(shape, mode):
    a = random_array(shape, ct.float32)
    check_qr(ct.asarray(a), a, mode)


@pytest.mark.parametrize("size", [21, LARGE])
def test_qr_of_awkward_values(size):
    a = random_array((size, size), ct.float32)
    stack = np.stack([a * 1e30, a * 1e-25, a * 0, np.ones_like(a), np.triu(a)])
    check_qr(ct.asarray(stack), stack)


def test_one_matrix_with_a_batch_of_right_hand_sides():
    a, b = invertible((12, 12), ct.float32), random_array((2, 3, 12, 2), ct.float32)
    check_solution(linalg.solve(ct.asarray(a), ct.asarray(b)), a, b)


def test_a_small_matrix_with_many_right_hand_sides():
    a, b = invertible((3, 3), ct.float32), random_array((3, 5000), ct.float32)
    check_solution(linalg.solve(ct.asarray(a), ct.asarray(b)), a, b)


def test_a_matrix_that_needs_no_padding_is_not_overwritten():
    a = invertible((96, 96), ct.float32)
    x = ct.asarray(a)
    check_determinants(x, a)
    assert_equal(x, a)


def test_a_vector_is_solved_for_by_every_matrix():
    a, b = invertible((2, LARGE, LARGE), ct.float32), random_array(LARGE, ct.float32)
    check_solution(linalg.solve(ct.asarray(a), ct.asarray(b))[..., None], a, b[:, None])


@pytest.mark.parametrize("size", [3, LARGE])
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky_reads_one_triangle(size, upper):
    a = definite((size, size), ct.float32)
    is_read = np.tri(size, dtype=bool)
    check_cholesky(ct.asarray(np.where(is_read.T if upper else is_read, a, np.nan)), a, upper)


@pytest.mark.parametrize("size", [3, LARGE])
def test_one_bad_matrix_raises_at_the_call(device, size):
    a = definite((2, size, size), ct.float32)
    a[1, -1] = a[1, :, -1] = 0
    x = ct.asarray(a)
    with pytest.raises(linalg.LinAlgError, match="not positive definite"):
        linalg.cholesky(x)
    for call in (linalg.inv, lambda x: linalg.solve(x, x), lambda x: linalg.matrix_power(x, -2)):
        with pytest.raises(np.linalg.LinAlgError, match="singular"):
            call(x)
    assert [result[1].item() for result in (linalg.det(x), *linalg.slogdet(x))] == [0, 0, -np.inf]
    assert_equal(x, a)


@pytest.mark.parametrize("dtype", [ct.float32, ct.complex64], ids=str)
def test_equal_rows_are_singular(dtype):
    a = random_array((200, 3, 3), dtype)
    a[:, 2] = a[:, 0]
    assert not linalg.det(ct.asarray(a)).numpy().any()


@pytest.mark.parametrize("size", [3, LARGE])
def test_nan_spreads_and_raises_nothing(size):
    a = np.eye(size, dtype=np.float32)
    a[-1, 0] = np.nan
    x = ct.asarray(a)
    for result in (linalg.det(x), linalg.inv(x), linalg.cholesky(x), linalg.qr(x).R):
        assert np.isnan(result.numpy()).any()


@pytest.mark.parametrize("size", [4, LARGE + 1])
def test_partial_products_of_a_determinant_do_not_overflow(size):
    x = ct.asarray(np.diag(np.repeat(np.float32([2**100, 2**-100]), size // 2)))
    assert linalg.det(x).item() == 1


@pytest.mark.parametrize("size", [3, LARGE])
def test_an_index_error_reaches_the_results(size):
    x = ct.take(ct.eye(size, dtype=ct.float32), ct.arange(1, size + 1), axis=0)
    for call in (linalg.det, linalg.inv, linalg.cholesky, lambda x: linalg.qr(x).Q):
        with pytest.raises(IndexError):
            call(x).numpy()


@pytest.mark.parametrize(
    ("function", "status_reads"),
    [(linalg.cholesky, 1), (linalg.inv, 1), (linalg.det, 0), (lambda x: linalg.qr(x).Q, 0)],
)
def test_many_small_matrices_are_one_launch(device, function, status_reads):
    x = ct.asarray(definite((50, 10, 3, 3), ct.float32))
    with ct.forbid_transfers(), ct.profile() as profile:
        ct.evaluate(function(x))
    assert (profile.launches, profile.status_reads) == (1, status_reads)
    assert profile.uploads == profile.downloads == profile.host_calls == 0


def test_bad_arguments():
    with pytest.raises(linalg.LinAlgError, match=r"square.*\(2, 3\)"):
        linalg.inv(ct.ones((2, 3)))
    with pytest.raises(linalg.LinAlgError, match="two axes"):
        linalg.qr(ct.ones(3))
    with pytest.raises(ValueError, match="mode"):
        linalg.qr(ct.eye(2), mode="raw")
    with pytest.raises(ValueError, match="right-hand sides"):
        linalg.solve(ct.eye(2), ct.ones(3))
    with pytest.raises(TypeError):
        linalg.matrix_power(ct.eye(2), 0.5)
