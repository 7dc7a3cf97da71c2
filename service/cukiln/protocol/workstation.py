"""What the service tells a user's own machine, which opens a step's sandbox or serves an editor."""

from typing import Any

from pydantic import BaseModel, Field

from cukiln.core.actions.remains import Left
from cukiln.core.sources.tree import Entry
from cukiln.core.states import StepState
from cukiln.core.toolchains.lock import Lock

ARTIFACTS = "/out/artifacts"
"""Where a shell shows a build's artifacts."""


class WithToolchain(BaseModel):
    build: str = Field(description="The build's id.")
    lock: dict[str, Any] = Field(description="The toolchain's lock.")
    notes: list[str] = Field(description="What differs from the build, or is no longer stored.")

    @property
    def toolchain(self) -> Lock:
        return Lock.model_validate(self.lock)

    @property
    def archives(self) -> set[str]:
        return {archive.sha256 for archive in self.toolchain.archives}


class StepSandbox(WithToolchain):
    step: str = Field(description="The step's name.")
    state: StepState = Field(description="The step's state.")
    exit_status: int | None = Field(
        description="Its command's exit status; null if it has no result."
    )
    command: list[str] = Field(description="The step's program and its arguments.")
    folder: str = Field(description="Where that runs in the sandbox.")
    environment: dict[str, str] = Field(
        description="The variables that are added to those that every sandbox has."
    )
    action: dict[str, Any] = Field(description="For `cukiln shell` alone. Its form may change.")
    sources: dict[str, Entry] = Field(description="What is at /src: kind, SHA-256 and size.")
    removed: list[str] = Field(description="Absolute paths that are then taken away.")
    written: dict[str, Left] = Field(
        description="What is then laid over it, by absolute path: an entry as in `sources`, a "
        "mode, and an mtime in nanoseconds, or 0 for now."
    )

    @property
    def blobs(self) -> set[str]:
        entries = (*self.sources.values(), *(left.entry for left in self.written.values()))
        return {entry.content for entry in entries if entry.is_file}


class CompileCommand(BaseModel):
    directory: str = Field(description="Where the command runs in the sandbox.")
    file: str = Field(description="The source that it compiles.")
    arguments: list[str] = Field(
        description="The command for clang, less the toolchain's own folders."
    )


class CompileCommands(WithToolchain):
    """With the sandbox's paths. `cukiln compile-commands` turns them into a machine's own."""

    variant: str = Field(description="The variant that the commands are for.")
    project: str = Field(description="Tells apart the recipes and folders of one repository.")
    commands: list[CompileCommand] = Field(description="One for each source.")
    paths: dict[str, str] = Field(description="The recipe's `[paths]`.")
    sources: dict[str, Entry] = Field(description="What was sent: kind, SHA-256 and size.")
    generated: dict[str, Entry] = Field(description="What the build added to that, or replaced.")

    @property
    def blobs(self) -> set[str]:
        entries = (*self.sources.values(), *self.generated.values())
        return {entry.content for entry in entries if entry.is_file}
