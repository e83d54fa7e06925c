"""The base of the layers that only hold the arguments of a function."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, dataclass_transform

from cltensor._tensor import Tensor
from cltensor.nn._module import Module


@dataclass_transform(eq_default=False, field_specifiers=(field,))
class Settings(Module):
    """A subclass names a function, and annotates the arguments that follow its input."""

    _function: ClassVar[Callable[..., Tensor]]
    _arguments: ClassVar[tuple[str, ...]]

    def __init_subclass__(cls, function: Callable[..., Tensor] | None = None) -> None:
        super().__init_subclass__()
        if function is not None:  # Otherwise this is a user's subclass of one of the layers.
            dataclass(cls, eq=False, repr=False)
            cls._function = function
            cls._arguments = tuple(vars(cls)["__dataclass_fields__"])

    def forward(self, input: Tensor) -> Tensor:
        arguments: dict[str, Any] = {name: getattr(self, name) for name in self._arguments}
        return type(self)._function(input, **arguments)
