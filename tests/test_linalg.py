"""Products, norms, and the functions that use the host's LAPACK."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    COMPLEX,
    FLOATS,
    assert_close,
    assert_equal,
    covers,
    dense_arrays,
    laid_out,
    random_array,
    shapes,
)

import cltensor as ct
from cltensor import linalg

floating = st.sampled_from(FLOATS + COMPLEX)
numbers = st.sampled_from([*FLOATS, ct.complex64, ct.int8, ct.uint64])
batches = shapes(max_dims=1, max_side=3)
matrix_shapes = shapes(min_dims=2, max_dims=3, max_side=4)
full_matrix_shapes = shapes(min_dims=2, max_dims=3, min_side=1, max_side=4)


def exact(array):
    array = np.asarray(array)
    return array.astype(np.result_type(array, np.float64)) if array.dtype.kind in "fc" else array


def eps(dtype):
    return np.finfo(dtype).eps


def draw(data, dtype, shape):
    array = data.draw(dense_arrays(dtype, shape))
    return array, data.draw(laid_out(array))


def check_product(result, reference, a, b, terms):
    """For sums of `terms` products, each of an element of `a` and one of `b`."""
    if a.dtype.kind in "iu":
        assert_equal(result, reference(a, b))
    else:
        largest = np.abs(exact(a)).max(initial=0) * np.abs(exact(b)).max(initial=0)
        bound = terms * (terms + 2) * eps(a.dtype) * largest
        assert_close(result, reference(exact(a), exact(b)), bound, a.dtype)


@covers(ct.matmul, ct.matrix_transpose)
@given(st.data(), numbers, matrix_shapes)
def test_matmul_with_a_transpose(data, dtype, shape):
    a, x = draw(data, dtype, shape)
    check_product(ct.matmul(x, ct.matrix_transpose(x)), np.matmul, a, a.mT, shape[-1])


@covers(ct.tensordot)
@given(st.data(), numbers, batches, batches, shapes(max_dims=2, max_side=3))
def test_tensordot(data, dtype, left, right, shared):
    (a, x), (b, y) = draw(data, dtype, left + shared), draw(data, dtype, shared + right)
    order = data.draw(st.permutations(range(len(shared))))
    axes = data.draw(st.sampled_from([len(shared), ([i - len(shared) for i in order], order)]))
    result = ct.tensordot(x, y, axes=axes)
    check_product(result, lambda a, b: np.tensordot(a, b, axes), a, b, np.prod(shared))


@covers(ct.vecdot)
@given(st.data(), numbers, batches, shapes(min_dims=1, max_dims=2))
def test_vecdot(data, dtype, batch, shape):
    (a, x), (b, y) = draw(data, dtype, batch + shape), draw(data, dtype, shape)
    axis = data.draw(st.integers(-len(shape), -1))
    result = ct.vecdot(x, y, axis=axis)
    check_product(result, lambda a, b: np.vecdot(a, b, axis=axis), a, b, shape[axis])


@covers(linalg.cross)
@given(st.data(), numbers, batches, batches)
def test_cross(data, dtype, before, after):
    (a, x), (b, y) = draw(data, dtype, (*before, 3, *after)), draw(data, dtype, (3, *after))
    axis = -1 - len(after)
    result = linalg.cross(x, y, axis=axis)
    check_product(result, lambda a, b: np.linalg.cross(a, b, axis=axis), a, b, 2)


@covers(linalg.outer)
@given(st.data(), numbers, st.integers(0, 4), st.integers(0, 4))
def test_outer(data, dtype, rows, columns):
    (a, x), (b, y) = draw(data, dtype, (rows,)), draw(data, dtype, (columns,))
    check_product(linalg.outer(x, y), np.outer, a, b, 1)


@covers(linalg.diagonal, linalg.trace)
@given(st.data(), matrix_shapes, st.integers(-5, 5), st.sampled_from([None, ct.int16]))
def test_diagonal_and_trace(data, shape, offset, dtype):
    a, x = draw(data, ct.int8, shape)
    assert_equal(linalg.diagonal(x, offset=offset), np.linalg.diagonal(a, offset=offset))
    expected = np.linalg.trace(a, offset=offset, dtype=dtype)
    assert_equal(linalg.trace(x, offset=offset, dtype=dtype), expected)


def test_diagonal_is_a_read_only_view():
    x = ct.zeros((2, 2))
    diagonal = linalg.diagonal(x)
    x[1, 1] = 5
    assert diagonal.tolist() == [0, 5]
    with pytest.raises(ValueError, match="read-only"):
        diagonal[0] = 1


@covers(linalg.vector_norm)
@pytest.mark.parametrize("order", [2, 1, 0, np.inf, -np.inf, -2.5])
@settings(max_examples=settings().max_examples // 3)
@given(data=st.data(), dtype=floating, shape=full_matrix_shapes, keepdims=st.booleans())
def test_vector_norm(order, data, dtype, shape, keepdims):
    a, x = draw(data, dtype, shape)
    options = {"axis": data.draw(st.sampled_from([None, -1, (1, 0)])), "keepdims": keepdims}
    expected = np.linalg.vector_norm(exact(a), ord=order, **options)
    bound = (a.size + 32) * eps(np.promote_types(dtype, "f4")) + eps(
        dtype
    )  # pow is within 16 ulps.
    result = linalg.vector_norm(x, ord=order, **options)
    assert_close(result, expected, bound * expected, a.real.dtype)


@covers(linalg.matrix_norm)
@given(
    st.data(),
    floating,
    full_matrix_shapes,
    st.sampled_from(["fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf]),
    st.booleans(),
)
def test_matrix_norm(data, dtype, shape, order, keepdims):
    a, x = draw(data, dtype, shape)
    expected = np.linalg.matrix_norm(exact(a), ord=order, keepdims=keepdims)
    result = linalg.matrix_norm(x, ord=order, keepdims=keepdims)
    assert_close(result, expected, 8 * eps(dtype) * np.abs(exact(a)).sum(), a.real.dtype)


def test_norms_of_nothing_are_zero():
    for order in ("fro", "nuc", 1, 2, np.inf):
        assert linalg.matrix_norm(ct.ones((2, 0, 3)), ord=order).tolist() == [0, 0]


def test_norms_survive_where_squares_would_not():
    assert linalg.vector_norm(ct.asarray([3000, 4000], dtype=ct.float16)).item() == 5000
    x = ct.asarray([3e30 + 4e30j, 0], dtype=ct.complex64)
    assert linalg.vector_norm(x, ord=1).item() == pytest.approx(5e30)


@covers(linalg.eig, linalg.eigvals)
@given(st.data(), floating, batches, st.integers(0, 4))
def test_eig(data, dtype, batch, size):
    a, x = draw(data, dtype, (*batch, size, size))
    values, vectors = linalg.eig(x)
    assert values.dtype == vectors.dtype == np.promote_types(dtype, np.complex64)
    values, vectors = exact(values), exact(vectors)
    bound = 16 * size * eps(dtype) * np.abs(a).max(initial=0)
    assert np.abs(a @ vectors - vectors * values[..., None, :]).max(initial=0) <= bound
    expected = np.linalg.eigvals(a.astype(np.promote_types(dtype, np.float32)))
    assert_equal(linalg.eigvals(x), expected.astype(np.promote_types(dtype, np.complex64)))


@covers(linalg.eigh, linalg.eigvalsh)
@given(st.data(), floating, batches, st.integers(0, 4))
def test_eigh(data, dtype, batch, size):
    a, x = draw(data, dtype, (*batch, size, size))
    result, expected = linalg.eigh(x), np.linalg.eigh(exact(a))
    bound = 16 * size * eps(dtype) * np.abs(a).max(initial=1)
    assert_close(result.eigenvalues, expected.eigenvalues, bound, a.real.dtype)
    assert_close(result.eigenvectors, expected.eigenvectors, bound, dtype)
    assert_close(linalg.eigvalsh(x), expected.eigenvalues, bound, a.real.dtype)


def check_svd(x, a, is_full):
    result, expected = linalg.svd(x, full_matrices=is_full), np.linalg.svd(exact(a), is_full)
    assert [m.shape for m in result] == [m.shape for m in expected]
    assert result.U.dtype == result.Vh.dtype == a.dtype
    relative = 16 * np.sqrt(max(a.shape[-2:])) * eps(a.dtype)
    bound = relative * expected.S.max(initial=0)
    assert_close(result.S, expected.S, bound, a.real.dtype)
    assert_close(linalg.svdvals(x), expected.S, bound, a.real.dtype)
    (u, values, vh), inner = map(exact, result), min(a.shape[-2:])
    product = u[..., :inner] * values[..., None, :] @ vh[..., :inner, :]
    assert np.abs(product - a).max(initial=0) <= bound
    for gram in (u.conj().mT @ u, vh @ vh.conj().mT):
        assert np.abs(gram - np.eye(gram.shape[-1])).max(initial=0) <= relative


@covers(linalg.svd, linalg.svdvals)
@given(st.data(), floating, matrix_shapes, st.booleans())
def test_svd(data, dtype, shape, is_full):
    a, x = draw(data, dtype, shape)
    check_svd(x, a, is_full)


@pytest.mark.parametrize(("shape", "is_full"), [((2, 150, 40), True), ((40, 150), False)], ids=str)
def test_svd_far_from_square_starts_on_the_device(shape, is_full):
    a = random_array(shape, ct.float32)
    with ct.profile() as profile:
        check_svd(ct.asarray(a), a, is_full)
    assert any(name.startswith("qr" if is_full else "matmul") for name in profile.kernels)


@covers(linalg.pinv, linalg.matrix_rank)
@given(st.data(), floating, matrix_shapes, st.booleans())
def test_pinv_and_rank(data, dtype, shape, is_tensor):
    u, values, vh = np.linalg.svd(exact(data.draw(dense_arrays(dtype, shape))), False)
    a = (u * 4.0 ** -np.arange(values.shape[-1]) @ vh).astype(dtype)
    x = data.draw(laid_out(a))
    rtol = ct.full(shape[:-2], 0.1, dtype=ct.float32) if is_tensor else 0.1
    assert_equal(linalg.matrix_rank(x, rtol=rtol), np.full(shape[:-2], min(*shape[-2:], 2)))
    assert_close(linalg.pinv(x, rtol=rtol), np.linalg.pinv(exact(a), 0.1), 64 * eps(dtype), dtype)


def test_the_default_tolerance_ignores_rounding():
    x = linalg.outer(*ct.asarray(random_array((2, 5), ct.float32)))
    assert linalg.matrix_rank(x).item() == 1
    assert_equal(linalg.pinv(x * 0), np.zeros((5, 5), np.float32))


@pytest.mark.parametrize("name", ["eig", "eigh", "eigvals", "eigvalsh", "svd", "svdvals", "pinv"])
def test_host_calls_are_counted_and_can_be_forbidden(name):
    x = ct.eye(2)
    with ct.profile() as profile:
        getattr(linalg, name)(x)
    assert profile.host_calls == 1
    with ct.forbid_transfers(), pytest.raises(RuntimeError, match="forbid_transfers"):
        getattr(linalg, name)(x)


def test_bad_arguments():
    x = ct.ones((2, 3))
    with pytest.raises(ValueError, match="must match"):
        ct.tensordot(x, x, axes=1)
    with pytest.raises(ValueError, match="cannot contract 3"):
        ct.tensordot(x, x, axes=3)
    with pytest.raises(ValueError, match="lengths 3 and 1"):
        ct.vecdot(x, x[:, :1])
    with pytest.raises(ValueError, match="length 3"):
        linalg.cross(x, x, axis=0)
    with pytest.raises(ValueError, match="1-D"):
        linalg.outer(x, x)
    with pytest.raises(ValueError, match="ord"):
        linalg.matrix_norm(x, ord=3)
