"""NumPy's functions, arguments and methods: each expression must mean here what it does there."""

import re

import numpy as np
import pytest
from support import COVERED, DEVICE, altered, assert_equal, random_array

import cltensor as ct
from cltensor.testing import assert_matches_numpy, check_gradients

_random = np.random.default_rng(0)
REAL = np.float64 if DEVICE.traits.has_float64 else np.float32
#: What the expressions may name. Those in `SMOOTH` are far from ties and kinks.
SMOOTH = {
    "v": _random.normal(size=7),
    "w": _random.uniform(0.5, 2, 7),
    "m": _random.normal(size=(4, 3)),
    "p": _random.uniform(0.5, 2, (4, 3)),
    "s": _random.normal(size=(3, 3)),
    "t": _random.normal(size=(2, 4, 3)),
    "g": np.array([[0.3, np.nan, -1.2], [np.nan, np.nan, 2.5], [1.1, np.nan, 0.4], [4, 1.5, -2]]),
}
VALUES = {name: x.astype(REAL) for name, x in SMOOTH.items()} | {
    "i": np.array([3, 0, 5, 3, 1, 0, 3]),
    "j": np.array([[-7, 4, 0], [12, -18, 6], [-7, 4, 0], [9, 1, -2]]),
    "b": np.array([[1, 0, 1], [0, 0, 1], [1, 1, 1], [0, 1, 0]], bool),
    "o": np.array([0, -0.0, 1.5, -2.5, np.inf, -np.inf, np.nan], REAL),
    "z": (_random.normal(size=7) + 1j * _random.normal(size=7)).astype(np.complex64),
    "f": _random.normal(size=(4, 3)).astype(np.float32),
    "h": _random.normal(size=(4, 3)).astype(np.float16),
    "u": np.array([0, 200, 3, 255], np.uint8),
    "e": np.zeros((0, 3), REAL),
}

STANDARD_WITH_NUMPYS_ARGUMENTS = """
np.sum(t, (0, 2)); np.sum(m, 0, None, None, True); np.sum(m, where=b, initial=2)
np.sum(b, 1, np.int8); np.prod(m, 1, where=b, initial=3); np.max(m, 0, where=b, initial=-1)
np.min(e, 0, initial=4); np.mean(m, 0, where=b); np.mean(j, dtype=np.float32)
np.mean(h, 0, where=b); np.mean(j, 0, where=b); np.var(m, 0, ddof=1); np.std(m, 0, ddof=1, where=b)
np.var(z, where=i > 0); np.std(j, dtype=np.float32); np.all(j, 1, where=b)
np.any(b, 0, where=j > 5); np.argmax(m, 1); np.argmin(m); np.count_nonzero(j, 0); np.amax(m, 1)
np.amin(m); np.sort(m, None); np.argsort(j, 0, kind="stable"); np.diff(m, 2, 0)
np.clip(m, a_min=-0.5, a_max=None); np.round(m, 2); np.around(j, -1); np.round(j, 1); np.round(z, 1)
np.where(b); np.where(b, 1, m); np.take(m, [5, -20], mode="clip"); np.take(m, j, 0, mode="wrap")
np.take_along_axis(m, i, None); np.repeat(m, [1, 0, 2], 1); np.tile(v, 2); np.roll(m, 1, 0)
np.flip(m, 1); np.reshape(t, (4, 6), order="F"); np.squeeze(t[:1, :, :1]); np.expand_dims(m, (0, 2))
np.moveaxis(t, 0, -1); np.concatenate([v, [1.5]]); np.concatenate((m, j), None, dtype=np.float32)
np.stack([m, p], 1); np.meshgrid(v, i, sparse=True); np.tril(m, -1); np.triu(m, 1)
np.isin(j, [4, 6], invert=True); np.searchsorted([0, 2, 4], i, "right"); np.tensordot(t, m, 2)
np.broadcast_to(v, (2, 7)); np.real(z); np.zeros_like(m, np.int8, shape=(2,)); np.ones_like(j)
np.full_like(m, 2, order="F"); np.empty_like(e); np.add(f, 2, dtype=np.complex64)
np.divide(j, 2, dtype=np.float32); np.less(m, p, dtype=bool); np.absolute(z, dtype=np.float32)
np.power(p, m); np.mod(m, p); np.true_divide(j, 4); np.arctan2(m, p); np.invert(b)
np.left_shift(i, 2); np.right_shift(j, 1); np.arcsinh(m); np.conjugate(z); np.bitwise_not(u)
np.linalg.norm(t); np.linalg.norm(m, 1, 0); np.linalg.norm(t, np.inf, (2, 0), True)
np.linalg.norm(v, 3); np.linalg.solve(s, v[:3]); np.linalg.inv(s); np.fft.rfft(v, 8)
np.fft.fftn(t, (2, 5)); np.fft.fft2(m, None, (0, 1))
"""
UFUNC_METHODS = """
np.add.reduce(m); np.multiply.reduce(t, (0, 2), keepdims=True); np.maximum.reduce(m, 1, initial=0.1)
np.minimum.reduce(m, None); np.logical_and.reduce(j, 1); np.logical_or.reduce(b, initial=True)
np.add.reduce(u); np.add.reduce(m[0, 0]); np.logaddexp.reduce(v)
np.hypot.reduce(m, 1, where=b, initial=0); np.bitwise_or.reduce(j, None)
np.bitwise_and.reduce(u[:0]); np.logical_xor.reduce(j); np.fmax.reduce(g); np.add.accumulate(m)
np.multiply.accumulate(u); np.maximum.accumulate(v); np.minimum.accumulate(m, 1)
np.logaddexp.accumulate(w); np.subtract.outer(v, m); np.gcd.reduce(j); np.lcm.reduce(j, 1)
"""
METHODS = """
m.sum(0); m.mean(axis=1, keepdims=True); m.max(); m.min(0); m.prod(1); m.std(ddof=1); m.var(0)
b.all(1); b.any(); m.argmax(0); m.argmin(); m.argsort(); m.cumsum(); m.cumprod(1); m.clip(-0.5, 0.5)
m.clip(max=0.1); m.round(1); t.reshape(4, -1); t.reshape((3, 8), order="F"); t.transpose()
t.transpose(1, 0, 2); t.transpose((2, 0, 1)); m.T.ravel(); m.flatten("F"); t[:1].squeeze()
t.swapaxes(0, -1); m.copy(); j.astype(np.float32); m.dot(s); m.take([2, 0], 1); v.repeat(2)
b.nonzero(); s.trace(); t.diagonal(0, 1, 2); z.conj(); b.conjugate(); z.real; z.imag; m.real
m.compress([0, 1, 1], 1); (i % 2).choose([v, w]); np.sort(v).searchsorted(w); m.nbytes; u.itemsize
"""
FUNCTIONS = """
np.cbrt(v); np.exp2(v); np.fabs(j); np.fabs(v); np.rint(o); np.rint(i); np.deg2rad(v); np.rad2deg(j)
np.radians(u); np.degrees(h); np.fmax(g, m); np.fmin(0.35, g); np.fmod(m, p); np.fmod(j, -5)
np.fmod(j, j[::-1]); np.heaviside(o, 0.5); np.gcd(j, 12); np.lcm(j, j[::-1]); np.gcd(u, u[::-1])
np.divmod(j, 5); np.modf(o); np.modf(v); np.sinc(o[:4]); np.angle(z, deg=True); np.angle(v)
np.sinc(v); np.iscomplex(z); np.isreal(v); np.isposinf(o); np.isneginf(o); np.nan_to_num(o)
np.nan_to_num(g, nan=2); np.nan_to_num(o, posinf=9, neginf=-8); np.nan_to_num(j)
np.nan_to_num(z / 0); np.isclose(o, o[:, None]); np.isclose(o, o, equal_nan=True)
np.isclose(u, u[::-1], atol=200); np.isclose(f, 0.1, rtol=5); np.allclose(m, m + 1e-9)
np.allclose(m, p); np.array_equal(o, o); np.array_equal(o, o, equal_nan=True); np.array_equal(m, v)
np.select([m > 0.5, b], [p, 2], -1); np.select([b], [f]); np.polyval(v[:4], m)
np.polyval([1, 2], j); np.interp(v, [-1, 0, 0.5], w[:3])
np.interp(o, w[:3].cumsum() - 1, v[:3], -5, 5); np.interp(i, [0, 3, 5], [1, 2, 9])
np.interp(m, w.cumsum() - 3, v); np.interp(f, [1], [2])

np.copy(m.T); np.ravel(t.T, "K"); np.ravel(m, "F"); np.ravel(m.T, "A"); np.transpose(t, (1, 0, 2))
np.transpose(m); np.swapaxes(t, 0, 1); np.diagonal(t, 1, 2, 0); np.fliplr(m); np.flipud(m)
np.rot90(t, -1, (2, 1)); np.atleast_1d(m[0, 0]); np.atleast_2d(v, m); np.atleast_3d(v, m, m[0, 0])
np.shape(t); np.ndim(t); np.size(t, 1); np.iscomplexobj(z); np.isrealobj(z)
np.may_share_memory(m, m.T); np.may_share_memory(m, m + 1); np.hstack([m, p]); np.hstack([v, 2])
np.vstack([v, w]); np.dstack([m, p]); np.column_stack([m, v[:4]]); np.append(m, 3)
np.delete(t.T, [0], 1); np.diag(v, 2); np.diag(v[:0], -2); np.diag(b[0]); np.nanmin(h, 0)
np.append(m, s, 0); np.delete(m, [0, -1], 0); np.delete(m, np.s_[::2]); np.delete(v, i)
np.split(m, 2); np.split(v, [2, 5, 20]); np.array_split(v, 3); np.hsplit(m, 3); np.vsplit(t, [1])
np.pad(m, 1); np.pad(m, ((0, 2), (1, 0)), constant_values=((1, 2), (3, 4)))
np.pad(e, 1, constant_values=7); np.pad(m.T, (2, 1), "edge"); np.pad(v[:3], 9, "wrap")
np.pad(m, 7, "reflect"); np.pad(m, 9, "symmetric"); np.pad(v[:1], 2, "reflect"); np.pad(m, 0)
np.pad(b, [(1, 0)], constant_values=True); np.pad(t[::-1], ((1, 1), (0, 0), (0, 2)))
np.lib.stride_tricks.sliding_window_view(m, (2, 2))
np.lib.stride_tricks.sliding_window_view(t[:, ::-1], (2, 2), (1, 1)); np.diag(v, -1); np.diag(m, 1)
np.ix_(i, b[0])

np.flatnonzero(j); np.argwhere(b); np.argwhere(i[0]); np.compress([1, 0, 1], m, 0); np.extract(b, m)
np.choose(i % 3, [v, 2, w]); np.choose(j, [m, p], mode="wrap"); np.choose(j, [1, 2, 3], mode="clip")
np.digitize(i, [0, 3, 4]); np.digitize(i, [4, 3, 0]); np.digitize(i, [4, 3, 0], right=True)
np.unravel_index(i, (2, 3)); np.ravel_multi_index((i, i[::-1]), (6, 7))
np.ravel_multi_index(j[:2], (3, 4), "wrap"); np.partition(v, 2)[2]; np.argpartition(m, -1, 0)[-1]
np.lexsort((v, i)); np.lexsort(j); np.unique(j); np.unique(g, True, True, True)
np.unique(g, equal_nan=False); np.unique(j, True, True, True, axis=0); np.unique(b, axis=1)
np.unique(e, axis=0); np.union1d(i, j); np.intersect1d(i, j); np.setdiff1d(j, i)

np.cumsum(m); np.cumsum(b, 1); np.cumprod(m, 0); np.ptp(m, 0); np.average(m, 0, returned=True)
np.average(m, 0, w[:4]); np.average(t, (2, 1), p.T, True, keepdims=True); np.average(j, weights=b)
np.cov(m); np.cov(m, rowvar=False, bias=True); np.cov(v, w, ddof=0); np.cov(v); np.cov(j)
np.corrcoef(m, p, rowvar=False); np.cov(z, z[::-1], dtype=np.complex64)
np.trapezoid(m, dx=0.5, axis=0); np.trapezoid(v, w.cumsum()); np.trapezoid(m, p, axis=0)
np.gradient(v); np.gradient(m, 0.5, edge_order=2); np.gradient(j, 2, [0, 1, 4])
np.gradient(f, axis=1); np.gradient(v, w.cumsum(), edge_order=2)
np.gradient(t, w[:4].cumsum(), axis=1); np.gradient(v[:2]); np.nansum(g, 0); np.nanprod(g, axis=1)
np.nancumsum(g); np.nancumprod(g, 0); np.nanmean(g, 0); np.nanmean(j)
np.nanvar(g, axis=(0, 1), ddof=1); np.nanstd(g[:, ::2], 0, keepdims=True); np.nanmean(g, where=b)
np.nanmean(g[:3], 0); np.nanmax(g, 1); np.nanmin(g[:3], 0); np.nanmax(g[:3], 0, initial=0)
np.nanmin(j); np.nanargmax(g, 1); np.nanargmin(g); np.median(m); np.median(t, (0, 2), keepdims=True)
np.median(j, 0); np.median(g, 0); np.median(o[2:5]); np.median(o[3:5]); np.median(h, 0)
np.median(e, 0); np.nanmedian(g[:3], 0); np.nanmedian(g); np.median(u); np.quantile(m, 0.3)
np.quantile(t, [[0, 0.25], [0.9, 1]], 1); np.quantile(f, 0.4, 0); np.quantile(v, w / 2.1)
np.quantile(j, [0.1, 0.5], method="lower"); np.quantile(v, 0.25, method="nearest")
np.quantile(m, 0.5, 0, method="higher")
np.percentile(m, [30, 50], 1, method="midpoint", keepdims=True); np.nanquantile(g, [0.2, 0.7], 0)
np.nanpercentile(g, 40); np.bincount(i); np.bincount(i, w, 9); np.bincount(u); np.bincount(b[0])
np.bincount(i[:0], minlength=2); np.bincount(i, i); np.histogram(f); np.histogram(j, 6, (-6, 6))
np.histogram(o, [-3, 0, 0, 1.5]); np.histogram(i, 4, weights=w, density=True); np.histogram(e, 2)
np.histogram(u[:1], 3); np.histogram_bin_edges(v, 4); np.histogram2d(i, i[::-1], (2, [0, 1, 3]))
np.histogram2d(i, i[::-1], 2, [(0, 4), (1, 5)], True, w)

np.dot(m, s); np.dot(v, w); np.dot(m, t.mT); np.dot(t, v[:3]); np.dot(m, 2); np.inner(m, t)
np.vdot(z, z[::-1]); np.outer(m, v); np.kron(m, s); np.cross(m, v[:3]); np.cross(m.T, p.T, axis=0)
np.trace(t, 1, 1, 2); np.convolve(v, w[:4]); np.convolve(w[:2], v, "same")
np.convolve(i, [1, 2], "valid"); np.correlate(z[:4], z, "same"); np.correlate(v, w[:3])
np.correlate(z[:3], z, "full"); np.convolve(z, z[:2]); np.einsum("ij,jk", m, s); np.einsum("ii", s)
np.einsum("ii->i", s); np.einsum("ji", m); np.einsum("bij->jb", t); np.einsum("bij,bkj->kbi", t, t)
np.einsum("...j,...j", t, m); np.einsum("i...,j->j...", t, v); np.einsum("i,j", v, w)
np.einsum("ij,jk,lk,l->i", m, s, p, v[:4]); np.einsum("ij,ij->i", m, p[:1])
np.einsum("ij,kl->ik", m[:1], s); np.einsum(m, [0, 1], s, [1, 2], [2, 0])
np.einsum(t, [..., 5], s, [5, 5]); np.einsum("ij,kj", j, j); np.einsum("ij,kj", b, b)
np.einsum("ij,ik", e, e); np.einsum("ij->", u[None]); np.einsum("ij,kj", h, h)
np.einsum(",i", v[0], z); np.einsum("Za,aB", m, s)
"""
#: These name no tensor, so NumPy cannot hand them over.
WITHOUT_TENSORS = """
np.array([[1, 2]], np.float32, ndmin=3); np.array(m.T); np.ascontiguousarray(m.T)
np.asfortranarray(m); np.asanyarray(j); np.zeros((2, 3), int); np.ones(2, bool, "F")
np.full((2, 2), 7, np.int8); np.eye(2, 3, 1, int); np.arange(1, 7, 2, np.int8); np.linspace(0, 1)
np.linspace(0, 1, 4, False, True); np.logspace(0, 3, 4, base=2); np.identity(3); np.tri(2, 4, 1)
np.indices((2, 3)); np.indices((2, 3), sparse=True); np.fromfunction(lambda r, c: r - 2 * c, (2, 3))
np.mgrid[:2, -1:1:3j]; np.mgrid[1:7:2]; np.ogrid[:2, 1:4]; np.diag_indices(3)
np.tril_indices(3, -1); np.triu_indices(2, 1, 4); np.sqrt(2); np.add(1, 2.5); np.maximum([1, 5], 3)
np.sum([[1, 2], [3, 4]], 0); np.where([True, False], 1, 2.5); np.fft.fftfreq(4, 0.5)
np.fft.fft([1, 2, 3]); np.linalg.solve([[2, 0], [0, 4]], [1, 1]); np.linalg.norm([3, 4])
"""
STATEMENTS = """
np.add(m, p, out=m); np.sqrt(p, m); np.multiply(v[:3], 2, out=m, where=b); np.exp(m, out=f)
np.add(1, 2, out=m); np.negative(m[::-1], out=m); np.add(m, 0.5, out=j, casting="unsafe")
np.sum(t, 0, out=m); np.matmul(m, s, out=m); np.dot(m, s, out=p); np.cumsum(v, out=v)
np.clip(m, 0, 1, out=m); np.concatenate([v[3:], v[:3]], out=w); np.einsum("bij->ij", t, out=m)
np.add.reduce(t, out=m); np.median(t, 0, out=m); np.nan_to_num(g, copy=False); np.add.at(v, i, w)
np.add.at(i, i, 1); np.subtract.at(m, ([0, 0, 3], [1, 1, -1]), v[:3])
np.add.at(m.T, (..., i % 4), 1.5); np.add.at(m, b, 2); np.add.at(m, np.s_[1:], s)
np.add.at(v, i, v); np.add.at(v, [], 1); np.add.at(m, (0, 1), 2); np.copyto(m, v[:3], where=b)
np.copyto(j, 3); np.put(m, [0, 5, -1], v[:2]); np.put(m.T, i * 4, w, mode="wrap")
np.put_along_axis(m, m.argmax(1, keepdims=True), 9, 1); np.fill_diagonal(m, 0)
np.put(t.T, [-1, 0, 7, -t.size], v[:3]); np.put(m[:, ::-2], np.argsort(v) % 8 - 4, 1)
np.fill_diagonal(s.T, v[:2]); m.fill(2); j.fill(2.5); m.sort(0); v.put([1], 4); m.ravel().fill(0)
m[::2].ravel().fill(0); m.flatten().fill(0); np.split(v, [3])[1].fill(0); np.rot90(m)[0].fill(1)
setattr(z, "imag", w); setattr(z, "real", 1)
"""


def cases(*tables):
    found = [case for table in tables for case in re.split(r"; |\n", table) if case]
    for path in re.findall(r"np\.([\w.]+)\(", " ".join(found)):
        COVERED.add(eval(f"ct.{path}"))
    return found


def names_in(case):
    return [name for name in VALUES if name in compile(case, "case", "eval").co_names]


def as_function(case, namespace):
    return eval(f"lambda {', '.join(names_in(case))}: {case}", {"np": namespace})


def check(case, namespace):
    def on_device(*arguments):
        with ct.forbid_transfers():
            return as_function(case, namespace)(*arguments)

    arguments = [VALUES[name] for name in names_in(case)]
    assert_matches_numpy(on_device, *arguments, reference=as_function(case, np))


DISPATCHED = cases(STANDARD_WITH_NUMPYS_ARGUMENTS, UFUNC_METHODS, METHODS, FUNCTIONS, STATEMENTS)
# NumPy warns of slices that are all NaN, and of an `s` that SciPy passes without `axes`.
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore:`axes` should not")


@pytest.mark.parametrize("case", DISPATCHED + cases(WITHOUT_TENSORS))
def test_with_only_the_import_changed(case):
    check(case, ct)


@pytest.mark.parametrize("case", DISPATCHED)
def test_through_numpy(case):
    check(case, np)


#: These give no real tensor, or none that is smooth at the inputs.
_NOT_SMOOTH = re.compile(
    r"np\.(arg|nanarg|is|all|array_eq|lex|shape|ndim|size|may|less|zeros|full|unique\(g)|\.(arg|nbytes|searchs)"
    r"|fft|float32|out=[fj]|setattr|\b[zo]\b|g\[:3\]|median\(g"
)


@pytest.mark.skipif(not DEVICE.traits.has_float64, reason="finite differences need float64")
@pytest.mark.parametrize(
    "case", [c for c in DISPATCHED if SMOOTH.keys() & names_in(c) and not _NOT_SMOOTH.search(c)]
)
def test_gradients(case):
    arrays = [VALUES[name] for name in names_in(case)]

    def function(*arguments):
        # The checker cannot vary a NaN, so those are added to what it varies.
        arguments = [
            x + 0 * array if np.isnan(array).any() else x
            for x, array in zip(arguments, arrays, strict=True)
        ]
        result = as_function(case, ct)(*arguments)
        written = [x for x in arguments if x.dtype == REAL] if case in STATEMENTS else []
        return [ct.nan_to_num(x) for x in written] or result

    check_gradients(function, *map(np.nan_to_num, arrays))


@pytest.mark.parametrize(
    "case",
    cases("""
np.nanvar(g, 0); np.median(m, 0); np.nanquantile(g, [0.2, 0.7], 0); np.bincount(i, w)
np.histogram(m, 3); np.cov(j); np.interp(v, [-1, 0, 0.5], w[:3]); np.gradient(j)
np.average(j, weights=b); np.isclose(i, 3); np.round(j, -1)
"""),
)
def test_on_a_device_without_float64(case):
    given = [
        x.astype(np.float32) if x.dtype == REAL else x for x in map(VALUES.get, names_in(case))
    ]
    with ct.default_device(altered(has_float64=False)):
        assert_matches_numpy(as_function(case, ct), *given, reference=as_function(case, np))


@pytest.mark.parametrize(
    ("count", "bins"), [(100_003, 7), (100_003, 255), (5000, 256), (100_003, 2049), (999, 70_000)]
)
def test_counts_are_exact(device, count, bins):
    numbers = np.random.default_rng(0).integers(0, bins, count)
    assert_equal(ct.bincount(ct.asarray(numbers)), np.bincount(numbers))
    values = (numbers * 1.25 - 9).astype(np.float32)
    found, edges = ct.histogram(ct.asarray(values), bins, (0, bins))
    assert_equal(found, np.histogram(values, edges.numpy())[0])


@pytest.mark.parametrize("dtype", [ct.bool, ct.int8, ct.float16, ct.float32])
def test_running_extremes(device, dtype):
    values = np.random.default_rng(0).normal(size=(2, 9001)).cumsum(1).clip(-99, 99).astype(dtype)
    values[0, 7000] = np.nan if dtype.kind == "f" else 0
    assert_equal(ct.maximum.accumulate(ct.asarray(values), 1), np.maximum.accumulate(values, 1))
    assert_equal(ct.minimum.accumulate(ct.asarray(values)), np.minimum.accumulate(values))


def test_a_compiled_histogram_starts_from_zero_each_time():
    count = ct.compile(lambda x: ct.histogram(x, 3, (0, 6))[0])
    for values in (VALUES["i"], VALUES["i"] // 2, VALUES["i"]):
        assert_equal(count(ct.asarray(values)), np.histogram(values, 3, (0, 6))[0])


@pytest.mark.parametrize(
    "case",
    cases("""
np.median(m, 0); np.nanquantile(g, w / 2, 1); np.histogram(m); np.nanargmax(g, 1); np.nanmax(g, 0)
np.isclose(m, p); np.average(m, 0, w[:4]); np.digitize(v, w.cumsum()); np.pad(m, 1)
np.add.at(v, i, w); np.unravel_index(i, (2, 3))
"""),
)
def test_nothing_waits_for_the_device(case):
    arguments = [ct.asarray(VALUES[name]) for name in names_in(case)]
    with ct.profile() as counts:
        as_function(case, ct)(*arguments)
    assert (counts.downloads, counts.status_reads) == (0, 0)


def test_einsum_stores_no_expanded_operand():
    points = ct.ones((500, 64), ct.float32)
    with ct.memory_limit(ct.memory_stats().active + 2**24):  # A quarter of the differences.
        gaps = points[:, None] - 2 * points
        assert ct.einsum("ijk,ijk->ij", gaps, gaps).sum().item() == 500 * 500 * 64


REFUSED = {
    ValueError: """
np.add(m, p, out=v); np.add(m, p, out=m[0]); np.sum(m, 0, out=m); np.sum(m, where=b.T)
np.max(m, where=b); np.where(b, 1); np.var(m, ddof=1, correction=1); np.fmax.reduce(e)
np.take(m, i, mode="other"); np.ravel(m, "Z"); np.split(v, 2); np.array_split(v, 0); np.pad(m, -1)
np.pad(m, [1, 2, 3]); np.pad(e, 1, "edge"); np.pad(m, 1, "other"); np.diag(t)
np.lib.stride_tricks.sliding_window_view(v, 8); np.fill_diagonal(v, 0); np.choose(i, [v, w])
np.digitize(v, w); np.unravel_index(i, (2, 2))[0]; np.ravel_multi_index((i, i), (3, 9))
np.partition(v, 7); np.gradient(v[:2], edge_order=2); np.gradient(v, w[:3]); np.nanargmax(g[:3], 0)
np.quantile(v, 1.5); np.quantile(v, w); np.percentile(v, np.nan)
np.quantile(v, 0.5, method="other"); np.bincount(j[0]); np.bincount(j); np.bincount(i, m)
np.histogram(o)[0]; np.histogram(v, 0); np.histogram(v, 3, (1, 0)); np.histogram(v, w)[0]
np.convolve(m, v); np.interp(v, w, m); np.select([b], []); np.einsum("ij,jk", m, m)
np.einsum("ii", m); np.einsum("i", m); np.einsum("ij->ii", m); np.einsum("ij->k", m)
np.einsum("i.j", m); np.einsum("ij,jk", m); np.einsum("...j->j", t); np.einsum(m, [0, 99])
np.linalg.norm(t, 2); np.copyto(np.diagonal(s), 1)
""",
    TypeError: """
np.add(m, p, out=j); np.sum(m, where=j); np.sqrt(m, dtype=int); np.copyto(j, 0.5); np.bincount(v)
np.quantile(z, 0.5); np.gradient(m, 1, 2, 3); np.einsum("i,i", v, w, dtype=np.float16)
np.select([m], [p]); np.gcd(m, 2); np.choose(v, [1, 2]); m.astype(int, casting="safe")
np.concatenate([m, p], dtype=int)
""",
    IndexError: """
np.put(v, 7, 0); np.add.at(v, [7], 1); np.add.at(v, i + 2, 1) or v; np.compress(i, v[:3])
""",
    ZeroDivisionError: "np.average(v, weights=i * 0)",
}


@pytest.mark.parametrize(
    ("error", "case"), [(error, case) for error, table in REFUSED.items() for case in cases(table)]
)
@pytest.mark.parametrize("namespace", [np, ct], ids=["numpy", "cltensor"])
def test_bad_arguments_raise_what_numpy_raises(namespace, error, case):
    arguments = [namespace.array(VALUES[name]) for name in names_in(case)]
    with pytest.raises(error):
        np.asarray(as_function(case, namespace)(*arguments))


@pytest.mark.parametrize("mode", ["constant", "edge", "wrap", "reflect"])
def test_padding_and_rolling_large_tensors_in_either_order(device, mode):
    array = np.arange(300 * 270, dtype=np.float32).reshape(300, 270)
    options = {"constant_values": ((1, 2), (3, 4))} if mode == "constant" else {}
    for x, on_host in [(ct.asarray(array), array), (ct.asarray(array).T, array.T)]:
        for widths in (((1, 2), (3, 0)), ((0, 0), (0, 301))):
            found = np.pad(x, widths, mode, **options)
            assert_equal(found, np.pad(on_host, widths, mode, **options))
        assert_equal(np.roll(x, (3, -5), (0, 1)), np.roll(on_host, (3, -5), (0, 1)))


@pytest.mark.parametrize("position", [6, -7])
def test_put_out_of_range_in_a_transposed_tensor(position):
    x = ct.zeros((2, 3)).T
    x.put(ct.asarray([position]), 1)
    with pytest.raises(IndexError):
        x.numpy()


def test_gradients_of_nan_extremes_and_of_windows_that_overlap():
    x = ct.asarray([[1, np.nan, 3, 3], [np.nan] * 4])
    assert ct.grad(lambda x: ct.nanmax(x, 1)[0])(x).tolist() == [[0, 0, 0.5, 0.5], [0] * 4]
    windows = ct.lib.stride_tricks.sliding_window_view
    assert ct.grad(lambda x: windows(x, 2).sum())(ct.ones(4)).tolist() == [1, 2, 2, 1]


@pytest.mark.parametrize("dtype", [ct.bool, ct.int8, ct.uint32, ct.int64, ct.float32], ids=str)
def test_partition_of_long_rows(device, dtype):
    array = random_array((700, 3), dtype)
    array[:, 1], array[::3, 2] = array[0, 1], np.nan if dtype.kind == "f" else 1
    for kth, axis in [(0, 0), (333, 0), (-1, 0), (2000, None)]:
        found, ordered = np.partition(ct.asarray(array), kth, axis).numpy(), np.sort(array, axis)
        for part in (np.s_[:kth], np.s_[kth:]):
            np.testing.assert_array_equal(np.sort(found[part], 0), ordered[part], strict=True)
        np.testing.assert_array_equal(found[kth], ordered[kth])
