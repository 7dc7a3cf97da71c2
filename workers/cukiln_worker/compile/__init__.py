"""Runs a compile as nvcc's own steps, so that each can be cached and its reads be known."""
