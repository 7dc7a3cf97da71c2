"""Steers a verification's rebuild to another executor or worker than made the build."""

import time

from sqlalchemy import Connection, and_, or_, select, update

from cukiln.app.service import Service
from cukiln.app.verification.documents import Place, Verification
from cukiln.app.work import fleet
from cukiln.core.states import StepState
from cukiln.store.database import batches
from cukiln.store.tables.builds import builds, runs, steps
from cukiln.store.tables.proof import verifications

PATIENCE_SECONDS = 20.0
"""A rebuild that has had nothing running for this long goes to any worker."""

_OPEN = verifications.c.outcome.is_(None)


def place_of(connection: Connection, seq: int) -> Place:
    """A cached step has no run, but the step that made its result has the same result."""
    with_runs = select(runs.c.worker, runs.c.executor).join(steps, steps.c.run == runs.c.id)
    found = set(connection.execute(with_runs.where(steps.c.build == seq).distinct()))
    cached = select(steps.c.result).where(steps.c.build == seq, steps.c.run.is_(None))
    for batch in batches(connection.scalars(cached).all()):
        found.update(connection.execute(with_runs.where(steps.c.result.in_(batch)).distinct()))
    return Place(
        workers=sorted({row.worker for row in found if row.worker}),
        executors=sorted({row.executor for row in found if row.executor}),
    )


def left_to_others(connection: Connection, worker: str) -> set[int]:
    """The builds that this worker should not take now, as a more independent one is alive."""
    waiting = connection.execute(
        select(verifications).where(_OPEN, verifications.c.waits_until > time.time())
    ).all()
    if not waiting:
        return set()
    alive = {row.name: row.executor for row in fleet.live_rows(connection)}
    left: set[int] = set()
    for row in waiting:
        original = Verification.model_validate_json(row.report).original_on
        independence = {
            name: (executor not in original.executors, name not in original.workers)
            for name, executor in alive.items()
            if executor != "none"
        }
        if worker in independence and independence[worker] < max(independence.values()):
            # Until the rebuild's id is recorded, any newer build may be it.
            its = (
                builds.c.id == row.rebuild if row.rebuild else builds.c.created_at >= row.created_at
            )
            left.update(connection.scalars(select(builds.c.seq).where(its)))
    return left


def keep_waiting(service: Service) -> None:
    """Renews the patience of each rebuild that is being worked on. Once lost, it stays lost."""
    now = time.time()
    worked_on = select(builds.c.id).where(
        builds.c.id == verifications.c.rebuild,
        or_(
            builds.c.served_at > now - PATIENCE_SECONDS / 4,
            select(steps.c.name)
            .where(steps.c.build == builds.c.seq, steps.c.state == StepState.RUNNING)
            .exists(),
        ),
    )
    running_out = verifications.c.waits_until.between(now, now + PATIENCE_SECONDS * 3 / 4)
    due = and_(_OPEN, running_out, worked_on.exists())
    with service.database.read() as connection:
        if connection.scalar(select(verifications.c.seq).where(due).limit(1)) is None:
            return
    with service.database.write() as connection:
        connection.execute(
            update(verifications).where(due), {"waits_until": now + PATIENCE_SECONDS}
        )
