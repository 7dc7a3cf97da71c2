"""Reads the Python environment that a build's step has pinned."""

from cukiln.core.plan.steps import Finished
from cukiln.core.plan.wheels.resolving import RESOLUTION
from cukiln.core.toolchains.lock import PythonEnvironment
from cukiln.core.wheels.pinning import Resolution
from cukiln.store.blobs import BlobStore


def resolved_by(blobs: BlobStore, finished: Finished, step: str) -> PythonEnvironment:
    """Raises the refusal that the step found, if it found one."""
    return Resolution.model_validate_json(blobs.get(finished[step][RESOLUTION].content)).pinned()
