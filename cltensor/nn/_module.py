"""`Module`: a tree of layers and their tensors."""

import inspect
import textwrap
from abc import ABCMeta
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from cltensor._api.data_types import astype
from cltensor._api.execution import evaluate
from cltensor._compiler.tracing import invalidate
from cltensor._core.dtypes import DType
from cltensor._runtime.selection import DeviceLike, check_dtype, resolve_device
from cltensor._tensor import Tensor, check_tensor, read, wrap

_ABSENT = object()


class UnmatchedKeys(NamedTuple):
    """What `load_state_dict` passed over."""

    missing_keys: list[str]
    unexpected_keys: list[str]


class _Built(ABCMeta):
    """Marks the end of a module's construction, until which no trace can have seen it."""

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        module = super().__call__(*args, **kwargs)
        vars(module)["_is_built"] = True
        return module


class Module(metaclass=_Built):
    """A layer or a model. A subclass sets attributes in `__init__`, and defines `forward`.

    An attribute that is a `Module` is a child. One that is a `Tensor` is a parameter, unless
    `register_buffer` made it. Changing any attribute makes compiled functions trace again; writing
    to a tensor, as in `layer.weight[...] = values`, does not need to.
    """

    #: Whether dropout and batch norm behave as in training. Change it with `train` and `eval`.
    training = True
    #: Computes the module's result. Call the module itself rather than this.
    forward: Callable[..., Any]

    _is_built = False
    #: The attributes that are buffers, and whether `state_dict` has each.
    _buffers: Mapping[str, bool] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name, _ABSENT)
        super().__setattr__(name, value)
        if old is not value and (self._is_built or old is not _ABSENT):
            invalidate()

    def __delattr__(self, name: str) -> None:
        super().__delattr__(name)
        invalidate()

    def __repr__(self) -> str:
        lines = [f"({name}): {child!r}" for name, child in self._members(Module)]
        if not lines:
            return f"{type(self).__name__}({self.extra_repr()})"
        body = "\n".join(filter(None, [self.extra_repr(), *lines]))
        return f"{type(self).__name__}(\n{textwrap.indent(body, '  ')}\n)"

    def extra_repr(self) -> str:
        """The configuration: the constructor's arguments that are kept, and are not the default."""
        shown = []
        for name, argument in inspect.signature(type(self).__init__).parameters.items():
            value = vars(self).get(name, _ABSENT)
            if isinstance(argument.default, bool) and isinstance(value, Tensor | None):
                value = value is not None  # `bias=True` is kept as the tensor.
            if value is not _ABSENT and not isinstance(value, Module | Tensor):
                if argument.default is argument.empty:
                    shown.append(repr(value))
                elif repr(value) != repr(argument.default):
                    shown.append(f"{name}={value!r}")
        return ", ".join(shown)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Set an attribute that is state but not a parameter. If `persistent`, it is saved too."""
        setattr(self, name, None if tensor is None else check_tensor(tensor))
        vars(self)["_buffers"] = {**self._buffers, name: persistent}

    def add_module(self, name: str, module: "Module") -> None:
        """Make `module` the child called `name`."""
        if not isinstance(module, Module):
            raise TypeError(f"child {name!r} must be a Module, not {type(module).__name__}")
        if not name or "." in name or (name not in vars(self) and hasattr(self, name)):
            raise ValueError(f"{name!r} cannot name a child: it is empty, has a dot or is taken")
        setattr(self, name, module)

    def named_children(self) -> Iterator[tuple[str, "Module"]]:
        """The modules that are attributes of this one, with their names."""
        for name, value in vars(self).items():
            items = value.values() if isinstance(value, dict) else value
            if isinstance(value, list | tuple | dict) and any(isinstance(x, Module) for x in items):
                raise TypeError(
                    f"{type(self).__name__}.{name} is a {type(value).__name__} of modules, which "
                    "would not be saved or moved: make it a ModuleList or a ModuleDict"
                )
        return iter(self._members(Module))

    def children(self) -> Iterator["Module"]:
        """The modules that are attributes of this one."""
        return (child for _, child in self.named_children())

    def named_modules(self, *, remove_duplicate: bool = True) -> Iterator[tuple[str, "Module"]]:
        """This module and all below it, with their dotted paths."""
        return _distinct(self._walk("")) if remove_duplicate else self._walk("")

    def modules(self) -> Iterator["Module"]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def named_parameters(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors to train, with their dotted paths. A shared one comes once."""
        return _distinct(self._tensors(lambda module, name: name not in module._buffers))

    def parameters(self) -> Iterator[Tensor]:
        """The tensors to train, each once."""
        return (tensor for _, tensor in self.named_parameters())

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        """The tensors that are not trained, with their dotted paths. A shared one comes once."""
        return _distinct(self._tensors(lambda module, name: name in module._buffers))

    def buffers(self) -> Iterator[Tensor]:
        """The tensors that are not trained, each once."""
        return (tensor for _, tensor in self.named_buffers())

    def train(self, mode: bool = True) -> Self:
        """Put this module and all below it in training mode or, if `mode` is false, take it out."""
        if self.training != bool(mode):
            self.training = bool(mode)
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def to(self, device: "DeviceLike | DType | None" = None, dtype: DType | None = None) -> Self:
        """Replace every tensor by one on `device`, and every real one by one of `dtype`.

        A dtype may also come first. Tensors that were shared stay shared.
        """
        if isinstance(device, np.dtype | type):
            device, dtype = None, np.dtype(device)
        if dtype is not None and np.dtype(dtype).kind != "f":
            raise TypeError(f"a module's dtype must be real floating-point, not {dtype}")
        target = None if device is None else resolve_device(device)
        holders = defaultdict(list)
        for module in self.modules():
            for name, tensor in module._members(Tensor):
                wanted = dtype if dtype is not None and tensor.dtype.kind == "f" else tensor.dtype
                checked = check_dtype(wanted, target or tensor.device)
                holders[id(tensor), checked].append((module, name))
        for (_, checked), places in holders.items():  # One at a time, to need little memory.
            tensor = astype(getattr(*places[0]), checked, copy=False, device=target)
            evaluate(tensor)
            for module, name in places:
                setattr(module, name, tensor)
        return self

    def state_dict(self) -> dict[str, Tensor]:
        """The parameters and persistent buffers themselves, not copies, by their dotted paths."""
        return dict(self._tensors(lambda module, name: module._buffers.get(name, True)))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> UnmatchedKeys:
        """Overwrite the tensors, one at a time, with tensors, arrays or what `nn.load` gives.

        Each keeps its device and dtype. A wrong shape is a `ValueError` that changes nothing, as
        is a missing or unexpected key if `strict`. A shared tensor needs only one of its keys, and
        `num_batches_tracked` may be left out.
        """
        own = self.state_dict()
        sources = {key: _snapshot(value) for key, value in state_dict.items() if key in own}
        supplied = {id(own[key]) for key in sources}
        unmatched = UnmatchedKeys(
            [
                key
                for key, tensor in own.items()
                if id(tensor) not in supplied and key.split(".")[-1] != "num_batches_tracked"
            ],
            [key for key in state_dict if key not in own],
        )
        problems = [_misfit(key, source, own[key]) for key, source in sources.items()]
        if strict:
            problems += [f"{key!r} is missing" for key in unmatched.missing_keys]
            problems += [f"{key!r} is unexpected" for key in unmatched.unexpected_keys]
        if any(problems):
            listed = "\n  ".join(filter(None, problems))
            raise ValueError(f"the state does not fit this {type(self).__name__}:\n  {listed}")
        for key in list(sources):
            source, target = sources.pop(key), own[key]
            target[...] = source.to_device(target.device) if isinstance(source, Tensor) else source
            evaluate(target)
        return unmatched

    def _members(self, kind: type) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in vars(self).items() if isinstance(value, kind)]

    def _walk(self, path: str) -> Iterator[tuple[str, "Module"]]:
        yield path, self
        for name, child in self.named_children():
            yield from child._walk(_joined(path, name))

    def _tensors(self, is_wanted: Callable[["Module", str], bool]) -> Iterator[tuple[str, Tensor]]:
        for path, module in self._walk(""):
            for name, tensor in module._members(Tensor):
                if is_wanted(module, name):
                    yield _joined(path, name), tensor


def _joined(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name


def _distinct(named: Iterator[tuple[str, Any]]) -> Iterator[tuple[str, Any]]:
    first: dict[int, tuple[str, Any]] = {}
    for name, value in named:
        first.setdefault(id(value), (name, value))
    return iter(first.values())


def _snapshot(value: Any) -> Any:
    """`value` with a shape and a dtype, and safe from the writes of the load that reads it."""
    if isinstance(value, Tensor):
        return wrap(read(value))
    return value if isinstance(getattr(value, "dtype", None), np.dtype) else np.asarray(value)


def _misfit(key: str, source: Any, target: Tensor) -> str:
    if source.shape != target.shape:
        return f"{key!r} has shape {source.shape}, but must have {target.shape}"
    if not np.can_cast(source.dtype, target.dtype, "same_kind"):
        return f"{key!r} has dtype {source.dtype}, which cannot be stored as {target.dtype}"
    return ""
