"""Factorisations of stacks of matrices."""
