"""The states of builds, steps and runs, each defined once."""

from enum import StrEnum


class BuildStatus(StrEnum):
    QUEUED = "queued"
    """Accepted; no worker has started on it."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    """The sources, the request or a check are at fault."""
    CANCELLED = "cancelled"
    ERROR = "error"
    """The service is at fault."""

    @property
    def is_final(self) -> bool:
        return self not in (BuildStatus.QUEUED, BuildStatus.RUNNING)


class StepState(StrEnum):
    WAITING = "waiting"
    """A step that it needs has not finished."""
    RELEASED = "released"
    """Its inputs exist; it has not yet been looked up in the cache."""
    QUEUED = "queued"
    """It has a run."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    SKIPPED = "skipped"
    """A step that it needs failed, or the build was stopped."""


class StepRole(StrEnum):
    """What a step is for in its build, which is how a stage finds its own."""

    BUILD = "build"
    """Any step that no stage looks for: a generator, a compile or a link."""
    SOURCE = "source"
    TOOLCHAIN = "toolchain"
    DRIVER = "driver"
    TEST = "test"
    """It runs a test. The steps that build the test's program are BUILD."""
    BENCHMARK = "benchmark"
    """It runs a benchmark's sides in turn."""
    PROBE = "probe"
    """It repeats a compile to measure spills."""
    LIBRARIES = "libraries"
    """It gathers or publishes the toolchain's libraries."""
    REQUIREMENTS = "requirements"
    """It pins the Python environment in which a wheel is built, or imported."""
    WHEEL = "wheel"
    """It makes the project's wheel fit to publish."""
    IMPORT = "import"


class RunState(StrEnum):
    READY = "ready"
    LEASED = "leased"
    """A worker has it for as long as it renews the lease."""
    FINISHED = "finished"
    CANCELLED = "cancelled"
    """No build wants it any more."""


class Reuse(StrEnum):
    """Why a step needed no compiler of its own."""

    ACTION = "action"
    """The same command had run on the same tree."""
    COMPILE = "compile"
    """Every file that the compile reads was unchanged."""
    STEPS = "steps"
    """nvcc's preprocessor ran, but cicc and ptxas were cached."""
    SHARED = "shared"
    """Another step was already running the same action."""


class Role(StrEnum):
    VIEWER = "viewer"
    BUILDER = "builder"
    ADMIN = "admin"

    def includes(self, other: "Role") -> bool:
        return list(Role).index(self) >= list(Role).index(other)


NO_RUN = (Reuse.ACTION, Reuse.COMPILE)
"""With these a step's whole result came from a cache."""
ACTIVE = (BuildStatus.QUEUED, BuildStatus.RUNNING)
ON_A_RUN = (StepState.QUEUED, StepState.RUNNING)
OPEN_STEPS = (StepState.WAITING, StepState.RELEASED, *ON_A_RUN)
