"""Compilers' command lines: what they say, and how far their results can be cached."""
