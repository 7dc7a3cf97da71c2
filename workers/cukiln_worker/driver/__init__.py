"""Runs an existing build system, and turns its nvcc calls into compiles of the build."""
