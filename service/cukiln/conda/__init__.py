"""Conda packages: solving them into locks, and installing locks."""
