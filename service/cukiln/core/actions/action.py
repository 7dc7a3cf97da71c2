"""An action is one command in the canonical sandbox; a result is what came of running it."""

import shlex
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, model_validator

from cukiln.core.actions.policy import POLICIES, Lane, Policy
from cukiln.core.actions.reads import Reads
from cukiln.core.actions.usage import Usage
from cukiln.core.digest import key_of
from cukiln.core.problems import Problem
from cukiln.core.sandbox import SOURCES
from cukiln.core.sandbox_versions import FIRST, VERSIONS, Traits
from cukiln.core.sources.tree import Entry
from cukiln.core.test_reports.cases import Terms
from cukiln.core.timing.results import TrialTerms

KEY_VERSION = 1
_SOURCE_NAMES = (".cu", ".cpp", ".cc", ".cxx")


class Action(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str
    """Picks its row of POLICIES, and the worker's handler."""
    toolchain: str
    tree: str
    """What is at /src."""
    argv: tuple[str, ...]
    folder: str = SOURCES
    environment: dict[str, str] = {}
    outputs: tuple[str, ...]
    """Files and folders under /src or /out that it must write. With none named, its outputs
    are the files that it writes under /src."""
    lane: Lane = "compile"
    paths: dict[str, str] = {}
    """The recipe's `[paths]`."""
    test: Terms | None = None
    keeps_tree: bool = False
    """A driver's: keep every file that it writes, since tests will run in that tree."""
    linker_sees_toolchain: bool = False
    """A link finds what a shared library needs among the toolchain's libraries."""
    forced_archs: tuple[str, ...] = ()
    """A driver's: every nvcc call gets these in place of its own."""
    keep: tuple[str, ...] = ()
    """A driver's or a generator's: the recipe's `keep`."""
    configure: tuple[str, ...] = ()
    """A driver's: the command that runs before `argv`, and is cached by itself."""
    sandbox: int = FIRST
    parted: dict[str, int] = {}
    """Twin headers, by their paths in the tree, and the seconds that their mtimes are later."""
    trial: TrialTerms | None = None
    sides: tuple["Action", ...] = ()
    """A trial's: what it runs in turn. Each also sees the trial's own tree."""

    @model_validator(mode="before")
    @classmethod
    def _in_the_lane_of_its_kind(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return {"lane": POLICIES[fields["kind"]].lane} | fields

    @property
    def policy(self) -> Policy:
        return POLICIES[self.kind]

    @property
    def traits(self) -> Traits:
        return VERSIONS[self.sandbox]

    @property
    def is_call(self) -> bool:
        """Whether a driver's build tool asked for it. Only such a compile declares no outputs."""
        return self.kind in ("compile", "host-compile") and not self.outputs

    @property
    def whole_command(self) -> tuple[str, ...]:
        if not self.configure:
            return self.argv
        rest = self.argv[2] if self.argv[:2] == ("sh", "-c") else shlex.join(self.argv)
        return ("sh", "-c", f"{shlex.join(self.configure)} && {rest}")

    @property
    def is_checked_call(self) -> bool:
        return self.is_call and self.traits.checks_calls

    @cached_property
    def command_key(self) -> str:
        """Covers all fields but the tree. Defaults are left out, so new fields change no key."""
        fields = self.model_dump(exclude={"tree", "sandbox"}, exclude_defaults=True)
        return key_of(KEY_VERSION, self.sandbox, fields)

    @cached_property
    def key(self) -> str:
        return key_of(self.command_key, self.tree)

    def changed(self, **fields: Any) -> "Action":
        """Not model_copy, which would keep this action's keys."""
        return Action(**{name: getattr(self, name) for name in Action.model_fields} | fields)


class HostCompiles(BaseModel):
    """Counts the C and C++ compiles of an existing build. `reused`: no compiler ran."""

    model_config = ConfigDict(frozen=True)

    total: int = 0
    done: int = 0
    reused: int = 0


class Likeness(BaseModel):
    """A draft took the PTX of an earlier real compile that had the same fingerprint."""

    model_config = ConfigDict(frozen=True)

    fingerprint: str
    text: str
    """The key under which a real compile of this very text looks into the phase cache."""
    ptx: str
    """The digest of what was taken."""


class Result(BaseModel):
    model_config = ConfigDict(frozen=True)

    exit_status: int | None = None
    outputs: dict[str, Entry] = {}
    """By their paths in the sandbox."""
    links: dict[str, str] = {}
    """The outputs that were made as links to other outputs, with their relative targets.
    Each is in `outputs` too, as the file that it leads to."""
    log: str | None = None
    stdout_bytes: int | None = None
    """How much of a compile's log, from its start, was stdout. The rest was stderr. None where
    that is not known: the log was cut, or release 0.1.0 stored it."""
    seconds: float = 0
    peak_memory: int = 0
    usage: Usage | None = None
    """None where an earlier release stored it, or no sandbox ran."""
    problem: Problem | None = None
    """Why it failed, where the exit status and the log do not say."""
    warnings: tuple[Problem, ...] = ()
    """Every build that gets this result shows them, so they name no step."""
    compiled: tuple[str, ...] | None = None
    """The archs for which cicc or ptxas ran, where a compile ran phase by phase."""
    shortcuts: tuple[str, ...] = ()
    """The `Shortcut`s that saved such a compile some work."""
    plain: str | None = None
    """Why a compile had to run as plain nvcc."""
    replay_fault: str | None = None
    """What failed in the replay of a command that nvcc itself then built. It is cukiln's fault."""
    unstable: tuple[str, ...] = ()
    """A driver's: the options in its commands by which a rebuild may give other bytes."""
    host_compiles: HostCompiles | None = None
    """A driver's, whether it succeeded or not."""
    reads: Reads | None = None
    reach: str | None = None
    """The digest of a checked call's `Reach`."""
    step_keys: tuple[str, ...] = ()
    """Its entries in the phase cache."""
    call_keys: str | None = None
    """A driver's: the digest of a JSON list of its own calls' keys in the compile cache."""
    journal: str | None = None
    """A driver's: the digest of its `Journal`."""
    remains: str | None = None
    """A failure's: the digest of its `Remains`. They are kept for less long than the build."""
    cacheable: bool = True
    """False where the same action may rightly give another result next time."""
    likenesses: tuple[Likeness, ...] = ()
    """For a draft's compile: the earlier PTX that it reused because of an equal fingerprint."""
    blame: Literal["sources", "request", "service"] = "sources"
    repository_refused: bool = False
    """A fetch's: the fault lies with the repository that was asked for, and not with its commit."""

    @property
    def succeeded(self) -> bool:
        return self.exit_status == 0 and self.problem is None

    @property
    def has_streams(self) -> bool:
        return self.log is None or self.stdout_bytes is not None

    def resting_on(self, likenesses: tuple[Likeness, ...]) -> "Result":
        changes = {"likenesses": likenesses, "cacheable": False}
        return self.model_copy(update=changes) if likenesses else self

    def can_serve(self, action: Action) -> bool:
        """A call of the shim needs stdout and stderr apart, since its caller reads each."""
        if not action.is_call:
            return True
        # Under Docker, release 0.1.0 listed the sources too, and the shim would write them back.
        read = self.reads.own if self.reads else {}
        sources = (f"{SOURCES}/{path}" for path in read if path.endswith(_SOURCE_NAMES))
        return self.has_streams and self.outputs.keys().isdisjoint(sources)

    @property
    def blobs(self) -> list[str]:
        files = [entry.content for entry in self.outputs.values() if entry.is_file]
        return [*files, *filter(None, (self.log, self.reach, self.call_keys, self.journal))]
