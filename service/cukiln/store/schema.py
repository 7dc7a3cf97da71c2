"""Every table, for the migrations to be checked against."""

from cukiln.store import tables

MODULES = (tables,)
metadata = tables.metadata
