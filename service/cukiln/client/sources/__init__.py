"""Turns what the user points at into sources that the service holds."""
