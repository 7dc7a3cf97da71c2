"""Accepts a request: refuses what it can at once, and stores the rest as a build."""

from collections.abc import Mapping
from contextlib import suppress

from sqlalchemy import Connection, select

from cukiln.app.access import quotas
from cukiln.app.builds import views
from cukiln.app.documents import Compiles, ResolvedRequest
from cukiln.app.drafts import limits
from cukiln.app.engine.advance import advance
from cukiln.app.engine.changes import NewBuild
from cukiln.app.intake.resolve import next_plan, resolve
from cukiln.app.intake.toolchain_changes import with_known_packages
from cukiln.app.pipeline import STAGES
from cukiln.app.service import Service
from cukiln.app.stages.planning import change_for
from cukiln.core.digest import key_of
from cukiln.core.problems import ConflictError, NotFoundError, Problem, RefusedError
from cukiln.core.recipe.schema import Recipe
from cukiln.core.request import BuildRequest, Request
from cukiln.core.sources.urls import AllowList, Url
from cukiln.store.database import Record
from cukiln.store.outage import OutageError
from cukiln.store.tables.builds import builds

_NOT_FETCHED = Problem(
    "warning",
    "not-fetched",
    "A dry run fetches nothing, so what depends on the fetched files is not resolved.",
    "Start the build to see it.",
)


def dry_run(service: Service, asked: BuildRequest) -> ResolvedRequest:
    request = resolved(service, asked)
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
    key = key_of(token, idempotency_key) if idempotency_key else None
    body = key_of(asked.model_dump(mode="json")) if key else None
    with service.database.read() as connection:
        if earlier := _earlier_build(connection, key, body):
            return earlier
    new = planned(service, resolved(service, asked))
    with service.database.write(key) as connection:
        if earlier := _earlier_build(connection, key, body):
            return earlier
        seq = admit(service, connection, new, token, {"idempotency_key": key, "body_digest": body})
    start(service, seq)
    return new.id


def submit_resolved(service: Service, request: Request, token: str | None) -> str:
    """Builds a stored request again, as it stands. Returns the new build's id."""
    if whole := request.matrix:
        # Its builds are resolved from what it has fetched itself.
        request = resolve(service.blobs, whole.asked, None, request.untrusted, whole.reviewed)
    new = planned(service, request)
    with service.database.write() as connection:
        seq = admit(service, connection, new, token)
    start(service, seq)
    return new.id


def resolved(
    service: Service, asked: BuildRequest, untrusted: bool = False, reviewed: Recipe | None = None
) -> Request:
    if asked.publish and asked.draft:
        raise RefusedError("draft-published", "A draft is never published.", "Leave --draft out.")
    if asked.baseline:
        asked = asked.model_copy(update={"baseline": find_baseline(service, asked.baseline).id})
    request = resolve(service.blobs, asked, untrusted=untrusted, reviewed=reviewed)
    # The worker checks again, with the addresses that it is about to use.
    for fetch in request.pending.fetches.values() if request.pending else ():
        AllowList(service.settings.git_allow).check(Url.parse(fetch.url))
    return with_known_packages(service, request)


def find_baseline(service: Service, id_or_prefix: str) -> Record:
    try:
        baseline = views.find_build(service, id_or_prefix)
    except NotFoundError as error:
        raise RefusedError("unknown-baseline", error.cause, error.remedy) from error
    if cause := limits.why_not(baseline, "a baseline"):
        raise RefusedError("draft-baseline", cause, limits.REMEDY)
    return baseline


def planned(service: Service, request: Request) -> NewBuild:
    return NewBuild(service.blobs, request, change_for(next_plan(service.blobs, request, {})))


def admit(
    service: Service,
    connection: Connection,
    new: NewBuild,
    token: str | None,
    columns: Mapping[str, object] = {},
) -> int:
    """Inserts the build if the token has room for it, and returns its number."""
    seq = new.insert(connection, {"token": token, **columns})
    # Last, so that a token's other requests need not wait while a large build is written.
    quotas.require_room(connection, service.settings, token, seq)
    return seq


def start(service: Service, seq: int) -> None:
    """For a build that is committed. A fully cached one has ended when this returns."""
    # It is accepted, so after an outage the sweeper starts it.
    with suppress(OutageError):
        advance(service, STAGES, seq)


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
