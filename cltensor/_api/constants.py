"""Constants."""

__all__: list[str] = []
