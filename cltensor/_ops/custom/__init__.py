"""Users' own OpenCL C."""
