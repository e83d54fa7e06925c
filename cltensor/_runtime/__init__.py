"""Devices, memory, transfers and programs: the only layer that imports pyopencl."""
