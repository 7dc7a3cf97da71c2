"""Receives, lists and replays the deliveries of a project's webhook."""

import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, delete, insert, select, update

from cukiln.app.ci import branches, projects, troubles, vault
from cukiln.app.ci.documents import Delivery, Notice, NoticeState
from cukiln.app.ci.triggers import Decision, Trigger, plan
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.ci.events import Event
from cukiln.core.ci.payloads import read_event
from cukiln.core.ci.proofs import Hook
from cukiln.core.problems import ConflictError, CukilnError, NotFoundError, RefusedError
from cukiln.store.database import Record
from cukiln.store.tables import ci as tables_ci
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import deliveries, notices

KEPT_DELIVERIES = 5000


def receive(
    service: Service, name: str, headers: Mapping[str, str], body: bytes, base_url: str
) -> Delivery:
    """The payload is neither parsed nor stored until its signature has been checked."""
    with service.database.read() as connection:
        project = projects.find_project(connection, name)
    hook = Hook(projects.settings_of(project).forge, headers, body)
    try:
        hook.check(vault.unseal(service.settings, name, "secret", project.secret), time.time())
    except CukilnError as error:
        troubles.report(service, name, "webhook", error.problem())
        raise
    troubles.report(service, name, "webhook", None)
    row = {"project": name, "forge_id": hook.delivery_id, "event_name": hook.event_name}
    try:
        event = read_event(hook)
    except RefusedError as error:
        _record(service, project, row, Decision("refused", str(error)), None, base_url)
        raise
    what = Decision("ignored", event) if isinstance(event, str) else event
    return _record(service, project, row, what, hook.key, base_url)


def replay(service: Service, name: str, number: int, base_url: str) -> Delivery:
    """Builds a delivery's event again, under the project's present settings."""
    with service.database.read() as connection:
        project = projects.find_project(connection, name)
        earlier = connection.execute(select(deliveries).filter_by(project=name, id=number)).first()
    if earlier is None:
        cause = f"The project {name} has no delivery {number}."
        remedy = f"`cukiln project deliveries {name}` lists them."
        raise NotFoundError("unknown-delivery", cause, remedy)
    if earlier.event is None:
        cause = f"Delivery {number} names no commit. {earlier.reason}"
        raise ConflictError("nothing-to-replay", cause, "Replay a push or a pull request.")
    row = {
        "project": name,
        "forge_id": earlier.forge_id,
        "event_name": earlier.event_name,
        "replay_of": earlier.replay_of or earlier.id,
    }
    return _record(service, project, row, Event.model_validate_json(earlier.event), None, base_url)


def list_deliveries(service: Service, name: str, paging: Paging) -> Page[Delivery]:
    with service.database.read() as connection:
        projects.find_project(connection, name)
        query = select(deliveries).filter_by(project=name)
        rows, cursor = paging.fetch(connection, query, deliveries.c.id, descending=True)
        return Page(items=_documents(connection, rows), next=cursor)


def _record(
    service: Service,
    project: Record,
    row: Mapping[str, object],
    what: Event | Decision,
    key: str | None,
    base_url: str,
) -> Delivery:
    name = project.name
    planned = plan(service, project, what) if isinstance(what, Event) else None
    event = what.model_dump_json() if isinstance(what, Event) else None
    fields = {**row, "event": event, "outcome": "", "reason": "", "received_at": time.time()}
    with service.database.write(projects.lock_of(name)) as connection:
        projects.find_project(connection, name)
        stored = connection.execute(insert(deliveries).returning(deliveries), fields).one()
        changes: dict[str, object] = {}
        if isinstance(what, Decision):
            decision = what
        elif key and (
            first := connection.execute(branches.newest_first(name, delivery_key=key)).first()
        ):
            decision = Decision("duplicate", "It was delivered and built before.", first.id)
            changes["replay_of"] = first.position
        else:
            decision = Trigger(planned, connection, project, stored, what, base_url).act(key)
            if key and what.default_branch:
                named = update(tables_ci.projects).filter_by(name=name)
                connection.execute(named, {"default_branch": what.default_branch})
        changes.update(outcome=decision.outcome, reason=decision.reason, build_id=decision.build_id)
        decided = update(deliveries).filter_by(id=stored.id).returning(deliveries)
        (document,) = _documents(connection, connection.execute(decided, changes).all())
        _prune(connection, name)
    if decision.build_seq:
        submit.start(service, decision.build_seq)
    return document


def _prune(connection: Connection, name: str) -> None:
    ours = select(deliveries.c.id).filter_by(project=name).order_by(deliveries.c.id.desc())
    if last := connection.scalar(ours.offset(KEPT_DELIVERIES).limit(1)):
        unsent = select(notices.c.delivery).filter_by(state=NoticeState.WAITING, project=name)
        old = (deliveries.c.id <= last, deliveries.c.id.not_in(unsent))
        connection.execute(delete(deliveries).filter_by(project=name).where(*old))


def _documents(connection: Connection, rows: Sequence[Record]) -> list[Delivery]:
    notices_of: dict[int, list[Notice]] = {row.id: [] for row in rows}
    query = select(notices).where(notices.c.delivery.in_(notices_of)).order_by(notices.c.id)
    for notice in connection.execute(query):
        notices_of[notice.delivery].append(Notice.model_validate(notice._asdict()))
    theirs = builds.c.id.in_([row.build_id for row in rows if row.build_id])
    found = connection.execute(select(builds.c.id, builds.c.status).where(theirs))
    statuses = {build.id: build.status for build in found}
    return [
        Delivery.model_validate(
            _fields(row)
            | {"notices": notices_of[row.id], "build_status": statuses.get(row.build_id)}
        )
        for row in rows
    ]


def _fields(row: Record) -> dict[str, object]:
    event = Event.model_validate_json(row.event).model_dump() if row.event else {}
    return {**row._asdict(), **event, "event": row.event_name, "build": row.build_id}
