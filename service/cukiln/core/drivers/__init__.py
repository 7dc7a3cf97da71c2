"""What is read out of an existing build system: its nvcc calls, results and failures."""
