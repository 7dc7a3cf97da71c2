"""Accepts a request: refuses what it can at once, and stores the rest as a build."""

import secrets
import time
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import Connection, insert, select

from cukiln.app.access import quotas
from cukiln.app.builds import views
from cukiln.app.builds.advance import Advance
from cukiln.app.documents import Compiles, ResolvedRequest
from cukiln.app.intake.resolve import next_plan, resolve
from cukiln.app.intake.toolchain_changes import with_known_packages
from cukiln.app.service import Service
from cukiln.core.digest import key_of
from cukiln.core.plan.steps import Plan
from cukiln.core.problems import ConflictError, NotFoundError, Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest, Request
from cukiln.core.sources.urls import AllowList, Url
from cukiln.core.states import BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds

_ID_ALPHABET = "abcdefghjkmnpqrstvwxyz23456789"
_ID_LENGTH = 10
_NOT_FETCHED = Problem(
    "warning",
    "not-fetched",
    "A dry run fetches nothing, so what depends on the fetched files is not resolved.",
    "Start the build to see it.",
)


class Created(NamedTuple):
    id: str
    ready: Counter[str]
    """For `service.broker.nudge`, once the transaction is committed."""


def dry_run(service: Service, asked: BuildRequest) -> ResolvedRequest:
    request = _resolve(service, asked)
    plan = next_plan(service.blobs, request, {})
    return ResolvedRequest(
        **views.request_fields(request),
        compiles=Compiles(total=len(plan.cells)),
        left_out=views.summarise_left_out(plan.left_out),
        problems=[*request.warnings, _NOT_FETCHED] if request.pending else plan.warnings,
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
    plan = next_plan(service.blobs, request, {})
    with service.database.write() as connection:
        if earlier := _earlier_build(connection, key, body):
            return earlier
        quotas.require_room(connection, service.settings, token)
        columns = {"token": token, "idempotency_key": key or None, "body_digest": body}
        build_id, ready = create(service, connection, request, plan, columns)
    service.broker.nudge(ready)
    return build_id


def submit_resolved(service: Service, request: Request, token: str | None) -> str:
    """Builds a stored request again, as it stands. Returns the new build's id."""
    plan = next_plan(service.blobs, request, {})
    with service.database.write() as connection:
        quotas.require_room(connection, service.settings, token)
        build_id, ready = create(service, connection, request, plan, {"token": token})
    service.broker.nudge(ready)
    return build_id


def submit_within(
    service: Service,
    connection: Connection,
    asked: BuildRequest,
    token: str | None,
    *,
    untrusted: bool = False,
    reviewed: Recipe | None = None,
) -> Created:
    """Creates the build in the caller's write transaction. A refusal comes before any write."""
    request = _resolve(service, asked, untrusted, reviewed)
    plan = next_plan(service.blobs, request, {})
    return create(service, connection, request, plan, {"token": token})


def create(
    service: Service,
    connection: Connection,
    request: Request,
    plan: Plan,
    columns: dict[str, str | None],
) -> Created:
    build = insert_build(connection, request, columns)
    advance = Advance(service, connection, build)
    advance.add(plan)
    return Created(build.id, advance.run())


def insert_build(connection: Connection, request: Request, columns: Mapping[str, object]) -> Record:
    row = {
        "id": "".join(secrets.choice(_ID_ALPHABET) for _ in range(_ID_LENGTH)),
        "status": BuildStatus.QUEUED,
        "request": request.model_dump_json(),
        "created_at": time.time(),
    }
    return connection.execute(insert(builds).returning(builds), {**row, **columns}).one()


def _resolve(
    service: Service, asked: BuildRequest, untrusted: bool = False, reviewed: Recipe | None = None
) -> Request:
    if asked.baseline:
        try:
            baseline = views.find_build(service, asked.baseline)
        except NotFoundError as error:
            raise RefusedError("unknown-baseline", error.cause, error.remedy) from error
        asked = asked.model_copy(update={"baseline": baseline.id})
    request = resolve(service.blobs, asked, untrusted=untrusted, reviewed=reviewed)
    # The worker checks again, with the addresses that it is about to use.
    for fetch in request.pending.fetches.values() if request.pending else ():
        AllowList(service.settings.git_allow).check(Url.parse(fetch.url))
    with service.database.read() as connection:
        return with_known_packages(service.blobs, connection, request)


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
