"""Reads a page's worth of builds, steps, logs and usage, however large they are."""
