"""The `cltensor` command."""
