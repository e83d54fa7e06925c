"""Times one case in every library, and checks our result against float64."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from benchmarks.libraries import Library, leaves

_SECONDS_PER_TIMING = 0.02
#: The normwise error that a result may have, in units of its dtype's epsilon.
_TOLERANCE = 100


class Row(NamedTuple):
    """A target: the peer's time over ours, for the worst of its cases or their geometric mean."""

    name: str
    must: float | None
    summary: Literal["worst", "geometric mean"] = "worst"


class Input(NamedTuple):
    """Random data: uniform between `low` and `high` if they are given, otherwise normal."""

    shape: tuple[int, ...]
    dtype: str = "float32"
    low: float | None = None
    high: float | None = None
    #: Takes the namespace and turns this data into what is passed, outside the timed region.
    view: Callable[[Any, Any], Any] | None = None


@dataclass
class Case:
    row: Row
    name: str
    #: Takes an array namespace and the inputs.
    run: Callable[..., Any]
    inputs: Sequence[Input] = ()
    #: By library name, what to call in place of `run`.
    instead: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    #: The peers to compare with, if not all.
    only: Sequence[str] | None = None
    #: A peer that is not an array library: its name, and how to time it on the NumPy inputs.
    rival: tuple[str, Callable[..., float | None]] | None = None
    #: Takes the namespace and turns each input into what is passed, outside the timed region.
    prepare: Callable[[Any, Any], Any] | None = None
    flops: float = 0
    #: In epsilons. `None` for results that have no single right value, such as random numbers.
    tolerance: float | None = _TOLERANCE


def measure(case: Case, ours: Library, peers: Sequence[Library]) -> dict[str, Any]:
    def call(library: Library, widen: bool = False) -> Callable[[], Any]:
        inputs = prepared(case, library)
        if widen:
            inputs = [_widened(library, x) for x in inputs]
        run, xp = case.instead.get(library.name, case.run), library.xp
        return lambda: run(xp, *inputs)

    seconds, able, failures = {}, [], []
    for peer in peers:
        if case.only is None or peer.name in case.only:
            try:
                seconds[peer.name] = median_seconds(call(peer), peer.finish)
                able.append(peer)
            except Exception as error:  # A peer may lack a function or a dtype.
                failures.append(f"{peer.name}: {error!r}")
    if case.rival:
        name, time_rival = case.rival
        rival = time_rival(*[_on_host(spec, seed) for seed, spec in enumerate(case.inputs)])
        seconds = {} if rival is None else {name: rival}
    if any(peer.name == "numpy" for peer in peers):
        _wait_until_idle()
    own = median_seconds(call(ours), ours.finish)
    error = None
    if able and case.tolerance is not None:
        error = _error(leaves(call(ours)()), leaves(call(able[0], widen=True)()), able[0])
    peer = min(seconds, key=seconds.__getitem__, default=None)
    return {
        "row": case.row.name,
        "name": case.name,
        "seconds": own,
        "peer": peer,
        "peer_seconds": seconds,
        "peer_failures": failures,
        "ratio": seconds[peer] / own if peer else None,
        "tflops": case.flops / own / 1e12 or None,
        "error_epsilons": error,
        "is_right": error is None or error <= case.tolerance,
    }


def prepared(case: Case, library: Library) -> list[Any]:
    """The inputs of `case`, complete on the library's device."""
    inputs = []
    for seed, spec in enumerate(case.inputs):
        x = _resident(library, spec._replace(view=None), seed)
        view = spec.view or case.prepare
        inputs.append(view(library.xp, x) if view else x)
    library.finish(inputs)
    return inputs


def median_seconds(run: Callable[[], Any], finish: Callable[[Any], object]) -> float:
    """The median time from a call until its result is complete, after warming up."""

    def once() -> float:
        start = time.perf_counter()
        finish(run())
        return time.perf_counter() - start

    once()
    warm = once()
    if warm < 0.01:  # Small expressions are fused from their third run, and cores wake slowly.
        warm = min(once() for _ in range(min(max(int(0.005 / warm), 3), 50)))
    return statistics.median(
        once() for _ in range(min(max(int(_SECONDS_PER_TIMING / warm), 5), 300))
    )


def _wait_until_idle() -> None:
    """Let a CPU peer's worker threads stop spinning, as they do for a while after a call."""
    for _ in range(50):
        start = time.process_time()
        time.sleep(0.01)
        if time.process_time() - start < 0.002:
            return


@lru_cache(64)
def _on_host(spec: Input, seed: int) -> np.ndarray:
    random, dtype = np.random.default_rng(seed), np.dtype(spec.dtype)
    if dtype.kind == "b":
        return random.integers(spec.low or 0, spec.high or 2, spec.shape, dtype)
    if dtype.kind in "iu":
        return random.integers(spec.low or 0, spec.high or 100, spec.shape, dtype)
    if spec.low is not None:
        values = spec.low + (spec.high - spec.low) * random.random(spec.shape, np.float32)
    else:
        values = random.standard_normal(spec.shape, np.float32)
    if dtype.kind == "c":
        values = values + 1j * np.flip(values)
    return np.asarray(values, dtype)


@lru_cache(192)
def _resident(library: Library, spec: Input, seed: int) -> Any:
    return library.upload(_on_host(spec, seed))


def _widened(library: Library, x: Any) -> Any:
    xp = library.xp
    for kind, wide in (("real floating", xp.float64), ("complex floating", xp.complex128)):
        if xp.isdtype(x.dtype, kind):
            return xp.astype(x, wide)
    return x


def _error(results: list[Any], references: list[Any], peer: Library) -> float:
    """The largest normwise error in epsilons. A few integers may differ, where floats tie."""
    worst, xp = 0.0, peer.xp
    for result, reference in zip(results, references, strict=True):
        got = np.asarray(result)
        if isinstance(reference, np.ndarray | np.generic):
            reference = peer.upload(np.asarray(reference))
        if got.shape != tuple(reference.shape):
            return float("inf")
        if got.dtype.kind in "fc":
            difference = xp.abs(_widened(peer, peer.upload(got)) - reference)
            scale = float(xp.sum(xp.abs(reference) ** 2)) or 1
            error = (float(xp.sum(difference**2)) / scale) ** 0.5 / np.finfo(got.dtype).eps
        else:
            wrong = int(xp.count_nonzero(peer.upload(got) != reference))
            error = wrong / max(got.size, 1) / np.finfo(np.float32).eps
        worst = max(worst, float(error)) if error == error else float("inf")
    return worst
