"""A pinned build outlives every limit of age and size."""

import time

from sqlalchemy import delete, select

from cukiln.app.builds import views
from cukiln.app.documents import Page
from cukiln.app.paging import Paging
from cukiln.app.retention.documents import Pin
from cukiln.app.service import Service
from cukiln.store.database import Record, upsert
from cukiln.store.tables.builds import builds
from cukiln.store.tables.storage import pins


def pin(service: Service, build: Record, note: str) -> Pin:
    with service.database.write() as connection:
        views.lock_against_collection(connection, build)
        row = {"build": build.seq, "note": note, "pinned_at": time.time()}
        upsert(connection, pins, [row])
    return Pin.model_validate(row | {"build": build.id})


def unpin(service: Service, build: Record) -> None:
    with service.database.write() as connection:
        connection.execute(delete(pins).filter_by(build=build.seq))


def list_pins(service: Service, paging: Paging) -> Page[Pin]:
    query = select(builds.c.seq, builds.c.id, pins.c.note, pins.c.pinned_at).join(pins)
    with service.database.read() as connection:
        rows, cursor = paging.fetch(connection, query, builds.c.seq, descending=True)
    items = [Pin(build=row.id, note=row.note, pinned_at=row.pinned_at) for row in rows]
    return Page(items=items, next=cursor)
