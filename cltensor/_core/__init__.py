"""Dtypes, shapes and strides. Knows no device."""
