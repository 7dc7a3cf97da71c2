"""The inputs of a diagnosis rule (Project, Failure) and its outputs (Finding, Amendment)."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cukiln.core.plan.steps import Step
from cukiln.core.recipe.drivers import driver_of
from cukiln.core.request import AddedPackage, Choice, Request
from cukiln.core.sources.project_files import ProjectFiles
from cukiln.core.toolchains.lock import Lock


@dataclass(frozen=True)
class Project:
    request: Request
    files: ProjectFiles
    lock: Lock
    bundled_locks: Mapping[str, Lock]
    has_empty_submodule: bool

    @property
    def system(self) -> str | None:
        return found[0] if (found := driver_of(self.request.recipe)) else None


@dataclass(frozen=True)
class Failure:
    step: Step
    lines: Sequence[str]

    @cached_property
    def log(self) -> str:
        return "\n".join(self.lines)

    def line_of(self, found: re.Match[str]) -> str:
        """Takes a match in `log`."""
        return self.lines[self.log.count("\n", 0, found.start())].strip()


@dataclass(frozen=True)
class Amendment:
    """A change to one of the request's open choices, with which the build may start again."""

    choice: Choice
    reason: str
    """Shown in the warning that reports the change."""
    value: str = ""
    packages: tuple[AddedPackage, ...] = ()
    paths: tuple[tuple[str, str], ...] = ()
    files: tuple[str, ...] = ()


@dataclass(frozen=True)
class Finding:
    remedy: str
    code: str | None = None
    """A driver's problem takes this code; by default, that of its kind of step."""
    cause: str = ""
    """Said before the lines from the log."""
    amendment: Amendment | None = None
    quote: str | None = None
    """The lines to show, where the rule knows better than a search for the first error."""
