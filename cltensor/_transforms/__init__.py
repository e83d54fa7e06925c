"""Functions that turn one function on tensors into another."""
