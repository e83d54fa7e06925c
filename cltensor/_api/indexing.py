"""Indexing functions."""

__all__: list[str] = []
