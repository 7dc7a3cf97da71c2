"""GPU workers that are only announced, so that a test can take their part."""

from contextlib import contextmanager
from datetime import UTC, datetime

from cukiln.app.engine import fleet, leases
from cukiln.core.test_reports.cases import GpuKind
from cukiln.protocol.messages import Claimant, Worker

A100 = GpuKind(name="A100", capability="8.0", driver="580.1")
H100 = GpuKind(name="H100", capability="9.0", driver="580.1")


@contextmanager
def announced(inside, *gpus):
    fields = {"executor": "none", "jobs": 0, "memory_bytes": 1, "seen_at": datetime.now(UTC)}
    fleet.announce(inside, Worker(name="gpus", gpus=list(gpus), **fields))
    try:
        yield
    finally:
        fleet.leave(inside, "gpus")


def claim(inside, gpu):
    return leases.claim(inside, Claimant("gpus", "none", "gpu", offers=frozenset({gpu.tag})))
