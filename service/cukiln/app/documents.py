"""The documents that the service answers with."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from pydantic import BaseModel, Field

from cukiln.core.problems import Problem
from cukiln.core.states import BuildStatus, Reuse, Role, StepState
from cukiln.proof.outcomes import Outcome
from cukiln.protocol.messages import Activity

Item = TypeVar("Item")
FlagValues = dict[str, bool | str]


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = Field(description="Pass as `cursor` for the next page; null at the end.")


class ProblemDocument(BaseModel):
    """RFC 9457. `detail` is the cause followed by the remedy."""

    type: str
    title: str
    status: int
    detail: str
    code: str
    cause: str
    remedy: str


class ToolchainName(BaseModel):
    name: str
    digest: str
    pinned: bool = Field(default=True, description="False for `host`, which sees a worker's /usr.")


class Toolchain(ToolchainName):
    nvcc: str
    archs: list[str]
    download_bytes: int


class Source(BaseModel):
    name: str
    digest: str | None = Field(description="Null until all of it is fetched.")
    url: str | None = Field(default=None, description="The git repository.")
    ref: str | None = None
    commit: str | None = None


class StoredSource(BaseModel):
    digest: str
    missing: list[str] = Field(default=[], description="Blobs to upload before building.")


class Compiles(BaseModel):
    """Counts file by arch by variant. `reused`: neither cicc nor ptxas ran."""

    total: int = 0
    done: int = 0
    reused: int = 0


class HostCompiles(BaseModel):
    """Counts the C and C++ compiles of a project's own build, in all variants. `reused`: no
    compiler ran. While it runs, `total` holds only those that it has asked for so far."""

    total: int
    done: int
    reused: int


class ToolCount(BaseModel):
    """How far the project's own build tool says that it is. Several variants give their mean."""

    done: int
    total: int
    is_per_cent: bool = Field(description="Otherwise it counts the tool's own steps.")


class Tests(BaseModel):
    """Counts cases. A test that was not run counts as one for each variant."""

    passed: int = 0
    failed: int = 0
    skipped: int = 0
    not_run: int = 0
    cached: int = Field(default=0, description="Of the passed, those from an earlier run.")


class Benchmarks(BaseModel):
    """Each benchmark counts once for each variant."""

    measured: int = 0
    not_run: int = 0
    same_bytes: int = Field(default=0, description="As the baseline's, so they needed no run.")
    failed: int = 0


class LeftOut(BaseModel):
    """Sources that the recipe does not build for one of the requested archs."""

    kernels: str
    arch: str
    count: int
    sources: list[str] = Field(description="The first few.")


class Wheel(BaseModel):
    python: str
    torch: str | None = Field(description="As it was asked for, until it is pinned.")
    requires: list[str] = Field(description="The build requirements, with those that were added.")


class ResolvedRequest(BaseModel):
    """A request with every default filled in: the answer to a dry run."""

    source: Source
    recipe: str | None
    build_system: str | None = Field(
        description="make, cmake, bazel, meson, command or wheel, if one drives it."
    )
    other_build_systems: list[str] = Field(description="Those that a guess passed over.")
    added_packages: list[str] = Field(description="Those that cukiln added to the toolchain.")
    archs: list[str]
    toolchain: ToolchainName | None
    sandbox: int = Field(description="The version of the sandbox that it is built in.")
    variants: dict[str, FlagValues] = Field(description="Each variant's flags, by its name.")
    only: list[str]
    wheel: Wheel | None = Field(description="Null unless it builds one.")
    publish: str | None = Field(description="The package index that gets its wheels.")
    combinations: list[str] = Field(description="For a matrix, the labels that were asked for.")
    compiles: Compiles
    left_out: list[LeftOut]
    problems: list[Problem]


class VerificationSummary(BaseModel):
    rebuild: str = Field(description="The id of the build that does it again.")
    outcome: Outcome | None = Field(default=None, description="Null until the rebuild has ended.")
    finished_at: datetime | None = None


class OneBuild(ResolvedRequest):
    id: str
    url: str
    status: BuildStatus
    refused: bool = Field(description="Failed in its first stages for a fault in the request.")
    built_archs: list[str] | None = Field(
        description="The archs in what the project's own build made, once that has succeeded."
    )
    host_compiles: HostCompiles
    tests: Tests
    benchmarks: Benchmarks
    plain_steps: int = Field(description="Compiles that ran as plain nvcc, past the finer caches.")
    draft: bool = Field(description="Some result was taken on likeness, and may not be nvcc's.")
    likenesses: int = Field(description="How many compile steps were taken on likeness.")
    activity: Activity | None
    tool_count: ToolCount | None = Field(
        description="Null unless the project's own build is unfinished, and every unfinished "
        "variant's tool gives a count."
    )
    seconds_left: float | None
    verification: VerificationSummary | None = Field(description="The latest that has ended.")
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    matrix: str | None = Field(description="The id of the matrix that it is a build of.")
    label: str | None = Field(description="Its name in that matrix.")

    @property
    def totals_may_grow(self) -> bool:
        """A project's own build asks for its compiles one by one."""
        return self.build_system is not None and not self.status.is_final


class Build(OneBuild):
    builds: list[OneBuild] = Field(default=[], description="For a matrix, its builds.")


class Step(BaseModel):
    """One action of a build, and what became of it."""

    name: str
    kind: str
    variant: str
    source: str | None
    archs: list[str]
    state: StepState
    command: list[str]
    folder: str
    environment: dict[str, str] = Field(description="Added to the canonical environment.")
    reuse: Reuse | None
    why: str | None = Field(description="Why it had to run.")
    plain: str | None = Field(description="Why it ran plainly, past the finer caches.")
    shortcuts: list[str] = Field(description="How its run did less than nvcc would have.")
    on_likeness: bool = Field(description="A draft took an earlier compile's PTX for it.")
    replay_fault: str | None = Field(
        description="What failed in cukiln's replay of a command that nvcc itself then built."
    )
    exit_status: int | None
    seconds: float | None
    peak_memory: int | None
    worker: str | None
    executor: str | None
    started_at: datetime | None
    finished_at: datetime | None

    @property
    def has_run(self) -> bool:
        """What a driver ran in its own sandbox names no worker."""
        return self.worker is not None or (self.reuse is None and self.exit_status is not None)


class Artifact(BaseModel):
    path: str = Field(description="Starts with the variant's name, or with test-reports.")
    sha256: str
    size: int
    executable: bool
    link: str | None = Field(
        default=None,
        description="Where the build made it as a symbolic link to another artifact, the relative "
        "target. The other fields, and a GET of the path, give the file that the link leads to.",
    )


class Recipe(BaseModel):
    name: str
    description: str
    has_sources: bool = Field(description="Builds its own sample when no source is given.")


class Token(BaseModel):
    id: str
    name: str
    role: Role
    created_at: datetime
    expires_at: datetime | None
    revoked: bool


class NewToken(Token):
    secret: str = Field(description="Shown only now.")


class Place(BaseModel):
    """Where a build's actions ran; for a cached one, where its result was first made."""

    workers: list[str] = []
    executors: list[str] = []


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    version: str
