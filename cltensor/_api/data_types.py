"""Data type functions."""

__all__: list[str] = []
