"""The queue of statuses and comments. Any API process may claim one, under a lease.

A build's notices are all written with the build; those that tell its result wait for its end. A
project has one in flight at a time, which keeps their order and is what forges ask of a client.
"""

import secrets
import time
from collections.abc import Collection
from functools import cache
from typing import Any

from sqlalchemy import Connection, Float, Select, bindparam, delete, exists, insert, select, update

from cukiln.app.ci.documents import NoticeKind, NoticeState
from cukiln.app.service import Service
from cukiln.core.ci.addresses import repository_api
from cukiln.core.ci.events import Event
from cukiln.core.ci.project import ProjectSettings
from cukiln.core.states import ACTIVE
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import notices, projects

MOST_ATTEMPTS = 300
LONGEST_BACK_OFF = 900
_IS_WAITING = notices.c.state == NoticeState.WAITING


def announce(
    connection: Connection,
    delivery: Record,
    event: Event,
    seq: int | None,
    base_url: str,
    has_comment: bool,
) -> None:
    """`seq` is None for a request that was refused, which has only a result."""
    status = f"{event.kind} {event.commit}"
    streams: dict[NoticeKind, str] = {"pending": status} if seq else {}
    streams["result"] = status
    if has_comment:
        streams["comment"] = f"comment {event.name}"
    ours = update(notices).filter_by(project=delivery.project)
    older = ours.where(_IS_WAITING, notices.c.stream.in_(streams.values()))
    connection.execute(older, {"state": NoticeState.SUPERSEDED})
    inherited = _take_over(connection, delivery.project, status)
    for kind, stream in streams.items():
        row = {
            "project": delivery.project,
            "delivery": delivery.id,
            "kind": kind,
            "stream": stream,
            "awaits": None if kind == "pending" else seq,
            "base_url": base_url,
            "state": NoticeState.WAITING,
        }
        connection.execute(insert(notices), row | (inherited if stream == status else {}))


def _take_over(connection: Connection, name: str, stream: str) -> dict[str, object]:
    """Supersedes what a removed project of the same name and repository owes for this status.

    Returns what the new notices inherit: the GitLab pipelines that were left pending, and a time
    by which a notice that is in flight has landed.
    """
    namesakes = connection.execute(select(projects).filter_by(former_name=name)).all()
    if not namesakes:
        return {}
    ours = _repository(connection.execute(select(projects).filter_by(name=name)).one())
    removed = [each.name for each in namesakes if _repository(each) == ours]
    theirs = (notices.c.project.in_(removed), notices.c.stream == stream)
    owed = connection.execute(select(notices).where(*theirs).order_by(notices.c.id)).all()
    superseded = {"state": NoticeState.SUPERSEDED}
    connection.execute(update(notices).where(_IS_WAITING, *theirs), superseded)
    return {
        "place": "\n".join(each.place for each in owed if each.place) or None,
        "due_at": max((each.lease_until or 0 for each in owed), default=0),
    }


def _repository(project: Record) -> str:
    return repository_api(ProjectSettings.model_validate_json(project.settings)).casefold()


def claim(service: Service) -> Record | None:
    with service.database.read() as connection:
        if connection.scalar(_next(), {"now": time.time()}) is None:
            return None
    with service.database.write("outbox") as connection:
        lease = {
            "lease_token": secrets.token_hex(8),
            "lease_until": time.time() + service.settings.lease_seconds,
            "attempts": notices.c.attempts + 1,
        }
        due = connection.scalar(_next(), {"now": time.time()})
        chosen = update(notices).filter_by(id=due).where(_IS_WAITING).values(lease)
        return connection.execute(chosen.returning(notices)).first()


def renew(service: Service, claimed: Collection[Record]) -> None:
    held = (
        notices.c.id.in_([notice.id for notice in claimed]),
        notices.c.lease_token.in_([notice.lease_token for notice in claimed]),
    )
    with service.database.write() as connection:
        until = time.time() + service.settings.lease_seconds
        connection.execute(update(notices).where(*held), {"lease_until": until})


def finish(service: Service, notice: Record, error: str | None = None) -> None:
    with service.database.write() as connection:
        state = NoticeState.FAILED if error else NoticeState.SENT
        _release(connection, notice, state=state, error=error)
        forget_removed_projects(connection)


def forget_removed_projects(connection: Connection) -> None:
    owes = exists().where(_IS_WAITING, notices.c.project == projects.c.name)
    connection.execute(delete(projects).where(projects.c.former_name.is_not(None), ~owes))


def end_pauses(connection: Connection, name: str) -> None:
    """Ends the project's pauses, which were another token's or another address's."""
    connection.execute(update(notices).filter_by(project=name).where(_IS_WAITING), {"due_at": 0})
    connection.execute(update(projects).filter_by(name=name), {"paused_until": 0})


def retry(service: Service, notice: Record, error: str, pause: float | None = None) -> None:
    """`pause` is what a rate limit asks for, and holds all the project's notices."""
    if notice.attempts >= MOST_ATTEMPTS:
        finish(service, notice, error)
        return
    now = time.time()
    due = now + max(min(2 ** (notice.attempts - 1), LONGEST_BACK_OFF), pause or 0)
    with service.database.write() as connection:
        _release(connection, notice, due_at=due, error=error)
        if pause is not None:
            paused = update(projects).filter_by(name=notice.project)
            connection.execute(paused, {"paused_until": due})


def _release(connection: Connection, notice: Record, **changes: object) -> None:
    held = update(notices).filter_by(id=notice.id, lease_token=notice.lease_token)
    connection.execute(held, changes | {"lease_token": None, "lease_until": None})


@cache
def _next() -> Select[Any]:
    now, other = bindparam("now", type_=Float), notices.alias("other")
    of_project = other.c.project == notices.c.project
    is_ahead = (other.c.stream == notices.c.stream) & (other.c.id < notices.c.id)
    return (
        select(notices.c.id)
        .join(projects, projects.c.name == notices.c.project)
        .where(
            _IS_WAITING,
            notices.c.due_at <= now,
            projects.c.paused_until <= now,
            ~exists().where(builds.c.seq == notices.c.awaits, builds.c.status.in_(ACTIVE)),
            ~exists().where(of_project, other.c.lease_until > now),
            ~exists().where(of_project, other.c.state == NoticeState.WAITING, is_ahead),
        )
        .order_by(notices.c.due_at, notices.c.id)
        .limit(1)
    )
