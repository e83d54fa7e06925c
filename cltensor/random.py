"""Random numbers, generated on the device.

    rng = cltensor.random.default_rng(42)
    noisy = x + rng.normal(0, 0.1, x.shape, dtype=x.dtype)  # One kernel.

A seed gives the same bits on every device, though not the numbers that it gives in NumPy.
"""

import inspect
import operator
import threading
from collections.abc import Callable
from functools import cache
from math import inf, prod
from types import MethodType
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from cltensor._api.arguments import check_out, deliver
from cltensor._api.creation import check_fits
from cltensor._compiler.graph import Node, Operand
from cltensor._compiler.tracing import refreshed
from cltensor._core.dtypes import DType, compute_dtype, exact_range, float64, int64, uint8, uint64
from cltensor._core.shapes import Shape, ShapeLike, broadcast_shapes, check_axis, check_shape
from cltensor._ops import primitives, reduce, sampling
from cltensor._ops.elementwise import apply, binary, cast, constant
from cltensor._ops.indexing.gather import require
from cltensor._runtime.device import Device
from cltensor._runtime.selection import DeviceLike, check_dtype, default_real, resolve_device
from cltensor._tensor import Tensor, TensorLike, as_node, check_tensor, wrap

__all__ = [
    "Generator",
    "choice",
    "default_rng",
    "normal",
    "permutation",
    "rand",
    "randint",
    "randn",
    "random",
    "seed",
    "shuffle",
    "standard_normal",
    "uniform",
]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_WORDS = 2**64
#: One for all generators, which then hold only integers, and can be copied and pickled.
_counting = threading.Lock()


def default_rng(seed: Any = None) -> "Generator":
    """A `Generator` for `seed`, or `seed` itself if it is one."""
    return seed if isinstance(seed, Generator) else Generator(seed)


class Generator:
    """A stream of random numbers, with the methods and arguments of NumPy's `Generator`.

    `seed` is an integer that is not negative, a sequence of them, a `numpy.random.SeedSequence`,
    a NumPy bit generator, of which only the seed is used, or `None` for entropy from the system.
    Threads may share a generator.

    Every method returns a tensor, 0-d if `size` is `None` and the parameters are scalars. It is on
    `device`, or else where the parameters are, or else on the default device. Parameters broadcast.
    One that is invalid raises at the call, unless it is a tensor: then reading the result raises.
    """

    def __init__(self, seed: Any = None) -> None:
        if isinstance(seed, np.random.BitGenerator):
            seed = seed.seed_seq
        if not isinstance(seed, np.random.SeedSequence):
            seed = np.random.SeedSequence(seed)
        self._stream, self._key = map(int, seed.generate_state(2, np.uint64))
        self._counter = 0

    def __repr__(self) -> str:
        return f"<Generator (Philox) at counter {self._counter}>"

    def random(
        self,
        size: ShapeLike | None = None,
        dtype: DType | None = None,
        out: Tensor | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """Uniform values that are at least 0 and less than 1."""
        return self._standard(sampling.uniform, size, dtype, out, device)

    def standard_normal(
        self,
        size: ShapeLike | None = None,
        dtype: DType | None = None,
        out: Tensor | None = None,
        *,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """Normal values with mean 0 and standard deviation 1."""
        return self._standard(sampling.normal, size, dtype, out, device)

    def uniform(
        self,
        low: TensorLike = 0.0,
        high: TensorLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """Uniform values from `low` up to `high`. As in NumPy, rounding can give `high` itself."""
        draw = _Draw(size, device, low, high)
        dtype = draw.real_dtype(dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            start = _real_parameter(low, dtype)
            span = _real_parameter(high, dtype) - start
        draw.check(abs(span) < inf, "high - low exceeds the range of the dtype", OverflowError)
        draw.check(span >= 0, "high - low < 0: high must be at least low")
        values = self._real(sampling.uniform, draw, compute_dtype(dtype))
        return draw.finish(cast(draw.rescale(values, span, start), dtype))

    def normal(
        self,
        loc: TensorLike = 0.0,
        scale: TensorLike = 1.0,
        size: ShapeLike | None = None,
        *,
        dtype: DType | None = None,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """Normal values with mean `loc` and standard deviation `scale`."""
        draw = _Draw(size, device, loc, scale)
        dtype = draw.real_dtype(dtype)
        mean, deviation = _real_parameter(loc, dtype), _real_parameter(scale, dtype)
        draw.check(~(deviation < 0), "scale < 0: a standard deviation cannot be negative")
        values = self._real(sampling.normal, draw, compute_dtype(dtype))
        return draw.finish(cast(draw.rescale(values, deviation, mean), dtype))

    def integers(
        self,
        low: TensorLike,
        high: "TensorLike | None" = None,
        size: ShapeLike | None = None,
        dtype: DType = int64,
        endpoint: bool = False,
        *,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """Integers from `low` up to `high`, which is included only with `endpoint`.

        With no `high`, they go from 0 up to `low`.
        """
        if high is None:
            low, high = 0, low
        draw = _Draw(size, device, low, high)
        dtype = check_dtype(dtype, draw.device)
        if dtype.kind not in "biu":
            raise TypeError(f"integers needs an integer or boolean dtype, not {dtype}")
        check_fits(draw.shape, dtype, draw.device)
        first, last = (
            _bound(draw, "low", low, dtype, 0),
            _bound(draw, "high", high, dtype, not endpoint),
        )
        offset = np.uint64(2**63 if dtype.kind == "i" else 0)  # Puts negative bounds in order.
        draw.check(
            (first ^ offset) <= (last ^ offset),
            f"low {'>' if endpoint else '>='} high: there are no integers to draw",
        )
        counters = self._advance(prod(draw.shape), draw.device)
        bounds = draw.operand(first), draw.operand(last)
        return draw.finish(sampling.integers(counters, draw.shape, dtype, draw.device, *bounds))

    def permutation(
        self, x: TensorLike, axis: int = 0, *, device: DeviceLike | None = None
    ) -> Tensor:
        """A copy of `x` in random order along `axis`. An integer stands for `arange(x)`."""
        target = _device_of(device, x)
        items, length = _population(x, axis, target)
        shape = check_fits(max(length, 0), int64, target)
        order = sampling.distinct(self._advance(1, target), shape, length, target)
        return wrap(sampling.pick(items, order, axis))

    def shuffle(self, x: Tensor, axis: int = 0) -> None:
        """Put `x` in random order along `axis`, in place."""
        check_axis(axis, check_tensor(x).ndim)
        x[...] = self.permutation(x, axis)

    def choice(
        self,
        a: TensorLike,
        size: ShapeLike | None = None,
        replace: bool = True,
        p: "TensorLike | None" = None,
        axis: int = 0,
        shuffle: bool = True,
        *,
        device: DeviceLike | None = None,
    ) -> Tensor:
        """A sample of `a` along `axis`, where an integer stands for `arange(a)`.

        `p` gives each item's probability; by default they are equal. Without `replace`, no item is
        drawn twice. The sample is in random order whatever `shuffle` says.
        """
        draw = _Draw(size, _device_of(device, a, p))
        shape, count = check_fits(draw.shape, uint8, draw.device), prod(draw.shape)
        items, length = _population(a, axis, draw.device)
        if count and length <= 0:
            raise ValueError(f"a must have at least one item to take a sample from, not {length}")
        if count and count > length and not replace:
            raise ValueError(f"cannot take {count} samples from {length} items with replace=False")
        weights = None if p is None else _weights(draw, p, length, 0 if replace else count)
        if not count:
            index = constant(0, shape, int64, draw.device)
        elif weights is None and replace:
            index = sampling.integers(
                self._advance(count, draw.device), shape, int64, draw.device, 0, length - 1
            )
        elif weights is None:
            index = sampling.distinct(self._advance(1, draw.device), shape, length, draw.device)
        elif replace:
            index = sampling.weighted(self._advance(count, draw.device), shape, weights)
        else:
            index = sampling.weighted_distinct(self._advance(length, draw.device), shape, weights)
        return wrap(sampling.pick(items, draw.guard(index), axis))

    def _advance(self, count: int, device: Device) -> sampling.Counters:
        """The next `count` counters. A compiled function takes new ones each time that it runs."""
        first = refreshed(lambda: self._reserve(count), uint64, device)
        return sampling.Counters(first, self._stream, self._key)

    def _reserve(self, count: int) -> int:
        """The first of `count` counters that no other call gets."""
        with _counting:
            first = self._counter
            self._counter = (first + count) % _WORDS
        return first

    def _standard(
        self,
        distribution: sampling.Distribution,
        size: ShapeLike | None,
        dtype: DType | None,
        out: Tensor | None,
        device: DeviceLike | None,
    ) -> Tensor:
        if out is not None:
            size = check_out(out).shape if size is None else size
            dtype = check_out(out).dtype if dtype is None else dtype
        draw = _Draw(size, device, *([] if out is None else [out]))
        return deliver(self._real(distribution, draw, draw.real_dtype(dtype)), out)

    def _real(self, distribution: sampling.Distribution, draw: "_Draw", dtype: DType) -> Node:
        return distribution(
            self._advance(prod(draw.shape), draw.device), draw.shape, dtype, draw.device
        )


def seed(seed: Any = None) -> None:
    """Restart the generator behind this module's functions, from a seed as `Generator` takes it."""
    _shared()._counter = Generator(seed)._key


@cache
def _shared() -> Generator:
    """Seeds choose only its counter, since a compiled function keeps the key that it first saw."""
    generator = Generator(0)
    generator._counter = Generator()._key
    return generator


def _on_shared(
    method: Callable[Concatenate[Generator, Parameters], Result],
) -> Callable[Parameters, Result]:
    def function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return method(_shared(), *args, **kwargs)

    function.__name__ = function.__qualname__ = method.__name__
    function.__doc__ = f"`Generator.{method.__name__}` of the generator that `seed` restarts."
    function.__signature__ = inspect.signature(MethodType(method, Generator))  # type: ignore[attr-defined]
    return function


choice = _on_shared(Generator.choice)
normal = _on_shared(Generator.normal)
permutation = _on_shared(Generator.permutation)
random = _on_shared(Generator.random)
shuffle = _on_shared(Generator.shuffle)
standard_normal = _on_shared(Generator.standard_normal)
uniform = _on_shared(Generator.uniform)


def rand(*shape: int) -> Tensor:
    """`random`, with the lengths as separate arguments."""
    return random(shape)


def randn(*shape: int) -> Tensor:
    """`standard_normal`, with the lengths as separate arguments."""
    return standard_normal(shape)


def randint(
    low: TensorLike,
    high: "TensorLike | None" = None,
    size: ShapeLike | None = None,
    dtype: DType = int64,
) -> Tensor:
    """`Generator.integers` of the generator that `seed` restarts."""
    return _shared().integers(low, high, size, dtype)


class _Draw:
    """The shape and device of one call's result, and the checks that must wait for the device.

    Parameters stay NumPy values or tensors, as they came, so that one condition serves for both.
    """

    def __init__(self, size: ShapeLike | None, device: DeviceLike | None, *parameters: Any) -> None:
        self.device = _device_of(device, *parameters)
        self.shape: Shape = () if size is None else check_shape(size)
        self._conditions: list[Node] = []
        shapes = [_shape_of(x) for x in parameters if not isinstance(x, int | float)]
        if shapes:
            asked, self.shape = self.shape, broadcast_shapes(self.shape, *shapes)
            if size is not None and self.shape != asked:
                raise ValueError(f"parameters of shapes {shapes} do not broadcast to size {asked}")

    def real_dtype(self, dtype: DType | None) -> DType:
        dtype = default_real(self.device) if dtype is None else check_dtype(dtype, self.device)
        if dtype.kind != "f":
            raise TypeError(f"this distribution needs a real floating-point dtype, not {dtype}")
        check_fits(self.shape, dtype, self.device)
        return dtype

    def operand(self, x: Any) -> Operand:
        return as_node(x, self.device) if isinstance(x, Tensor) or x.ndim else x.item()

    def rescale(self, values: Node, factor: Any, offset: Any) -> Node:
        values = binary(primitives.MULTIPLY, values, self.operand(factor))
        return binary(primitives.ADD, values, self.operand(offset))

    def check(self, condition: Any, message: str, error: type[Exception] = ValueError) -> None:
        if isinstance(condition, Tensor):
            self._conditions.append(require(condition._read(), error, message))
        elif not (condition.all() if isinstance(condition, np.ndarray) else condition):
            raise error(message)

    def guard(self, values: Node) -> Node:
        """`values`, tied to the checks on the device, and zero where one of them fails."""
        while self._conditions:
            values = apply(primitives.WHERE, self._conditions.pop(), values, False)
        return values

    def finish(self, values: Node) -> Tensor:
        return wrap(self.guard(values))


def _shape_of(x: Any) -> Shape:
    return x.shape if isinstance(x, Tensor) else np.shape(x)


def _device_of(device: DeviceLike | None, *parameters: Any) -> Device:
    found = {x.device for x in parameters if isinstance(x, Tensor)}
    if device is not None or not found:
        found.add(resolve_device(device))
    if len(found) > 1:
        raise ValueError(f"a draw needs one device, not {found}: move a parameter with to_device")
    return found.pop()


def _real_parameter(x: Any, dtype: DType) -> Any:
    """`x` in the precision that a draw of `dtype` is computed in."""
    x = x if isinstance(x, Tensor) else np.asarray(x)
    if x.dtype.kind not in "biuf":
        raise TypeError(f"a distribution's parameters must be real numbers, not {x.dtype}")
    dtype = compute_dtype(dtype)
    return wrap(cast(x._read(), dtype)) if isinstance(x, Tensor) else x.astype(dtype)


def _bound(draw: _Draw, name: str, x: Any, dtype: DType, excess: int) -> Any:
    """`x - excess`, checked against the range of `dtype`, as uint64 modulo 2**64."""
    lowest, highest = (int(limit) + excess for limit in exact_range(dtype))
    message = f"{name} is out of bounds for {dtype}: it must be from {lowest} to {highest}"
    if isinstance(x, int | float | np.integer):
        draw.check(lowest <= int(x) <= highest, f"{message}, not {x}")
        return np.uint64((int(x) - excess) % _WORDS)
    x = x if isinstance(x, Tensor) else np.asarray(x)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, not {x.dtype}")
    least, most = exact_range(x.dtype)
    if least < lowest:
        draw.check(x >= lowest, message)
    if most > highest:
        draw.check(x <= highest, message)
    wide = wrap(cast(x._read(), uint64)) if isinstance(x, Tensor) else x.astype(uint64)
    return wide - excess


def _population(x: Any, axis: int, device: Device) -> tuple[Node | None, int]:
    """The items to draw from, or `None` for a range, and how many there are."""
    if not _shape_of(x):
        try:
            length = operator.index(x)
        except TypeError:
            raise ValueError(f"expected an integer or an array of items, not {x!r}") from None
        check_shape(max(length, 0))
        return None, length
    items = as_node(x, device)
    return items, items.shape[check_axis(axis, len(items.shape))]


def _weights(draw: _Draw, p: Any, length: int, least_nonzero: int) -> Node:
    """The probabilities `p`, checked, as integers. None that is positive becomes zero."""
    if _shape_of(p) != (length,):
        raise ValueError(f"p must have shape ({length},), one for each item, not {_shape_of(p)}")
    p = p if isinstance(p, Tensor) else np.asarray(p)
    given = p.dtype if p.dtype.kind == "f" else default_real(draw.device)
    p = _real_parameter(p, given if isinstance(p, Tensor) else float64)
    with np.errstate(over="ignore", invalid="ignore"):
        draw.check(_sum(~(p >= 0)) == 0, "probabilities must not be negative or NaN")
        tolerance = float(np.finfo(given).eps) ** 0.5
        draw.check(abs(_sum(p) - 1) <= tolerance, "probabilities do not sum to 1")
    if least_nonzero:
        draw.check(_sum(p > 0) >= least_nonzero, "p has fewer nonzero entries than the sample size")
    scaled = p * float(sampling.CERTAINTY)
    if isinstance(p, Tensor):
        return cast(apply(primitives.CEIL, scaled._read()), int64)
    return as_node(np.ceil(scaled).astype(int64), draw.device)


def _sum(x: "Tensor | NDArray[Any]") -> Any:
    return wrap(reduce.total(x._read(), None, None, False)) if isinstance(x, Tensor) else x.sum()
