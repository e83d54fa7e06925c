"""Reverse-mode differentiation of recorded operations."""
