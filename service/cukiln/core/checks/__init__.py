"""Checks of a finished build: artifacts against committed files, and flags with no effect."""
