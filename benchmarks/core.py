"""The four methods, fusion and transfers."""

from collections.abc import Iterator
from math import prod
from typing import Any

import numpy as np

import cltensor as ct
from benchmarks.clblast import sgemm_seconds
from benchmarks.harness import Case, Input, Row

_TORCH = ("torch", "numpy")

# (batch, rows, depth, columns, which operands are transposed)
_LARGE_PRODUCTS = [
    ((), 3001, 4099, 2503, ""),
    ((), 4096, 4096, 4096, "a"),
    ((), 4096, 4096, 4096, "b"),
    ((), 5000, 1000, 7000, "ab"),
    ((), 50000, 768, 1000, "b"),
    ((), 2200, 2200, 2200, ""),
    ((16,), 1024, 1024, 1024, ""),
    ((96,), 500, 510, 520, "b"),
]
_OTHER_PRODUCTS = [
    *[((), n, n, n, "") for n in (4, 32, 100, 256, 384, 512, 700, 1024, 1500)],
    *[((), rows, 4096, 4096, "") for rows in (1, 4, 16, 32, 64, 128)],
    *[((), 4096, 4096, columns, "") for columns in (1, 8, 48)],
    ((), 1, 4096, 4096, "b"),
    ((), 8, 4096, 4096, "b"),
    ((), 1, 1 << 24, 1, ""),
    ((), 8, 1 << 20, 8, "a"),
    ((), 64, 1 << 18, 64, ""),
    ((), 256, 65536, 256, "a"),
    ((), 4096, 1, 4096, ""),
    ((), 4096, 16, 4096, ""),
    ((), 4096, 64, 4096, "b"),
    ((), 1 << 20, 32, 32, ""),
    ((), 1 << 20, 3, 3, ""),
    ((), 100000, 100, 10, ""),
    ((100000,), 4, 4, 4, ""),
    ((10000,), 16, 16, 16, ""),
    ((768,), 128, 32, 128, "b"),
    ((768,), 128, 128, 32, ""),
    ((512,), 1, 512, 512, ""),
]


def gpu_cases() -> Iterator[Case]:
    for n in (4096, 8192):
        yield _product(Row("float32 matmul, large square", 2.2), (), n, n, n)
    for sizes in _LARGE_PRODUCTS:
        yield _product(
            Row("float32 matmul, large: ragged, batched, transposed", 1.7, "geometric mean"), *sizes
        )
    for sizes in _OTHER_PRODUCTS:
        yield _product(Row("float32 matmul, any other shape", 0.6), *sizes)
    square = ((), 4096, 4096, 4096)
    portable = _product(Row("float32 matmul, portable core", 1.3), *square, core="portable")
    portable.rival = ("clblast", sgemm_seconds)
    yield portable
    yield _product(Row("float16 matmul", 0.65), *square, dtype="float16")
    yield _product(Row("float16 matmul, mma.sync core", None), *square, dtype="float16", core="mma")
    yield _product(Row("float64 matmul", 0.4), *square, dtype="float64")

    yield from _add_and_concatenate(Row("add, concatenate", 0.93), (8192, 8192))
    yield _batchnorm_fuse()
    yield Case(
        Row("transposed copy", 2.5),
        "8192x8192",
        lambda xp, x: xp.asarray(x.T, copy=True),
        [Input((8192, 8192))],
        {"torch": lambda _, x: x.T.contiguous(), "numpy": lambda _, x: x.T.copy()},
        _TORCH,
    )
    yield Case(Row("GELU as array operations", 9), "64M", gelu, [Input((8192, 8192))], only=_TORCH)
    yield Case(Row("ten-operation chain", 1.5), "1k", _chain, [Input((1000,))] * 2, only=_TORCH)
    yield from _transfers()


def cpu_cases() -> Iterator[Case]:
    yield from _add_and_concatenate(Row("add, concatenate", 1.0), (4096, 4096))
    yield Case(Row("GELU as array operations", 5), "16M", gelu, [Input((4096, 4096))])
    for sizes in ((1024,) * 3, (1536,) * 3, (2048,) * 3, (1001, 1203, 1507), (2000, 517, 1900)):
        yield _product(Row("float32 matmul", 0.85), (), *sizes)


def gelu(xp: Any, x: Any) -> Any:
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def _chain(_: Any, x: Any, y: Any) -> Any:
    return (((x + y) * 0.5 - x) * y + 1.5) * (x - 2.0) / (y * y + 1.0)


def _product(
    row: Row,
    batch: tuple[int, ...],
    rows: int,
    depth: int,
    columns: int,
    transposed: str = "",
    dtype: str = "float32",
    core: str | None = None,
) -> Case:
    flip_a, flip_b = "a" in transposed, "b" in transposed

    def run(_: Any, a: Any, b: Any) -> Any:
        return (a.mT if flip_a else a) @ (b.mT if flip_b else b)

    def run_on_core(xp: Any, a: Any, b: Any) -> Any:
        with ct.matmul_core(core):
            return run(xp, a, b)

    shapes = ((rows, depth)[:: -1 if flip_a else 1], (depth, columns)[:: -1 if flip_b else 1])
    return Case(
        row,
        "x".join(map(str, (*batch, rows, depth, columns))) + "".join(f" {x}.T" for x in transposed),
        run,
        [Input(batch + shape, dtype) for shape in shapes],
        {"cltensor": run_on_core} if core else {},
        _TORCH,
        flops=2 * prod(batch) * rows * depth * columns,
    )


def _add_and_concatenate(row: Row, shape: tuple[int, int]) -> Iterator[Case]:
    pair = [Input(shape)] * 2
    yield Case(
        row, "add", lambda _, x, y: x + y, pair, {"cltensor": lambda _, x, y: x.add(y)}, _TORCH
    )
    for axis in (0, 1):
        yield Case(
            row,
            f"concatenate, axis {axis}",
            lambda xp, x, y, axis=axis: xp.concat([x, y], axis=axis),
            pair,
            {"cltensor": lambda _, x, y, axis=axis: x.concatenate(y, axis=axis)},
            _TORCH,
        )


def _resnet50_weight_shapes() -> Iterator[tuple[int, ...]]:
    yield (64, 3, 7, 7)
    channels = 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        yield (4 * width, channels, 1, 1)
        for _ in range(blocks):
            yield from ((width, channels, 1, 1), (width, width, 3, 3), (4 * width, width, 1, 1))
            channels = 4 * width


def _batchnorm_fuse() -> Case:
    def each_layer(fuse: Any) -> Any:
        return lambda xp, *x: [fuse(xp, *x[at : at + 5]) for at in range(0, len(x), 5)]

    def plainly(xp: Any, weight: Any, mean: Any, var: Any, gamma: Any, beta: Any) -> Any:
        scale = gamma / xp.sqrt(var + 1e-5)
        return weight * scale[:, None, None, None], beta - mean * scale

    def in_torch(_: Any, weight: Any, mean: Any, var: Any, gamma: Any, beta: Any) -> Any:
        from torch.nn.utils.fusion import fuse_conv_bn_weights

        return fuse_conv_bn_weights(weight, None, mean, var, 1e-5, gamma, beta)

    def in_cltensor(_: Any, weight: Any, mean: Any, var: Any, gamma: Any, beta: Any) -> Any:
        return weight.batchnorm_fuse(mean, var, gamma=gamma, beta=beta)

    return Case(
        Row("batchnorm_fuse", 2),
        "all of ResNet-50",
        each_layer(plainly),
        [
            spec
            for shape in _resnet50_weight_shapes()
            for spec in (Input(shape), *[Input(shape[:1], low=0.1, high=2)] * 4)
        ],
        {"torch": each_layer(in_torch), "cltensor": each_layer(in_cltensor)},
        _TORCH,
    )


def _transfers() -> Iterator[Case]:
    row = Row("upload, download", 1.2)
    data = np.random.default_rng(0).random((8192, 8192), np.float32)
    yield Case(
        row,
        "upload 256 MB",
        lambda xp: xp.asarray(data, copy=True),
        (),
        {"torch": lambda xp: xp.from_numpy(data).cuda()},
        _TORCH,
    )
    downloads = {"cltensor": lambda _, x: x.numpy(), "torch": lambda _, x: x.cpu().numpy()}
    yield Case(
        row, "download 256 MB", lambda _, x: x.copy(), [Input(data.shape)], downloads, _TORCH
    )
