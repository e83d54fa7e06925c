"""Modules that hold other modules."""

import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, overload

from cltensor.nn._module import Module


class _Series(Module):
    """Children in order."""

    def __len__(self) -> int:
        return len(self._members(Module))

    def __iter__(self) -> Iterator[Module]:
        return iter([child for child in vars(self).values() if isinstance(child, Module)])

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "_Series": ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return getattr(self, self._name(index))
        if isinstance(self, Sequential):
            return Sequential(dict(self._members(Module)[index]))
        return ModuleList(list(self)[index])

    def __setitem__(self, index: int, module: Module) -> None:
        self.add_module(self._name(index), module)

    def append(self, module: Module) -> Self:
        """Add `module` at the end."""
        number = len(self)
        while str(number) in vars(self):  # A slice keeps its children's names.
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add `modules` at the end."""
        for module in modules:
            self.append(module)
        return self

    def _name(self, index: int) -> str:
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"index {index} is out of range for {len(self)} modules")
        return self._members(Module)[index][0]


class Sequential(_Series):
    """Calls each module on the result of the one before. One mapping gives them names."""

    def __init__(self, *modules: Module | Mapping[str, Module]) -> None:
        named: Iterable[tuple[Any, Any]] = enumerate(modules)
        if len(modules) == 1 and isinstance(modules[0], Mapping):
            named = modules[0].items()
        for name, module in named:
            self.add_module(str(name), module)

    def forward(self, input: Any) -> Any:
        for module in self:
            input = module(input)
        return input


class ModuleList(_Series):
    """A list whose modules are children, named by their indices."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        self.extend(modules or ())


class ModuleDict(Module):
    """A dictionary whose modules are children, named by their keys."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        for name, module in (modules or {}).items():
            self.add_module(name, module)

    def __len__(self) -> int:
        return len(self.keys())

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __getitem__(self, name: str) -> Any:
        return dict(self.items())[name]

    def __setitem__(self, name: str, module: Module) -> None:
        self.add_module(name, module)

    def keys(self) -> list[str]:
        """The children's names."""
        return [name for name, _ in self.items()]

    def values(self) -> list[Module]:
        """The children."""
        return [child for _, child in self.items()]

    def items(self) -> list[tuple[str, Module]]:
        """The children, with their names."""
        return self._members(Module)
