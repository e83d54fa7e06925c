"""Lets a function that only records operations run its Python once for each signature.

The first call runs it, and notes the operations between the arguments and the result. Every call
then records those as one `Subgraph` node, which the planner expands, so they fuse as before.
"""

import functools
from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, ParamSpec, TypeVar
from weakref import WeakValueDictionary, ref

from cltensor._compiler.graph import Node, Step, Subgraph
from cltensor._compiler.journal import journals
from cltensor._compiler.schedule import has_effects, record
from cltensor._core.dtypes import C_TYPES
from cltensor._core.layout import Layout
from cltensor._ops.indexing.gather import REQUIRE, fault_flag
from cltensor._ops.matmul_cores import forced_core
from cltensor._runtime import tape
from cltensor._runtime.device import lock
from cltensor._runtime.profiling import profile
from cltensor._runtime.selection import default_real
from cltensor._tensor.handle import Handle

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_SIGNATURES = 4096
_LONGEST_SEQUENCE = 32
_PLAIN_TYPES = frozenset({type(None), bool, int, float, str, type, *map(type, C_TYPES)})


class _Recording(NamedTuple):
    subgraph: Subgraph
    #: The node's operands: scalars, and gaps for the rest.
    operands: list[Any]
    #: The gaps for tensors, each with a position among the call's tensors.
    tensors: list[tuple[int, int]]
    #: The pairs of gaps for a fresh flag and its index, each with the error that it stands for.
    faults: list[tuple[int, type[Exception], str]]
    #: If the result is a view of the node: its layout, and whether it may be written.
    view: tuple[Layout, bool] | None
    wrap: Callable[[Node], Handle]


#: `None` for a signature with which the function does more than record.
_recordings: dict[Hashable, _Recording | None] = {}
#: Signatures that differ only in their scalars share a subgraph, and so share their plans.
_subgraphs: WeakValueDictionary[tuple[Step, ...], Subgraph] = WeakValueDictionary()
#: The signatures being learnt, by any thread. Calls meanwhile record plainly: subgraphs never nest.
_learning: list[Hashable] = []


def memoised(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """`function`, whose result depends on its arguments, the default dtype and the core alone.

    A call that launches, transfers or writes anything, or returns no new tensor, is left as it is.
    """

    @functools.wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        key: list[Any] = []
        bases: list[Node] = []
        given = (*args, *kwargs.values())
        if not (journals or tape.current or _learning) and _describe(given, key, bases) and bases:
            real = default_real(bases[0].device)
            signature: Any = (function, real, forced_core(), *kwargs, *key)
            if recording := _recordings.get(signature):
                return _replay(recording, bases)
            if signature not in _recordings:
                return _learn(lambda: function(*args, **kwargs), given, signature, key, bases)
        bases.clear()  # A write would take these for readers.
        return function(*args, **kwargs)

    return call


def _describe(arguments: Iterable[Any], key: list[Any], bases: list[Node]) -> bool:
    """Add the arguments' signature to `key` and their nodes to `bases`, unless they have none."""
    for x in arguments:
        kind = type(x)
        if kind in _PLAIN_TYPES:
            key += (kind, x or repr(x))  # -0.0 equals 0.0.
        elif isinstance(x, Handle):
            base, layout = (x._node, None) if x._view is None else (x._view[0]._node, x._view[1])
            if layout and layout.offset:  # A loop over slices would need a plan for each.
                return False
            bases.append(base)
            key += (base.shape, base.dtype, base.device, layout, base.op is None, bases.index(base))
        elif (kind is tuple or kind is list) and len(x) <= _LONGEST_SEQUENCE:
            key += (kind, len(x))
            if not _describe(x, key, bases):
                return False
        else:
            return False
    return True


def _replay(recording: _Recording, bases: list[Node]) -> Handle:
    subgraph, operands, tensors, faults, view, wrap = recording
    operands, weight = operands.copy(), len(subgraph.steps)
    for gap, position in tensors:
        base = operands[gap] = bases[position]
        weight += base.weight
    for gap, error, message in faults:
        operands[gap : gap + 2] = fault_flag(base.device, error, message)
    _, shape, dtype, _ = subgraph.steps[-1]
    result = wrap(record(subgraph, tuple(operands), shape, dtype, base.device, weight))
    return result if view is None else result._viewed(*view)


def _learn(
    call: Callable[[], Any],
    arguments: Iterable[Any],
    signature: Hashable,
    key: list[Any],
    bases: list[Node],
) -> Any:
    """The call's result. It is pure if it leaves both the device and its arguments as they were."""
    before = list(map(ref, bases))
    bases.clear()
    _learning.append(signature)
    try:
        with profile() as done:
            result = call()
    finally:
        _learning.pop()
    after: list[Any] = []
    _describe(arguments, after, bases)
    is_pure = not (done.launches or done.uploads or done.downloads or done.status_reads)
    is_pure &= key == after and [link() for link in before] == bases
    with lock:
        recording = _Tracer(bases).trace(result) if is_pure and isinstance(result, Handle) else None
        if len(_recordings) >= _MOST_SIGNATURES:
            _recordings.clear()
        _recordings[signature] = recording
    return result if recording is None else _replay(recording, bases)


class _Tracer:
    """Walks from a result back to the arguments' nodes."""

    def __init__(self, bases: list[Node]) -> None:
        self._bases = bases
        self._positions: dict[Hashable, int] = {}
        self._steps: list[Step] = []
        self._operands: list[Any] = []
        self._tensors: list[tuple[int, int]] = []
        self._faults: list[tuple[int, type[Exception], str]] = []
        self._can_defer = True

    def trace(self, result: Handle) -> _Recording | None:
        self._visit(result._cell._node)
        if not (self._can_defer and self._steps and self._tensors):
            return None
        steps = tuple(self._steps)
        subgraph = _subgraphs.setdefault(steps, Subgraph(steps))
        view, wrap = result._view and result._view[1:], type(result)._wrap
        return _Recording(subgraph, self._operands, self._tensors, self._faults, view, wrap)

    def _visit(self, x: Any) -> int:
        if type(x) is not Node:
            return self._add_operand(x)
        key = (x.operands[0], x.op) if type(x.op) is Layout else x
        if key not in self._positions:
            self._positions[key] = self._add_tensor(x) if x in self._bases else self._add_step(x)
        return self._positions[key]

    def _add_operand(self, value: Any) -> int:
        self._operands.append(value)
        return len(self._operands) - 1

    def _add_tensor(self, base: Node) -> int:
        self._tensors.append((len(self._operands), self._bases.index(base)))
        return self._add_operand(None)

    def _add_step(self, x: Node) -> int:
        if x.op is REQUIRE:
            flag = x.operands[1].operands[0]
            gap = self._positions[flag] = self._add_operand(None)
            self._faults.append((gap, flag.faults[0].error, flag.faults[0].message))
            index = self._add_operand(None)
            positions = (*map(self._visit, x.operands[:2]), index)
        elif isinstance(x.op, Subgraph | None) or has_effects(x):
            self._can_defer = False
            return 0
        else:
            positions = tuple(map(self._visit, x.operands))
        self._steps.append((x.op, x.shape, x.dtype, positions))
        return -len(self._steps)
