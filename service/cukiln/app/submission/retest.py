"""Runs a finished build's tests again, as a new build that takes over all that it made."""

from sqlalchemy import select

from cukiln.app.builds.matrices import refuse_matrix
from cukiln.app.engine.changes import NewBuild
from cukiln.app.engine.entries import Outcome
from cukiln.app.engine.records import read_steps
from cukiln.app.engine.stage import Change
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import ConflictError, NotFoundError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, Reuse, StepRole, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds, steps


def run_again(service: Service, build: Record, token: str | None) -> str:
    """Returns the new build's id. It needs no cache, so a `--no-cache` build will do too."""
    request = Request.model_validate_json(build.request)
    refuse_matrix(build, "tests")
    _check(build, request)
    with service.database.read() as connection:
        # The toolchain's libraries are published after the tests, which must not see them.
        anew = (StepRole.TEST, StepRole.LIBRARIES)
        is_made = (steps.c.state == StepState.SUCCEEDED, steps.c.role.not_in(anew))
        made = [
            Outcome(each.step.model_copy(update={"inputs": ()}), each.result, Reuse.ACTION)
            for each in read_steps(connection, build.seq, *is_made)
        ]
    first = Change(Plan({each.step.name: each.step for each in made}), made, request.warnings)
    new = NewBuild(service.blobs, request.model_copy(update={"no_cache": False}), first)
    with service.database.write() as connection:
        # Held, so that collection keeps its blobs until the new build names them.
        if not connection.scalar(select(builds.c.id).filter_by(seq=build.seq).with_for_update()):
            raise NotFoundError("unknown-build", f"Build {build.id} has just been collected.")
        columns = {"left_out": build.left_out, "planned": True}
        seq = submit.admit(service, connection, new, token, columns)
    submit.start(service, seq)
    return new.id


def _check(build: Record, request: Request) -> None:
    if not BuildStatus(build.status).is_final:
        cause, remedy = "has not ended", "Wait for its end."
    elif not request.recipe.tests:
        cause, remedy = "has no tests", "Add a [tests.NAME] table to the recipe, and build it."
    elif request.only:
        cause, remedy = "was narrowed with --only", "Build all the sources."
    elif build.tests is None:
        cause, remedy = "ended before its tests", f"`cukiln show {build.id}` says why."
    else:
        return
    raise ConflictError("nothing-to-test", f"The build {build.id} {cause}.", remedy)
