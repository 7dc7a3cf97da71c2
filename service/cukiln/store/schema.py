"""Every table, for the migrations to be checked against."""

from cukiln.store import (
    tables,
    tables_caches,
    tables_ci,
    tables_kernels,
    tables_offers,
    tables_operations,
    tables_proof,
    tables_retention,
    tables_sessions,
)

MODULES = (
    tables_operations,
    tables_retention,
    tables_ci,
    tables_sessions,
    tables_kernels,
    tables_offers,
    tables_proof,
    tables,
    tables_caches,
)
metadata = tables.metadata
