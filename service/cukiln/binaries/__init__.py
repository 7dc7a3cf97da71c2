"""Reads what nvcc writes: bytes in, facts out, with no toolchain, file or server library."""
