"""Runs tests: on a GPU or none, in the toolchain or in a bare sandbox."""
