"""NumPy's functions that the standard lacks, written with those that it has."""
