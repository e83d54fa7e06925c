"""The linear algebra functions of the main namespace."""

__all__: list[str] = []
