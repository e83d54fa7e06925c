"""Comparisons of tensors with references."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cltensor._core.dtypes import DOUBLE_PRECISION, SCALAR_TYPES, DType, promote, real_dtype
from cltensor._ops.host import to_host
from cltensor._runtime.selection import default_real, resolve_device
from cltensor._tensor import Tensor, as_tensor
from cltensor._transforms.trees import flatten, map_leaves

#: By the bytes in a real component: room for a few roundings of float16, and a hundred of float32.
_TOLERANCES = {2: 4e-3, 4: 1e-5, 8: 1e-12}


def assert_allclose(
    actual: Any, expected: Any, *, rtol: float | None = None, atol: float | None = None
) -> None:
    """Assert equal shapes, and that `abs(actual - expected) <= atol + rtol * abs(expected)`.

    `actual` is a tensor or an array, or lists, tuples and dicts of them, and `expected` has the
    same structure. Only a Python scalar is broadcast. Both tolerances default to 4e-3 for float16,
    1e-5 for float32 and 1e-12 for float64, by the less precise side. Integers and booleans must be
    equal unless a tolerance is given, and NaNs and infinities always. It works inside
    `forbid_transfers`.
    """
    __tracebackhide__ = True
    for path, x, y in _paired(actual, expected, "result"):
        got = on_host(x)
        wanted = np.broadcast_to(y, got.shape) if type(y) in SCALAR_TYPES else on_host(y)
        _compare(path, got, wanted, rtol, atol)


def assert_matches_numpy(
    function: Callable[..., Any],
    /,
    *args: Any,
    reference: Callable[..., Any] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **kwargs: Any,
) -> None:
    """Assert that `function` does to tensors what `reference` does to NumPy arrays.

    The arguments may hold either. The results must be tensors where NumPy's are arrays, with the
    same dtypes, and close as in `assert_allclose`; so must the arguments afterwards, in case they
    were written. `reference` defaults to NumPy's namesake for one of cltensor's functions, and
    otherwise to `function` itself, which must then take both kinds of array.
    """
    __tracebackhide__ = True
    leaves: list[Any] = []
    flatten((args, kwargs), leaves)
    device = resolve_device(next((x.device for x in leaves if type(x) is Tensor), None))
    tensors = map_leaves(
        lambda x: as_tensor(x, device) if isinstance(x, np.ndarray) else x, (args, kwargs)
    )
    arrays = map_leaves(lambda x: on_host(x) if type(x) is Tensor else x, tensors)
    chosen = reference or _namesake(function)
    try:
        with np.errstate(all="ignore"):  # A device has no such warnings.
            expected = chosen(*arrays[0], **arrays[1])
    except Exception as error:
        advice = ": pass reference= if it takes only tensors" if chosen is function else ""
        error.add_note(f"This came from the call with NumPy arrays{advice}.")
        raise
    actual = function(*tensors[0], **tensors[1])

    for path, x, y in _paired(actual, expected, "result"):
        if type(y) is Tensor:
            raise TypeError(
                f"the reference's {path} is a tensor, so NumPy did not compute it: take the "
                "namespace from x.__array_namespace__(), or pass reference="
            )
        if isinstance(y, np.ndarray) and type(x) is not Tensor:
            raise AssertionError(f"{path} is a {type(x).__name__}, not a tensor")
        if type(x) is Tensor and isinstance(y, np.ndarray | np.generic):
            has_double = any(getattr(leaf, "dtype", None) in DOUBLE_PRECISION for leaf in leaves)
            if x.dtype not in (y.dtype, y.dtype if has_double else _by_default(y.dtype, x)):
                raise AssertionError(f"{path} has dtype {x.dtype}, but NumPy's has {y.dtype}")
        _compare(path, on_host(x), on_host(y), rtol, atol)
    for name, given, copies in zip(("args", "kwargs"), tensors, arrays, strict=True):
        for path, x, y in _paired(given, copies, name):
            if type(x) is Tensor:
                _compare(f"after the call, {path}", on_host(x), y, rtol, atol)


def on_host(x: Any) -> NDArray[Any]:
    """`x` as an array. A test's own look at a tensor is not what `forbid_transfers` is for."""
    return to_host(x._read()) if type(x) is Tensor else np.asarray(x)


def _paired(actual: Any, expected: Any, path: str) -> Iterator[tuple[str, Any, Any]]:
    """Each leaf of `actual`, with its name and its part of `expected`. An array matches a list."""
    __tracebackhide__ = True
    keys: Any
    if isinstance(actual, dict):
        keys = actual.keys()
        fits = isinstance(expected, dict) and expected.keys() == keys
    elif isinstance(actual, list | tuple) and not isinstance(expected, Tensor | np.ndarray):
        keys = range(len(actual))
        fits = isinstance(expected, list | tuple) and len(expected) == len(actual)
    else:
        yield path, actual, expected
        return
    if not fits:
        raise AssertionError(f"{path} is {_outline(actual)}, but expected {_outline(expected)}")
    for key in keys:
        yield from _paired(actual[key], expected[key], f"{path}[{key!r}]")


def _outline(tree: Any) -> str:
    if isinstance(tree, dict):
        return f"a dict with keys {list(tree)}"
    return f"a {type(tree).__name__}" + (
        f" of {len(tree)}" if isinstance(tree, list | tuple) else ""
    )


def _compare(
    path: str, actual: NDArray[Any], expected: NDArray[Any], rtol: float | None, atol: float | None
) -> None:
    __tracebackhide__ = True
    if actual.shape != expected.shape:
        raise AssertionError(f"{path} has shape {actual.shape}, but expected {expected.shape}")
    is_inexact = actual.dtype.kind in "fc"
    default = max(map(_tolerance, (actual.dtype, expected.dtype))) if is_inexact else 0
    rtol, atol = (default if x is None else x for x in (rtol, atol))
    are_numbers = all(x.dtype.kind in "biufc" for x in (actual, expected))
    with np.errstate(all="ignore"):
        if are_numbers and (rtol or atol or is_inexact):
            wide = np.result_type(actual, expected, np.float64)
            is_right = np.isclose(actual.astype(wide), expected.astype(wide), rtol, atol, True)
            if is_inexact and (expected.dtype.kind != "c" or actual.dtype.kind == "c"):
                is_right |= actual == expected.astype(actual.dtype)  # As when both overflow.
        else:
            is_right = actual == expected  # Floats would not tell large integers apart.
    wrong = np.argwhere(~np.asarray(is_right))
    if len(wrong):
        rows = [
            f"\n  at {at}: got {actual[at]!s}, expected {expected[at]!s}"
            for at in (tuple(index.tolist()) for index in wrong[:5])
        ]
        raise AssertionError(
            f"{path} differs in {len(wrong)} of {actual.size} elements "
            f"(rtol={rtol:g}, atol={atol:g}):{''.join(rows)}"
        )


def _tolerance(dtype: DType) -> float:
    return _TOLERANCES.get(np.finfo(dtype).dtype.itemsize, 0) if dtype.kind in "fc" else 0


def _by_default(dtype: DType, x: Tensor) -> DType:
    """What stands in for NumPy's `dtype` where the default real dtype is float32."""
    if dtype not in DOUBLE_PRECISION:
        return dtype
    return promote([float if dtype == real_dtype(dtype) else complex], default_real(x.device))


def _namesake(function: Callable[..., Any]) -> Callable[..., Any]:
    """NumPy's version of one of cltensor's functions; any other function itself."""
    name = getattr(function, "__name__", "")
    for suffix in ("", ".linalg", ".fft"):
        if getattr(sys.modules[f"cltensor{suffix}"], name, None) is function:
            namesake: Callable[..., Any] | None = getattr(
                getattr(np, suffix[1:]) if suffix else np, name, None
            )
            if namesake is None:
                raise TypeError(f"NumPy has no {name} to compare with: pass reference=")
            return namesake
    return function
