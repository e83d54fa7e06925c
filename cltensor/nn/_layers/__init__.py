"""The layers of `cltensor.nn`, by topic."""
