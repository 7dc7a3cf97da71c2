"""A reproducible build service for CUDA code. Only `cukiln.client` is a public module."""

__version__ = "0.1.0"
