"""The workers that are alive, and the toolchains that they offer."""

import json
import time
from collections.abc import Collection, Sequence

from sqlalchemy import Connection, delete, select

from cukiln.app.service import Service
from cukiln.core.states import ACTIVE, StepState
from cukiln.core.toolchains.choice import REQUIREMENT_PREFIX
from cukiln.protocol.messages import Demand, Worker
from cukiln.store.database import Record, upsert
from cukiln.store.tables.builds import builds, steps
from cukiln.store.tables.fleet import offers, workers

SILENT_SECONDS = 30
"""A worker that has not announced itself for this long is taken for gone."""


def announce(service: Service, worker: Worker) -> None:
    row = worker.model_dump() | {"seen_at": worker.seen_at.timestamp()}
    row["gpus"] = json.dumps(row["gpus"])
    with service.database.write() as connection:
        upsert(connection, workers, [row])


def leave(service: Service, name: str) -> None:
    with service.database.write() as connection:
        connection.execute(delete(workers).where(workers.c.name == name))


def live_rows(connection: Connection) -> Sequence[Record]:
    recent = workers.c.seen_at > time.time() - SILENT_SECONDS
    return connection.execute(select(workers).where(recent).order_by(workers.c.name)).all()


def live_workers(service: Service) -> list[Worker]:
    with service.database.read() as connection:
        return list(map(_document, live_rows(connection)))


def demand(service: Service, offered_within: float) -> Demand:
    queued = select(steps.c.requires).where(
        steps.c.build.in_(select(builds.c.seq).where(builds.c.status.in_(ACTIVE))),
        steps.c.state == StepState.QUEUED,
        steps.c.requires.startswith(REQUIREMENT_PREFIX),
    )
    recent = select(offers.c.requirement).where(offers.c.seen_at > time.time() - offered_within)
    with service.database.read() as connection:
        if not (wanted := frozenset(connection.scalars(queued.distinct()))):
            return Demand()
        return Demand(wanted, frozenset(connection.scalars(recent)), len(live_rows(connection)))


def offer(service: Service, requirements: Collection[str]) -> None:
    with service.database.write() as connection:
        upsert(
            connection, offers, [{"requirement": r, "seen_at": time.time()} for r in requirements]
        )


def _document(row: Record) -> Worker:
    return Worker.model_validate(row._asdict() | {"gpus": json.loads(row.gpus)})
