"""Keeps a build from waiting for ever for a GPU that has left, or for a fleet that never came."""

from sqlalchemy import Connection, exists, select, update

from cukiln.app.builds.ledger import Ledger
from cukiln.app.service import Service
from cukiln.app.testing.gpu_choice import not_run
from cukiln.app.testing.staging import leave_unrun
from cukiln.app.work import fleet
from cukiln.core.plan.steps import Step
from cukiln.core.states import ACTIVE, StepState
from cukiln.core.test_reports.cases import GPU_PREFIX
from cukiln.store.database import Record
from cukiln.store.tables.builds import builds, steps

_ACTIVE = builds.c.status.in_(ACTIVE)
_IDLE = (
    _ACTIVE & builds.c.planned & ~builds.c.dirty & (builds.c.steps_settled >= builds.c.steps_total)
)


def release(service: Service) -> None:
    """Marks each such build for the sweeper to advance."""
    with service.database.read() as connection:
        if not _stranded(connection) and not connection.scalar(select(exists().where(_IDLE))):
            return
    with service.database.write() as connection:
        connection.execute(update(builds).where(_IDLE), {"dirty": True})
        for row in _stranded(connection):
            build = connection.execute(select(builds).filter_by(seq=row.build)).one()
            ledger = Ledger(connection, build)
            why = not_run(
                f"The last worker with a {row.requires.removeprefix(GPU_PREFIX)} has left.",
                "Start `cukiln worker` on a machine with a GPU.",
            )
            leave_unrun(ledger, [(Step.model_validate_json(row.spec), why)])
            ledger.save()
            ledger.cancel_unwanted([row])


def _stranded(connection: Connection) -> list[Record]:
    queued = connection.execute(
        select(steps).where(
            steps.c.build.in_(select(builds.c.seq).where(_ACTIVE)),
            steps.c.state == StepState.QUEUED,
            steps.c.lane == "gpu",
        )
    ).all()
    offered = {kind.tag for kind in fleet.gpu_kinds(connection)} if queued else set()
    return [row for row in queued if row.requires not in offered]
