"""Checks `grad` against finite differences.

The results are summed with random weights, which makes one number. Its gradient is compared with
central differences along random directions, one argument at a time, so the cost does not grow with
the number of elements. The next order is the same check of that gradient.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from cltensor._api import elementwise, statistics
from cltensor._api.creation import asarray
from cltensor._api.data_types import astype
from cltensor._core.dtypes import DOUBLE_PRECISION, float64
from cltensor._runtime.selection import default_device, default_dtype, resolve_device
from cltensor._tensor import Tensor
from cltensor._transforms.gradients import grad
from cltensor._transforms.trees import flatten, map_leaves, unflatten
from cltensor.testing._comparison import on_host

#: A function between lists of float64 tensors.
Flat: TypeAlias = Callable[[Sequence[Tensor]], list[Tensor]]
Array: TypeAlias = NDArray[np.float64]

_DIRECTIONS = 2
#: How many roundings of each result a difference is allowed.
_ROUNDINGS = 16
#: How many elements to try, one by one, for the message of a check that has failed.
_MOST_TRIED = 64


class _Settings(NamedTuple):
    step: float
    rtol: float
    atol: float
    random: np.random.Generator


def check_gradients(
    function: Callable[..., Any],
    /,
    *args: Any,
    order: int = 1,
    step: float = 1e-6,
    rtol: float = 1e-5,
    atol: float = 1e-7,
    seed: int = 0,
) -> None:
    """Assert that the derivatives of `function` at `args`, up to `order`, match finite differences.

    Every floating-point tensor or NumPy array among `args`, which may be nested in lists, tuples
    and dicts, is converted to float64 and varied by about `step`; the rest stay as they are.
    `function` returns a tensor or a tree of them, and must be smooth that near to `args`. It may
    write to its arguments, and the caller's do not change.
    """
    __tracebackhide__ = True
    if order < 1:
        raise ValueError(f"order must be at least 1, not {order}")
    leaves: list[Any] = []
    structure = flatten(args, leaves)
    device = resolve_device(next((x.device for x in leaves if type(x) is Tensor), None))
    if not device.traits.has_float64:
        raise TypeError(f"finite differences need float64, which {device} lacks: use a CPU device")
    leaves = [asarray(x, device=device) if isinstance(x, np.ndarray) else x for x in leaves]
    varied = [n for n, x in enumerate(leaves) if type(x) is Tensor and x.dtype.kind == "f"]
    if not varied:
        raise TypeError("there is nothing to check: no argument is a floating-point tensor")

    def flat(variables: Sequence[Tensor]) -> list[Tensor]:
        given = dict(enumerate(map_leaves(_copied, leaves)))
        given.update(zip(varied, map(_copied, variables), strict=True))
        return _real_results(function(*unflatten(structure, iter(given.values()))))

    paths = _paths(args, "args")
    with default_device(device), default_dtype(float64):
        variables = [astype(leaves[n], float64, copy=False) for n in varied]
        settings = _Settings(step, rtol, atol, np.random.default_rng(seed))
        names = [paths[n] for n in varied]
        current: Flat = flat
        for level in range(1, order + 1):
            results = [on_host(x) for x in current(variables)]
            weights = [_signed(settings.random, x.shape) for x in results]
            gradient = _gradient_of(current, len(variables))
            extended = [*variables, *map(asarray, weights)]
            for position, found in enumerate(gradient(extended)):
                problem = _disagreement(current, variables, position, weights, found, settings)
                if problem:
                    raise AssertionError(
                        f"the derivative of order {level} by {names[position]} {problem}"
                    )
            # The weights become variables, as a rule must be differentiable in `upstream` too.
            current, variables = gradient, extended
            names += ["the upstream gradient"] * len(weights)


def _gradient_of(function: Flat, count: int) -> Flat:
    """From `count` variables and a weight for each result, the gradient of the weighted sum."""

    def objective(variables: Sequence[Tensor], weights: Sequence[Tensor]) -> Tensor:
        terms = [statistics.sum(x * w) for x, w in zip(function(variables), weights, strict=True)]
        return sum(terms[1:], terms[0])

    return lambda tensors: grad(objective)(list(tensors[:count]), tensors[count:])


def _disagreement(
    function: Flat,
    variables: Sequence[Tensor],
    position: int,
    weights: Sequence[Array],
    gradient: Tensor,
    settings: _Settings,
) -> str | None:
    """How the `gradient` by one variable is wrong, if it is."""
    point, slopes = on_host(variables[position]), on_host(gradient)

    def results(value: Array) -> list[Array]:
        moved = [*variables[:position], asarray(value), *variables[position + 1 :]]
        return [on_host(x) for x in function(moved)]

    def along(direction: Array) -> str | None:
        above, below = point + settings.step * direction, point - settings.step * direction
        measured = noise = 0.0
        pairs = list(zip(results(above), results(below), weights, strict=True))
        with np.errstate(invalid="ignore"):
            for high, low, weight in pairs:
                # What stays the same may be infinite, as a mask is, and adds no error.
                changed = high != low
                measured += np.sum((high - low) * weight, where=changed)
                noise += np.sum(np.abs(high * weight), where=changed)
            moved = above != below
            terms = (slopes * (above - below))[moved]
        span = 2 * settings.step
        allowed = settings.rtol * np.linalg.norm(terms) + settings.atol * span
        allowed += _ROUNDINGS * np.finfo(float64).eps * noise
        if np.isfinite(allowed) and abs(terms.sum() - measured) <= allowed:
            return None
        return f"is {terms.sum() / span:.9g}, but finite differences give {measured / span:.9g}"

    for _ in range(_DIRECTIONS if point.size else 0):
        if problem := along(_signed(settings.random, point.shape)):
            for flat_index in range(min(point.size, _MOST_TRIED)):
                unit = np.zeros(point.shape)
                unit.flat[flat_index] = 1
                if pinpointed := along(unit):
                    index = tuple(map(int, np.unravel_index(flat_index, point.shape)))
                    return f"at {index}, whose value is {point[index]:.9g}, {pinpointed}"
            return f"along a random direction {problem}"
    return None


def _signed(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Random values, none so near zero that an error could hide behind it."""
    return np.asarray(random.uniform(0.5, 1.5, shape) * random.choice([-1, 1], shape))


def _copied(x: Any) -> Any:
    """A tensor that can be written without harm, and that keeps its layout until it is."""
    if type(x) is not Tensor:
        return x
    return Tensor._view_of(Tensor._wrap(x._cell._node), x._layout, x._view is None or x._view[2])


def _real_results(tree: Any) -> list[Tensor]:
    leaves: list[Any] = []
    flatten(tree, leaves)
    results = []
    for x in leaves:
        if type(x) is Tensor and x.dtype.kind in "fc":
            if x.dtype not in DOUBLE_PRECISION:
                raise TypeError(
                    f"finite differences need float64, but the function returned {x.dtype}"
                )
            results += [x] if x.dtype.kind == "f" else [elementwise.real(x), elementwise.imag(x)]
    if not results:
        raise TypeError("there is nothing to check: no result is a floating-point tensor")
    return results


def _paths(tree: Any, path: str) -> list[str]:
    """A name for each leaf, in the order of `flatten`."""
    if flatten(tree, []) is None:
        return [path]
    items = tree.items() if isinstance(tree, dict) else enumerate(tree)
    return [name for key, item in items for name in _paths(item, f"{path}[{key!r}]")]
