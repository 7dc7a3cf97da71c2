"""Reads a driver's journal."""

from functools import lru_cache

from cukiln.core.actions.action import Result
from cukiln.core.drivers.journal import Journal
from cukiln.store.blobs import BlobLostError, BlobStore


def journal_of(blobs: BlobStore, result: Result) -> Journal | None:
    """None if the driver has not ended, or an earlier release ran it."""
    try:
        return _parsed(blobs, result.journal) if result.journal else None
    except BlobLostError:
        return None


@lru_cache(maxsize=4)
def _parsed(blobs: BlobStore, digest: str) -> Journal:
    return Journal.model_validate_json(blobs.get(digest))
