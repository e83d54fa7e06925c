"""The inspection namespace."""

__all__: list[str] = []
