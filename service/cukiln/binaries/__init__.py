"""Parses the files that nvcc writes, without a toolchain or any server library."""
