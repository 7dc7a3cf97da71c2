"""Reads builds and their logs, as users see them."""
