"""Reductions, fused rows, whole programs, and the algorithms that have targets of their own."""

from collections.abc import Iterator
from typing import Any

from benchmarks.functions import factorisation
from benchmarks.harness import Case, Input, Row

_SQUARE = Input((8192, 8192))


def gpu_cases() -> Iterator[Case]:
    for name in ("sum", "max", "argmax", "var"):
        for spec, axes in ((_SQUARE, (None, 0, 1)), (Input((200, 300, 1001)), (0, 1, 2))):
            for axis in axes:
                yield Case(
                    Row("sum, max, argmax, var", 0.8),
                    f"{name} of {'x'.join(map(str, spec.shape))}, axis {axis}",
                    lambda xp, x, name=name, axis=axis: getattr(xp, name)(x, axis=axis),
                    [spec._replace(low=0, high=1) if name == "sum" else spec],
                )
    rows, vector = Row("softmax, layer norm as array operations", 3), Input((8192,))
    yield Case(rows, "softmax", softmax, [_SQUARE], only=["torch"])
    yield Case(rows, "layer norm", layer_norm, [_SQUARE, vector, vector], only=["torch"])
    yield from _programs(Row("whole programs", 2), side=4096, bodies=20000, points=200000)
    line = [Input((1 << 26,), low=0, high=1)]
    row = Row("cumulative_sum, sort", 0.5)
    yield Case(row, "cumulative_sum 64M", lambda xp, x: xp.cumulative_sum(x), line)
    yield Case(row, "sort 64M", lambda xp, x: xp.sort(x), line)
    yield Case(
        Row("fft", 0.5),
        "4096 rows of 4096",
        lambda xp, x: xp.fft.fft(x),
        [Input((4096, 4096), "complex64")],
    )
    for name in ("cholesky", "solve", "qr"):
        case = factorisation(Row("cholesky, solve, qr", 0.25), name, (2048, 2048))
        case.only = ["torch", "numpy"]
        yield case


def cpu_cases() -> Iterator[Case]:
    square, vector = Input((2048, 2048)), Input((2048,))
    rows = Row("softmax, layer norm as array operations", None)
    yield Case(rows, "softmax", softmax, [square])
    yield Case(rows, "layer norm", layer_norm, [square, vector, vector])
    yield from _programs(Row("whole programs", None), side=2048, bodies=2000, points=10000)


def softmax(xp: Any, x: Any) -> Any:
    e = xp.exp(x - xp.max(x, axis=-1, keepdims=True))
    return e / xp.sum(e, axis=-1, keepdims=True)


def layer_norm(xp: Any, x: Any, gamma: Any, beta: Any) -> Any:
    centred = x - xp.mean(x, axis=-1, keepdims=True)
    variance = xp.mean(centred * centred, axis=-1, keepdims=True)
    return centred / xp.sqrt(variance + 1e-5) * gamma + beta


def heat(_: Any, start: Any) -> Any:
    u = start + 1
    for _step in range(20):
        neighbours = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
        u[1:-1, 1:-1] += 0.2 * (neighbours - 4 * u[1:-1, 1:-1])
    return u


def n_body(xp: Any, position: Any, mass: Any) -> Any:
    offset = position[None, :, :] - position[:, None, :]
    distance2 = xp.sum(offset**2, axis=-1) + 0.01
    return xp.sum(offset * (mass / distance2**1.5)[:, :, None], axis=1)


def k_means(xp: Any, points: Any, centres: Any) -> Any:
    label = xp.argmin(xp.sum((points[:, None, :] - centres[None, :, :]) ** 2, axis=-1), axis=1)
    member = xp.astype(label[:, None] == xp.arange(centres.shape[0]), points.dtype)
    return (member.mT @ points) / (xp.sum(member, axis=0)[:, None] + 1)


def _programs(row: Row, side: int, bodies: int, points: int) -> Iterator[Case]:
    yield Case(row, f"heat stencil {side}x{side}, 20 steps", heat, [Input((side, side))])
    yield Case(
        row, f"N-body {bodies}", n_body, [Input((bodies, 3)), Input((bodies,), low=1, high=2)]
    )
    inputs = [Input((points, 32)), Input((64, 32))]
    # A point that is nearly as close to two centres may join either.
    yield Case(row, f"k-means step, {points} points", k_means, inputs, tolerance=10000)
