"""Gradients with respect to a model's parameters."""

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from cltensor._tensor import Tensor
from cltensor._transforms.gradients import differentiate
from cltensor.nn._module import Module

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def value_and_grad(
    model: Module, loss: Callable[Parameters, Result], *, has_aux: bool = False
) -> Callable[Parameters, tuple[Result, dict[str, Tensor]]]:
    """A function that calls `loss`, and returns its value and the gradients of `model`.

    `loss` gets the call's arguments, and may reach the model through them or in any other way. The
    gradients are a dict with the names of `model.named_parameters()`, leaving out any parameter
    that is not real floating-point. To train only a part of a model, pass that part. `has_aux` is
    as in `cltensor.grad`.
    """
    if not isinstance(model, Module):
        raise TypeError(f"expected a Module and then the loss, not a {type(model).__name__} first")

    @functools.wraps(loss, updated=())
    def both(
        *args: Parameters.args, **kwargs: Parameters.kwargs
    ) -> tuple[Result, dict[str, Tensor]]:
        named = {name: x for name, x in model.named_parameters() if x.dtype.kind == "f"}
        call = functools.partial(loss, *args, **kwargs)
        result, gradients = differentiate(call, list(named.values()), has_aux)
        return result, dict(zip(named, gradients, strict=True))

    return both
