"""The rules for building Python wheels."""
