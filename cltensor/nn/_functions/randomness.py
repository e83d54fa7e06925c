"""Dropout, and the generator that it and the layers' initial weights draw from."""

from typing import Any

from cltensor._compiler.graph import Node
from cltensor._compiler.tracing import invalidate
from cltensor._core.dtypes import float32
from cltensor._ops.elementwise import apply, binary, cast
from cltensor._ops.primitives import GREATER_EQUAL, MULTIPLY, WHERE
from cltensor._tensor import Tensor, check_tensor, read
from cltensor.nn._functions.operands import MemoryOrder, deliver, read_real, widen
from cltensor.random import Generator, default_rng

_generator: Generator | None = None


def manual_seed(seed: Any) -> Generator:
    """Restart the generator behind initial weights and dropout from `seed`, and return it.

    `seed` is anything that `cltensor.random.default_rng` takes.
    """
    global _generator
    previous, _generator = _generator, default_rng(seed)
    if previous is not None:
        invalidate()
    return _generator


def default_generator() -> Generator:
    return _generator or manual_seed(None)


def dropout(
    input: Tensor,
    p: float = 0.5,
    training: bool = True,
    inplace: bool = False,
    *,
    generator: Generator | None = None,
) -> Tensor:
    """Zero each element with probability `p`, and scale the others by `1 / (1 - p)`.

    Unless `training`, this returns `input` itself. `generator` defaults to the one that
    `manual_seed` restarts.
    """
    check_probability("dropout", p)
    if not training or not p:
        return check_tensor(input)
    return deliver(drop(read_real("dropout", input), p, generator), input, inplace)


def drop(x: Node, p: float, generator: Generator | None) -> Node:
    if not p:
        return x
    order = MemoryOrder(x)
    draws = read((generator or default_generator()).random(x.shape, float32, device=x.device))
    is_kept = binary(GREATER_EQUAL, order.enter(draws), float(p))
    scaled = binary(MULTIPLY, widen(order.enter(x)), 1 / (1 - float(p)) if p < 1 else 0.0)
    return order.leave(cast(apply(WHERE, is_kept, scaled, 0.0), x.dtype))


def check_probability(name: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{name}: the dropout probability must be from 0 to 1, not {p}")
