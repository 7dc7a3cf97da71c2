"""The workers that are alive."""

import json
import time
from collections.abc import Sequence

from sqlalchemy import Connection, delete, select

from cukiln.app.documents import Worker
from cukiln.app.service import Service
from cukiln.core.test_reports.cases import GpuKind
from cukiln.store.database import Record, upsert
from cukiln.store.tables.fleet import workers

SILENT_SECONDS = 30
"""A worker that has not announced itself for this long is taken for gone."""


def announce(service: Service, worker: Worker) -> None:
    with service.database.write() as connection:
        row = worker.model_dump() | {"seen_at": worker.seen_at.timestamp()}
        row["gpus"] = json.dumps(row["gpus"])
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


def gpu_kinds(connection: Connection) -> list[GpuKind]:
    return list({gpu for row in live_rows(connection) for gpu in _document(row).gpus})


def _document(row: Record) -> Worker:
    return Worker.model_validate(row._asdict() | {"gpus": json.loads(row.gpus)})
