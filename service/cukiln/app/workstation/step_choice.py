"""Finds the step whose sandbox is meant."""

from collections.abc import Mapping

from cukiln.app.builds import matrices
from cukiln.app.engine.records import StepRecord, decode_problems, read_steps
from cukiln.app.service import Service
from cukiln.core.problems import ConflictError, NotFoundError, suggest
from cukiln.core.states import BuildStatus, StepState
from cukiln.store.database import Record

_MOST_LISTED = 12


def choose_step(
    service: Service, build: Record, name: str | None
) -> tuple[Record, StepRecord, Mapping[str, StepRecord]]:
    """Also the step's build, which for a matrix is the first that failed, and all its steps."""
    with service.database.read() as connection:
        members = matrices.members(connection, build.seq)
        build = next((each for each in members if each.status == BuildStatus.FAILED), build)
        steps = {each.name: each for each in read_steps(connection, build.seq)}
    matrices.refuse_matrix(build, "sandboxes")
    chosen = _default(build, steps) if name is None else named_step(build, name, steps)
    if not chosen.step.action.policy.is_sandboxed:
        raise ConflictError(
            "no-sandbox",
            f"The step {chosen.name} needs the network, so it runs in no sandbox.",
            f"`cukiln logs {build.id}` has what it printed.",
        )
    return build, chosen, steps


def _default(build: Record, steps: Mapping[str, StepRecord]) -> StepRecord:
    """The step of the first error, since a driver's failed call may have been only a probe."""
    ordered = sorted(steps.values(), key=lambda each: each.name)
    blamed = [steps[p.step] for p in decode_problems(build.errors) if p.step and p.step in steps]
    for each in (*blamed, *(each for each in ordered if not each.parent)):
        if each.state == StepState.FAILED:
            return each
    for kind in ("driver", "compile", "generate"):
        if found := next((each for each in ordered if each.step.action.kind == kind), None):
            return found
    raise ConflictError(
        "no-sandbox",
        f"Build {build.id} has no step that runs in a sandbox.",
        f"`cukiln show {build.id}` says how far it got.",
    )


def named_step(build: Record, name: str, steps: Mapping[str, StepRecord]) -> StepRecord:
    if name in steps:
        return steps[name]
    near = suggest(name, steps)
    is_short = len(steps) <= _MOST_LISTED or near.startswith("Did")
    remedy = near if steps and is_short else f"`cukiln show {build.id}` lists the steps."
    if (driver := name.partition("@")[0]) in steps and not near.startswith(
        f"Did you mean {driver}@"
    ):
        remedy = f"If it ran as a part of {driver}, name that."
    raise NotFoundError("unknown-step", f"This build has no step {name[:300]!r}.", remedy)
