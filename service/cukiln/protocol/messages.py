"""What a worker and the service tell each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from pydantic import BaseModel, Field

from cukiln.core.actions.action import Action, HostCompiles
from cukiln.core.states import Reuse
from cukiln.core.test_reports.cases import GpuKind

ALONE = 1 << 62
"""The memory that a step asks for when it must have a worker to itself."""


class Worker(BaseModel):
    name: str = Field(description="The name under which steps show it.")
    executor: str = Field(description="Its sandbox: bubblewrap or docker.")
    jobs: int = Field(description="How many compiles it runs at a time.")
    memory_bytes: int = Field(description="The memory that those may use together.")
    gpus: list[GpuKind] = Field(
        default=[], description="The kinds of GPU that it offers to tests and benchmarks."
    )
    seen_at: datetime = Field(description="When it last reported to the service.")


@dataclass(frozen=True)
class Claimant:
    """A worker that has a free slot."""

    worker: str
    executor: str
    lane: str
    free_memory: int = ALONE
    """ALONE when the worker is idle, so that even a step larger than it is tried."""
    offers: frozenset[str] = frozenset()
    """What it has of the things that a step may require."""
    installing: frozenset[str] = frozenset()
    """Toolchains that it is still installing. A step on one of them would only wait."""


@dataclass(frozen=True)
class Lease:
    """The right to do a run, for as long as it is renewed."""

    run: int
    token: str
    action: Action
    build: int
    """One of the builds that want it."""
    build_id: str
    step: str
    reads_cache: bool
    writes_cache: bool
    memory: int
    """What it is expected to need."""
    wanted_by: tuple[tuple[str, Reuse | None], ...] = ()
    """For the service: each waiting step as stored, to decode before the result is committed."""
    identity: str = ""
    """Names this piece of work across edits, flags and toolchains."""
    is_draft: bool = False
    """A compile may reuse the PTX of an earlier one that has the same fingerprint."""
    open_steps: int = 0
    """How many steps of that build had yet to end when it was claimed."""


class Activity(BaseModel):
    """What a worker is doing before it can compile, such as installing a toolchain."""

    text: str = Field(description="What it is doing, in words.")
    done: int = Field(default=0, description="How many bytes of a download it has.")
    total: int = Field(
        default=0, description="That download's size; 0 if there is nothing to count."
    )


class Outlook(BaseModel):
    """How far a running driver is."""

    host_compiles: HostCompiles = HostCompiles()
    """Those that it has asked for so far."""
    done: int = 0
    total: int = 0
    """By the build tool's own count, of its steps or in per cent. 0 if the tool gives none."""
    is_per_cent: bool = False
    seconds_left: float | None = None
    """With the whole fleet to itself. None unless recorded times cover what is left."""


@dataclass(frozen=True)
class Progress:
    activity: Activity | None = None
    log_pieces: Sequence[str] = ()
    """The digests of the log so far."""
    outlook: Outlook | None = None


@dataclass(frozen=True)
class Demand:
    """The host and image toolchains that queued steps require."""

    wanted: frozenset[str] = frozenset()
    offered: frozenset[str] = frozenset()
    """Those that some worker has lately said it has."""
    workers: int = 0


class PhaseEntry(BaseModel):
    """What one of nvcc's phases wrote and printed."""

    outputs: dict[str, str]
    """Digests by role."""
    log: str | None
    stdout_bytes: int | None = None
    """How much of the log's start was stdout. The rest was stderr."""
    variables: tuple[str, ...] = ()
    """The environment variables that it read, or that a phase running beside it read."""
    cpu_seconds: float = 0
    """Its even share of what it and those phases took."""
