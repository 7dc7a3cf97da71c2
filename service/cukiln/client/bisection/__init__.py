"""Finds the first commit that fails, by building some of those between a good and a bad one."""
