"""The functions behind `cltensor.nn.functional`, by topic."""
