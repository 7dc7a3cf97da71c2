"""The database's tables. Importing any of them completes `metadata`."""

from cukiln.store.tables import (
    access,
    builds,
    caches,
    ci,
    drafts,
    fleet,
    kernels,
    monitoring,
    proof,
    storage,
)
from cukiln.store.tables.columns import metadata

__all__ = [
    "access",
    "builds",
    "caches",
    "ci",
    "drafts",
    "fleet",
    "kernels",
    "metadata",
    "monitoring",
    "proof",
    "storage",
]
