"""Reads the package indexes. An index exists from its first wheel on."""
