"""What NumPy keeps in `numpy.lib`."""

from cltensor.lib import stride_tricks

__all__ = ["stride_tricks"]
