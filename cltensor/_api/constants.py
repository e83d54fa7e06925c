"""Constants."""

from math import e, inf, nan, pi

__all__ = ["e", "inf", "nan", "newaxis", "pi"]

#: In an index, adds an axis of length 1.
newaxis = None
