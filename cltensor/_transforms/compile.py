"""`compile`: trace a function once for each input signature, then replay its launches."""

import functools
import warnings
from collections.abc import Callable, Hashable
from typing import Any, ParamSpec, TypeVar
from weakref import ref

import numpy as np

from cltensor._compiler import journal, tracing
from cltensor._compiler.evaluation import IS_EAGER
from cltensor._compiler.schedule import evaluate
from cltensor._compiler.writes import Cell
from cltensor._core.cache import RecentCache
from cltensor._ops.matmul_cores import forced_core
from cltensor._runtime.device import lock
from cltensor._runtime.selection import chosen_defaults, resolve_device
from cltensor._tensor import Tensor, as_tensor
from cltensor._transforms.guards import Guard
from cltensor._transforms.program import Program, trace_call
from cltensor._transforms.trees import flatten

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_MOST_SIGNATURES = 32
#: How many of them keep their prepared weights, each of which can be a copy of a whole model.
_MOST_PREPARED = 4
#: A function may set up state in its first calls. One that does so every time cannot be replayed.
_MOST_FAILED_TRACES = 3


def compile(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """A faster `function`: its first call with each signature is traced, and later ones replay it.

    The signature is the shapes, layouts, dtypes, devices and aliasing of the tensors among the
    arguments, which may be nested in lists, tuples and dicts, and the values of all the others.
    A replay runs none of the function's Python. It reads the tensors that the function captures
    anew, repeats its writes to them, and advances its random generators. What depends on captured
    tensors alone, such as packing weights, is done only when they change.

    Rebinding one of the function's globals or closure variables, or an attribute of a `Module`,
    traces again. Anything else that it reads on the host stays as it was traced. Reading a
    tensor's values inside the function raises `RuntimeError`. Under `grad` it runs uncompiled, so
    compile the function that calls `grad`.
    """
    programs: RecentCache[tuple[Program, Guard, int]] = RecentCache(_MOST_SIGNATURES)
    replayed: list[ref[Program]] = []
    failures = 0

    @functools.wraps(function, updated=())
    def compiled(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        nonlocal failures
        with lock:
            is_inlined = IS_EAGER or tracing.is_tracing() or journal.journals
            if not is_inlined and failures < _MOST_FAILED_TRACES:
                leaves: list[Any] = []
                structure = flatten((args, kwargs), leaves)
                key, cells = _signature(structure, leaves)
                program, guard, epoch = programs.get(key) or (None, None, None)
                if (
                    program
                    and guard
                    and epoch == tracing.epoch
                    and guard.holds()
                    and program.fits()
                ):
                    _note_replay(program, replayed)
                    return program.run(cells)  # type: ignore[no-any-return]

                guard, epoch = Guard(function), tracing.epoch
                result, program = trace_call(function, structure, leaves, cells)
                if program and guard.holds() and epoch == tracing.epoch:
                    programs.put(key, (program, guard, epoch))
                    failures = 0
                else:
                    failures += 1
                    if failures == _MOST_FAILED_TRACES:
                        warnings.warn(_unreplayable(function), stacklevel=2)
                return result  # type: ignore[no-any-return]
        return function(*args, **kwargs)

    return compiled


def _note_replay(program: Program, replayed: list[ref[Program]]) -> None:
    """Make `program` the latest of `replayed`, and release the weights of one that drops out."""
    replayed[:] = [*[link for link in replayed if link() is not program], ref(program)]
    if len(replayed) > _MOST_PREPARED and (oldest := replayed.pop(0)()):
        oldest.release()


def _signature(structure: Hashable, leaves: list[Any]) -> tuple[Hashable, list[Cell]]:
    """The key of a call, and the distinct cells behind its tensors, all evaluated."""
    cells: dict[int, tuple[int, Cell]] = {}
    described: list[Hashable] = []
    for position, leaf in enumerate(leaves):
        if isinstance(leaf, np.ndarray):
            leaf = leaves[position] = as_tensor(leaf, resolve_device(None))
        if type(leaf) is Tensor:
            number, cell = cells.setdefault(id(leaf._cell), (len(cells), leaf._cell))
            node = cell._node
            described.append(
                (number, node.shape, node.dtype, node.device, leaf._view and leaf._view[1:])
            )
        elif isinstance(leaf, Hashable):
            # By its text, because -0.0 equals 0.0 and NaN equals nothing.
            described.append(
                (type(leaf), repr(leaf) if isinstance(leaf, float | complex) else leaf)
            )
        else:
            raise TypeError(
                f"a compiled function cannot take a {type(leaf).__name__}: pass tensors and "
                "hashable values, alone or in lists, tuples and dicts"
            )
    distinct = [cell for _, cell in cells.values()]
    evaluate([cell._node for cell in distinct])
    return (structure, tuple(described), chosen_defaults(), forced_core()), distinct


def _unreplayable(function: Callable[..., Any]) -> str:
    return (
        f"{getattr(function, '__name__', type(function).__name__)} rebinds variables or keeps new "
        "tensors at every call, which a replay cannot do, so it runs uncompiled. Return such "
        "tensors, or update existing ones with `x[...] = value`."
    )
