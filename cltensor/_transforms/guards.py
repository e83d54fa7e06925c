"""Notices when a function's closure or globals have changed since it was traced."""

from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any
from weakref import ref

from cltensor._tensor.handle import Handle

#: Containers with more items than this are compared by identity and length alone.
_LONGEST_INSPECTED = 1000
_DEEPEST_INSPECTED = 4
_MISSING = object()


class Guard:
    """The objects that a function can name, and the contents of those that are containers."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._readers = list(_readers(function))
        # Weakly, so that a guard does not keep a replaced tensor's memory.
        self._seen = [ref(x) if isinstance(x, Handle) else x for x in self._look()]

    def holds(self) -> bool:
        now = self._look()
        return len(now) == len(self._seen) and all(map(_is_same, self._seen, now))

    def _look(self) -> list[Any]:
        found: list[Any] = []
        for read in self._readers:
            _collect(read(), found, _DEEPEST_INSPECTED)
        return found


def _readers(function: Any) -> Iterator[Callable[[], Any]]:
    if isinstance(function, partial):
        yield lambda: (function.args, function.keywords)
        yield from _readers(function.func)
    elif isinstance(function, MethodType):
        yield lambda: getattr(function.__self__, "__dict__", None)
        yield from _readers(function.__func__)
    elif isinstance(function, FunctionType):
        if hasattr(function, "__wrapped__"):
            yield from _readers(function.__wrapped__)
        for cell in function.__closure__ or ():
            yield partial(_contents, cell)
        for name in _names(function.__code__) & function.__globals__.keys():
            yield partial(function.__globals__.get, name, _MISSING)
    elif isinstance(method := getattr(function, "forward", function.__call__), MethodType):
        yield from _readers(method)


def _contents(cell: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _MISSING


def _names(code: CodeType) -> set[str]:
    inner = (_names(constant) for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*inner)


def _collect(value: Any, found: list[Any], depth: int) -> None:
    if not isinstance(value, list | tuple | dict):
        found.append(value)
        return
    found.append(len(value))
    if depth and len(value) <= _LONGEST_INSPECTED:
        for item in value.items() if isinstance(value, dict) else value:
            _collect(item, found, depth - 1)
    else:
        found.append(id(value))


def _is_same(seen: Any, now: Any) -> bool:
    if seen is now:
        return True
    if isinstance(now, Handle):
        return type(seen) is ref and seen() is now
    return type(seen) is type(now) and type(now) in (int, float, str) and repr(seen) == repr(now)
