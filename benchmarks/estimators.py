"""scikit-learn on tensors, through its array API dispatch, with the same solver on every side.

Run by itself, as `python -m benchmarks.estimators`, it also times first calls, with empty kernel
caches. Those keep one core compiling, so NumPy is timed meanwhile, on all the cores but two.
"""

import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

import numpy as np

import cltensor as ct
from benchmarks import libraries
from benchmarks.harness import Case, Input, Row, measure

_FEATURES = 500
_CLASSES = 10
_COMPONENTS = 20
#: The rows that a kernel compares every sample with, as a Nystroem approximation does.
_LANDMARKS = 1000
_SAMPLES = {"gpu": 200_000, "cpu": 10_000}
#: In epsilons. Components are a few percent apart, which magnifies rounding a hundred times.
_TOLERANCE = 1000


def pca(x: Any, _: Any, solver: str) -> Any:
    from sklearn.decomposition import PCA

    model = PCA(_COMPONENTS, svd_solver=solver, power_iteration_normalizer="QR", random_state=0)
    return model.fit_transform(x), model.explained_variance_


def ridge(x: Any, labels: Any) -> Any:
    from sklearn.linear_model import Ridge

    model = Ridge(solver="svd").fit(x, labels)
    return model.coef_, model.predict(x)


def discriminant(x: Any, labels: Any) -> Any:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    model = LinearDiscriminantAnalysis(solver="svd").fit(x, labels)
    return model.coef_, model.decision_function(x)


def kernel(x: Any, _: Any, metric: str) -> Any:
    from sklearn.metrics.pairwise import pairwise_kernels

    return pairwise_kernels(x, x[:_LANDMARKS], metric=metric)


WORK: dict[str, Callable[[Any, Any], Any]] = {
    **{f"PCA, {s}": partial(pca, solver=s) for s in ("full", "covariance_eigh", "randomized")},
    "Ridge": ridge,
    "LinearDiscriminantAnalysis": discriminant,
    **{f"{m} kernel": partial(kernel, metric=m) for m in ("rbf", "polynomial", "cosine")},
}


def gpu_cases() -> Iterator[Case]:
    yield from _cases(Row("scikit-learn beside PyTorch", 0.5, "geometric mean"), "gpu", ["torch"])
    for case in _cases(Row("scikit-learn beside NumPy", 5, "geometric mean"), "gpu", []):
        case.rival = ("numpy", lambda *_, name=case.name: _numpy_seconds(name, "gpu"))
        yield case


def cpu_cases() -> Iterator[Case]:
    yield from _cases(Row("scikit-learn beside NumPy", None, "geometric mean"), "cpu", None)


def _cases(row: Row, kind: str, peers: list[str] | None) -> Iterator[Case]:
    if not find_spec("sklearn"):
        return
    inputs = [Input((_SAMPLES[kind], _FEATURES)), Input((_SAMPLES[kind],), "int64")]
    for name, work in WORK.items():
        run = partial(_dispatched, work)
        yield Case(row, name, run, inputs, only=peers, prepare=_structured, tolerance=_TOLERANCE)


@cache
def _host_data(kind: str) -> list[np.ndarray]:
    noise = np.random.default_rng(0).standard_normal((_SAMPLES[kind], _FEATURES), np.float32)
    return [_structured(np, x) for x in (noise, noise[:, 0])]


def _numpy_seconds(name: str, kind: str) -> float:
    """Of a single call, since it takes seconds."""
    _import_for(name, kind)
    return _seconds(partial(_dispatched, WORK[name], np, *_host_data(kind)))


def _import_for(name: str, kind: str) -> None:
    x, labels = _host_data(kind)
    _dispatched(WORK[name], np, x[:100, : 2 * _COMPONENTS], labels[:100])


def _dispatched(work: Callable[[Any, Any], Any], xp: Any, x: Any, labels: Any) -> Any:
    os.environ.setdefault("SCIPY_ARRAY_API", "1")
    import sklearn

    with sklearn.config_context(array_api_dispatch=xp is not np):
        return work(x, labels)


def _structured(xp: Any, noise: Any) -> Any:
    """Labels for a vector of noise; for a matrix, correlated features that depend on the label."""
    labels = xp.arange(noise.shape[0]) % _CLASSES
    if noise.ndim == 1:
        return labels
    mixing, centres = (xp.asarray(array) for array in _population())
    return (noise + xp.take(centres, labels, axis=0)) @ mixing


@cache
def _population() -> tuple[np.ndarray, np.ndarray]:
    """A mixing matrix whose spectrum is a power law, as measured data's often is; class centres."""
    random = np.random.default_rng(0)
    rotation = np.linalg.qr(random.standard_normal((_FEATURES, _FEATURES))).Q
    mixing = 10 * np.arange(1, _FEATURES + 1)[:, None] ** -0.75 * rotation
    centres = 0.1 * random.standard_normal((_CLASSES, _FEATURES))
    return mixing.astype(np.float32), centres.astype(np.float32)


def _seconds(run: Callable[[], Any]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


def _first_call(name: str, kind: str) -> tuple[float, int]:
    """Its seconds and its builds. It reuses the kernels of any earlier work."""
    ours, data = libraries.ours(), _host_data(kind)
    _import_for(name, kind)
    inputs = [ct.asarray(x) for x in data]
    ours.finish(inputs)
    with ct.profile() as profile:
        seconds = _seconds(lambda: ours.finish(_dispatched(WORK[name], ct, *inputs)))
    return seconds, profile.compilations


def main() -> int:
    device = ct.zeros(0).device
    kind = device.traits.kind
    print(f"{device.name}, {_SAMPLES[kind]:,} x {_FEATURES} float32\nfirst call, s  builds")
    os.environ["OPENBLAS_NUM_THREADS"] = str(max((os.cpu_count() or 1) - 2, 1))
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        beside = {name: pool.submit(_numpy_seconds, name, kind) for name in WORK if kind == "gpu"}
        for name in WORK:
            seconds, builds = _first_call(name, kind)
            print(f"{seconds:13.2f} {builds:7}  {name}", flush=True)
        peers = libraries.peers(device)[:1]

    print(f"\nours, ms {peers[0].name:>7}, ms  ratio  numpy, ms  ratio  error, eps")
    ratios, is_right = [], True
    for case in _cases(Row("", None), kind, None):
        result = measure(case, libraries.ours(), peers)
        if result["peer"] is None:
            raise RuntimeError(result["peer_failures"])
        own, peer = result["seconds"], result["peer_seconds"][result["peer"]]
        numpy = beside[case.name].result() if beside else peer
        ratios.append((peer / own, numpy / own))
        is_right &= result["is_right"]
        print(
            f"{own * 1e3:8.1f} {peer * 1e3:11.1f} {peer / own:6.2f} {numpy * 1e3:10.0f} "
            f"{numpy / own:6.1f} {result['error_epsilons']:11.1f}  {case.name}",
            flush=True,
        )
    over_peer, over_numpy = map(statistics.geometric_mean, zip(*ratios, strict=True))
    print(f"{over_peer:27.2f} {over_numpy:17.1f} {'':11}  geometric mean")
    return 0 if is_right else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as empty:
        for variable in ("CLTENSOR_CACHE_DIR", "CUDA_CACHE_PATH", "POCL_CACHE_DIR"):
            os.environ[variable] = empty
        sys.exit(main())
