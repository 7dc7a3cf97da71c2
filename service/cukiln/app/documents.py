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
    items: list[Item] = Field(description="This page's part of the list.")
    next: str | None = Field(description="Pass as `cursor` for the next page; null at the end.")


class ProblemDocument(BaseModel):
    """RFC 9457. `detail` is the cause followed by the remedy."""

    type: str = Field(description="`urn:cukiln:problem:` and the code.")
    title: str = Field(description="The name of the HTTP status.")
    status: int = Field(description="The HTTP status.")
    detail: str = Field(description="The cause, followed by the remedy.")
    code: str = Field(description="A stable name for programs, such as `unknown-build`.")
    cause: str = Field(description="What went wrong.")
    remedy: str = Field(description="What to do about it. It may be empty.")


class ToolchainName(BaseModel):
    name: str = Field(description="The toolchain's name, such as `cuda-13.0`.")
    digest: str = Field(description="The SHA-256 of the lock that pins it.")
    pinned: bool = Field(default=True, description="False for `host`, which sees a worker's /usr.")


class Toolchain(ToolchainName):
    nvcc: str = Field(description="nvcc's version, such as 13.0.88.")
    archs: list[str] = Field(description="Every `sm_` arch that its nvcc accepts.")
    download_bytes: int = Field(description="The size of its packages, before unpacking.")


class Source(BaseModel):
    name: str = Field(description="A label for lists of builds.")
    digest: str | None = Field(
        description="Names the tree of files. Null until all of it is fetched."
    )
    url: str | None = Field(default=None, description="The git repository; null for other sources.")
    ref: str | None = Field(
        default=None, description="The branch, tag or other git ref that was asked for."
    )
    commit: str | None = Field(default=None, description="The git commit, once it is known.")


class StoredSource(BaseModel):
    digest: str = Field(description="Pass it to POST /builds as `source.digest`.")
    missing: list[str] = Field(
        default=[],
        description="The SHA-256 of each file to send to POST /sources/blobs before building.",
    )


class Compiles(BaseModel):
    """Counts file by arch by variant. `reused`: neither cicc nor ptxas ran."""

    total: int = Field(default=0, description="How many are planned so far.")
    done: int = Field(default=0, description="How many have succeeded, with the reused.")
    reused: int = Field(
        default=0, description="Of those done, how many needed neither cicc nor ptxas."
    )


class HostCompiles(BaseModel):
    """Counts the C and C++ compiles of a project's own build, in all variants. `reused`: no
    compiler ran. While it runs, `total` holds only those that it has asked for so far."""

    total: int = Field(description="How many it has asked for so far.")
    done: int = Field(description="How many have ended, with the reused.")
    reused: int = Field(description="Of those done, how many came from a cache.")


class ToolCount(BaseModel):
    """How far the project's own build tool says that it is. Several variants give their mean."""

    done: int = Field(description="How much of `total` it has done.")
    total: int = Field(description="All its steps, or 100 for a count in per cent.")
    is_per_cent: bool = Field(
        description="True if it counts in per cent, and not in the tool's own steps."
    )


class Tests(BaseModel):
    """Counts cases. A test that was not run counts as one for each variant."""

    passed: int = Field(default=0, description="Cases that passed, with the cached.")
    failed: int = Field(default=0, description="Cases that failed.")
    skipped: int = Field(default=0, description="Cases that their own test skipped.")
    not_run: int = Field(
        default=0, description="Tests that could not be run, as for lack of a GPU."
    )
    cached: int = Field(default=0, description="Of the passed, those from an earlier run.")


class Benchmarks(BaseModel):
    """Each benchmark counts once for each variant."""

    measured: int = Field(default=0, description="How many were timed.")
    not_run: int = Field(
        default=0,
        description="How many were not run, as for lack of a GPU, or because their variant failed "
        "a test.",
    )
    same_bytes: int = Field(
        default=0, description="How many had the baseline's bytes, and so needed no run."
    )
    failed: int = Field(default=0, description="How many failed.")


class LeftOut(BaseModel):
    """Sources that the recipe does not build for one of the requested archs."""

    kernels: str = Field(description="The name of the recipe's `[kernels]` table.")
    arch: str = Field(description="The arch that they are not built for.")
    count: int = Field(description="How many sources are left out.")
    sources: list[str] = Field(description="The paths of the first few.")


class Wheel(BaseModel):
    python: str = Field(description="The Python that it is built for, such as 3.12.")
    torch: str | None = Field(
        description="The torch that it is built with: as it was asked for, until it is pinned. "
        "Null if none."
    )
    requires: list[str] = Field(description="The build requirements, with those that were added.")


class ResolvedRequest(BaseModel):
    """A request with every default filled in: the answer to a dry run."""

    source: Source = Field(description="What is built.")
    recipe: str | None = Field(
        description="A bundled recipe's name, or the path of one in the sources. Null if there is "
        "none, or the request holds it."
    )
    build_system: str | None = Field(
        description="The project's own build that runs: make, cmake, bazel, meson, command or "
        "wheel. Null if there is none."
    )
    other_build_systems: list[str] = Field(
        description="Where the build system was guessed, those that the project has too."
    )
    added_packages: list[str] = Field(
        description="The conda-forge packages that cukiln added to the toolchain."
    )
    archs: list[str] = Field(description="The archs to build for, such as `sm_80` or `compute_90`.")
    toolchain: ToolchainName | None = Field(
        description="What it is built with. Null until that is chosen, and for a matrix."
    )
    sandbox: int = Field(description="The version of the sandbox that it is built in.")
    variants: dict[str, FlagValues] = Field(description="Each variant's flags, by its name.")
    only: list[str] = Field(
        description="The patterns that choose among the recipe's sources. Empty for all."
    )
    wheel: Wheel | None = Field(
        description="The Python wheel that it builds; null if it builds none."
    )
    publish: str | None = Field(description="The package index that gets its wheels.")
    combinations: list[str] = Field(
        description="For a matrix, the label of each combination of toolchain, Python and torch "
        "that was asked for."
    )
    compiles: Compiles = Field(description="The counts of its CUDA compiles.")
    left_out: list[LeftOut] = Field(
        description="Sources that the recipe does not build for a requested arch."
    )
    problems: list[Problem] = Field(description="Its errors, and then its warnings.")


class VerificationSummary(BaseModel):
    rebuild: str = Field(description="The id of the build that does it again.")
    outcome: Outcome | None = Field(
        default=None,
        description="Whether the rebuild gave the same bytes. Null until it has ended.",
    )
    finished_at: datetime | None = Field(default=None, description="When the outcome was recorded.")


class OneBuild(ResolvedRequest):
    id: str = Field(description="Names the build in URLs and commands.")
    url: str = Field(description="Its page on the dashboard.")
    status: BuildStatus = Field(
        description="Any but `queued` and `running` is final. With `failed` the sources, the "
        "request or a check are at fault, and with `error` the service is."
    )
    refused: bool = Field(
        description="True if it failed in its first stages, for a fault in the request."
    )
    built_archs: list[str] | None = Field(
        description="The archs in what the project's own build made, once that has succeeded."
    )
    host_compiles: HostCompiles = Field(
        description="The counts of the C and C++ compiles of the project's own build; zeros for "
        "any other."
    )
    tests: Tests = Field(description="The counts of its test cases.")
    benchmarks: Benchmarks = Field(description="The counts of its benchmarks.")
    plain_steps: int = Field(
        description="How many compiles ran as plain nvcc, and so are cached only for exactly the "
        "same sources."
    )
    draft: bool = Field(
        description="True if some compile took an earlier one's result because its front end saw "
        "nothing new. The bytes may then differ from nvcc's."
    )
    likenesses: int = Field(description="How many compile steps took such a result.")
    activity: Activity | None = Field(
        description="What it is waiting for or doing besides compiling, if anything."
    )
    tool_count: ToolCount | None = Field(
        description="How far the project's own build tool says that it is. Null unless that build "
        "is unfinished, and every unfinished variant's tool gives a count."
    )
    seconds_left: float | None = Field(
        description="An estimate of the time until it ends. Null if there is none, or it has ended."
    )
    verification: VerificationSummary | None = Field(
        description="Its latest verification that has ended, if any."
    )
    created_at: datetime = Field(description="When it was accepted.")
    started_at: datetime | None = Field(description="When work on it began; null until then.")
    finished_at: datetime | None = Field(description="When it ended; null until then.")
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

    name: str = Field(description="Names it within its build, as in the log's `step`.")
    kind: str = Field(
        description="What it does, such as `fetch`, `compile`, `link`, `driver` or `test`."
    )
    variant: str = Field(description="The variant that it builds; empty if it serves all.")
    source: str | None = Field(description="The file that it compiles, if any.")
    archs: list[str] = Field(description="The archs that it compiles for.")
    state: StepState = Field(
        description="`waiting` for another step, `released` to be looked up in the cache, "
        "`queued` for a worker, `running`, or ended. It is `skipped` if a step that it needs "
        "failed, or the build was stopped."
    )
    command: list[str] = Field(description="The program and its arguments.")
    folder: str = Field(description="Where it runs in the sandbox.")
    environment: dict[str, str] = Field(
        description="The variables that are added to those that every sandbox has."
    )
    reuse: Reuse | None = Field(
        description="Why it needed no compiler of its own, or null. `action`: the same command "
        "had run on the same files. `compile`: every file that it reads was unchanged. `steps`: "
        "cicc and ptxas were cached. `shared`: another step was running the same action."
    )
    why: str | None = Field(description="Why it had to run.")
    plain: str | None = Field(
        description="Why it ran as plain nvcc, and so is cached only for exactly the same sources."
    )
    shortcuts: list[str] = Field(description="How its run did less than nvcc would have.")
    on_likeness: bool = Field(description="A draft took an earlier compile's PTX for it.")
    replay_fault: str | None = Field(
        description="What failed in cukiln's replay of a command that nvcc itself then built."
    )
    exit_status: int | None = Field(
        description="Its command's exit status; null if it has no result."
    )
    seconds: float | None = Field(
        description="How long it ran. For a result from a cache, how long the run that made it "
        "took."
    )
    peak_memory: int | None = Field(
        description="The most memory that that run used, in bytes; 0 if it was not measured."
    )
    worker: str | None = Field(
        description="The worker that ran it; null if it had no run of its own."
    )
    executor: str | None = Field(description="That worker's sandbox: bubblewrap or docker.")
    started_at: datetime | None = Field(description="When that worker began it.")
    finished_at: datetime | None = Field(description="When that worker ended it.")

    @property
    def has_run(self) -> bool:
        """What a driver ran in its own sandbox names no worker."""
        return self.worker is not None or (self.reuse is None and self.exit_status is not None)


class Artifact(BaseModel):
    path: str = Field(description="Starts with the variant's name, or with test-reports.")
    sha256: str = Field(description="The SHA-256 of its bytes.")
    size: int = Field(description="Its size in bytes.")
    executable: bool = Field(description="Whether it has the permission to execute.")
    link: str | None = Field(
        default=None,
        description="Where the build made it as a symbolic link to another artifact, the relative "
        "target. The other fields, and a GET of the path, give the file that the link leads to.",
    )


class Recipe(BaseModel):
    name: str = Field(description="Pass it to POST /builds as `recipe`.")
    description: str = Field(description="What it builds.")
    has_sources: bool = Field(description="Builds its own sample when no source is given.")


class Token(BaseModel):
    id: str = Field(description="Names the token in URLs and the audit trail. It is no secret.")
    name: str = Field(description="Who or what it is for.")
    role: Role = Field(description="What it may do. Each role includes those before it.")
    created_at: datetime = Field(description="When it was made.")
    expires_at: datetime | None = Field(description="When it stops working; null for never.")
    revoked: bool = Field(description="Whether it was revoked, and so no longer works.")


class NewToken(Token):
    secret: str = Field(description="What to send after `Bearer`. It is shown only now.")


class Place(BaseModel):
    """Where a build's actions ran; for a cached one, where its result was first made."""

    workers: list[str] = Field(default=[], description="The names of the workers.")
    executors: list[str] = Field(default=[], description="Their sandboxes: bubblewrap or docker.")


class Health(BaseModel):
    status: Literal["ok"] = Field(
        default="ok", description="Always `ok`. A fault gives a problem document."
    )
    version: str = Field(description="The release of cukiln that the service runs.")
