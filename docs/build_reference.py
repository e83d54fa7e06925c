"""Writes reference.md from the public signatures and docstrings: `python docs/build_reference.py`.

It inspects live objects, since many functions are made from tables, which a parser cannot see.
Annotations are left out: they would double the page, and each Python prints them differently.
"""

import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from cltensor._api.ufunc import Binary, Ufunc

PAGE = Path(__file__).with_name("reference.md")
MODULES = [
    "cltensor",
    "cltensor.linalg",
    "cltensor.fft",
    "cltensor.random",
    "cltensor.special",
    "cltensor.lib.stride_tricks",
    "cltensor.nn",
    "cltensor.nn.functional",
    "cltensor.optim",
    "cltensor.onnx",
    "cltensor.testing",
    "cltensor.testing.strategies",
    "cltensor.testing.plugin",
    "cltensor.dask",
]
#: The public members of classes whose other members serve the layers above them.
PUBLIC_MEMBERS = {"Device": {"context", "queue"}}


class Reference:
    """The page's `text`, and the public names that have no docstring."""

    def __init__(self, modules: list[ModuleType]) -> None:
        self.undocumented: list[str] = []
        self._first_names: dict[int, str] = {}
        self._classes = {x for m in modules for x in exports(m).values() if inspect.isclass(x)}
        links = [f"[{m.__name__}](#{m.__name__.replace('.', '')})" for m in modules]
        blocks = [
            "# API reference",
            "<!-- Written by build_reference.py: edit the docstrings, and run it again. -->",
            " ·\n".join(links),
            *(block for module in modules for block in self._module(module)),
        ]
        self.text = "\n\n".join(filter(None, blocks)) + "\n"

    def _module(self, module: ModuleType) -> Iterator[str]:
        prefix, members = module.__name__, exports(module)
        yield f"## {prefix}"
        yield self._docstring(prefix, module)
        if constants := [f"`{name}`" for name, x in members.items() if not callable(x)]:
            yield textwrap.fill(f"Constants: {', '.join(constants)}.", 100)
        # An object's own name comes first, so that it is the aliases which refer to it.
        for name, x in members.items():
            if getattr(x, "__name__", None) == name:
                self._first_names.setdefault(id(x), f"{prefix}.{name}")
        chapters: dict[str, list[str]] = {}
        for name, x in members.items():
            if callable(x):
                heading = f"### {chapter(name, x)}" if prefix == "cltensor" else ""
                chapters.setdefault(heading, []).append(self._entry(prefix, name, x))
        for heading, entries in sorted(chapters.items()):
            yield heading
            yield "\n".join(entries)
        if prefix == "cltensor":
            yield "### Universal functions"
            yield self._docstring("Ufunc", Ufunc)
            yield "Those of two operands have these methods:"
            yield "\n".join(self._members("Ufunc", Binary, [Ufunc]))

    def _entry(self, prefix: str, name: str, x: Any) -> str:
        path = f"{prefix}.{name}"
        if (first := self._first_names.setdefault(id(x), path)) != path:
            return item(name, "", f"The same as `{first}`.")
        if not is_ours(x):
            return item(name, "", f"The same as `{x.__module__}.{x.__name__}`.")
        if not inspect.isclass(x):
            return item(name, parameters(x), self._docstring(path, x))
        text = self._docstring(path, x)
        bases = [base for base in x.__mro__[1:] if base in self._classes]
        if bases or issubclass(x, Exception):
            text += f" Extends `{(bases or x.__bases__)[0].__name__}`."
        if hasattr(x, "forward"):  # A layer's docstring describes it.
            text += f" Called with `{parameters(x.forward, 1)}`."
        members = [textwrap.indent(entry, "  ") for entry in self._members(path, x, bases)]
        return "\n".join([item(name, constructor(x), text), *members])

    def _members(self, path: str, cls: type, bases: list[type]) -> Iterator[str]:
        """The methods and properties of `cls`, but for those that its public `bases` describe."""
        shared = {ancestor for base in bases for ancestor in base.__mro__}
        own = [ancestor for ancestor in cls.__mro__ if is_ours(ancestor) and ancestor not in shared]
        members = {name: x for ancestor in reversed(own) for name, x in vars(ancestor).items()}
        names = PUBLIC_MEMBERS.get(cls.__name__, members.keys()) - {"__init__", "forward"}
        for name in sorted(names, key=lambda name: (name.startswith("_"), name.lower(), name)):
            x, is_special = members[name], name.startswith("__")
            function = getattr(x, "__func__", x)
            is_described = is_special or any(hasattr(base, name) for base in bases)
            if (name.startswith("_") and not is_special) or (is_described and not function.__doc__):
                continue
            if isinstance(x, property | cached_property):
                yield item(name, "", self._docstring(f"{path}.{name}", x))
            elif inspect.isfunction(function) and is_ours(function):
                signature = parameters(function, 0 if isinstance(x, staticmethod) else 1)
                yield item(name, signature, self._docstring(f"{path}.{name}", function))

    def _docstring(self, path: str, x: Any) -> str:
        text = inspect.cleandoc(x.__doc__ or "")
        # Dataclasses and named tuples make up a docstring from their fields.
        if not text or (inspect.isclass(x) and text.startswith(f"{x.__name__}(")):
            self.undocumented.append(path)
            return ""
        return text


def exports(module: ModuleType) -> dict[str, Any]:
    names = getattr(module, "__all__", None) or [n for n in vars(module) if not n.startswith("_")]
    members = {name: getattr(module, name) for name in sorted(names)}
    return {name: x for name, x in members.items() if not inspect.ismodule(x)}


def is_ours(x: Any) -> bool:
    return (x.__module__ or "").partition(".")[0] == "cltensor"


def chapter(name: str, x: Any) -> str:
    """A heading for `cltensor.name`: the file that exports it, or else the one that defines it."""
    files = [
        path
        for path, module in sys.modules.items()
        if path.startswith(("cltensor._api.", "cltensor._numpy."))
        and name in getattr(module, "__all__", ())
    ]
    file = min(files, default=x.__module__)
    return file.rpartition(".")[2].strip("_").replace("_", " ").capitalize()


def item(name: str, signature: str, text: str) -> str:
    heading = f"- **`{name}`**" + (f"`{signature}`" if signature else "")
    return f"{heading}: {textwrap.indent(text, '  ').lstrip()}"


def constructor(cls: type) -> str:
    """The parameters of `cls`, if it declares any."""
    if issubclass(cls, tuple):
        return f"({', '.join(cls._fields)})"
    return parameters(cls.__init__, 1) if inspect.isfunction(cls.__init__) else ""


def parameters(function: Any, skipped: int = 0) -> str:
    """The signature of `function` without its annotations, or its first `skipped` parameters."""
    # A ufunc takes more than the function that it wraps.
    signature = inspect.signature(function, follow_wrapped=not isinstance(function, Ufunc))
    plain = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else Code(p.default))
        for p in signature.parameters.values()
    ]
    return str(inspect.Signature(plain[skipped:]))


class Code:
    """Prints a default value as a user would write it, and never with its address."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __repr__(self) -> str:
        if isinstance(self.value, np.dtype):
            return self.value.name
        text = getattr(self.value, "__name__", None) or repr(self.value)
        return "..." if re.fullmatch("<.*>", text) else text


def build() -> Reference:
    return Reference([importlib.import_module(name) for name in MODULES])


if __name__ == "__main__":
    reference = build()
    PAGE.write_text(reference.text, "utf-8")
    if reference.undocumented:
        sys.exit(f"These have no docstring: {', '.join(reference.undocumented)}")
