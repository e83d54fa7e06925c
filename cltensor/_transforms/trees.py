"""Nested lists, tuples and dicts, as their leaves and a hashable description of the rest."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

Tree = TypeVar("Tree")


def flatten(tree: Any, leaves: list[Any]) -> Hashable:
    """Append the leaves of `tree` to `leaves`, and return its structure."""
    kind: Any = type(tree)
    if isinstance(tree, list) or kind is tuple or hasattr(kind, "_make"):
        return kind, None, tuple([flatten(item, leaves) for item in tree])
    if isinstance(tree, dict):
        return kind, tuple(tree), tuple([flatten(item, leaves) for item in tree.values()])
    leaves.append(tree)
    return None


def unflatten(structure: Any, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    items = [unflatten(child, leaves) for child in children]
    if keys is None:
        return kind._make(items) if hasattr(kind, "_make") else kind(items)
    result = kind()
    result.update(zip(keys, items, strict=True))
    return result


def map_leaves(function: Callable[[Any], Any], tree: Tree) -> Tree:
    leaves: list[Any] = []
    mapped: Tree = unflatten(flatten(tree, leaves), map(function, leaves))
    return mapped


def named_leaves(tree: Any) -> dict[str, Any]:
    """The leaves by their dotted paths. A tree that is itself a leaf counts as a list of one."""
    leaves: list[Any] = []
    structure = flatten(tree, leaves)
    named = dict(zip(_paths(structure) if structure else ["0"], leaves, strict=True))
    if len(named) < len(leaves):
        raise ValueError(f"two leaves have the same dotted path among {list(_paths(structure))}")
    return named


def _paths(structure: Any) -> Iterator[str]:
    _, keys, children = structure
    for key, child in zip(keys or range(len(children)), children, strict=True):
        yield from [f"{key}.{path}" for path in _paths(child)] if child else [str(key)]
