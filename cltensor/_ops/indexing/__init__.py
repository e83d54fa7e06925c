"""Reads and writes at computed positions."""
