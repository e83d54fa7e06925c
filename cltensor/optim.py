"""Optimisers, with PyTorch's update rules and defaults.

optimizer = optim.Adam(model, lr=1e-3)
loss, gradients = nn.value_and_grad(model, loss_function)(batch)
optimizer.step(gradients)
"""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from cltensor._api.creation import asarray, zeros, zeros_like
from cltensor._api.data_types import astype
from cltensor._api.elementwise import expm1, sqrt
from cltensor._api.execution import evaluate
from cltensor._api.searching import where
from cltensor._compiler import tracing
from cltensor._compiler.graph import Node
from cltensor._compiler.siblings import SMALL
from cltensor._core.dtypes import DType, compute_dtype, int64
from cltensor._tensor import Tensor, wrap
from cltensor._transforms.trees import named_leaves

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]

#: A number, a 0-d tensor, or a function from the number of steps taken, a 0-d tensor, to a rate.
Rate: TypeAlias = float | Tensor | Callable[[Tensor], Tensor | float]
#: From a parameter, its gradient and its state, which it updates, to the new parameter.
Update: TypeAlias = Callable[[Tensor, Tensor, dict[str, Tensor]], Tensor]


@dataclass(slots=True)
class _Setting:
    """Keeps a value out of the sight of `compile`'s guards."""

    value: Rate


class Optimizer:
    """Updates parameters in place. A step is at most one kernel for each, and can be compiled.

    `params` is a `Module`, its `parameters()` or `named_parameters()`, or any lists, tuples and
    dicts of tensors, all on one device. The state of a float16 parameter is float32.
    """

    #: The attributes, besides `lr`, that `state_dict` saves.
    _settings: ClassVar[tuple[str, ...]]

    def __init__(self, params: Any, lr: Rate, state: Iterable[str]) -> None:
        self._parameters = _named(params)
        devices = {x.device for x in self._parameters.values()}
        if len(devices) != 1:
            raise ValueError(f"an optimiser needs parameters on one device, but found {devices}")
        self._rate = _Setting(0.0)
        self.lr = lr
        self._steps = zeros((), dtype=int64, device=devices.pop())
        self._state = {
            name: {kind: zeros_like(x, dtype=compute_dtype(x.dtype)) for kind in state}
            for name, x in self._parameters.items()
        }

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._settings and getattr(self, name, value) != value:
            tracing.invalidate()
        super().__setattr__(name, value)

    @property
    def lr(self) -> Rate:
        """The learning rate: a number, a 0-d tensor, or a function of the number of steps taken.

        Such a function gets a 0-d real tensor, so it runs on the device. Setting a new number
        between the calls of a compiled step takes effect without tracing again.
        """
        return self._rate.value

    @lr.setter
    def lr(self, value: Rate) -> None:
        if tracing.is_tracing():
            raise RuntimeError(
                "a replay would not set lr again: set it outside the compiled function, or make it "
                "a function of the step"
            )
        if _is_number(value):
            value = _checked("lr", value)
        if not (_is_number(value) and _is_number(self._rate.value)):
            tracing.invalidate()
        self._rate.value = value

    def step(self, gradients: Any) -> None:
        """Update every parameter from its gradient, or leave it alone if that is `None`.

        Gradients are matched by name, so a dict may have extra ones. If either side is a flat
        sequence, they are matched in order.
        """
        pairs = self._paired(gradients)
        dtypes = {compute_dtype(self._parameters[name].dtype) for name in pairs}
        updates = {dtype: self._prepare(dtype) for dtype in sorted(dtypes, key=str)}
        self._steps += 1
        small: list[Tensor] = []
        for name, gradient in pairs.items():
            parameter, state = self._parameters[name], self._state[name]
            dtype = compute_dtype(parameter.dtype)
            parameter[...] = updates[dtype](
                astype(parameter, dtype, copy=False), astype(gradient, dtype, copy=False), state
            )
            if parameter.size > SMALL:
                evaluate(parameter, *state.values())
            else:  # Evaluated together, these share their launches.
                small += [parameter, *state.values()]
        evaluate(*small)

    def state_dict(self) -> dict[str, Any]:
        """The settings, the number of steps and the state itself, as `nn.save` takes them."""
        names = (*self._settings, "lr") if _is_number(self.lr) else self._settings
        return {name: np.asarray(getattr(self, name)) for name in names} | self._tensors()

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Resume from a `state_dict`, or what `nn.load` gives. A misfit changes nothing."""
        own = self.state_dict()
        if odd := sorted((own.keys() ^ state_dict.keys()) - {"lr"}):
            raise ValueError(f"the state is not that of this {type(self).__name__}: see {odd}")
        for key in own.keys() & state_dict.keys():
            if (shape := np.shape(state_dict[key])) != own[key].shape:
                raise ValueError(f"{key!r} has shape {shape}, but must have {own[key].shape}")
        for key, target in self._tensors().items():
            target[...] = asarray(state_dict[key], dtype=target.dtype, device=target.device)
            evaluate(target)
        for name in own.keys() & state_dict.keys() - self._tensors().keys():
            value = np.asarray(state_dict[name]).tolist()
            setattr(self, name, tuple(value) if isinstance(value, list) else value)

    def _update(self, rate: Tensor | float, steps: Tensor) -> Update:
        """The rule for the step after `steps`, with whatever all parameters share worked out."""
        raise NotImplementedError

    def _prepare(self, dtype: DType) -> Update:
        steps, rate = astype(self._steps, dtype), self._rate
        if _is_number(rate.value):
            now = tracing.refreshed(lambda: rate.value, dtype, steps.device)  # type: ignore[arg-type, return-value]
            return self._update(wrap(now) if isinstance(now, Node) else float(now.real), steps)
        given = rate.value(steps) if callable(rate.value) else rate.value
        return self._update(asarray(given, dtype=dtype, device=steps.device), steps)

    def _tensors(self) -> dict[str, Tensor]:
        return {"step": self._steps} | {
            f"{kind}.{name}": x for name, state in self._state.items() for kind, x in state.items()
        }

    def _paired(self, gradients: Any) -> dict[str, Tensor]:
        own, given = self._parameters, named_leaves(gradients)
        if own.keys() - given.keys():
            is_in_order = all(map(str.isdigit, own)) or all(map(str.isdigit, given))
            if not is_in_order or len(own) != len(given):
                raise ValueError(
                    f"the gradients {list(given)} do not match the parameters {list(own)}"
                )
            given = dict(zip(own, given.values(), strict=True))
        pairs = {name: given[name] for name in own if given[name] is not None}
        for name, x in pairs.items():
            if not isinstance(x, Tensor) or (x.shape, x.device) != (
                own[name].shape,
                own[name].device,
            ):
                found = f"{x.shape} on {x.device}" if isinstance(x, Tensor) else type(x).__name__
                raise ValueError(
                    f"the gradient of parameter {name!r} must be a tensor of shape "
                    f"{own[name].shape} on {own[name].device}, not {found}"
                )
        return pairs


class SGD(Optimizer):
    """Stochastic gradient descent: `p -= lr * v`, where `v = momentum * v + (1 - dampening) * g`.

    `g` includes `weight_decay * p`, and the first `v` is `g`. With `nesterov`, the step is along
    `g + momentum * v`.
    """

    _settings = ("momentum", "dampening", "weight_decay", "nesterov")

    def __init__(
        self,
        params: Any,
        lr: Rate = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> None:
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum above 0, and no dampening")
        self.momentum = _checked("momentum", momentum)
        self.dampening = _checked("dampening", dampening)
        self.weight_decay, self.nesterov = _checked("weight_decay", weight_decay), bool(nesterov)
        super().__init__(params, lr, ["momentum_buffer"] if momentum else [])

    def _update(self, rate: Tensor | float, steps: Tensor) -> Update:
        if self.momentum and not all(self._state.values()):
            raise ValueError("this SGD was made without momentum, so it has no state for any")

        def update(p: Tensor, g: Tensor, state: dict[str, Tensor]) -> Tensor:
            g = g + self.weight_decay * p if self.weight_decay else g
            for v in state.values():
                damped = where(steps == 0, g, (1 - self.dampening) * g) if self.dampening else g
                v[...] = self.momentum * v + damped
                g = g + self.momentum * v if self.nesterov else v
            return p - rate * g

        return update


class Adam(Optimizer):
    """Adam: `p -= lr * m / (sqrt(v) + eps)`, for unbiased running means of `g` and of `g ** 2`.

    `betas` are the shares of those means that each step keeps. `g` includes `weight_decay * p`.
    """

    _settings = ("betas", "eps", "weight_decay")
    _is_decoupled = False

    def __init__(
        self,
        params: Any,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        first, second = betas
        self.betas = _checked("betas[0]", first, below=1), _checked("betas[1]", second, below=1)
        self.eps, self.weight_decay = _checked("eps", eps), _checked("weight_decay", weight_decay)
        super().__init__(params, lr, ["exp_avg", "exp_avg_sq"])

    def _update(self, rate: Tensor | float, steps: Tensor) -> Update:
        first, second = self.betas
        # 1 - beta ** t, which would lose half of float32's digits if it were written so.
        reached = [-expm1((steps + 1) * (math.log(b) if b else -math.inf)) for b in self.betas]
        stride, spread = rate / reached[0], sqrt(reached[1])
        del reached
        evaluate(stride, spread)

        def update(p: Tensor, g: Tensor, state: dict[str, Tensor]) -> Tensor:
            if self.weight_decay and self._is_decoupled:
                p = p * (1 - rate * self.weight_decay)
            elif self.weight_decay:
                g = g + self.weight_decay * p
            m, v = state.values()
            m[...] = first * m + (1 - first) * g
            v[...] = second * v + (1 - second) * g * g
            return p - stride * m / (sqrt(v) / spread + self.eps)

        return update


class AdamW(Adam):
    """`Adam` whose weight decay shrinks `p` by `lr * weight_decay`, and stays out of the means."""

    _is_decoupled = True

    def __init__(
        self,
        params: Any,
        lr: Rate = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay)


def _named(params: Any) -> dict[str, Tensor]:
    if hasattr(params, "named_parameters"):
        params = [pair for pair in params.named_parameters() if pair[1].dtype.kind == "f"]
    if isinstance(params, Iterable) and not isinstance(params, Tensor | dict):
        params = list(params)
        if all(type(x) is tuple and len(x) == 2 and type(x[0]) is str for x in params):
            params = dict(params)
    named = named_leaves(params)
    for name, x in named.items():
        if not isinstance(x, Tensor) or x.dtype.kind != "f":
            found = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"parameter {name!r} must be a real floating-point tensor, not {found}")
        x._check_writable()
    if len(set(map(id, named.values()))) < len(named):
        raise ValueError("a tensor is among the parameters twice, so it would be updated twice")
    return named


def _is_number(rate: Any) -> bool:
    return not (isinstance(rate, Tensor) or callable(rate))


def _checked(name: str, value: Any, below: float = math.inf) -> float:
    if not 0 <= value < below:
        raise ValueError(f"{name} must be at least 0 and below {below}, not {value}")
    return float(value)
