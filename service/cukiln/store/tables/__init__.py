"""The database's tables. Importing any of them completes `metadata`."""

from cukiln.store.tables import (
    access,
    builds,
    caches,
    ci,
    drafts,
    fleet,
    indexes,
    kernels,
    monitoring,
    proof,
    storage,
    timings,
)
from cukiln.store.tables.columns import metadata

__all__ = [
    "access",
    "builds",
    "caches",
    "ci",
    "drafts",
    "fleet",
    "indexes",
    "kernels",
    "metadata",
    "monitoring",
    "proof",
    "storage",
    "timings",
]
