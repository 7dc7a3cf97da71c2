"""The service's documents. States are plain strings, so that a newer service may add some."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from cukiln.client.document import Document


@dataclass(frozen=True)
class Problem(Document):
    severity: str
    code: str
    message: str
    remedy: str = ""
    step: str | None = None


@dataclass(frozen=True)
class ToolchainName(Document):
    name: str
    digest: str
    pinned: bool = field(default=True, kw_only=True)


@dataclass(frozen=True)
class Toolchain(ToolchainName):
    nvcc: str
    archs: tuple[str, ...]
    download_bytes: int


@dataclass(frozen=True)
class Source(Document):
    name: str
    digest: str | None
    url: str | None = None
    ref: str | None = None
    commit: str | None = None


@dataclass(frozen=True)
class Compiles(Document):
    total: int
    done: int
    reused: int


@dataclass(frozen=True)
class ToolCount(Document):
    done: int
    total: int
    is_per_cent: bool


@dataclass(frozen=True)
class Tests(Document):
    passed: int
    failed: int
    skipped: int
    not_run: int
    cached: int = 0


@dataclass(frozen=True)
class Benchmarks(Document):
    measured: int = 0
    not_run: int = 0
    same_bytes: int = 0
    failed: int = 0


@dataclass(frozen=True)
class Activity(Document):
    text: str
    done: int
    total: int


@dataclass(frozen=True)
class LeftOut(Document):
    kernels: str
    arch: str
    count: int
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Wheel(Document):
    python: str
    torch: str | None
    requires: tuple[str, ...]


@dataclass(frozen=True)
class ResolvedRequest(Document):
    source: Source
    recipe: str | None
    build_system: str | None
    archs: tuple[str, ...]
    toolchain: ToolchainName | None
    variants: Mapping[str, Mapping[str, bool | str]]
    only: tuple[str, ...]
    compiles: Compiles
    left_out: tuple[LeftOut, ...]
    problems: tuple[Problem, ...]
    other_build_systems: tuple[str, ...] = field(default=(), kw_only=True)
    added_packages: tuple[str, ...] = field(default=(), kw_only=True)
    sandbox: int = field(default=1, kw_only=True)
    wheel: Wheel | None = field(default=None, kw_only=True)
    publish: str | None = field(default=None, kw_only=True)
    combinations: tuple[str, ...] = field(default=(), kw_only=True)


@dataclass(frozen=True)
class Build(ResolvedRequest):
    id: str
    url: str
    status: str
    refused: bool
    plain_steps: int
    tests: Tests
    activity: Activity | None
    seconds_left: float | None
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    built_archs: tuple[str, ...] | None = None
    host_compiles: Compiles = field(default_factory=lambda: Compiles(0, 0, 0), kw_only=True)
    tool_count: ToolCount | None = field(default=None, kw_only=True)
    draft: bool = field(default=False, kw_only=True)
    likenesses: int = field(default=0, kw_only=True)
    matrix: str | None = field(default=None, kw_only=True)
    label: str | None = field(default=None, kw_only=True)
    benchmarks: Benchmarks = field(default_factory=Benchmarks, kw_only=True)

    @property
    def builds(self) -> "tuple[Build, ...]":
        """Those of a matrix."""
        return tuple(map(Build.parse, self.raw.get("builds", ())))

    @property
    def is_final(self) -> bool:
        return self.status not in ("queued", "running")


@dataclass(frozen=True)
class Step(Document):
    name: str
    kind: str
    variant: str
    source: str | None
    archs: tuple[str, ...]
    state: str
    command: tuple[str, ...]
    folder: str
    environment: Mapping[str, str]
    reuse: str | None
    why: str | None
    plain: str | None
    exit_status: int | None
    seconds: float | None
    peak_memory: int | None
    worker: str | None
    executor: str | None
    started_at: datetime | None
    finished_at: datetime | None
    replay_fault: str | None = None
    shortcuts: tuple[str, ...] = field(default=(), kw_only=True)
    on_likeness: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class Artifact(Document):
    path: str
    sha256: str
    size: int
    executable: bool = False
    link: str | None = None
    """The relative target, if it is a symbolic link. The other fields describe the file there."""


@dataclass(frozen=True)
class Time(Document):
    build: str
    variant: str
    name: str
    shape: str
    kernel: int | None
    nanoseconds: float
    percentiles: tuple[float, ...]
    launches: int
    runs: int


@dataclass(frozen=True)
class Timing(Time):
    number: int
    group: int
    benchmark: str
    flags: Mapping[str, bool | str]
    against: Time | None
    verdict: str | None
    ratio: float | None
    low: float | None
    high: float | None
    causes: tuple[str, ...]
    rank: int | None
    is_tied: bool
    gpu: str | None


@dataclass(frozen=True)
class PastTiming(Document):
    build: str
    created_at: datetime
    commit: str | None
    timing: Timing


@dataclass(frozen=True)
class PackageIndex(Document):
    name: str
    url: str
    wheels: int
    flavours: tuple[str, ...]


@dataclass(frozen=True)
class PublishedWheel(Document):
    file: str
    project: str
    version: str
    flavour: str
    sha256: str
    size: int
    build: str
    published_at: datetime


@dataclass(frozen=True)
class Recipe(Document):
    name: str
    description: str
    has_sources: bool


@dataclass(frozen=True)
class Token(Document):
    id: str
    name: str
    role: str
    created_at: datetime
    expires_at: datetime | None
    revoked: bool


@dataclass(frozen=True, repr=False)
class NewToken(Token):
    secret: str


@dataclass(frozen=True)
class Worker(Document):
    name: str
    executor: str
    jobs: int
    memory_bytes: int
    seen_at: datetime
