"""`grad` and its kin: reverse-mode differentiation of functions on tensors."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar

import numpy as np

from cltensor._compiler import journal
from cltensor._compiler.graph import Node, locate
from cltensor._compiler.writes import Cell
from cltensor._core.layout import contiguous
from cltensor._ops.gradients.backward import backpropagate, new_journal, renamed
from cltensor._runtime.selection import resolve_device
from cltensor._tensor import Tensor, as_tensor, read, wrap
from cltensor._transforms.trees import Tree, flatten, map_leaves, unflatten

__all__ = ["custom_gradient", "grad", "stop_gradient", "value_and_grad"]

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def grad(
    function: Callable[Parameters, Any], argnums: int | Sequence[int] = 0, *, has_aux: bool = False
) -> Callable[Parameters, Any]:
    """The gradient of `function`, which returns a real tensor of one element, as a function.

    It is taken with respect to the positional argument `argnums`, or is a tuple of gradients if
    that is a sequence. Such an argument is a floating-point tensor, or lists, tuples and dicts of
    them, and its gradient has the same structure. `function` gets copies, which it may write to.
    With `has_aux`, `function` returns `(value, extra)`, and the result is `(gradient, extra)`.
    """
    both = value_and_grad(function, argnums, has_aux=has_aux)

    @functools.wraps(function, updated=())
    def gradient(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Any:
        value, gradients = both(*args, **kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return gradient


def value_and_grad(
    function: Callable[Parameters, Result],
    argnums: int | Sequence[int] = 0,
    *,
    has_aux: bool = False,
) -> Callable[Parameters, tuple[Result, Any]]:
    """As `grad`, but the new function returns what `function` does, and then the gradient."""
    numbers = list(argnums) if isinstance(argnums, Sequence) else [argnums]

    @functools.wraps(function, updated=())
    def both(*args: Parameters.args, **kwargs: Parameters.kwargs) -> tuple[Result, Any]:
        given: list[Any] = list(args)
        positions = _positions(numbers, len(given))
        leaves: list[Any] = []
        structure = flatten(tuple([given[position] for position in positions]), leaves)
        device = next((x.device for x in leaves if type(x) is Tensor), None)
        leaves = [x if x is None else _variable(x, device) for x in leaves]
        for position, tree in zip(positions, unflatten(structure, iter(leaves)), strict=True):
            given[position] = tree
        tensors = [x for x in leaves if x is not None]
        result, found = differentiate(lambda: function(*given, **kwargs), tensors, has_aux)
        each = iter(found)
        trees = unflatten(structure, (x if x is None else next(each) for x in leaves))
        return result, trees if isinstance(argnums, Sequence) else trees[0]

    return both


def differentiate(
    call: Callable[[], Result], tensors: Sequence[Tensor], has_aux: bool
) -> tuple[Result, list[Tensor]]:
    """`call()`, and its gradient at the present values of `tensors`, which it may reach in any way.

    Their cells hold aliases meanwhile, since other tensors may have the same nodes as they do.
    """
    notes = new_journal()
    cells = list({id(x._cell): x._cell for x in tensors}.values())
    originals = [cell._node for cell in cells]
    aliases = list(map(renamed, originals))
    variables = {id(cell): notes.watch(x).variable for cell, x in zip(cells, aliases, strict=True)}
    try:
        for cell, alias in zip(cells, aliases, strict=True):
            cell._node = alias
        with notes.writing():
            result = call()
    finally:
        for cell, alias, original in zip(cells, aliases, originals, strict=True):
            if cell._node is alias:
                cell._node = original
    leaves = [journal.Place(variables[id(x._cell)], x._layout) for x in tensors]
    return result, [wrap(x) for x in backpropagate(notes, _objective(result, has_aux), leaves)]


def stop_gradient(x: Tree, /) -> Tree:
    """The same values, as constants to any `grad`. `x` is a tensor, or a tree of them."""
    with journal.paused():
        return map_leaves(lambda x: wrap(renamed(x._read())) if type(x) is Tensor else x, x)


def custom_gradient(
    function: Callable[Parameters, Result], gradient: Callable[..., Any] | None
) -> Callable[Parameters, Result]:
    """`function`, which returns a tensor or a tuple of them, with a gradient rule of your own.

    `gradient(upstream, result, *args, **kwargs)` returns a tuple with the gradient of each
    positional argument, or `None` for zero; for one argument it may return that alone. `upstream`
    is the gradient of `result`, and has its structure. A gradient may still be broadcast against
    the other arguments. Higher derivatives differentiate `gradient` itself. With `gradient=None`,
    `grad` raises if it needs the rule.
    """
    name = getattr(function, "__name__", type(function).__name__)

    @functools.wraps(function, updated=())
    def ruled(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        if not journal.journals:
            return function(*args, **kwargs)
        given = map_leaves(_frozen, (args, kwargs))
        inputs = [x for x in given[0] if type(x) is Node]
        with journal.paused(inputs):
            result = function(*args, **kwargs)
            made = map_leaves(_frozen, result)
        if not journal.is_watched(*inputs):
            return result
        leaves: list[Any] = []
        structure = flatten(made, leaves)

        def rule(outputs: tuple[Any, ...]) -> journal.Pullback:
            def pullback(upstream: tuple[Any, ...]) -> list[Node | None]:
                assert gradient is not None
                trees = [unflatten(structure, map(_thawed, x)) for x in (upstream, outputs)]
                args, kwargs = map_leaves(_thawed, given)
                return _checked(name, gradient(*trees, *args, **kwargs), given[0])

            return journal.missing(name) if gradient is None else pullback

        outputs = journal.noted(tuple(leaves), inputs, rule)
        return unflatten(structure, (wrap(x) if type(x) is Node else x for x in outputs))  # type: ignore[no-any-return]

    return ruled


def _positions(numbers: list[int], count: int) -> list[int]:
    if not all(type(n) is int and -count <= n < count for n in numbers):
        raise TypeError(f"argnums is {numbers}, but the call has {count} positional arguments")
    positions = [n % count for n in numbers]
    if len(set(positions)) < len(positions):
        raise ValueError(f"argnums names an argument twice: {numbers}")
    return positions


def _variable(x: Any, device: Any) -> Tensor:
    if isinstance(x, Tensor | np.ndarray | np.generic | float):
        x = as_tensor(x, resolve_device(device))
        if x.dtype.kind == "f":
            return wrap(renamed(x._read()))
    found = f"a tensor of {x.dtype}" if type(x) is Tensor else f"a {type(x).__name__}"
    raise TypeError(
        f"a gradient is with respect to real floating-point tensors, alone or in lists, tuples and "
        f"dicts, not {found}"
    )


def _objective(result: Any, has_aux: bool) -> Node:
    if has_aux:
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise TypeError("with has_aux=True, the function must return a pair (value, extra)")
        result = result[0]
    if type(result) is not Tensor:
        raise TypeError(
            f"a function to differentiate must return a tensor, not a {type(result).__name__}; "
            "with has_aux=True it may return (value, extra)"
        )
    if result.size != 1 or result.dtype.kind != "f":
        raise TypeError(
            "a function to differentiate must return one real floating-point value, not a tensor "
            f"of shape {result.shape} and dtype {result.dtype}"
        )
    return result._read()


def _frozen(x: Any) -> Any:
    if type(x) is not Tensor:
        return x
    journal.is_watched(x._read())  # During a pause, raises for a variable that is not allowed.
    return x._read()


def _thawed(x: Any) -> Any:
    """A saved node as a tensor. A view stays one, and is read-only."""
    if type(x) is not Node:
        return x
    cell = Cell()
    cell._node, layout = locate(x)
    return (
        wrap(x) if layout == contiguous(cell._node.shape) else Tensor._view_of(cell, layout, False)
    )


def _checked(name: str, found: Any, args: Sequence[Any]) -> list[Node | None]:
    """The gradients of the nodes among `args`, from what a custom rule returned."""
    found = found if isinstance(found, tuple | list) else (found,)
    pairs = list(zip(found, args, strict=False))
    if len(found) > len(args) or any(type(x) is Node for x in args[len(found) :]):
        raise ValueError(
            f"the gradient of {name} returned {len(found)} values for {len(args)} arguments"
        )
    for position, (each, x) in enumerate(pairs):
        if type(x) is Node and each is not None:
            sizes = zip(read(each).shape[::-1], x.shape[::-1], strict=False)
            if each.ndim < len(x.shape) or any(n not in (m, 1) for m, n in sizes):
                raise ValueError(
                    f"the gradient of {name} has shape {each.shape} for argument {position}, "
                    f"of shape {x.shape}"
                )
    return [None if each is None else read(each) for each, x in pairs if type(x) is Node]
