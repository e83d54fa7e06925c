"""Every public function: small and large, and on contiguous, stepped and transposed inputs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

from benchmarks import habits
from benchmarks.harness import Case, Input, Row

_SMALL_SIDE = 32
_LAYOUTS: dict[str, Callable[[Any], Any]] = {
    "": lambda x: x,
    " stepped": lambda x: x[..., ::2],
    " transposed": lambda x: x.mT,
}

#: One letter for each input of a call: its dtype and the range of its values.
KINDS = {
    "f": ("float32", None, None),
    "u": ("float32", 0.1, 0.9),
    "g": ("float32", 1.1, 3),
    "n": ("float32", 0.99, 1.01),
    "c": ("complex64", None, None),
    "i": ("int32", 1, 1000),
    "s": ("int32", 0, 4),
    "k": ("int64", 0, _SMALL_SIDE),
    "b": ("bool", None, None),
    # NumPy stops reading once `all` or `any` is decided, so these never decide it.
    "t": ("bool", 1, 2),
    "z": ("bool", 0, 1),
}

#: Functions that are called with just their inputs, by those inputs.
PLAIN = {
    "u": "acos asin atanh log log10 log1p log2 sqrt reciprocal",
    "g": "acosh",
    "f": "abs asinh atan ceil cos cosh exp expm1 floor isfinite isinf isnan negative round sign "
    "signbit sin sinh square tan tanh trunc tril triu diff unique_values "
    "ones_like zeros_like linalg.matrix_norm fft.fftshift fft.ifftshift "
    "fft.rfft fft.rfft2 fft.rfftn fft.ihfft",
    "ff": "add atan2 copysign equal greater greater_equal hypot less less_equal logaddexp maximum "
    "minimum multiply not_equal subtract vecdot",
    "gu": "divide pow",
    "ii": "bitwise_and bitwise_or bitwise_xor floor_divide remainder",
    "is": "bitwise_left_shift bitwise_right_shift",
    "i": "bitwise_invert unique_counts unique_inverse",
    "b": "logical_not nonzero",
    "bb": "logical_and logical_or logical_xor",
    "bff": "where",
    "c": "abs exp sqrt fft.fft fft.ifft fft.fft2 fft.ifft2 fft.irfft2 "
    "fft.fftn fft.ifftn fft.irfft fft.irfftn fft.hfft",
    "cc": "multiply divide",
}
#: Functions that are called with each axis in turn.
OVER_AXES = {
    "f": "cumulative_sum sort linalg.vector_norm",
    "n": "cumulative_prod prod",
    "b": "count_nonzero",
    "t": "all",
    "z": "any",
}
#: Functions that only make a view or look at metadata, and have no peer's time to beat.
_FREE: dict[str, Callable[[Any, Any], Any]] = {
    "broadcast_arrays": lambda xp, x: xp.broadcast_arrays(x, x[0]),
    "broadcast_shapes": lambda xp, x: xp.broadcast_shapes(x.shape, (1,)),
    "broadcast_to": lambda xp, x: xp.broadcast_to(x, (2, *x.shape)),
    "can_cast": lambda xp, x: xp.can_cast(x, xp.float32),
    "empty": lambda xp, x: xp.empty(x.shape).shape,
    "empty_like": lambda xp, x: xp.empty_like(x).shape,
    "expand_dims": lambda xp, x: xp.expand_dims(x, axis=1),
    "finfo": lambda xp, x: xp.finfo(x.dtype),
    "from_dlpack": lambda xp, x: xp.from_dlpack(x),
    "flip": lambda xp, x: xp.flip(x, axis=1),
    "iinfo": lambda xp, _: xp.iinfo(xp.int32),
    "isdtype": lambda xp, x: xp.isdtype(x.dtype, "numeric"),
    "linalg.diagonal": lambda xp, x: xp.linalg.diagonal(x),
    "matrix_transpose": lambda xp, x: xp.matrix_transpose(x),
    "moveaxis": lambda xp, x: xp.moveaxis(x, 0, 1),
    "permute_dims": lambda xp, x: xp.permute_dims(x, (1, 0)),
    "reshape": lambda xp, x: xp.reshape(x, (-1, 4)),
    "result_type": lambda xp, x: xp.result_type(x, xp.int8),
    "slicing": lambda _, x: x[1:, ::2],
    "squeeze": lambda xp, x: xp.squeeze(x[None], axis=0),
    "unstack": lambda xp, x: xp.unstack(x[:2]),
}


class Call(NamedTuple):
    name: str
    kinds: str
    run: Callable[..., Any]
    #: In epsilons; see `Case`.
    tolerance: float | None = 100
    #: The peers to compare with, if not all.
    only: Sequence[str] | None = None


def _flat(xp: Any, x: Any) -> Any:
    return xp.reshape(x, (-1,))


def _written(xp: Any, x: Any, key: Any, value: Any) -> Any:
    result = x + 1
    result[key] = value
    return result


def _generator(xp: Any) -> Any:
    return xp.random.default_rng(0)


_OTHERS = [
    Call("arange", "f", lambda xp, x: xp.arange(len(x) ** 2, dtype=xp.int32)),
    Call("asarray", "f", lambda xp, x: xp.asarray(x, dtype=xp.float16)),
    Call("astype", "i", lambda xp, x: xp.astype(x, xp.float32)),
    Call("clip", "f", lambda xp, x: xp.clip(x, -1.0, 1.0)),
    Call("concat", "ff", lambda xp, x, y: xp.concat([x, y], axis=1)),
    Call("conj", "c", lambda xp, x: xp.conj(x) + 1),
    Call("eye", "f", lambda xp, x: xp.eye(len(x), dtype=xp.float32) + 1),
    Call("full", "f", lambda xp, x: xp.full(x.shape, 2.5, dtype=xp.float32)),
    Call("full_like", "f", lambda xp, x: xp.full_like(x, 2.5)),
    Call("imag", "c", lambda xp, x: xp.imag(x) + 1),
    Call("isin", "ii", lambda xp, x, y: xp.isin(x, y[0, :100])),
    Call("linspace", "f", lambda xp, x: xp.linspace(0, 1, len(x) ** 2, dtype=xp.float32)),
    Call("mask read", "fb", lambda _, x, mask: x[mask]),
    Call("mask write", "fb", lambda xp, x, mask: _written(xp, x, mask, 2.0)),
    Call("meshgrid", "f", lambda xp, x: xp.add(*xp.meshgrid(x[0], x[1]))),
    Call("nextafter", "ff", lambda xp, x, y: xp.nextafter(x, y)),
    Call("ones", "f", lambda xp, x: xp.ones(x.shape, dtype=xp.float32)),
    Call("positive", "f", lambda xp, x: xp.positive(x) + 1),
    Call("real", "c", lambda xp, x: xp.real(x) + 1),
    Call("repeat", "f", lambda xp, x: xp.repeat(x, 2, axis=1)),
    Call(
        "repeat by counts",
        "fs",
        lambda xp, x, n: xp.repeat(_flat(xp, x), xp.astype(_flat(xp, n), xp.int64)),
    ),
    Call("roll", "f", lambda xp, x: xp.roll(x, 5, axis=1)),
    Call("rows read", "fk", lambda _, x, k: x[k[:, 0]]),
    Call("rows write", "fk", lambda xp, x, k: _written(xp, x, k[:, 0], 2.0)),
    Call("searchsorted", "ff", lambda xp, x, y: xp.searchsorted(xp.sort(x[0]), y)),
    Call("stack", "ff", lambda xp, x, y: xp.stack([x, y], axis=-1)),
    Call("take", "fk", lambda xp, x, k: xp.take(x, k[0], axis=1)),
    Call("take_along_axis", "fk", lambda xp, x, k: xp.take_along_axis(x, k, axis=1)),
    Call("tile", "f", lambda xp, x: xp.tile(x, (1, 2))),
    Call("unique_all", "i", lambda xp, x: xp.unique_all(x)),
    Call("zeros", "f", lambda xp, x: xp.zeros(x.shape, dtype=xp.float32)),
    Call("fft.fftfreq", "f", lambda xp, x: xp.fft.fftfreq(len(x) ** 2)),
    Call("fft.rfftfreq", "f", lambda xp, x: xp.fft.rfftfreq(2 * len(x) ** 2)),
    Call("fft.fft of a prime length", "c", lambda xp, x: xp.fft.fft(x[:, :2039])),
    Call(
        "linalg.cross",
        "ff",
        lambda xp, x, y: xp.linalg.cross(*(xp.reshape(a, (-1, 4))[:, :3] for a in (x, y))),
    ),
    Call("linalg.outer", "f", lambda xp, x: xp.linalg.outer(x[0], x[1])),
    Call("linalg.trace", "u", lambda xp, x: xp.linalg.trace(xp.reshape(x, (-1, 2, 2)))),
    Call("tensordot", "ff", lambda xp, x, y: xp.tensordot(x, y[:, :256], axes=1)),
    Call("matmul", "ff", lambda xp, x, y: xp.matmul(x, y[:, :256])),
]


def _dominant(xp: Any, x: Any) -> Any:
    """A symmetric, positive definite, well-conditioned matrix."""
    return (x + x.mT) * (0.1 / x.shape[-1] ** 0.5) + xp.eye(x.shape[-1], dtype=x.dtype)


#: Take one such matrix, or a batch of small ones.
FACTORISATIONS: dict[str, Callable[[Any, Any], Any]] = {
    "cholesky": lambda xp, a: xp.linalg.cholesky(a),
    "solve": lambda xp, a: xp.linalg.solve(a, a[..., :1]),
    "qr": lambda xp, a: xp.linalg.qr(a),
    "inv": lambda xp, a: xp.linalg.inv(a),
    "det": lambda xp, a: xp.linalg.det(a),
    "slogdet": lambda xp, a: xp.linalg.slogdet(a),
    "matrix_power": lambda xp, a: xp.linalg.matrix_power(a, 5),
}
_ON_HOST = "eig eigh eigvals eigvalsh matrix_rank pinv svd svdvals"

#: How cltensor, NumPy and CuPy draw `n` numbers, and how PyTorch does.
_DRAWS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "random": (lambda g, xp, n: g.random(n, dtype=xp.float32), lambda xp, n: xp.rand(n)),
    "uniform": (
        lambda g, _, n: g.uniform(1, 2, n),
        lambda xp, n: xp.empty(n, dtype=xp.float64).uniform_(1, 2),
    ),
    "standard_normal": (
        lambda g, xp, n: g.standard_normal(n, dtype=xp.float32),
        lambda xp, n: xp.randn(n),
    ),
    "normal": (
        lambda g, _, n: g.normal(1, 2, n),
        lambda xp, n: xp.empty(n, dtype=xp.float64).normal_(1, 2),
    ),
    "integers": (lambda g, _, n: g.integers(0, 1000, n), lambda xp, n: xp.randint(1000, (n,))),
    "permutation": (lambda g, _, n: g.permutation(n), lambda xp, n: xp.randperm(n)),
    "choice": (lambda g, _, n: g.choice(1000, n), lambda xp, n: xp.randint(1000, (n,))),
}


def gpu_cases() -> Iterator[Case]:
    return _cases(4096, lambda _: Row("any function, large", 0.33))


def cpu_cases() -> Iterator[Case]:
    ordinary, sorting = Row("any function, large", 0.5), Row("sort and unique", 0.25)
    sorts = ("sort", "argsort", "unique", "partition", "argpartition")
    return _cases(2048, lambda name: sorting if name.startswith(sorts) else ordinary)


def factorisation(row: Row, name: str, shape: tuple[int, ...]) -> Case:
    label = f"linalg.{name} {'x'.join(map(str, shape))}"
    # A determinant multiplies as many rounded numbers as the matrix has rows.
    tolerance = 10 * shape[-1] if "det" in name else 100
    return Case(
        row, label, FACTORISATIONS[name], [Input(shape)], prepare=_dominant, tolerance=tolerance
    )


def _cases(side: int, row_of: Callable[[str], Row]) -> Iterator[Case]:
    small = Row("any function, small", None)
    for call in _calls():
        yield _case(small, call, _SMALL_SIDE, "")
        for layout in _LAYOUTS:
            yield _case(row_of(call.name), call, side, layout)
    for name in FACTORISATIONS:
        yield factorisation(small, name, (_SMALL_SIDE, _SMALL_SIDE))
        # The GPU peers factor one matrix of a batch at a time in `qr`, which would take minutes.
        for shape in ((2048, 2048), (4096 if name == "qr" else side**2 // 64, 8, 8)):
            yield factorisation(row_of(name), name, shape)
    for name in _ON_HOST.split():
        run = attrgetter(f"linalg.{name}")
        row, inputs = Row("computed on the host", None), [Input((256, 256))]
        yield Case(
            row,
            f"linalg.{name}",
            lambda xp, x, run=run: run(xp)(x),
            inputs,
            prepare=_dominant,
            tolerance=None,
        )
    for name, (draw, in_torch) in _DRAWS.items():
        for row, n in ((small, _SMALL_SIDE**2), (row_of(name), side**2)):
            generators: dict[Any, Any] = {}

            def run(xp: Any, n: int = n, draw: Any = draw, made: Any = generators) -> Any:
                return draw(made.get(xp) or made.setdefault(xp, _generator(xp)), xp, n)

            instead = {"torch": lambda xp, n=n, draw=in_torch: draw(xp, n)}
            yield Case(row, f"random.{name}", run, (), instead, tolerance=None)
    for name, run in (_FREE | habits.FREE).items():
        row = Row("views and metadata", None)
        yield Case(row, name, run, [Input((side, side))], tolerance=None, only=())


def _named(plain: dict[str, str], over_axes: dict[str, str]) -> Iterator[Call]:
    for kinds, names in plain.items():
        for name in names.split():
            get = attrgetter(name)
            label = f"{name} complex" if "c" in kinds and "fft" not in name else name
            yield Call(label, kinds, lambda xp, *x, get=get: get(xp)(*x))
    for kinds, names in over_axes.items():
        for name in names.split():
            for axis in (0, 1):
                get = attrgetter(name)
                run = lambda xp, x, get=get, axis=axis: get(xp)(x, axis=axis)  # noqa: E731
                yield Call(f"{name} axis {axis}", kinds, run)


def _calls() -> Iterator[Call]:
    yield from _named(PLAIN, OVER_AXES)
    for axis in (0, 1):
        yield Call(
            f"argsort axis {axis}", "f", lambda xp, x, a=axis: xp.argsort(x, axis=a, stable=True)
        )
    for name in ("sum", "mean", "min", "max", "argmin", "argmax", "var", "std"):
        yield Call(name, "u", lambda xp, x, name=name: getattr(xp, name)(x, axis=1))
    yield from _OTHERS
    for call in (*_named(habits.PLAIN, habits.OVER_AXES), *starmap(Call, habits.OTHERS)):
        yield call._replace(only=("numpy", "cupy"))  # PyTorch's namesakes have other meanings.


def _case(row: Row, call: Call, side: int, layout: str) -> Case:
    shape = (side, 2 * side if "stepped" in layout else side)
    inputs = [Input(shape, *KINDS[kind]) for kind in call.kinds]
    view = _LAYOUTS[layout]
    return Case(
        row,
        call.name + layout,
        call.run,
        inputs,
        prepare=lambda _, x: view(x),
        tolerance=call.tolerance,
        only=call.only,
    )
