"""Sorting, and what builds on sorted data."""
