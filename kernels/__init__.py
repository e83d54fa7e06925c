"""OpenCL C sources and tuning tables, installed as `cltensor.kernels`."""
