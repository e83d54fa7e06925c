"""Nested lists, tuples and dicts, as their leaves and a hashable description of the rest."""

from collections.abc import Hashable, Iterator
from typing import Any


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
