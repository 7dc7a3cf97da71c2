"""What the engine asks of a feature, and the change that the feature answers with.

A stage reads whatever it needs and takes as long as it must, since it runs outside any
transaction. The engine commits its answer.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.ledger import Ledger
from cukiln.app.engine.records import Build, StepRecord
from cukiln.app.service import Service
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import Problem
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, StepRole


@dataclass(frozen=True)
class Change:
    plan: Plan | None = None
    """Steps to add, with their blobs and warnings."""
    outcomes: Sequence[Outcome] = ()
    """For those of the new steps that need no run."""
    problems: Sequence[Problem] = ()
    withdrawn: Collection[str] = ()
    """The codes of warnings that no longer hold."""
    request: Request | None = None
    """Replaces the stored one."""
    restart_keeping: Collection[StepRole] | None = None
    """Starts the build again, with only the steps that have these roles."""
    write: Callable[[Ledger], None] | None = None
    """Stores rows of the stage's own. It runs in the transaction, so it must compute nothing."""


WAIT = Change()
"""Has the same question asked again in a few seconds."""


@dataclass(frozen=True)
class Conclusion(Change):
    failure: BuildStatus = BuildStatus.FAILED
    """How the build ends if one of the problems is an error."""
    stops_checks: bool = False
    """After an error, the later stages are not asked."""
    needs_success: bool = False
    """It is dropped if an earlier stage has found an error."""


class Stage:
    """A feature overrides the methods that concern it. Stages are asked in the pipeline's order."""

    def next_steps(self, build: Build) -> Change | None:
        """Asked when no step is open. The first answer is committed, and all are asked again."""
        return None

    def conclude(self, build: Build) -> Conclusion | None:
        """Asked when it has no more steps. The answer is dropped if a later stage has some."""
        return None

    def explain(self, build: Build, failed: Sequence[StepRecord]) -> Change | None:
        """Asked when steps have failed. The first answer's errors replace the build's."""
        return None

    def review(
        self, request: Request, parent: Step, added: Sequence[Step], succeeded: Sequence[Step]
    ) -> Sequence[Problem]:
        """Warnings about the children of a step that is still running."""
        return ()

    def sweep(self, service: Service) -> None:
        """Called every second, for what no step's end would set off."""
