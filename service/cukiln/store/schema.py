"""Every table, for the migrations to be checked against."""

from cukiln.store import tables, tables_caches

MODULES = (tables, tables_caches)
metadata = tables.metadata
