"""A reproducible build service for CUDA code. Only `cukiln.client` is a public module."""

__version__ = "0.2.0"
