"""Starts a build's rebuild, and records what came of it."""

import logging
import time
from datetime import UTC, datetime

from sqlalchemy import delete, insert, select, update

from cukiln.app.builds.ledger import Ledger
from cukiln.app.builds.submit import submit_resolved
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.service import Service
from cukiln.app.verification import verdict
from cukiln.app.verification.documents import Verification, VerificationSummary
from cukiln.app.verification.provenance import artifact_entries, require_success
from cukiln.app.verification.rebuilds import afresh
from cukiln.app.work import placement
from cukiln.core.problems import NotFoundError
from cukiln.core.request import Request
from cukiln.core.states import ACTIVE
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds
from cukiln.store.tables.proof import verifications

_OPEN = verifications.c.outcome.is_(None)
_SUBMITTED = verifications.c.rebuild.is_not(None)
_ABANDONED_SECONDS = 3600
log = logging.getLogger(__name__)


def start(service: Service, build: Record, token: str | None) -> Verification:
    """Joins the verification that is under way, if there is one."""
    require_success(build, "verified")
    conclude_ended(service, build.seq)
    with service.database.read() as connection:
        under_way = select(verifications.c.report).filter_by(build=build.seq)
        if encoded := connection.scalar(under_way.where(_OPEN, _SUBMITTED)):
            return Verification.model_validate_json(encoded)
        report = Verification(
            build=build.id,
            rebuild="",
            artifacts=len(artifact_entries(connection, build.seq)),
            original_on=placement.place_of(connection, build.seq),
        )
    # The row comes first, so that no worker takes the rebuild before it is steered.
    with service.database.write() as connection:
        now = time.time()
        row = {"build": build.seq, "report": report.model_dump_json(), "created_at": now}
        added = insert(verifications).values(waits_until=now + placement.PATIENCE_SECONDS, **row)
        this = verifications.c.seq == connection.scalar(added.returning(verifications.c.seq))
    try:
        request = afresh(Request.model_validate_json(build.request))
        report.rebuild = submit_resolved(service, request, token)
    finally:
        submitted = {"rebuild": report.rebuild, "report": report.model_dump_json()}
        change = update(verifications).values(submitted)
        with service.database.write() as connection:
            connection.execute((change if report.rebuild else delete(verifications)).where(this))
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
        "GET its /verifications for the list.",
    )


def list_verifications(service: Service, build: Record, paging: Paging) -> Page[Verification]:
    query = select(verifications).filter_by(build=build.seq).where(_SUBMITTED)
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, verifications.c.seq, descending=True)
    return Page(items=[Verification.model_validate_json(row.report) for row in rows], next=cursor)


def sweep(service: Service) -> None:
    """Records outcomes that no client waits for."""
    with service.database.read() as connection:
        rows = connection.execute(select(verifications).where(_OPEN)).all()
    if not rows:
        return
    placement.keep_waiting(service)
    for row in rows:
        try:
            if row.rebuild:
                conclude_ended(service, row.build)
            elif row.created_at < time.time() - _ABANDONED_SECONDS:
                with service.database.write() as connection:
                    connection.execute(delete(verifications).filter_by(seq=row.seq, rebuild=None))
        except Exception:
            log.exception("Could not conclude the verification of build number %s", row.build)


def conclude_ended(service: Service, seq: int) -> None:
    """Safe to call at any time, from any process."""
    active = select(builds.c.id).where(builds.c.status.in_(ACTIVE))
    ended = select(verifications).filter_by(build=seq)
    with service.database.read() as connection:
        rows = connection.execute(
            ended.where(_OPEN, _SUBMITTED, verifications.c.rebuild.not_in(active))
        ).all()
    for row in rows:
        # Judged outside the write transaction, since explaining reads whole artifacts.
        found = verdict.judge(service, seq, Verification.model_validate_json(row.report))
        with service.database.write() as connection:
            this = verifications.c.seq == row.seq
            if connection.scalar(select(verifications.c.seq).where(this, _OPEN)) is None:
                continue
            report = verdict.enforce(connection, found)
            report.finished_at = datetime.now(UTC)
            connection.execute(
                update(verifications).where(this),
                {"outcome": report.outcome, "report": report.model_dump_json()},
            )
            ledger = Ledger(connection, connection.execute(select(builds).filter_by(seq=seq)).one())
            summary = report.model_dump_json(include=set(VerificationSummary.model_fields))
            ledger.row["verification"] = summary
            ledger.warn(verdict.warnings(report))
            ledger.save()
        for warning in verdict.warnings(report):
            log.error("Build %s: %s", report.build, warning.message)
