"""The primitive operations, as pure functions from nodes to nodes."""
