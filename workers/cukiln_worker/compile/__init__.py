"""Runs a compile as nvcc's own phases, so that each can be cached and its reads be known."""
