"""Turns an event into a build, within the transaction that records its delivery."""

from collections import Counter
from dataclasses import dataclass, field

from sqlalchemy import Connection, insert, select

from cukiln.app.builds import submit
from cukiln.app.builds.ledger import Ledger
from cukiln.app.ci import branches, outbox, projects
from cukiln.app.ci.documents import Outcome
from cukiln.app.service import Service
from cukiln.core.ci.events import Event
from cukiln.core.ci.project import why_not_built
from cukiln.core.problems import Problem, RefusedError
from cukiln.core.request import AskedSource, GitSource, Request
from cukiln.core.states import ACTIVE, BuildStatus
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.ci import project_builds


@dataclass
class Decision:
    outcome: Outcome
    reason: str
    build_id: str | None = None
    ready: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class Trigger:
    service: Service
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
                self._cancel("The pull request was closed.")
            return Decision("ignored", "The pull request is closed.")
        if reason := why_not_built(settings, event):
            return Decision("ignored", reason)
        try:
            created = self._submit()
        except RefusedError as error:
            self._announce(None, has_comment=False)
            return Decision("refused", str(error))
        if event.kind == "pull" and is_latest:
            self._cancel(f"Build {created.id} of the same pull request took its place.")
        seq = self.connection.execute(select(builds.c.seq).filter_by(id=created.id)).scalar_one()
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
        return Decision("built", f"Builds {event.subject}{trust}.", created.id, created.ready)

    @property
    def _position(self) -> int:
        return int(self.delivery.replay_of or self.delivery.id)

    def _is_overtaken(self) -> bool:
        """Forges promise no order, and an old delivery may be replayed."""
        event = self.event
        if event.kind != "pull":
            return False
        query = branches.newest_first(self.project.name, kind="pull", name=event.name)
        latest = self.connection.execute(query.limit(1)).first()
        if latest is None:
            return False
        if event.updated_at and latest.updated_at and event.updated_at != latest.updated_at:
            return bool(event.updated_at < latest.updated_at)
        return bool(self._position < latest.position)

    def _submit(self) -> submit.Created:
        event, name, settings = self.event, self.project.name, projects.settings_of(self.project)
        baseline = branches.baseline_for(self.connection, name, event)
        git = GitSource(url=settings.git, ref=event.ref(settings.forge), commit=event.commit)
        source = AskedSource(git=git, name=f"{name}, {event.subject}"[:200])
        reviewed = None
        if baseline and event.from_fork:
            reviewed = Request.model_validate_json(baseline.request).recipe
        return submit.submit_within(
            self.service,
            self.connection,
            projects.build_request(settings, source, baseline.id if baseline else None),
            f"project:{name}",
            untrusted=event.from_fork,
            reviewed=reviewed,
        )

    def _cancel(self, why: str) -> None:
        query = branches.newest_first(self.project.name, kind="pull", name=self.event.name)
        for build in self.connection.execute(query.where(builds.c.status.in_(ACTIVE))).all():
            current = self.connection.execute(select(builds).filter_by(seq=build.seq)).one()
            ledger = Ledger(self.connection, current)
            ledger.warn([Problem("warning", "superseded", why)])
            ledger.end(BuildStatus.CANCELLED)
            ledger.save()

    def _announce(self, seq: int | None, *, has_comment: bool) -> None:
        if self.project.forge_token:
            outbox.announce(
                self.connection, self.delivery, self.event, seq, self.base_url, has_comment
            )
