"""Notes how values depend on those being differentiated, while a function runs under `grad`.

Evaluation forgets how a node was made, so the journal keeps steps of its own. It refers to nodes
weakly, and a step holds only what its pullback needs: everything else still fuses and is freed.
Each `grad` has a journal, and a pullback is made of ordinary operations, which the journals of
enclosing `grad`s note in turn. That is all that higher derivatives take.

Values may be complex on the way. The gradient of `x + iy` is `dL/dx + i dL/dy`.
"""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeAlias, TypeVar
from weakref import ref

from cltensor._compiler.graph import ADDRESS, Node, Operation, locate, stored, view
from cltensor._compiler.primitive import Signature
from cltensor._core.dtypes import DType
from cltensor._core.layout import Layout
from cltensor._core.shapes import Shape
from cltensor._runtime.device import Device

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

#: From the result's gradient, or a tuple for several results, to a gradient for each input. One may
#: be `None` for zero, have another dtype, or be still broadcast against the other inputs.
Pullback: TypeAlias = Callable[[Any], Sequence[Any]]
#: From the result and the arguments of a call to its pullback.
Rule: TypeAlias = Callable[..., Pullback]


@dataclass(eq=False, slots=True)
class Variable:
    """What a node that is not a view held at one time."""

    shape: Shape
    dtype: DType
    device: Device


class Place(NamedTuple):
    variable: Variable
    layout: Layout


@dataclass(slots=True)
class Step:
    #: `None` stands for a value that is not being differentiated.
    inputs: list[Place | None]
    outputs: list[Place | None]
    pullback: Pullback
    has_many_outputs: bool = False
    #: The output overwrote the first input. The pullback gets a `Cell` with the output's gradient,
    #: leaves the first input's in it, and returns those of the others.
    is_in_place: bool = False


class Journal:
    def __init__(
        self,
        derive: Callable[[Operation, tuple[Any, ...], Node, list[bool]], Pullback | None],
        copy: Callable[[Node], Node],
    ) -> None:
        """`derive` gives the pullback of a recorded operation, or `None` where it is constant."""
        self.steps: list[Step] = []
        self.derive = derive
        self.copy = copy
        #: By the node's `id`, which a later node may inherit.
        self._variables: dict[int, tuple[ref[Node], Variable]] = {}

    def watch(self, node: Node) -> Place:
        """Make a new variable of the node that holds `node`'s elements."""
        base, layout = locate(node)
        variable = Variable(base.shape, base.dtype, base.device)
        self._variables[id(base)] = ref(base), variable
        return Place(variable, layout)

    def find(self, operand: Any) -> Place | None:
        if type(operand) is not Node:
            return None
        base, layout = locate(operand.operands[0] if operand.op is ADDRESS else operand)
        known = self._variables.get(id(base))
        return Place(known[1], layout) if known and known[0]() is base else None

    @contextmanager
    def writing(self) -> Iterator[None]:
        journals.append(self)
        try:
            yield
        finally:
            journals.remove(self)


class _Pause(threading.local):
    is_on = False
    #: If set, the only values being differentiated that the paused code may read.
    allowed: list[Node] | None = None


#: The journals being written, by any thread.
journals: list[Journal] = []
_pause = _Pause()


@contextmanager
def paused(allowed: Iterable[Node] | None = None) -> Iterator[None]:
    """Note nothing that this thread does. Reading variables other than `allowed` is an error."""
    before = _pause.is_on, _pause.allowed
    if not _pause.is_on:
        _pause.is_on = True
        _pause.allowed = None if allowed is None else [locate(x)[0] for x in allowed]
    try:
        yield
    finally:
        _pause.is_on, _pause.allowed = before


def is_watched(*operands: Any) -> bool:
    """Whether a gradient depends on what is done with any of `operands`."""
    return bool(journals and _watchers(operands))


def refuse(*operands: Any) -> None:
    """Called by code that would hide its use of `operands` from the journals."""
    if _watchers(operands):
        raise NotImplementedError(
            "this operation has no gradient rule, but got a tensor that is being differentiated: "
            "pass it through stop_gradient, or supply a rule with custom_gradient"
        )


def refuse_download(x: Node) -> None:
    if is_watched(x):
        raise TypeError(
            "a tensor that is being differentiated cannot leave its device, since the gradient "
            "could not follow: return it with has_aux=True, or read stop_gradient of it"
        )


def note_recorded(op: Operation, operands: tuple[Any, ...], node: Node) -> None:
    if type(op) is Signature and op.writes:
        refuse(*operands)
    elif node.dtype.kind in "fc" and op is not ADDRESS:
        for journal, inputs in _watchers(operands):
            pullback = journal.derive(op, operands, node, [x is not None for x in inputs])
            if pullback is not None:
                journal.steps.append(Step(inputs, [journal.watch(node)], pullback))


def differentiable(
    rule: Rule,
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """Gives a function on nodes the pullback `rule(result, *args, **kwargs)`.

    The result is a node or a tuple. The pullback returns a gradient for each node among the
    arguments, and should hold on to no more of them than it needs.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        @functools.wraps(function)
        def decorated(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            if not journals or (_pause.is_on and _pause.allowed is None):
                return function(*args, **kwargs)
            with paused():
                result = function(*args, **kwargs)
            inputs = [x for x in (*args, *kwargs.values()) if type(x) is Node]
            return noted(result, inputs, lambda result: rule(result, *args, **kwargs))

        return decorated

    return decorate


def without_gradient(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Lets a function on nodes run under `grad`, which raises if a gradient reaches its result."""
    name = function.__name__.strip("_")
    return differentiable(lambda *args, **kwargs: missing(name))(function)


def missing(name: str) -> Pullback:
    def pullback(upstream: Any) -> Sequence[Any]:
        raise NotImplementedError(
            f"{name} has no gradient rule: pass its result through stop_gradient to treat it as a "
            "constant, or supply a rule with custom_gradient"
        )

    return pullback


def noted(result: Result, inputs: Sequence[Node], rule: Callable[[Result], Pullback]) -> Result:
    """`result`, a node or a tuple that was made from `inputs` during a pause, as one step."""
    watchers = _watchers(inputs)
    if not watchers:
        return result
    outputs: list[Any] = list(result) if isinstance(result, tuple) else [result]
    is_inexact = [type(x) is Node and x.dtype.kind in "fc" for x in outputs]
    taken = [locate(x)[0] for x in inputs]
    for position, x in enumerate(outputs):
        if is_inexact[position]:
            base, layout = locate(x)
            if base in taken or layout.distinct_size < layout.size:
                with paused():  # A variable needs a node to itself.
                    base = outputs[position] = watchers[0][0].copy(x)
            taken.append(base)
    has_many = isinstance(result, tuple)
    rebuild: Any = getattr(result, "_make", tuple)
    result = rebuild(outputs) if has_many else outputs[0]
    steps = []
    for journal, places in watchers:
        made = [journal.watch(x) if is_inexact[n] else None for n, x in enumerate(outputs)]
        steps.append(Step(places, made, missing("a rule that failed"), has_many))
        journal.steps.append(steps[-1])
    pullback = rule(result)  # Last, because what it records belongs after this step.
    for step in steps:
        step.pullback = pullback
    return result


def overwriting(base: Node, value: Node, pullback: Pullback) -> AbstractContextManager[None]:
    """Notes that this block changes `base` in place, using `value`; see `Step.is_in_place`."""
    return _noting_write(base, value, pullback) if journals else nullcontext()


@contextmanager
def _noting_write(base: Node, value: Node, pullback: Pullback) -> Iterator[None]:
    watchers = _watchers((base, value)) if base.dtype.kind in "fc" else []
    with paused():
        yield
    for journal, inputs in watchers:
        journal.steps.append(Step(inputs, [journal.watch(base)], pullback, is_in_place=True))


def alias(x: Node) -> Node:
    """`x`, a stored node or a view of one, as a different node that shares its buffer.

    The alias keeps the original as an operand, which stops either from being overwritten in place.
    """
    base, layout = locate(x)
    twin = stored(base.buffer, base.shape, base.dtype, base.device, base.faults)
    twin.operands = base.operands or (base,)
    return view(twin, layout)


def _watchers(operands: Sequence[Any]) -> list[tuple[Journal, list[Place | None]]]:
    """The journals in which some operand is a variable, and where each operand is in them."""
    if _pause.is_on and _pause.allowed is None:
        return []
    found = [(j, places) for j in tuple(journals) if any(places := list(map(j.find, operands)))]
    if not _pause.is_on:
        return found
    for journal, places in found:
        allowed = [place.variable for x in _pause.allowed or () if (place := journal.find(x))]
        if any(place and place.variable not in allowed for place in places):
            raise TypeError(
                "a function with a custom gradient uses a tensor that is being differentiated but "
                "is not among its positional arguments: pass it as one"
            )
    return []
