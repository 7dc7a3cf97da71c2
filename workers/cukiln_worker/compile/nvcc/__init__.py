"""Runs nvcc's own phases one by one, so that each can be cached."""
