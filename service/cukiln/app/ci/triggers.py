"""Turns an event into a build: plans it, and then acts in the transaction that records it."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Select, insert, select, update

from cukiln.app.ci import branches, outbox, projects
from cukiln.app.ci.documents import DeliveryOutcome
from cukiln.app.engine.changes import NewBuild
from cukiln.app.engine.locking import editing
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.core.ci.events import Event
from cukiln.core.ci.project import why_not_built
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.request import AskedSource, GitSource, Request
from cukiln.core.states import ACTIVE, BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import deliveries, project_builds


@dataclass
class Decision:
    outcome: DeliveryOutcome
    reason: str
    build_id: str | None = None
    build_seq: int | None = None
    """Of a new build, which is started after the commit."""


def plan(service: Service, project: Record, event: Event) -> NewBuild | RefusedError | None:
    """None for an event that is not built."""
    name, settings = project.name, projects.settings_of(project)
    if event.closed or why_not_built(settings, event):
        return None
    with service.database.read() as connection:
        baseline = branches.baseline_for(connection, name, event)
    git = GitSource(url=settings.git, ref=event.ref(settings.forge), commit=event.commit)
    source = AskedSource(git=git, name=f"{name}, {event.subject}"[:200])
    reviewed = None
    if baseline and event.from_fork:
        reviewed = Request.model_validate_json(baseline.request).recipe
    try:
        asked = projects.build_request(settings, source, baseline.id if baseline else None)
        if event.kind == "tag":
            asked = asked.model_copy(update={"publish": settings.publish})
        return submit.planned(service, submit.resolved(service, asked, event.from_fork, reviewed))
    except RefusedError as error:
        return error


def cancel_builds(connection: Connection, query: Select[*tuple[Any, ...]], why: Problem) -> None:
    active = connection.scalars(query.where(builds.c.status.in_(ACTIVE))).all()
    with editing(connection, *active) as ledgers:
        for ledger in ledgers.values():
            if ledger.state.is_active:
                ledger.report([why])
                ledger.end(BuildStatus.CANCELLED)


@dataclass(frozen=True)
class Trigger:
    planned: NewBuild | RefusedError | None
    connection: Connection
    project: Record
    delivery: Record
    event: Event
    base_url: str

    def act(self, key: str | None) -> Decision:
        event, settings = self.event, projects.settings_of(self.project)
        is_latest = not self._is_overtaken()
        if not is_latest and not self.delivery.replay_of:
            return Decision("ignored", f"A later change to {event.subject} arrived first.")
        if event.closed:
            if not self.delivery.replay_of:
                self._close()
            return Decision("ignored", f"The {event.noun} is closed.")
        if reason := why_not_built(settings, event):
            return Decision("ignored", reason)
        if not isinstance(created := self.planned, NewBuild):
            self._announce(None, has_comment=False)
            return Decision("refused", str(created))
        if event.kind == "pull" and is_latest:
            self._cancel(f"Build {created.id} of the same pull request took its place.")
        seq = created.insert(self.connection, {"token": f"project:{self.project.name}"})
        row = {
            "build": seq,
            "project": self.project.name,
            "kind": event.kind,
            "name": event.name,
            "commit_id": event.commit,
            "delivery_key": key,
            "position": self._position,
            "updated_at": event.updated_at,
        }
        self.connection.execute(insert(project_builds), row)
        self._announce(seq, has_comment=event.kind == "pull" and is_latest)
        trust = ", untrusted since it comes from a fork" if event.from_fork else ""
        return Decision("built", f"Builds {event.subject}{trust}.", created.id, seq)

    @property
    def _position(self) -> int:
        return int(self.delivery.replay_of or self.delivery.id)

    def _is_overtaken(self) -> bool:
        """Forges promise no order, and an old delivery may be replayed."""
        event = self.event
        if not event.is_proposal:
            return False
        closings = select(deliveries.c.event).filter_by(
            project=self.project.name, closes=event.subject
        )
        closed = map(Event.model_validate_json, self.connection.scalars(closings).all())
        if any(map(event.precedes, closed)):
            return True
        latest = self.connection.execute(self._builds().limit(1)).first()
        if latest is None:
            return False
        if event.updated_at and latest.updated_at and event.updated_at != latest.updated_at:
            return bool(event.updated_at < latest.updated_at)
        return bool(self._position < latest.position)

    def _builds(self) -> Select[*tuple[Any, ...]]:
        """A pull request that is queued again may get the same branch, with another commit."""
        event = self.event
        commit = {"commit_id": event.commit} if event.kind == "queue" else {}
        return branches.newest_first(self.project.name, kind=event.kind, name=event.name, **commit)

    def _close(self) -> None:
        ours = update(deliveries).filter_by(id=self.delivery.id)
        self.connection.execute(ours, {"closes": self.event.subject})
        self._cancel(f"The {self.event.noun} was closed.")

    def _cancel(self, why: str) -> None:
        cancel_builds(self.connection, self._builds(), Problem("warning", "superseded", why))

    def _announce(self, seq: int | None, *, has_comment: bool) -> None:
        if self.project.forge_token:
            outbox.announce(
                self.connection, self.delivery, self.event, seq, self.base_url, has_comment
            )
