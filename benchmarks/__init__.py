"""Times cltensor beside the peers that are installed. Run `python -m benchmarks --help`."""
