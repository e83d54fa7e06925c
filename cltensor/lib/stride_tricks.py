"""What NumPy keeps in `numpy.lib.stride_tricks`."""

from cltensor._numpy.padding import sliding_window_view

__all__ = ["sliding_window_view"]
