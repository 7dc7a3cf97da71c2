"""Starts a build's rebuild, and records what came of it."""

import logging
import time
from datetime import UTC, datetime

from sqlalchemy import insert, select, update

from cukiln.app.documents import Page, VerificationSummary
from cukiln.app.engine.locking import editing
from cukiln.app.engine.scheduling import AVOID_SECONDS
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.submission import submit
from cukiln.app.verification import placement, verdict
from cukiln.app.verification.documents import Verification
from cukiln.app.verification.provenance import artifact_entries, require_success
from cukiln.app.verification.rebuilds import for_rebuild
from cukiln.core.problems import NotFoundError
from cukiln.core.request import Request
from cukiln.core.states import ACTIVE
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.proof import verifications
from cukiln.taking_turns import taking_turns

_OPEN = verifications.c.outcome.is_(None)
log = logging.getLogger(__name__)


def start(service: Service, build: Record, token: str | None) -> Verification:
    """Joins the verification that is under way, if there is one."""
    require_success(build, "verified")
    conclude_ended(service, build.seq)
    with service.database.read() as connection:
        under_way = select(verifications.c.report).filter_by(build=build.seq)
        if encoded := connection.scalar(under_way.where(_OPEN)):
            return Verification.model_validate_json(encoded)
        report = Verification(
            build=build.id,
            rebuild="",
            artifacts=len(artifact_entries(connection, build.seq)),
            original_on=placement.place_of(connection, build.seq),
        )
    new = submit.planned(service, for_rebuild(Request.model_validate_json(build.request)))
    report.rebuild, now = new.id, time.time()
    elsewhere = {
        "avoids": report.original_on.model_dump_json(),
        "avoids_until": now + AVOID_SECONDS,
    }
    row = {"build": build.seq, "rebuild": new.id, "report": report.model_dump_json()}
    with service.database.write() as connection:
        connection.execute(insert(verifications), row | {"created_at": now})
        seq = submit.admit(service, connection, new, token, elsewhere)
    submit.start(service, seq)
    return report


def find(service: Service, build: Record, rebuild_id: str) -> Verification:
    conclude_ended(service, build.seq)
    wanted = select(verifications.c.report).filter_by(build=build.seq, rebuild=rebuild_id)
    with service.database.read() as connection:
        if encoded := connection.scalar(wanted):
            return Verification.model_validate_json(encoded)
    raise NotFoundError(
        "unknown-verification",
        f"No verification of this build has the rebuild {rebuild_id[:100]!r}.",
        f"GET /api/v1/builds/{build.id}/verifications lists them.",
    )


def list_verifications(service: Service, build: Record, paging: Paging) -> Page[Verification]:
    query = select(verifications).filter_by(build=build.seq)
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, verifications.c.seq, descending=True)
    return Page(items=[Verification.model_validate_json(row.report) for row in rows], next=cursor)


def conclude_ended(service: Service, seq: int | None = None) -> None:
    """Judges one build's verifications, or all. Safe to call at any time, from any process."""
    active = select(builds.c.id).where(builds.c.status.in_(ACTIVE))
    ended = select(verifications).where(_OPEN, verifications.c.rebuild.not_in(active))
    with service.database.read() as connection:
        rows = connection.execute(ended.filter_by(build=seq) if seq else ended).all()
    for row in rows:
        try:
            _conclude(service, row)
        except Exception:
            if seq:
                raise
            log.exception("Could not conclude the verification of build number %s", row.build)


@taking_turns(lambda service, row: row.seq)
def _conclude(service: Service, row: Record) -> None:
    with service.database.read() as connection:
        if not connection.scalar(select(verifications.c.seq).filter_by(seq=row.seq).where(_OPEN)):
            return
    found = verdict.judge(service, row.build, Verification.model_validate_json(row.report))
    report = verdict.enforce(service, row.build, found)
    report.finished_at = datetime.now(UTC)
    judged = {"outcome": report.outcome, "report": report.model_dump_json()}
    summary = report.model_dump_json(include=set(VerificationSummary.model_fields))
    warnings = list(verdict.warnings(report))
    with service.database.write() as connection, editing(connection, row.build) as ledgers:
        # Two processes may judge it at once, and the one that evicted has the last word.
        this = update(verifications).filter_by(seq=row.seq)
        if not connection.execute(this if report.evicted else this.where(_OPEN), judged).rowcount:
            return
        ledgers[row.build].store(verification=summary)
        ledgers[row.build].report(warnings)
    for warning in warnings:
        log.error("Build %s: %s", report.build, warning.message)
