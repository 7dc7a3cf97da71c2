"""Runs a finished build's tests again, as a new build that takes over all that it made."""

from sqlalchemy import select

from cukiln.app.access import quotas
from cukiln.app.builds.advance import Advance
from cukiln.app.builds.ledger import Ledger, Outcome
from cukiln.app.builds.submit import insert_build
from cukiln.app.service import Service
from cukiln.core.actions.action import Result
from cukiln.core.plan.steps import Step
from cukiln.core.plan.tests.names import is_run_step
from cukiln.core.problems import ConflictError
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus, Reuse, StepState
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds, steps


def run_again(service: Service, build: Record, token: str | None) -> str:
    """Returns the new build's id. It needs no cache, so a `--no-cache` build will do too."""
    request = Request.model_validate_json(build.request)
    _check(build, request)
    with service.database.write() as connection:
        quotas.require_room(connection, service.settings, token)
        succeeded = select(steps).filter_by(build=build.seq, state=StepState.SUCCEEDED)
        made = [
            Outcome(
                Step.model_validate_json(row.spec).model_copy(update={"inputs": ()}),
                Result.model_validate_json(row.result),
                Reuse.ACTION,
            )
            for row in connection.execute(succeeded)
            if not is_run_step(row.name)
        ]
        columns = {"left_out": build.left_out, "planned": True, "token": token}
        with_cache = request.model_copy(update={"no_cache": False})
        ledger = Ledger(connection, insert_build(connection, with_cache, columns))
        ledger.warn(request.warnings)
        ledger.add_steps([outcome.step for outcome in made])
        ledger.settle(made)
        ledger.save()
        created = connection.execute(select(builds).filter_by(seq=ledger.seq)).one()
        ready = Advance(service, connection, created).run()
    service.broker.nudge(ready)
    return str(created.id)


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
