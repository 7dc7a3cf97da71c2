"""Caches the calls of gcc and clang that a driver makes."""
