"""Accepts a request: refuses what it can at once, and stores the rest as a build."""

import secrets
import time
from collections import Counter

from sqlalchemy import Connection, insert, select

from cukiln.app import views
from cukiln.app.advance import Advance
from cukiln.app.documents import Compiles, ResolvedRequest
from cukiln.app.resolve import resolve
from cukiln.app.service import Service
from cukiln.core.digest import key_of
from cukiln.core.plan.stages import plan_next_stage
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import ConflictError, NotFoundError, RefusedError
from cukiln.core.request import BuildRequest, Request
from cukiln.core.states import BuildStatus
from cukiln.store.tables import builds

_ID_ALPHABET = "abcdefghjkmnpqrstvwxyz23456789"
_ID_LENGTH = 10


def dry_run(service: Service, asked: BuildRequest) -> ResolvedRequest:
    request = _resolve(service, asked)
    plan = plan_next_stage(request, service.blobs.tree(request.source), {})
    return ResolvedRequest(
        **views.request_fields(request),
        compiles=Compiles(total=len(plan.cells)),
        left_out=views.summarise_left_out(plan.left_out),
        problems=plan.warnings,
    )


def submit(
    service: Service, asked: BuildRequest, token: str | None, idempotency_key: str | None = None
) -> str:
    """Returns the build's id."""
    key = idempotency_key and key_of(token, idempotency_key)
    body = key_of(asked.model_dump(mode="json")) if key else None
    with service.database.read() as connection:
        if earlier := _earlier_build(connection, key, body):
            return earlier
    request = _resolve(service, asked)
    plan = plan_next_stage(request, service.blobs.tree(request.source), {})
    with service.database.write() as connection:
        if earlier := _earlier_build(connection, key, body):
            return earlier
        columns = {"token": token, "idempotency_key": key or None, "body_digest": body}
        build_id, ready = _create(service, connection, request, plan, columns)
    service.broker.nudge(ready)
    return build_id


def submit_resolved(service: Service, request: Request, token: str | None) -> str:
    """Builds a stored request again, as it stands. Returns the new build's id."""
    plan = plan_next_stage(request, service.blobs.tree(request.source), {})
    with service.database.write() as connection:
        build_id, ready = _create(service, connection, request, plan, {"token": token})
    service.broker.nudge(ready)
    return build_id


def _create(
    service: Service,
    connection: Connection,
    request: Request,
    plan: Plan,
    columns: dict[str, str | None],
) -> tuple[str, Counter[str]]:
    build_id = "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH))
    row = {
        "id": build_id,
        "status": BuildStatus.QUEUED,
        "request": request.model_dump_json(),
        "created_at": time.time(),
    }
    build = connection.execute(insert(builds).returning(builds), row | columns).one()
    advance = Advance(service, connection, build)
    advance.add(plan)
    return build_id, advance.run()


def _resolve(service: Service, asked: BuildRequest) -> Request:
    if asked.baseline:
        try:
            baseline = views.find_build(service, asked.baseline)
        except NotFoundError as error:
            raise RefusedError("unknown-baseline", error.cause, error.remedy) from error
        asked = asked.model_copy(update={"baseline": baseline.id})
    return resolve(service.blobs, asked)


def _earlier_build(connection: Connection, key: str | None, body: str | None) -> str | None:
    if not key:
        return None
    earlier = connection.execute(select(builds).where(builds.c.idempotency_key == key)).first()
    if earlier and earlier.body_digest != body:
        raise ConflictError(
            "idempotency-conflict",
            f"This Idempotency-Key was used for another request, build {earlier.id}.",
            "Use a new key for each new request.",
        )
    return earlier.id if earlier else None
