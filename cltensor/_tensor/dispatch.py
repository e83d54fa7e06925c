"""Routes NumPy's functions, and a tensor's methods, to the functions of the layers above.

Those layers fill the table when `cltensor` is imported. A call that has no entry is an error: it
never runs on the host.
"""

import inspect
import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cltensor._runtime.device import Device
from cltensor._runtime.selection import default_device, resolve_device

Function = Callable[..., Any]

#: Our functions, by the full names of those that they stand in for, such as "numpy.linalg.norm".
FUNCTIONS: dict[str, Function] = {}

#: The modules whose ufuncs may have an entry.
_UFUNC_MODULES = ("numpy", "scipy.special")
#: NumPy's parameters that cannot change a result here.
_IRRELEVANT = frozenset({"subok", "overwrite_input"})
_NO_VALUE = inspect.signature(np.sum).parameters["keepdims"].default
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Parameters(NamedTuple):
    """What a function accepts. `None` stands for any number, or any name."""

    positional: tuple[str, ...] | None
    defaults: Mapping[str, Any] | None


def register(module: str, functions: Mapping[str, Any]) -> None:
    """Make each of `functions` stand in for the function of the same name in `module`."""
    FUNCTIONS.update({f"{module}.{name}": f for name, f in functions.items() if callable(f)})


def call_function(
    function: Function, args: tuple[Any, ...], kwargs: Mapping[str, Any], device: Device
) -> Any:
    """Our version of NumPy's `function`. Host data among the arguments goes to `device`."""
    name = f"{function.__module__}.{function.__name__}"
    ours = FUNCTIONS.get(name)
    if ours is None:
        raise unsupported(name)
    args, kwargs = _translated(name, _parameters(function), _parameters(ours), args, kwargs)
    if device is resolve_device(None):
        return ours(*args, **kwargs)
    with default_device(device):
        return ours(*args, **kwargs)


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Our version of `ufunc`, or of one of its methods."""
    ours = _stand_in(ufunc, method)
    if not kwargs:
        return ours(*inputs)
    if len(kwargs.get("out", ())) == 1:
        (kwargs["out"],) = kwargs["out"]
    return ours(*inputs, **{key: x for key, x in kwargs.items() if x is not _NO_VALUE})


def unsupported(what: str) -> TypeError:
    return TypeError(
        f"cltensor has no version of {what}: to run it on the host, pass it the tensor's .numpy()"
    )


@cache
def _stand_in(ufunc: np.ufunc, method: str) -> Function:
    name = ufunc.__name__
    for module in _UFUNC_MODULES:
        public: Any = getattr(sys.modules.get(module), name, None)
        if inspect.unwrap(public) is ufunc:  # In array API mode, SciPy exports wrappers.
            name = f"{module}.{name}"
            break
    ours = FUNCTIONS.get(name)
    if method != "__call__":
        ours, name = getattr(ours, method, None), f"{name}.{method}"
    if ours is None:
        raise unsupported(name)
    return ours


def _translated(
    name: str,
    theirs: _Parameters,
    ours: _Parameters,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """NumPy's arguments as ours, which are in the same order but may be of another kind."""
    named = {key: x for key, x in kwargs.items() if x is not _NO_VALUE}
    if theirs.positional is not None and ours.positional is not None:
        room = len(ours.positional)
        named.update(zip(theirs.positional[room:], args[room:], strict=False))
        args = args[:room]
        for key in theirs.positional[len(args) : room]:
            if key not in named:
                break
            args += (named.pop(key),)
    if ours.defaults is not None:
        for key in named.keys() - ours.defaults.keys():
            value, default = named.pop(key), (theirs.defaults or {}).get(key)
            is_default = value is default or (isinstance(value, str) and value == default)
            if not is_default and key not in _IRRELEVANT:
                raise unsupported(f"{name} with {key}")
    return args, named


@cache
def _parameters(function: Function) -> _Parameters:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # NumPy's functions in C have had signatures only since 2.4.
        return _Parameters(None, None)
    kinds = {p.kind for p in parameters}
    positional = tuple([p.name for p in parameters if p.kind in _POSITIONAL])
    defaults = {p.name: p.default for p in parameters if p.kind != p.POSITIONAL_ONLY}
    return _Parameters(
        None if inspect.Parameter.VAR_POSITIONAL in kinds else positional,
        None if inspect.Parameter.VAR_KEYWORD in kinds else defaults,
    )
