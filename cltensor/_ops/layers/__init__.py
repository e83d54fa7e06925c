"""What neural networks need beyond array operations."""
