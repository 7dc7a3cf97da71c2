"""Has a worker run a toolchain's tools for a finished build, in a build that no list shows."""

from collections.abc import Iterable, Mapping

from sqlalchemy import Connection, insert, select, update

from cukiln.app.engine.changes import NewBuild
from cukiln.app.engine.records import decode_problems
from cukiln.app.service import Service
from cukiln.app.stages.planning import change_for
from cukiln.app.submission import submit
from cukiln.core.actions.action import Action, Result
from cukiln.core.digest import key_of
from cukiln.core.plan.steps import Plan, Step
from cukiln.core.problems import ServiceError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import Request
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds, steps
from cukiln.store.tables.kernels import inspections


def run(service: Service, build: Record, actions: Iterable[Action]) -> dict[str, Result] | None:
    """Results by action key; None until all have run. Asking again starts nothing twice."""
    by_key = {action.key: action for action in actions}
    request = Request.model_validate_json(build.request)
    key = key_of(sorted(by_key), request.untrusted)
    with service.database.read() as connection:
        inspection = _find(connection, key)
    if inspection is None:
        _start(service, request, key, by_key)
        with service.database.read() as connection:
            inspection = _find(connection, key)
    if inspection is None or not BuildStatus(inspection.status).is_final:
        return None
    if inspection.status != BuildStatus.SUCCEEDED:
        _forget(service, key)
        said = " ".join(problem.message for problem in decode_problems(inspection.errors)[:1])
        raise ServiceError(
            "inspection-failed",
            f"A worker could not inspect build {build.id}. {said}".strip(),
            f"`cukiln logs {inspection.id}` has the log. Repeat the request to retry.",
        )
    with service.database.read() as connection:
        rows = connection.execute(select(steps).filter_by(build=inspection.seq))
        results = {row.name: Result.model_validate_json(row.result) for row in rows}
    if service.blobs.lost({digest for result in results.values() for digest in result.blobs}):
        _forget(service, key)
        return None
    return results


def _find(connection: Connection, key: str) -> Record | None:
    joined = select(builds).join(inspections, inspections.c.build == builds.c.seq)
    return connection.execute(joined.where(inspections.c.key == key)).first()


def _forget(service: Service, key: str) -> None:
    with service.database.write() as connection:
        connection.execute(update(inspections).filter_by(key=key).values(key=None))


def _start(service: Service, of: Request, key: str, actions: Mapping[str, Action]) -> None:
    request = Request(
        source_name=f"inspection of {of.source_name}",
        source=of.source,
        recipe_name=None,
        recipe=Recipe(),
        archs=(),
        toolchain_name=of.toolchain_name,
        toolchain=of.toolchain,
        variants={},
        untrusted=of.untrusted,
    )
    plan = Plan()
    for name, action in actions.items():
        plan.add(Step(name=name, variant="", action=action))
    new = NewBuild(service.blobs, request, change_for(plan))
    with service.database.write(f"inspection {key}") as connection:
        if _find(connection, key):
            return
        seq = new.insert(connection, {})
        connection.execute(insert(inspections), {"build": seq, "key": key})
    submit.start(service, seq)
